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
from tests.support.projects import PAPER, keys
from weakant import params
from weakant.features import proposals
from weakant.features.artifacts import read_features
from weakant.features.registry import FEATURES
from weakant.pipeline import driver, ingest, plan
from weakant.pipeline.project import Project
from weakant.scaffold import presets
from weakant.video.source import open_video, scan
from weakant.video.timeline import Window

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
        ("P = K = 3", {"cache.P": [3], "cache.K": 3}),
        ("ours caches P = 1, 3, 5, 7, 9 and K = 7", {"cache.P": [1, 3, 5, 7, 9], "cache.K": 7}),
    ):
        fast, found = timed(partial(_ours, video, weights, cache))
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
        motion.append(np.average([i3d([chunk])[0] for chunk in chunks], 0, list(map(len, chunks))))
        images = list(video.read(timeline.spaced(window, 3)))
        ranked = [
            proposals.rank(found, images[0].shape[1::-1], 3)
            for found in detect([image[..., ::-1].copy() for image in images])
        ]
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


def _ours(video: Path, weights: Weights, cache: dict) -> np.ndarray:
    values = presets.for_new_project(presets.Source("table"), "paper", Path()) | keys(
        PAPER | {"pose.model": "none", "model.branches": ["motion", "appearance"]} | cache
    )
    folder = weights.folder / "project"
    extract({video: WINDOWS}, weights, values, folder)
    return np.array(read_features(folder / "data/i3d/flow" / f"{video.stem}.h5")["features"])


def extract(
    videos: dict[Path, list[Window]], weights: Weights, values: presets.Values, folder: Path
) -> dict[str, float]:
    """Seconds of each stage up to training, from an empty store: hashing, loading and writing too."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    rows = [
        f"{video.name},{start},{stop},{n % 2},{'train' if n else 'test'}"
        for video, spans in videos.items()
        for n, (start, stop) in enumerate(spans)
    ]
    (folder / "s.csv").write_text("\n".join(["video,start,stop,label,split", *rows]))
    source = presets.Source("table", next(iter(videos)).parent, folder / "s.csv").values(folder)
    own = {
        "i3d.weights": weights.i3d("flow"),
        "detect.weights": weights.yolo,
        "crops.weights": weights.resnet101,
    }
    own = keys({name: str(path) for name, path in own.items()})
    project = Project(folder, folder, params.check(presets.nest(values | source | own)))
    stages = {"ingest": ingest.run, "plan": plan.write}
    stages |= {name: partial(driver.extract, name=name) for name in FEATURES}
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return {name: timed(partial(run, project), repeats=1)[0] for name, run in stages.items()}
