"""Real footage for the benchmarks and tests of flow."""

from pathlib import Path

import av
import cv2
import numpy as np

from weakant.machine import cores
from weakant.threads import in_order
from weakant.video.source import open_video, scan

_LOOP_S = 4


def first_frames(path: Path, size: tuple[int, int], most: int, *, grey: bool = False) -> np.ndarray:
    timeline = scan(path)
    return np.array(
        list(open_video(path, timeline).read(range(min(most, len(timeline.times_s))), size, grey=grey))
    )


def grey_pairs(path: Path, size: tuple[int, int], count: int) -> np.ndarray:
    """uint8[count, 2, H, W]: neighbouring frames from all over a video."""
    timeline = scan(path)
    firsts = ((np.arange(count) + 0.5) / count * (len(timeline.times_s) - 1)).astype(int)
    frames = open_video(path, timeline).read((firsts[:, None] + [0, 1]).ravel(), size, grey=True)
    return np.array(list(frames)).reshape(count, 2, *size[::-1])


def head_worn(source: Path, path: Path, fps: int) -> Path:
    """A few seconds like EPIC's: 1080p H.264 with 30 Mbit and a keyframe in each second.

    The picture is `source`, with sensor noise, through a camera that sways by 300 px each way.
    """
    timeline, count = scan(source), fps * _LOOP_S
    there_and_back = 1 - np.abs(np.linspace(-1, 1, count))
    frames = list(open_video(source, timeline).read(range(len(timeline.times_s)), (1920, 1080)))
    noise = np.random.default_rng(0).integers(6, size=(1080 + count, 1920, 3), dtype=np.uint8)

    def film(n: int) -> av.VideoFrame:
        phase = 2 * np.pi * n / count
        camera = cv2.getRotationMatrix2D((960, 540), 4 * np.sin(phase), 1.2)
        camera[:, 2] += 300 * np.sin(phase), 80 * np.sin(2 * phase)
        image = frames[int(there_and_back[n] * (len(frames) - 1))]
        image = cv2.warpAffine(image, camera, (1920, 1080), borderMode=cv2.BORDER_REFLECT)
        image = cv2.cvtColor(cv2.add(image, noise[n * 97 % count :][:1080]), cv2.COLOR_RGB2YUV_I420)
        return av.VideoFrame.from_ndarray(image, "yuv420p")

    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", fps, {"preset": "veryfast"})
        stream.width, stream.height, stream.bit_rate = 1920, 1080, 30_000_000
        stream.gop_size, stream.thread_type = fps, "AUTO"
        for frame in in_order(film, range(count), cores()):
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def looped(source: Path, path: Path, seconds: float) -> Path:
    """`source` over and over, without encoding it again, for at least that long."""
    timeline = scan(source)
    with av.open(str(source)) as original, av.open(str(path), "w") as container:
        stream = container.add_stream_from_template(original.streams.video[0])
        packets = [packet for packet in original.demux(video=0) if packet.size]
        step = round(timeline.duration_s / packets[0].time_base)
        for turn in range(int(np.ceil(seconds / timeline.duration_s))):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.pts, copy.dts = packet.pts + turn * step, packet.dts + turn * step
                copy.stream, copy.time_base, copy.is_keyframe = stream, packet.time_base, packet.is_keyframe
                container.mux(copy)
    return path


def middlebury(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """A grey pair and its true flow, which is NaN where unknown."""
    pair = np.array([cv2.imread(str(folder / f"frame{n}.png"), cv2.IMREAD_GRAYSCALE) for n in (10, 11)])
    truth = cv2.readOpticalFlow(str(folder / "flow10.flo"))
    return pair, np.where(np.abs(truth) < 1e6, truth, np.nan)


def distance_px(flow: np.ndarray, other: np.ndarray) -> float:
    """Mean end-point distance."""
    return float(np.nanmean(np.linalg.norm(flow - other, axis=-1)))
