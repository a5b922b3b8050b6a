"""The work of `weakant predict`: from files or a live source to the terminal, segments and a render."""

import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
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


class Options(NamedTuple):
    source: str
    window: Window | None
    every_s: float | None
    fps: float | None
    out: Path | None
    render: Path | None


def check(options: Options, *, force: bool) -> dict[str, Path]:
    """The videos by name, of which a live source has none. Whatever is wrong is refused before the work."""
    videos = _videos(options)
    if options.every_s is not None and not 0 < options.every_s < float("inf"):
        raise WeakantError(f"--every should be a number of seconds above 0; got {options.every_s:g}")
    if options.out:
        exports.check(options.out, len(videos))
    if options.render and options.render.suffix.lower() != ".mp4":
        raise WeakantError(f"--render {options.render} should end in .mp4")
    if options.render and len(videos) > 1:
        raise WeakantError(f"--render draws one video, but {options.source} holds {len(videos)}")
    for path in filter(None, (options.out, options.render)):
        if path.exists() and any(map(path.samefile, videos.values())):
            raise WeakantError(f"writing to {path} would overwrite the video; name another file")
        check_output(path, force=force)
    return videos


def run(model: "Anticipator", options: Options, videos: dict[str, Path], printer: Printer) -> None:
    """A video that fails does not stop the others. Ctrl-C ends the input, and the outputs are finished."""
    from weakant.prediction import segments
    from weakant.prediction.anticipator import is_latest

    steps: dict[str, list[segments.Step]] = {}
    faults = []

    def reported(name: str, predictions: Iterable["Prediction"]) -> Iterator["Prediction"]:
        shown, last, any_printed = name if len(videos) > 1 else "", None, False
        for last in predictions:
            if options.every_s is None or is_latest(last, model.params.timeline.step_s, options.every_s):
                printer.print(last, shown)
                any_printed = True
            if options.out:
                steps.setdefault(name, []).append(segments.Step.of(last))
            yield last
            if videos and interrupt.came:
                break
        if last and not any_printed:
            printer.print(last, shown)

    def write_segments(path: Path) -> None:
        rows = [row for name, each in steps.items() for row in segments.merge(name, each)]
        exports.write(path, rows, {name: videos[name] for name in steps if name in videos})

    with _Interrupt() as interrupt, _plain_warnings():
        try:
            if not videos:
                _live(model, options, partial(reported, "live"), interrupt)
            for name, path in videos.items():
                try:
                    _file(model, options, path, partial(reported, name))
                except WeakantError as error:
                    if len(videos) == 1:
                        raise
                    faults.append(str(error))
                if interrupt.came:
                    break
        except BaseException:
            if options.out and steps and not options.out.exists():  # a part never replaces a whole
                write_segments(options.out)
            raise
        if options.out and (steps or not faults):
            write_segments(options.out)
    refuse(f"{len(faults)} of {len(videos)} videos failed; the others are done", faults)
    if interrupt.came and videos:  # for a live source it is the usual way to end
        raise KeyboardInterrupt


Report = Callable[[Iterable["Prediction"]], Iterator["Prediction"]]


def _videos(options: Options) -> dict[str, Path]:
    path = Path(options.source)
    if not (path.is_file() or path.is_dir()):
        if not address.is_live(options.source):
            raise WeakantError(f"{address.shown(options.source)}: no such video")
        if options.window:
            raise WeakantError("--start and --stop need a file; a live source is followed as it comes")
        return {}
    if path.is_file() or is_image_folder(path):
        scan(path, options.fps)
        return {path.stem if path.is_file() else path.absolute().name: path}
    folder = Folder(path)
    if not (found := folder.videos()):
        raise WeakantError(f"there is no video in {path}")
    return {folder.name(video): path / video for video in found}


def _file(model: "Anticipator", options: Options, path: Path, report: Report) -> None:
    found: Iterable[Prediction]
    if options.window:
        found = [model.predict(path, *options.window, fps=options.fps)]
    else:
        found = model.timeline(path, fps=options.fps)
    if not options.render:
        _use_up(report(found))
        return
    from weakant.prediction import render

    timeline = scan(path, options.fps)
    with closing(open_video(path, timeline)) as video:
        frames, rate = render.frames_of(video, options.window), len(timeline.times_s) / timeline.duration_s
        render.render(frames, report(found), options.render, rate=rate, hold=bool(options.window))


def _live(model: "Anticipator", options: Options, report: Report, interrupt: "_Interrupt") -> None:
    from weakant.prediction import render

    frames = render.PushedFrames() if options.render else None
    model.stream()  # which readies the model, before frames begin to wait for it
    with closing(live.LiveSource(options.source, _say)) as source:
        interrupt.also = source.close
        found = report(_pushed(model, source, frames))
        if frames and options.render:
            render.render(frames, found, options.render, rate=_LIVE_RATE, hold=False)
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
