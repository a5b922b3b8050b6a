"""The demo's annotations. Its videos are drawn into `data/demo/` when they are first needed."""

from pathlib import Path

from filelock import FileLock

from weakant import fingerprint
from weakant.datasets.records import Dataset, Media, Request, Segment
from weakant.demo.script import FRAMES, RATE, Scene, scenes
from weakant.files import digest_of, write_text


def read(request: Request) -> Dataset:
    demo = request.params.demo
    folder = request.base / "data" / "demo" / f"{demo.rule}-{demo.seed}"
    segments, media = [], {}
    for scene in scenes(demo):
        for number, shot in enumerate(scene.shots):
            start, stop = number * FRAMES / RATE, (number + 1) * FRAMES / RATE
            segments.append(Segment(scene.name, start, stop, shot.label, f"cook{scene.cook + 1}"))
        if request.probe:
            media[scene.name] = Media(_drawn(scene, folder))
    return Dataset(segments, media=media, origin="the demo")


def _drawn(scene: Scene, folder: Path) -> Path:
    path, stamp = folder / f"{scene.name}.mp4", folder / f".{scene.name}.drawn"
    wanted = digest_of([repr(scene), fingerprint.of_code("weakant.demo.drawing", "weakant.video.writer")])
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (path.is_file() and stamp.is_file() and stamp.read_text() == wanted):
            from weakant.demo.drawing import frames
            from weakant.video.writer import write_mp4

            print(f"drawing {scene.name}")
            write_mp4(path, ((n / RATE, frame) for n, frame in enumerate(frames(scene))), rate=RATE)
            write_text(stamp, wanted)
    return path
