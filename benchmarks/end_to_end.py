"""From a video to all its features with the paper's networks, beside the usual recipe."""

import contextlib
import io
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks import usual
from benchmarks.timing import Row, cosine, timed
from benchmarks.weights import Weights
from weakant import params
from weakant.extraction import proposals
from weakant.extraction.artifacts import read_features
from weakant.pipeline import driver, ingest, plan
from weakant.pipeline.project import Project
from weakant.pipeline.recipes import ARTIFACTS
from weakant.projects import presets
from weakant.video.source import open_video, scan

WINDOWS = [(0.0, 4.0), (4.0, 10.0)]  # an action of MPII or EPIC lasts about five seconds


def features(data: Path, weights: Weights) -> Iterator[Row]:
    video = data / "clips/arm_wrestling.mp4"
    networks = (
        usual.i3d(weights.i3d("flow"), 2),
        usual.ultralytics(weights.yolo),
        usual.resnet101(weights.resnet101),
    )
    slow, expected = timed(partial(_usual, video, *networks), repeats=1)
    for name, cache in (
        ("P = K = 3", {"P": [3], "K": 3}),
        ("ours caches P = 1, 3, 5, 7, 9 and K = 7", {"P": [1, 3, 5, 7, 9], "K": 7}),
    ):
        fast, found = timed(partial(_pipeline, video, weights, cache))
        seconds = WINDOWS[-1][1]
        yield Row(
            f"video to all features, {name}",
            "video seconds",
            seconds / slow,
            seconds / fast,
            f"motion: {cosine(found, expected)}",
        )


def _usual(path: Path, i3d, detect, resnet) -> list[np.ndarray]:
    """The same frames as the pipeline takes, through each library in turn."""
    video, motion = open_video(path, scan(path)), []
    timeline = video.timeline
    for window in WINDOWS:
        frames = timeline.at_rate(window, 25)
        grey = list(video.read(frames, timeline.size(short=256), grey=True))
        flow = usual.tvl1(list(zip(grey, grey[1:], strict=False)))  # noqa: RUF007
        flow *= 1 / (25 * np.diff(timeline.times_s[frames]))[:, None, None, None]
        left = (flow.shape[2] - 224) // 2
        flow = np.rint(np.clip(flow[:, 16:240, left : left + 224] / 20, -1, 1) * 127) / 127  # kept as bytes
        chunks = np.split(flow, range(64, len(flow), 64))
        motion.append(np.average([i3d(chunk) for chunk in chunks], 0, list(map(len, chunks))))
        images = list(video.read(timeline.spaced(window, 3)))
        ranked = [proposals.rank(found, images[0].shape[1::-1], 3) for found in detect(images)]
        resnet(
            [
                (image, box)
                for image, boxes in zip(images, ranked, strict=True)
                for box in boxes
                if min(box[2:] - box[:2]) >= 1
            ]
        )
    cv2.setNumThreads(-1)
    return motion


def _pipeline(video: Path, weights: Weights, cache: dict) -> np.ndarray:
    """Every stage up to training, with an empty store: hashing, loading networks and writing too."""
    folder = weights.folder / "project"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    rows = [
        f"{video.name},{start},{stop},{n},{'train' if n else 'test'}"
        for n, (start, stop) in enumerate(WINDOWS)
    ]
    (folder / "s.csv").write_text("\n".join(["video,start,stop,label,split", *rows]))
    source = presets.Source("table", video.parent, folder / "s.csv")
    own = {
        "i3d": {"weights": str(weights.i3d("flow"))},
        "detect": {"weights": str(weights.yolo)},
        "crops": {"weights": str(weights.resnet101)},
        "pose": {"model": "none"},
        "model": {"branches": ["motion", "appearance"]},
        "timeline": {"per_segment": 0.0},
        "cache": cache,
    }
    project = Project(
        folder, folder, params.check(presets.nest(presets.for_new_project(source, "paper", folder)), own)
    )
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        ingest.run(project)
        plan.write(project)
        for name in ARTIFACTS:
            driver.extract(project, name)
    return np.array(read_features(project.data / "i3d/flow" / f"{video.stem}.h5")["features"])
