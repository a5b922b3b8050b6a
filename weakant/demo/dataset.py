"""The demo's annotations. Its videos are drawn into `data/demo/` when they are first needed."""

from functools import partial
from pathlib import Path

from filelock import FileLock

from weakant import fingerprint
from weakant.datasets.records import Dataset, Media, Request, Segment
from weakant.demo.script import RATE, Take, takes
from weakant.files import digest_of, write_text
from weakant.machine import cores
from weakant.threads import in_order


def read(request: Request) -> Dataset:
    demo = request.params.demo
    folder = request.base / "data" / "demo" / f"{demo.rule}-{demo.seed}"
    segments, all_takes = [], list(takes(demo))
    for take in all_takes:
        first = 0
        for shot in take.shots:
            start, stop = first / RATE, (first + shot.frames) / RATE
            first += shot.frames + shot.pause
            segments.append(Segment(take.name, start, stop, shot.label, f"cook{take.cook + 1}"))
    media = {}
    if request.probe:
        code = fingerprint.of_code("weakant.demo.drawing", "weakant.video.writer")
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            paths = in_order(partial(_drawn, folder=folder, code=code), all_takes, cores())
            media = {take.name: Media(path) for take, path in zip(all_takes, paths, strict=True)}
    return Dataset(segments, media=media, origin="the demo")


def _drawn(take: Take, folder: Path, code: str) -> Path:
    path, stamp = folder / f"{take.name}.mp4", folder / f".{take.name}.drawn"
    wanted = digest_of([repr(take), code])
    if not (path.is_file() and stamp.is_file() and stamp.read_text() == wanted):
        from weakant.demo.drawing import frames
        from weakant.video.writer import write_mp4

        print(f"drawing {take.name}\n", end="")  # one write, since other threads print too
        write_mp4(path, ((n / RATE, frame) for n, frame in enumerate(frames(take))), rate=RATE)
        write_text(stamp, wanted)
    return path
