"""Videos whose frames show their own number, and a bright corner that marks the top left."""

from fractions import Fraction

import av
import cv2
import numpy as np

BITS = 10


def picture(number, width=160, height=96):
    """The lower half holds the number in bars, with the lowest bit on the left."""
    cells = np.zeros((2, BITS), np.uint8)
    cells[0, :2] = 1
    cells[1] = [number >> bit & 1 for bit in range(BITS)]
    grey = cv2.resize(30 + 190 * cells, (width, height), interpolation=cv2.INTER_NEAREST)
    return np.dstack([grey] * 3)


def number_of(image):
    grey = image if image.ndim == 2 else image[..., 1]
    cells = cv2.resize(grey, (BITS, 2), interpolation=cv2.INTER_AREA) > 125
    assert cells[0].tolist() == [True] * 2 + [False] * (BITS - 2), "the frame is not upright"
    return int(cells[1] @ (1 << np.arange(BITS)))


def write(
    path,
    count=60,
    rate=30,
    *,
    times=None,
    offset=0,
    codec="libx264",
    pixels="yuv420p",
    size=(160, 96),
    rotation=0,
    mirrored=False,
    aspect=1,
    options=None,
    muxer=None,
    draw=picture,
):
    """`size` is what a player shows. Returns the time of each frame, from the first."""
    rate = Fraction(rate).limit_denominator(1001)
    clock = 1 / rate if times is None else Fraction(1, 1000)
    times = np.arange(count) / float(rate) if times is None else np.array(times)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, rate, {"g": "12", **(options or {})})
        stream.pix_fmt, stream.codec_context.time_base, stream.bit_rate = pixels, clock, 2_000_000
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for number, time in enumerate(times):
            image = draw(number, round(size[0] / aspect), size[1])
            image = np.rot90(image[:, ::-1] if mirrored else image, -rotation // 90)
            if not number:
                stream.height, stream.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts, frame.time_base = round((time + offset) / clock), clock
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return times


_B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:b-pyramid=normal:scenecut=0"}
_OPEN_GOP = {"x264-params": "bframes=3:b-adapt=0:open-gop=1:scenecut=0"}
_UNEVEN = np.cumsum([0, *np.random.default_rng(0).choice([0.017, 0.033, 0.12], 59)]).round(3)
KINDS = {
    "b-frames.mp4": {"options": _B_FRAMES},
    "open-gop.mp4": {"options": _OPEN_GOP},
    "b-frames.MOV": {"options": _B_FRAMES},
    "b-frames.mkv": {"options": _B_FRAMES, "rate": 29.97},
    "b-frames.avi": {"options": _B_FRAMES},
    "b-frames.ts": {"options": _B_FRAMES},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "log-level=none"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"deadline": "realtime"}},
    "mpeg4.avi": {"codec": "mpeg4", "rate": 29.4},
    "mpeg4-b-frames.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "variable.mp4": {"times": _UNEVEN, "options": _B_FRAMES},
    "variable.mkv": {"times": _UNEVEN},
    "late.mp4": {"offset": 7},
    "late.mkv": {"offset": 7},
    "phone-90.mp4": {"rotation": 90},
    "phone-180.mp4": {"rotation": 180},
    "phone-270.mov": {"rotation": -90},
    "mirrored.mp4": {"mirrored": True},
    "mirrored-90.mp4": {"mirrored": True, "rotation": 90},
    "wide-pixels.mp4": {"aspect": 2},
    "odd.mkv": {"size": (161, 97), "pixels": "yuv444p"},
    "10-bit.mp4": {"pixels": "yuv420p10le"},
    "grey.mkv": {"pixels": "gray"},
    "slow.mp4": {"rate": 5, "count": 15},
    "fast.mp4": {"rate": 120, "count": 240},
    "Küche 1/a: b 厨房.MP4": {},
}
