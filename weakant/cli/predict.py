"""`weakant predict`."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from weakant.errors import WeakantError

if TYPE_CHECKING:
    from weakant.prediction.anticipator import Prediction


def predict(
    video: Annotated[Path, Argument(help="Any video file.")],
    start: Annotated[str | None, Option(help="Seconds or MM:SS.", metavar="S")] = None,
    stop: Annotated[str | None, Option(help="The window ends just before this.", metavar="S")] = None,
    every: Annotated[
        float | None, Option(help="Seconds between predictions. Default: a window's length.", metavar="S")
    ] = None,
    model: Annotated[Path | None, Option(help="Default: this project's data/model.", metavar="DIR")] = None,
    as_json: Annotated[bool, Option("--json", help="Print a list of windows as JSON.")] = False,
    render: Annotated[Path | None, Option(help="Draw what the model saw.", metavar="OUT.mp4")] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
) -> None:
    """Predict the next action after one window or, without --start and --stop, all along a video."""
    from weakant.pipeline.project import find_folder

    if (start is None) != (stop is None) or (start is not None and every is not None):
        raise WeakantError("give --start and --stop for one window, or neither for a timeline with --every")
    if not video.is_file():
        raise WeakantError(f"{video}: no such video")
    window = [
        _seconds(name, text) for name, text in (("--start", start), ("--stop", stop)) if text is not None
    ]

    from weakant.machine import keep_freed_memory
    from weakant.prediction.anticipator import Anticipator

    keep_freed_memory()
    anticipator = Anticipator.load(model or (find_folder() or Path()) / "data" / "model", device=device)
    predictions: Iterable[Prediction]
    predictions = (
        [anticipator.predict(video, *window)] if window else anticipator.timeline(video, every_s=every)
    )
    printed = _as_json(predictions) if as_json else _as_text(predictions, ranked=bool(window))
    if render:
        from weakant.prediction.render import render as draw

        draw(video, printed, render)
    else:
        for _ in printed:
            pass


def _seconds(option: str, text: str) -> float:
    from weakant.datasets import times

    try:
        return times.seconds(text, {"."})
    except ValueError as error:
        raise WeakantError(f"{option} {error}") from None


def _as_json(predictions: Iterable["Prediction"]) -> Iterator["Prediction"]:
    """Print each as it comes, and pass it on."""
    for count, prediction in enumerate(predictions):
        print(",\n " if count else "[", json.dumps(prediction.to_json()), sep="", end="", flush=True)
        yield prediction
    print("]")


def _as_text(predictions: Iterable["Prediction"], *, ranked: bool) -> Iterator["Prediction"]:
    for count, p in enumerate(predictions):
        now, then = (f"{guess.label} ({guess.probability:.0%})" for guess in (p.current, p.next[0]))
        if ranked:
            print(f"{p.start:g} to {p.stop:g} s: {now}. Next, in about {p.seconds_to_next:.1f} s:")
            print("\n".join(f"  {guess.probability:6.1%}  {guess.label}" for guess in p.next))
        else:
            if not count:
                print(f"{'time':>9}  {'now':<28}  {'in':>7}  next")
            print(f"{p.stop:7.1f} s  {now:<28}  {p.seconds_to_next:5.1f} s  {then}", flush=True)
        yield p
