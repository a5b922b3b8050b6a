"""Videos whose frames show their own number, and a bright corner that marks the top left."""

import re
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
    sound=None,
    clock=None,
):
    """`size` is what a player shows. `sound` is a codec, and the start and end of a silent track.

    Returns the time of each frame, from the first.
    """
    rate = Fraction(rate).limit_denominator(1001)
    clock = clock or (1 / rate if times is None else Fraction(1, 1000))
    times = np.arange(count) / float(rate) if times is None else np.array(times)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, rate, {"g": "12", **(options or {})})
        stream.pix_fmt, stream.codec_context.time_base, stream.bit_rate = pixels, clock, 2_000_000
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        track = container.add_stream(sound[0], 44_100, layout="mono", bit_rate=64_000) if sound else None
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
        if sound:
            samples = np.zeros((1, round((sound[2] - sound[1]) * 44_100)), np.float32)
            silence = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
            silence.sample_rate, silence.pts = 44_100, round(sound[1] * 44_100)
            container.mux([*track.encode(silence), *track.encode()])
    return times


def remux(source, path, change, muxer=None):
    """Copy a video's packets. `change(number, packet)` may alter one, or return another or False."""
    with av.open(str(source)) as old, av.open(str(path), "w", options=muxer or {}) as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for number, packet in enumerate(packet for packet in old.demux(video=0) if packet.size):
            if (result := change(number, packet)) is not False:
                kept = result if isinstance(result, av.Packet) else packet
                kept.stream = stream
                new.mux(kept)


def write_fields(path, count):
    """Bare H.264 at 25 frames a second, with each field coded as a picture, which x264 cannot do."""

    def number(value):  # Exp-Golomb
        return format(value + 1, "b").zfill(2 * (value + 1).bit_length() - 1)

    def packed(bits):
        bits += "0" * (-len(bits) % 8)
        return int(bits, 2).to_bytes(len(bits) // 8, "big")

    def unit(kind, body):
        return b"\0\0\0\1" + bytes([0x60 | kind]) + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", body)

    timing = "0000" + "1" + format(1, "032b") + format(50, "032b") + "1" + "0000"
    sequence = format(0x4D001E, "024b") + "".join(map(number, [0, 0, 2, 1])) + "0" + number(9) + number(2)
    setup = unit(7, packed(sequence + "0010" + "1" + timing + "1")) + unit(
        8, packed("1100111000111000" + "1")
    )
    with path.open("wb") as file:
        for frame in range(count):
            file.write(setup if frame % 10 == 0 else b"")
            for bottom in 0, 1:
                fresh = frame % 10 == 0 and not bottom
                bits = number(0) + number(7) + number(0) + format(frame % 10, "04b") + f"1{bottom}"
                bits += (number(frame) + "00" if fresh else "0") + number(0)
                body, field = b"", picture(frame)[bottom::2, :, 0]
                for block in field.reshape(3, 16, 10, 16).swapaxes(1, 2).reshape(30, 256):
                    body += packed(bits + number(25)) + block.tobytes() + b"\x80" * 128  # raw samples
                    bits = ""
                file.write(unit(5 if fresh else 1, body + b"\x80"))


B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:b-pyramid=normal:scenecut=0"}
OPEN_GOP = {"x264-params": "bframes=3:b-adapt=0:open-gop=1:scenecut=0"}
HEVC = {"codec": "libx265", "options": {"x265-params": "log-level=none"}}
_UNEVEN = np.cumsum([0, *np.random.default_rng(0).choice([0.017, 0.033, 0.12], 59)]).round(3)
KINDS = {
    "b-frames.mp4": {"options": B_FRAMES},
    "open-gop.mp4": {"options": OPEN_GOP},
    "b-frames.MOV": {"options": B_FRAMES},
    "b-frames.mkv": {"options": B_FRAMES, "rate": 29.97},
    "b-frames.avi": {"options": B_FRAMES},
    "b-frames.ts": {"options": B_FRAMES},
    "b-frames.flv": {"options": B_FRAMES, "rate": 25},
    "b-frames.h264": {"options": B_FRAMES},
    "open-gop.avi": {"options": OPEN_GOP},
    "open-gop.hevc": HEVC,
    "mpeg2-b-frames.mxf": {"codec": "mpeg2video", "options": {"bf": "2"}, "rate": 25},
    "h264.mpg": {"options": B_FRAMES},
    "variable.flv": {"times": _UNEVEN, "options": B_FRAMES},
    "wmv2.wmv": {"codec": "wmv2"},
    "hevc.mp4": HEVC,
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"deadline": "realtime"}},
    "mpeg4.avi": {"codec": "mpeg4", "rate": 29.4},
    "mpeg4-b-frames.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "variable.mp4": {"times": _UNEVEN, "options": B_FRAMES},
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
