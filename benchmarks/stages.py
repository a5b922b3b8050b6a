"""Each heavy stage beside its baseline, on real clips."""

import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torchvision.ops import box_iou

import weakant
from benchmarks import footage, usual
from benchmarks.timing import Row, cosine, timed
from benchmarks.weights import Weights
from weakant import params
from weakant.extraction import crops, i3d, proposals, tvl1
from weakant.extraction.parallel import Pace, apply, in_order
from weakant.machine import cores
from weakant.networks import detr, inception, resnet101, yolo
from weakant.networks.roles import Detections
from weakant.networks.runtime import Runtime
from weakant.networks.use import uses
from weakant.video.source import open_video, scan


def flow(data: Path, _: Weights) -> Iterator[Row]:
    clips = sorted((data / "clips").iterdir())
    for size in (340, 256), (456, 256):
        pairs = np.concatenate([footage.grey_pairs(clip, size, 6) for clip in clips])
        for threads in sorted({1, cores()} if size[0] == 340 else {cores()}):
            slow, theirs = timed(partial(usual.tvl1, pairs, threads), repeats=1)
            fast, ours = timed(lambda p=pairs, t=threads: np.array(list(in_order(tvl1.on_cpu, p, t))))
            each = [
                footage.distance_px(a, b) for a, b in zip(np.split(ours, 5), np.split(theirs, 5), strict=True)
            ]
            check = f"{np.mean(each):.3f} px from OpenCV; worst clip {max(each):.3f}"
            yield Row(
                f"TV-L1, {size[0]}x{size[1]}, cores: {threads}",
                "pairs",
                len(pairs) / slow,
                len(pairs) / fast,
                check,
            )
        if usual.DEVICE == "cuda":
            many = np.tile(pairs, (35, 1, 1, 1))
            fast, ours = timed(partial(tvl1.on_gpu, many, "cuda"))
            check = f"{footage.distance_px(ours[: len(pairs)], theirs):.3f} px from OpenCV"
            yield Row(f"TV-L1, {size[0]}x{size[1]}, GPU", "pairs", len(pairs) / slow, len(many) / fast, check)
    for folder in sorted((data / "middlebury").iterdir()):
        pair, truth = footage.middlebury(folder)
        slow, theirs = timed(partial(usual.tvl1, [pair], 1), repeats=1)
        fast, ours = timed(partial(weakant.tvl1, pair))
        errors = (footage.distance_px(flow, truth) for flow in (ours, theirs))
        check = "error {:.3f} px; OpenCV {:.3f}".format(*errors)
        yield Row(f"TV-L1, Middlebury {folder.name}, cores: 1", "pairs", 1 / slow, 1 / fast, check)


def motion(data: Path, weights: Weights) -> Iterator[Row]:
    path = data / "clips/arm_wrestling.mp4"
    clips = np.array(list(open_video(path, scan(path)).read(range(256), (340, 256)))).reshape(
        4, 64, 256, 340, 3
    )
    runtime, theirs = Runtime.choose(), usual.i3d(weights.i3d("rgb"), 3)
    network = inception.load({"weights": weights.i3d("rgb")}, runtime, stream="rgb")
    slow, expected = timed(
        lambda: [theirs(clip[:, 16:240, 58:282] / np.float32(127.5) - 1) for clip in clips]
    )
    fast, found = timed(
        lambda: list(i3d.embed(network, clips, (340, 256), crop="center", threads=runtime.share_cores()))
    )
    yield Row(
        "Inception I3D, Kinetics RGB weights", "frames", 256 / slow, 256 / fast, cosine(found, expected)
    )


def appearance(data: Path, weights: Weights) -> Iterator[Row]:
    frames = weakant.read_frames(data / "clips/move_can.mp4", np.linspace(0, 5, 16))
    corners = np.random.default_rng(0).uniform(0, 350, (16, 4, 2))
    boxes = [
        (f, np.r_[c, c + 100 + c[::-1] * 0.7]) for f, cs in zip(frames, corners, strict=True) for c in cs
    ]
    runtime, theirs = Runtime.choose(), usual.resnet101(weights.resnet101)
    network = resnet101.load({"weights": weights.resnet101}, runtime, size=224)
    slow, expected = timed(lambda: theirs(boxes))
    fast, found = timed(lambda: list(apply(network, (crops.cut(*box, 224) for box in boxes), _pace(runtime))))
    yield Row(
        "crop, resize and ResNet-101, random weights", "crops", 64 / slow, 64 / fast, cosine(found, expected)
    )


def detectors(data: Path, weights: Weights) -> Iterator[Row]:
    paths = sorted([*(data / "clips").iterdir(), *(data / "visitors/videos").iterdir()])
    runtime, files = Runtime.choose(), uses(params.check())["detect"].choose(Path()).files
    videos = [open_video(path, scan(path)) for path in paths]
    groups = [
        list(v.read(v.timeline.spaced((0, v.timeline.duration_s), 16), v.timeline.size(long=448)))
        for v in videos
    ]
    theirs, network = (
        usual.detr(files["weights"].parent),
        detr.load(files, runtime, size=448, threshold=0.5),
    )
    theirs(groups[0][:1])
    slow, raw = timed(lambda: [found for frames in groups for found in theirs(frames)], repeats=1)
    fast, found = timed(lambda: [d for frames in groups for d in apply(network, frames, _pace(runtime))])
    expected = [detr.distinct(r["boxes"].cpu(), r["scores"].cpu(), r["labels"].cpu() == 1) for r in raw]
    sizes = [frame.shape[1::-1] for frames in groups for frame in frames]
    check = (
        f"same person and two objects on {np.mean(list(map(_same, found, expected, sizes))):.1%} of frames"
    )
    yield Row("DETR, 448 px, real weights", "frames", len(sizes) / slow, len(sizes) / fast, check)

    frames = list(weakant.read_frames(data / "clips/two_people_1080p.mp4", np.linspace(0, 2, 16)))
    theirs, network = (
        usual.ultralytics(weights.yolo),
        yolo.load({"weights": weights.yolo}, runtime, size=640, threshold=0.25),
    )
    slow, _ = timed(lambda: theirs(frames))
    fast, _ = timed(lambda: list(apply(network, frames, _pace(runtime))))
    yield Row("YOLOv3u, 640 px, random weights", "frames", 16 / slow, 16 / fast, "needs real weights")


def decoding(data: Path, weights: Weights) -> Iterator[Row]:
    if not shutil.which("ffmpeg"):
        raise SystemExit("the decoding baseline needs the ffmpeg command")
    path, ffmpeg = weights.folder / "long.mp4", ["ffmpeg", "-v", "error", "-y"]
    source = data / "clips/two_people_1080p.mp4"
    encode = ["-an", "-c:v", "libx264", "-preset", "veryfast", "-b:v", "15M", "-r", "30", path]
    subprocess.run([*ffmpeg, "-stream_loop", "7", "-i", source, *encode], check=True)
    scale = ["-vf", "scale=455:256:flags=bilinear", "-pix_fmt", "gray", "-fps_mode", "passthrough"]
    command = [*ffmpeg, "-i", path, *scale, "-f", "rawvideo", "-"]

    def read() -> np.ndarray:
        timeline = scan(path)
        return np.array(
            list(open_video(path, timeline).read(range(len(timeline.times_s)), (455, 256), grey=True))
        )

    slow, raw = timed(lambda: subprocess.run(command, capture_output=True, check=True).stdout, repeats=3)
    fast, found = timed(read, repeats=3)
    gap = np.abs(found.astype(np.int16) - np.frombuffer(raw, np.uint8).reshape(found.shape)).max()
    yield Row(
        "decoding 1080p H.264 to flow size",
        "frames",
        len(found) / slow,
        len(found) / fast,
        f"largest difference {gap} of 255",
    )


def _pace(runtime: Runtime) -> Pace:
    return Pace(runtime.batch_size, runtime.share_cores())


def _same(ours: Detections, theirs: Detections, size: tuple[int, int]) -> bool:
    """Whether the graph's three nodes are the same things, in the same order."""
    a, b = (torch.tensor(proposals.rank(found, size, 3)) for found in (ours, theirs))
    return len(a) == len(b) and bool((box_iou(a, b).diagonal() > 0.5).all())
