"""The work of `weakant predict`: from files or a live source to the terminal, segments and a render."""

import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from weakant.cli.printing import Printer
from weakant.datasets import exports
from weakant.datasets.folder import Folder
from weakant.errors import WeakantError, refuse
from weakant.files import check_output
from weakant.video import address, live
from weakant.video.source import is_image_folder, open_video, scan
from weakant.video.timeline import Window

if TYPE_CHECKING:  # bad options are refused before torch is loaded
    from weakant.prediction.anticipator import Anticipator
    from weakant.prediction.records import Prediction
    from weakant.prediction.render import PushedFrames

_LIVE_RATE = 30  # only a hint for players: each frame of a render has its own time


class Request(NamedTuple):
    source: str
    window: Window | None
    every_s: float | None
    fps: float | None
    out: Path | None
    render: Path | None


def check(request: Request, *, force: bool) -> dict[str, Path]:
    """The videos by name, of which a live source has none. Whatever is wrong is refused before the work."""
    videos = _videos(request)
    if request.every_s is not None and not 0 < request.every_s < float("inf"):
        raise WeakantError(f"--every should be a number of seconds above 0; got {request.every_s:g}")
    if request.out:
        exports.check(request.out, len(videos))
    if request.render and request.render.suffix.lower() != ".mp4":
        raise WeakantError(f"--render {request.render} should end in .mp4")
    if request.render and len(videos) > 1:
        raise WeakantError(f"--render draws one video, but {request.source} holds {len(videos)}")
    for path in filter(None, (request.out, request.render)):
        if path.exists() and any(map(path.samefile, videos.values())):
            raise WeakantError(f"writing to {path} would overwrite the video; name another file")
        check_output(path, force=force)
    return videos


def run(model: "Anticipator", request: Request, videos: dict[str, Path], printer: Printer) -> None:
    """A video that fails does not stop the others. Ctrl-C ends the input, and the outputs are finished."""
    from weakant.prediction import segments
    from weakant.prediction.anticipator import is_latest

    steps: dict[str, list[segments.Step]] = {}
    faults = []

    def reported(name: str, predictions: Iterable["Prediction"]) -> Iterator["Prediction"]:
        for prediction in predictions:
            if request.every_s is None or is_latest(
                prediction, model.params.timeline.step_s, request.every_s
            ):
                printer.print(prediction, name if len(videos) > 1 else "")
            if request.out:
                steps.setdefault(name, []).append(segments.Step.of(prediction))
            yield prediction
            if videos and interrupt.came:
                return

    with _Interrupt() as interrupt, _plain_warnings():
        try:
            if not videos:
                _live(model, request, lambda found: reported("live", found), interrupt)
            for name, path in videos.items():
                try:
                    _file(model, request, path, lambda found, name=name: reported(name, found))  # type: ignore[misc]
                except WeakantError as error:
                    if len(videos) == 1:
                        raise
                    faults.append(str(error))
                if interrupt.came:
                    break
        finally:
            if request.out and steps:
                rows = [row for name, each in steps.items() for row in segments.merge(name, each)]
                exports.write(request.out, rows, {name: videos[name] for name in steps if name in videos})
    refuse(f"{len(faults)} of {len(videos)} videos failed; the others are done", faults)
    if interrupt.came and videos:  # for a live source it is the usual way to end
        raise KeyboardInterrupt


Report = Callable[[Iterable["Prediction"]], Iterator["Prediction"]]


def _videos(request: Request) -> dict[str, Path]:
    path = Path(request.source)
    if not (path.is_file() or path.is_dir()):
        if not address.is_live(request.source):
            raise WeakantError(f"{address.shown(request.source)}: no such video")
        if request.window:
            raise WeakantError("--start and --stop need a file; a live source is followed as it comes")
        return {}
    if path.is_file() or is_image_folder(path):
        scan(path, request.fps)
        return {path.stem if path.is_file() else path.absolute().name: path}
    folder = Folder(path)
    if not (found := folder.videos()):
        raise WeakantError(f"there is no video in {path}")
    return {folder.name(video): path / video for video in found}


def _file(model: "Anticipator", request: Request, path: Path, report: Report) -> None:
    found: Iterable[Prediction]
    if request.window:
        found = [model.predict(path, *request.window, fps=request.fps)]
    else:
        found = model.timeline(path, fps=request.fps)
    if not request.render:
        _use_up(report(found))
        return
    from weakant.prediction import render

    timeline = scan(path, request.fps)
    with closing(open_video(path, timeline)) as video:
        frames, rate = render.frames_of(video, request.window), len(timeline.times_s) / timeline.duration_s
        render.render(frames, report(found), request.render, rate=rate, hold=bool(request.window))


def _live(model: "Anticipator", request: Request, report: Report, interrupt: "_Interrupt") -> None:
    from weakant.prediction import render

    frames = render.PushedFrames() if request.render else None
    with closing(live.LiveSource(request.source, _say)) as source:
        interrupt.also = source.close
        found = report(_pushed(model, source, frames))
        if frames and request.render:
            render.render(frames, found, request.render, rate=_LIVE_RATE, hold=False)
        else:
            _use_up(found)


def _pushed(
    model: "Anticipator", source: live.LiveSource, kept: "PushedFrames | None"
) -> Iterator["Prediction"]:
    stream, shape = model.stream(), None
    for rgb, time_s in source:
        if shape not in (None, rgb.shape):
            _say("the picture changed its size, so the past is forgotten")
            stream = model.stream()
        shape = rgb.shape
        if kept:
            kept.add(rgb, time_s)
        yield from stream.push(rgb, time_s)
    yield from stream.finish()


def _use_up(predictions: Iterable["Prediction"]) -> None:
    for _ in predictions:
        pass


def _say(message: object) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def _plain_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
        yield


class _Interrupt:
    """Turns the first Ctrl-C into a request to stop. A second one stops at once."""

    def __init__(self) -> None:
        self.came = False
        self.also: Callable[[], object] = lambda: None

    def __enter__(self) -> "_Interrupt":
        self._before = signal.signal(signal.SIGINT, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        signal.signal(signal.SIGINT, self._before)

    def _note(self, *_: object) -> None:
        self.came = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self.also()
