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
from benchmarks.timing import Row, cosine, in_turn, timed
from benchmarks.weights import Weights
from weakant import params
from weakant.backbones import detr, encoder, inception, resnet101, yolo
from weakant.backbones.backend import Backend
from weakant.backbones.batching import Batching, apply
from weakant.backbones.roles import Detections
from weakant.features import crops, i3d, proposals
from weakant.features.registry import backbones
from weakant.kernels import tvl1
from weakant.machine import cores
from weakant.threads import in_order
from weakant.video.source import open_video, scan

_ON_GPU = usual.DEVICE == "cuda"
_COPIES = 8 if _ON_GPU else 1  # of the input, to keep a GPU busy for long enough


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
    for folder in sorted((data / "middlebury").iterdir()):
        pair, truth = footage.middlebury(folder)
        slow, theirs = timed(partial(usual.tvl1, [pair], 1), repeats=1)
        fast, ours = timed(partial(weakant.tvl1, pair))
        errors = (footage.distance_px(flow, truth) for flow in (ours, theirs))
        check = "error {:.3f} px; OpenCV {:.3f}".format(*errors)
        yield Row(f"TV-L1, Middlebury {folder.name}, cores: 1", "pairs", 1 / slow, 1 / fast, check)


def gpu_flow(data: Path, _: Weights) -> Iterator[Row]:
    """`weakant.tvl1` from host memory to host memory, on the first frames of every clip."""
    if not _ON_GPU:
        return
    clips = [footage.first_frames(c, (340, 256), 120, grey=True) for c in sorted((data / "clips").iterdir())]
    inputs = {
        "the five clips joined by cuts": [np.concatenate(clips)],
        "each clip back and forth": [np.concatenate([clip, clip[-2:0:-1]]) for clip in clips],
    }
    for name, videos in inputs.items():
        looped = [np.resize(video, (2466, 256, 340)) for video in videos]
        (slow, theirs), (fast, ours) = in_turn(
            lambda videos=videos: [weakant.tvl1(video) for video in videos],
            lambda looped=looped: [weakant.tvl1(video, device="cuda") for video in looped],
            repeats=2,
        )
        gap = np.mean([footage.distance_px(a[: len(b)], b) for a, b in zip(ours, theirs, strict=True)])
        rates = sum(map(len, theirs)) / slow, sum(map(len, ours)) / fast
        yield Row(f"TV-L1, 340x256, {name}, beside our CPU kernel", "pairs", *rates, f"{gap:.3f} px from it")


def motion(data: Path, weights: Weights) -> Iterator[Row]:
    frames = footage.first_frames(data / "clips/arm_wrestling.mp4", (340, 256), 256)
    clips = np.split(frames, 4) * _COPIES
    backend, theirs = Backend.choose(), usual.i3d(weights.i3d("rgb"), 3)
    network = inception.load({"weights": weights.i3d("rgb")}, backend, modality="rgb")
    (slow, expected), (fast, found) = in_turn(
        lambda: theirs([clip[:, 16:240, 58:282] for clip in clips], 127.5),
        lambda: list(i3d.embed(network, clips, crop="center", threads=backend.share_cores())),
    )
    count = 64 * len(clips)
    yield Row(
        "Inception I3D, Kinetics RGB weights", "frames", count / slow, count / fast, cosine(found, expected)
    )


def appearance(data: Path, weights: Weights) -> Iterator[Row]:
    frames = weakant.read_frames(data / "clips/move_can.mp4", np.linspace(0, 5, 32))
    corners = np.random.default_rng(0).uniform(0, 350, (32, 4, 2))
    nodes = [
        (f, np.r_[c, c + 100 + c[::-1] * 0.7]) for f, cs in zip(frames, corners, strict=True) for c in cs
    ]
    nodes *= _COPIES
    backend, theirs = Backend.choose(), usual.resnet101(weights.resnet101)
    network = resnet101.load({"weights": weights.resnet101}, backend, size=224)
    (slow, expected), (fast, found) = in_turn(
        lambda: theirs(nodes),
        lambda: list(apply(network, crops.cut_all(nodes, 224), Batching.of(backend, 224))),
    )
    work = "crop, resize and ResNet-101, random weights"
    yield Row(work, "crops", len(nodes) / slow, len(nodes) / fast, cosine(found, expected))


def portable_detector(data: Path, _: Weights) -> Iterator[Row]:
    paths = sorted([*(data / "clips").iterdir(), *(data / "visitors/videos").iterdir()])
    backend, files = Backend.choose(), backbones(params.check())["detect"].choose(Path()).files
    videos = [open_video(path, scan(path)) for path in paths]
    groups = [
        list(v.read(v.timeline.spaced((0, v.timeline.duration_s), 32), v.timeline.size(long=448)))
        for v in videos
    ]
    theirs, network = usual.detr(files["weights"].parent), detr.load(files, backend, size=448, threshold=0.5)
    (slow, expected), (fast, found) = in_turn(
        lambda: [found for frames in groups for found in theirs(frames)],
        lambda: [found for frames in groups for found in apply(network, frames, Batching.of(backend, 448))],
        repeats=2,
    )
    sizes = [frame.shape[1::-1] for frames in groups for frame in frames]
    check = (
        f"same person and two objects on {np.mean(list(map(_same, found, expected, sizes))):.1%} of frames"
    )
    yield Row("DETR, 448 px, real weights", "frames", len(sizes) / slow, len(sizes) / fast, check)


def scene_encoder(data: Path, _: Weights) -> Iterator[Row]:
    frames = list(footage.first_frames(data / "clips/two_people_1080p.mp4", (1280, 720), 32))
    backend, files = Backend.choose(), backbones(params.check())["scene"].choose(Path()).files
    theirs, network = usual.encoder(files["weights"].parent), encoder.load(files, backend)
    (slow, expected), (fast, found) = in_turn(
        lambda: theirs(frames),
        lambda: list(apply(network, ([f] for f in frames), Batching.of(backend, None))),
    )
    work = "DINOv2-small, from 720p"
    yield Row(work, "frames", len(frames) / slow, len(frames) / fast, cosine(found, expected))


def paper_detector(data: Path, weights: Weights) -> Iterator[Row]:
    frames = list(footage.first_frames(data / "clips/two_people_1080p.mp4", (640, 360), 64)[::4]) * _COPIES**2
    backend, theirs = Backend.choose(), usual.ultralytics(weights.yolo)
    network = yolo.load({"weights": weights.yolo}, backend, size=640, threshold=0.25)
    as_bgr = [frame[..., ::-1].copy() for frame in frames]
    (slow, expected), (fast, found) = in_turn(
        lambda: theirs(as_bgr), lambda: list(apply(network, frames, Batching.of(backend, 640)))
    )
    gap = max(abs(a.confidence[0] - b.confidence[0]) for a, b in zip(found, expected, strict=True))
    check = f"best box's confidence within {gap:.3f}"
    yield Row("YOLOv3u, 640 px, random weights", "frames", len(frames) / slow, len(frames) / fast, check)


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

    (slow, raw), (fast, found) = in_turn(lambda: subprocess.check_output(command), read)
    gap = np.abs(found.astype(np.int16) - np.frombuffer(raw, np.uint8).reshape(found.shape)).max()
    yield Row(
        "decoding 1080p H.264 to flow size",
        "frames",
        len(found) / slow,
        len(found) / fast,
        f"largest difference {gap} of 255",
    )


def _same(ours: Detections, theirs: Detections, size: tuple[int, int]) -> bool:
    """Whether the graph's three nodes are the same things, in the same order."""
    a, b = (torch.tensor(proposals.rank(found, size, 3)) for found in (ours, theirs))
    return len(a) == len(b) and bool((box_iou(a, b).diagonal() > 0.5).all())
