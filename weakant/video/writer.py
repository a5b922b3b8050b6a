"""Write H.264 that any player opens."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from weakant.files import replacing

_CLOCK = Fraction(1, 90_000)


def write_mp4(path: Path, frames: Iterable[tuple[float, np.ndarray]], *, rate: float) -> None:
    """Encode (time in seconds, RGB uint8[H, W, 3]) pairs. H and W must be even."""
    with replacing(path) as draft, av.open(str(draft.absolute()), "w", format="mp4") as container:
        # x264 gives other bytes from run to run with threads, and with its macroblock tree on AVX-512.
        options = {"crf": "18", "preset": "veryfast", "threads": "1", "mbtree": "0"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", _CLOCK
        for count, (time_s, image) in enumerate(frames):
            if not count:
                stream.height, stream.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = round(time_s / _CLOCK), _CLOCK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
