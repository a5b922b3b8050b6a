"""A video of what the model looked at, beside what it predicted."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from weakant.errors import WeakantError
from weakant.evaluation import drawing
from weakant.prediction.anticipator import Prediction
from weakant.video.source import open_video, scan
from weakant.video.writer import write_mp4

_HEIGHT, _PANEL, _MARGIN = 480, 300, 20  # pixels
_PAPER, _INK, _FAINT = "#16181d", "#f2f2f2", "#9aa0ab"


def render(video: Path, predictions: Iterable[Prediction], out: Path) -> None:
    """Each frame shows the prediction of the first window that holds it."""
    if out.exists() and out.samefile(video):
        raise WeakantError(f"rendering to {out} would overwrite the video; name another file")
    timeline = scan(video)
    size = 2 * max(1, round(_HEIGHT * timeline.width / timeline.height / 2)), _HEIGHT

    def frames() -> Iterator[tuple[float, np.ndarray]]:
        shown, origin_s = -1, None
        with closing(open_video(video, timeline)) as reader:
            for prediction in predictions:
                first, last = timeline.span((prediction.start, prediction.stop))
                indices, panel = range(max(first, shown + 1), last + 1), _panel(prediction)
                for shown, frame in zip(indices, reader.read(indices, size), strict=True):
                    image = Image.fromarray(frame)
                    drawing.draw(image, _overlay(prediction, shown))
                    origin_s = timeline.times_s[shown] if origin_s is None else origin_s
                    yield (
                        timeline.times_s[shown] - origin_s,
                        np.hstack([np.asarray(image), np.asarray(panel)]),
                    )

    write_mp4(out, frames(), rate=len(timeline.times_s) / timeline.duration_s)


def _overlay(prediction: Prediction, frame: int) -> drawing.Overlay:
    """The nearest sampled frame's graph. The person glides between the frames that were sampled."""
    nodes = prediction.sight.nodes
    joints = _between(prediction.sight.skeletons, frame)
    if not nodes:
        return drawing.Overlay(np.zeros((1, 4)), np.zeros(1), False, joints)
    p = int(np.abs(nodes["frames"] - frame).argmin())
    xyxy, count = nodes["xyxy"] / np.tile(nodes["size"], 2), nodes["mask"][p].sum()
    seen = nodes["has_person"]
    person = _between(dict(zip(nodes["frames"][seen].tolist(), xyxy[seen, 0], strict=True)), frame)
    if seen[p] and person is not None:
        xyxy[p, 0] = person
    return drawing.Overlay(xyxy[p, :count], prediction.attention[p, :count], seen[p], joints)


def _between(known: dict[int, np.ndarray], frame: int) -> np.ndarray | None:
    """Interpolate between the frames on either side; nothing is drawn outside them."""
    before, after = [f for f in known if f <= frame], [f for f in known if f >= frame]
    if not (before and after):
        return None
    a, b = max(before), min(after)
    return known[a] + (known[b] - known[a]) * (frame - a) / max(b - a, 1)


def _panel(prediction: Prediction) -> Image.Image:
    panel = Image.new("RGB", (_PANEL, _HEIGHT), _PAPER)
    pen, width = ImageDraw.Draw(panel), _PANEL - 2 * _MARGIN

    def write(y: int, text: str, size: int, colour: str = _INK, room: int = width) -> None:
        text = " ".join(text.split())
        while pen.textlength(text, _font(size)) > room:
            text = text[:-4] + "..."
        pen.text((_MARGIN, y), text, colour, _font(size))

    write(20, f"watching {prediction.start:.1f} to {prediction.stop:.1f} s", 15, _FAINT)
    write(62, "now", 15, _FAINT)
    write(82, prediction.current.label, 24)
    write(142, f"next, in about {prediction.seconds_to_next:.1f} s", 15, _FAINT)
    for rank, (label, probability) in enumerate(prediction.next):
        y = 172 + 56 * rank
        write(y, label, 19, room=width - 56)
        pen.text((_MARGIN + width, y), f"{probability:.0%}", _INK, _font(19), anchor="ra")
        pen.rectangle((_MARGIN, y + 28, _MARGIN + width, y + 34), "#2c3038")
        pen.rectangle((_MARGIN, y + 28, _MARGIN + width * probability, y + 34), drawing.EDGE)
    return panel


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)  # has more alphabets than Pillow's own
    except OSError:
        return ImageFont.load_default(size)
