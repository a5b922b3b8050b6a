"""Follow a live 720p source at 30 frames/s through `weakant predict`: how late are the answers?

python -m benchmarks.live MODEL CLIP [--seconds 60]

The clip is looped, encoded beforehand, and served on loopback at the pace of a camera.
"""

import argparse
import json
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import av
import numpy as np

from benchmarks import footage
from tests.support import projects

RATE, SIZE = 30, (1280, 720)


def encode(clip: Path, path: Path, seconds: int) -> list[bytes]:
    """A transport stream without B-frames, as a camera sends it, in one piece for each frame."""
    frames = footage.first_frames(clip, SIZE, 8 * RATE)
    there_and_back = [*frames, *frames[-2:0:-1]]
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "libx264", RATE, {"preset": "veryfast", "tune": "zerolatency", "g": "60"}
        )
        stream.width, stream.height = SIZE
        for n in range(seconds * RATE):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(there_and_back[n % len(there_and_back)])))
        container.mux(stream.encode())
    with av.open(str(path)) as container:
        starts = [packet.pos for packet in container.demux(video=0) if packet.size]
    data = path.read_bytes()
    return [data[a:b] for a, b in zip([0, *starts[1:]], [*starts[1:], len(data)], strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--seconds", type=int, default=60)
    arguments, started = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        pieces = encode(arguments.clip, Path(folder, "a.ts"), arguments.seconds)

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            started.append(time.monotonic())
            for n, piece in enumerate(pieces):
                time.sleep(max(0, started[0] + n / RATE - time.monotonic()))
                self.wfile.write(piece)

        def log_message(self, *_: object) -> None: ...

    with HTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        command = ["weakant", "predict", f"http://127.0.0.1:{server.server_port}/a.ts", "--jsonl"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        env, late = projects.environment(NO_PROXY="127.0.0.1"), []
        with subprocess.Popen([*command, "--model", arguments.model], env=env, **pipes) as process:
            for line in process.stdout:
                stop = json.loads(line)["stop"]
                late.append(time.monotonic() - started[0] - stop)
                if stop >= arguments.seconds - 1:
                    process.terminate()
                    break
            said = process.stderr.read()
    print(
        f"{len(late)} answers, late by {np.median(late):.2f} s in the median and {max(late):.2f} s at most; "
        f"{np.mean(np.array(late) <= 1):.0%} within 1 s; "
        f"{'frames were' if 'drop' in said else 'none'} dropped"
    )


if __name__ == "__main__":
    main()
