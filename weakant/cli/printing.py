"""Print each prediction as it is made."""

import json
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from weakant.prediction.records import Guess, Prediction

_UNFAMILIAR = "unlike the training videos"


class Printer:
    """The style is json, jsonl, window or timeline. A JSON list is closed however the run ends."""

    def __init__(self, style: str) -> None:
        self._style, self._count, self._video = style, 0, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        if self._style == "json" and (self._count or not error):
            print("]" if self._count else "[]", flush=True)

    def print(self, prediction: "Prediction", video: str) -> None:
        """`video` is empty unless there are several."""
        values = {"video": video, **prediction.to_json()} if video else prediction.to_json()
        if self._style == "json":
            print(",\n " if self._count else "[", json.dumps(values), sep="", end="", flush=True)
        elif self._style == "jsonl":
            print(json.dumps(values), flush=True)
        else:
            if video != self._video:
                print(f"\n{video}" if self._count else video)
            if self._style == "timeline" and (video != self._video or not self._count):
                print(f"{'time':>10}  {'now':<28}  {'in':>7}  next")
            print(_line(prediction) if self._style == "timeline" else _ranking(prediction), flush=True)
        self._count, self._video = self._count + 1, video


def _line(p: "Prediction") -> str:
    line = f"{p.stop:8.2f} s  {_shown(p.current):<28}  {p.seconds_to_next:5.1f} s  {_shown(p.next[0])}"
    return f"{line}  ({_UNFAMILIAR})" if p.familiar is False else line


def _ranking(p: "Prediction") -> str:
    lines = [f"{p.start:g} to {p.stop:g} s: {_shown(p.current)}. Next, in about {p.seconds_to_next:.1f} s:"]
    lines += [f"  {guess.probability:6.1%}  {guess.label}" for guess in p.next]
    if p.familiar is False:
        lines.append(f"This is {_UNFAMILIAR}, so do not rely on it.")
    return "\n".join(lines)


def _shown(guess: "Guess") -> str:
    return f"{guess.label} ({guess.probability:.0%})"
