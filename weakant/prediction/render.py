"""A video of what the model looked at, beside what it had predicted by then."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from weakant.evaluation import drawing
from weakant.prediction.overlays import Overlays
from weakant.prediction.records import Prediction
from weakant.video.source import Video
from weakant.video.timeline import Window
from weakant.video.writer import write_mp4

Frames = Callable[[float], Iterable[tuple[float, np.ndarray]]]  # the next frames before a time, with theirs
_HEIGHT, _PANEL, _MARGIN = 540, 300, 20  # pixels
_PAPER, _INK, _FAINT, _ALERT = "#16181d", "#f2f2f2", "#9aa0ab", "#ff9f6e"
_BEHIND_S = 1.0  # frames are drawn this long after the latest answer, when the boxes after them are known
_SMALL, _INSET = 0.3, 200  # a person below this share of the height is also shown enlarged, in these pixels
_HELD_S = 2.0  # a window's answer is known only after its last frame, which is shown again with it


def render(frames: Frames, predictions: Iterable[Prediction], out: Path, *, rate: float, hold: bool) -> None:
    """Each frame shows the last prediction whose `stop` is not after it."""
    write_mp4(out, _from_zero(_pictures(frames, predictions, rate, hold)), rate=rate)


def frames_of(video: Video, window: Window | None) -> Frames:
    """Those of a file, or of a window of it. Damaged ones are left out."""
    timeline = video.timeline
    first, last = timeline.span(window) if window else (0, len(timeline.times_s) - 1)
    size = _size(timeline.width, timeline.height)
    images = video.decode(
        range(first, last + 1), lambda _, picture: picture.image(size), 3 * size[0] * size[1]
    )
    times = deque(timeline.times_s[first : last + 1].tolist())

    def frames(before_s: float) -> Iterator[tuple[float, np.ndarray]]:
        while times and times[0] < before_s:
            time_s, image = times.popleft(), next(images)
            if image is not None:
                yield time_s, image

    return frames


class PushedFrames:
    """Those of a live source, kept until they are drawn."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[float, np.ndarray]] = deque()
        self._size: tuple[int, int] | None = None

    def add(self, rgb: np.ndarray, time_s: float) -> None:
        self._size = self._size or _size(rgb.shape[1], rgb.shape[0])
        self._waiting.append((time_s, cv2.resize(rgb, self._size, interpolation=cv2.INTER_AREA)))

    def __call__(self, before_s: float) -> Iterator[tuple[float, np.ndarray]]:
        while self._waiting and self._waiting[0][0] < before_s:
            yield self._waiting.popleft()


def _size(width: int, height: int) -> tuple[int, int]:
    return 2 * max(1, round(_HEIGHT * width / height / 2)), _HEIGHT


def _pictures(
    frames: Frames, predictions: Iterable[Prediction], rate: float, hold: bool
) -> Iterator[tuple[float, np.ndarray]]:
    overlays, coming = Overlays(), deque[Prediction]()
    panel, time_s, end_s, picture = _panel(None), 0.0, np.inf, None

    def drawn(before_s: float) -> Iterator[tuple[float, np.ndarray]]:
        nonlocal panel, time_s, picture
        for time_s, frame in frames(before_s):
            while coming and coming[0].stop <= time_s + 1e-3:
                panel = _panel(coming.popleft())
            picture = _picture(frame, *overlays.at(time_s))
            yield time_s, np.hstack([picture, panel])

    for prediction in predictions:
        overlays.add(prediction.evidence)
        coming.append(prediction)
        end_s = prediction.stop + prediction.stop - prediction.start
        yield from drawn(prediction.start - _BEHIND_S)
    yield from drawn(end_s)  # the video's end, unless the predictions were stopped early
    if hold and coming and picture is not None:
        last = np.hstack([picture, _panel(coming[-1])])
        yield from ((time_s + n / rate, last) for n in range(1, round(_HELD_S * rate) + 1))


def _from_zero(pictures: Iterable[tuple[float, np.ndarray]]) -> Iterator[tuple[float, np.ndarray]]:
    origin_s = None
    for time_s, picture in pictures:
        origin_s = time_s if origin_s is None else origin_s
        yield time_s - origin_s, picture


def _picture(frame: np.ndarray, overlay: drawing.Overlay, nobody: bool) -> np.ndarray:
    image = Image.fromarray(frame)
    drawing.draw(image, overlay)
    left, top, right, bottom = overlay.xyxy[0] * (image.size * 2)
    if overlay.has_person and bottom - top < _SMALL * _HEIGHT and image.width > 2 * _INSET:
        half, x, y = 0.6 * max(right - left, bottom - top, 20), (left + right) / 2, (top + bottom) / 2
        inset = Image.fromarray(frame).crop((x - half, y - half, x + half, y + half)).resize((_INSET, _INSET))
        hidden = left < _INSET and top < _INSET
        image.paste(inset, (image.width - _INSET if hidden else 0, 0))
    if nobody:
        pen = ImageDraw.Draw(image)
        pen.text(
            (12, _HEIGHT - 32), "no person found", _ALERT, _font(18), stroke_width=2, stroke_fill="black"
        )
    return np.asarray(image)


def _panel(prediction: Prediction | None) -> np.ndarray:
    panel = Image.new("RGB", (_PANEL, _HEIGHT), _PAPER)
    pen, width = ImageDraw.Draw(panel), _PANEL - 2 * _MARGIN

    def write(y: int, text: str, size: int, colour: str = _INK, room: int = width) -> None:
        text = " ".join(text.split())
        while pen.textlength(text, _font(size)) > room:
            text = text[:-4] + "..."
        pen.text((_MARGIN, y), text, colour, _font(size))

    def bar(y: int, label: str, probability: float, colour: str) -> None:
        write(y, label, 19, room=width - 56)
        pen.text((_MARGIN + width, y), f"{probability:.0%}", _INK, _font(19), anchor="ra")
        pen.rectangle((_MARGIN, y + 28, _MARGIN + width, y + 34), "#2c3038")
        pen.rectangle((_MARGIN, y + 28, _MARGIN + width * probability, y + 34), colour)

    if prediction is None:
        write(20, "watching; no answer yet", 15, _FAINT)
        return np.asarray(panel)
    write(20, f"at {prediction.stop:.2f} s", 15, _FAINT)
    write(62, "now", 15, _FAINT)
    bar(86, *prediction.current, drawing.PERSON)
    write(152, f"next, in about {prediction.seconds_to_next:.1f} s", 15, _FAINT)
    for rank, guess in enumerate(prediction.next):
        bar(178 + 56 * rank, *guess, drawing.EDGE)
    if prediction.familiar is False:
        write(_HEIGHT - 62, "unlike the training videos:", 16, _ALERT)
        write(_HEIGHT - 40, "do not rely on this", 16, _ALERT)
    return np.asarray(panel)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)  # has more alphabets than Pillow's own
    except OSError:
        return ImageFont.load_default(size)
