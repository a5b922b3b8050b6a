"""SubRip and WebVTT, in a file for each video: a cue's text is its label."""

import html
import re
from collections.abc import Iterator

from weakant.datasets import times
from weakant.datasets.cells import read_text
from weakant.datasets.formats.annotation import Annotation, LabelFile

_TIMING = re.compile(r"(\d\S*?)\s*-->\s*(\S+).*")
_NO_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_MARKUP = re.compile(
    r"</?(?:[biucv]|font|lang|ruby|rt)(?:[ .][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE
)
_DETAILS = re.compile(r"<c\.weakant>[^<]*</c>")  # what `weakant predict` writes below the label
_VOICE = re.compile(r"<v(?:\.[^ <>]*)? ([^<>]+)>")


def read(file: LabelFile) -> Iterator[Annotation]:
    video, is_vtt = file.own_video, file.path.suffix.lower() == ".vtt"
    for number, lines in _blocks(read_text(file.path)):
        place = f"line {number}"
        timing = next(filter(None, map(_TIMING.fullmatch, lines[:2])), None)
        if timing is None:
            if not (is_vtt and _NO_CUE.match(lines[0])):
                yield Annotation(
                    place, video, faults=(f"{lines[0][:40]!r} is in no cue with START --> STOP",)
                )
            continue
        text = " ".join(lines[lines.index(timing[0]) + 1 :])
        label, voice = _MARKUP.sub("", _DETAILS.sub("", text)), _VOICE.search(text)
        try:
            start, stop = map(times.written_by_tool, timing.groups())
        except ValueError as error:
            yield Annotation(place, video, faults=(str(error),))
        else:
            label = html.unescape(label) if is_vtt else label
            yield Annotation(
                place, video, start, stop, label, subject=html.unescape(voice[1]) if voice else ""
            )


def _blocks(text: str) -> Iterator[tuple[int, list[str]]]:
    """Runs of lines, each with its first line's number. A second timing also begins a new one."""
    first = 0
    block: list[str] = []
    for number, line in enumerate([*map(str.strip, re.split(r"\r\n?|\n", text)), ""], 1):
        if _TIMING.fullmatch(line) and (len(block) > 1 or any(map(_TIMING.fullmatch, block))):
            yield first, block[:-1] if block[-1].isdigit() else block
            block = []
        if line:
            first = first if block else number
            block.append(line)
        elif block:
            yield first, block
            block = []
