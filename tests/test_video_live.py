"""Live sources: real pipes, and servers that the tests start on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice
from queue import Queue
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from tests.support import numbered
from weakant import WeakantError
from weakant.video import backlog, live, source
from weakant.video.backlog import Arrival, Backlog, Pace
from weakant.video.live import LiveSource, is_live, shown

GIVE_UP = 25 * 120  # frames; an endless source ends here, so that a failing test does not hang


def film(target, form, stop, first=0, **options):
    """Send numbered frames at 25 a second, as a camera does, until `stop` is set. Returns how many."""
    sent = 0
    with suppress(OSError, av.FFmpegError), av.open(target, "w", form, options) as container:
        stream = container.add_stream("libx264", 25, {"g": "10", "tune": "zerolatency"})
        stream.width, stream.height, start_s = 160, 96, time.monotonic()
        for number in range(GIVE_UP):
            if stop.wait(max(0, start_s + number / 25 - time.monotonic())):
                break
            frame = av.VideoFrame.from_ndarray(numbered.picture((first + number) % 1024), "rgb24")
            frame.pts, frame.time_base = number, Fraction(1, 25)
            container.mux(stream.encode(frame))
            sent += 1
    return sent


@contextmanager
def piped(monkeypatch, write):
    def send():
        with suppress(BrokenPipeError), open(writing, "wb", buffering=0) as pipe:
            write(pipe)

    reading, writing = os.pipe()
    thread = threading.Thread(target=send, daemon=True)
    with open(reading, "rb") as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        thread.start()
        yield


@contextmanager
def served(answer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):
                answer(self)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://me:hunter2@127.0.0.1:{server.server_port}/video?token=hunter2"
        finally:
            server.shutdown()


def begin(request, **headers):
    request.send_response(200)
    for name, value in headers.items():
        request.send_header(name.replace("_", "-"), value)
    request.end_headers()


def assert_same_as_file(frames, path):
    timeline = source.scan(path)
    assert [time_s for _, time_s in frames] == pytest.approx(timeline.times_s - timeline.times_s[0], abs=1e-9)
    expected = list(source.open_video(path, timeline).read(range(len(frames))))
    assert np.array_equal([image for image, _ in frames], expected)


@pytest.mark.parametrize(
    "name",
    [
        *("b-frames.mkv", "b-frames.ts", "b-frames.avi", "b-frames.h264", "open-gop.hevc", "h264.mpg"),
        *("variable.mkv", "vp9.webm", "late.mkv", "odd.mkv", "mirrored-90.mp4", "wide-pixels.mp4"),
    ],
)
def test_a_pipe_gives_the_frames_and_times_of_the_file(tmp_path, monkeypatch, name):
    path, notes = tmp_path / name, []
    numbered.write(path, muxer={"movflags": "faststart"} if "mp4" in name else None, **numbered.KINDS[name])
    with piped(monkeypatch, lambda pipe: pipe.write(path.read_bytes())):
        assert_same_as_file(list(LiveSource("-", notes.append)), path)
    assert not notes


def test_a_named_pipe_and_a_clock_that_jumps(tmp_path):
    numbered.write(tmp_path / "a.ts", 30, **numbered.KINDS["b-frames.ts"])
    (tmp_path / "twice.ts").write_bytes(2 * (tmp_path / "a.ts").read_bytes())
    os.mkfifo(tmp_path / "pipe")
    data = (tmp_path / "twice.ts").read_bytes()
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[data], daemon=True).start()
    assert is_live(str(tmp_path / "pipe"))
    assert_same_as_file(list(LiveSource(str(tmp_path / "pipe"), print)), tmp_path / "twice.ts")


@pytest.mark.parametrize("way", ["pipe", "http", "http with a length"])
def test_a_file_loses_no_frame_to_a_slow_reader_and_ends(tmp_path, monkeypatch, way):
    def answer(request):
        begin(request, **({"Content_Length": len(data)} if "length" in way else {}))
        request.wfile.write(data)

    numbered.write(tmp_path / "a.ts", 120)
    data, frames, notes = (tmp_path / "a.ts").read_bytes(), [], []
    monkeypatch.setattr(backlog, "MOST_BEHIND_S", 0)
    monkeypatch.setattr(backlog, "_MOST_PACKETS", 8)
    with piped(monkeypatch, lambda pipe: pipe.write(data)) if way == "pipe" else served(answer) as address:
        for frame in LiveSource(address or "-", notes.append):
            frames.append(frame)
            time.sleep(0.005)
    assert_same_as_file(frames, tmp_path / "a.ts")
    assert not notes


def test_a_slow_reader_of_a_live_pipe_is_told_of_drops_and_keeps_true_times(monkeypatch):
    stop, notes, frames, sent = threading.Event(), [], [], Queue()
    monkeypatch.setattr(backlog, "MOST_BEHIND_S", 0.3)
    with piped(monkeypatch, lambda pipe: sent.put(film(pipe, "matroska", stop, cluster_time_limit="1"))):
        for image, time_s in LiveSource("-", notes.append):
            frames.append((numbered.number_of(image), round(time_s * 25) % 1024))
            if notes:
                stop.set()
            else:
                time.sleep(0.2)
    numbers, expected = np.transpose(frames)
    assert numbers.tolist() == expected.tolist()
    assert notes[0].startswith("Cannot keep up with the standard input")
    assert notes[-1].endswith(f": {sent.get() - len(numbers)}")


@pytest.mark.parametrize(
    ("arrival_s", "real_time"),
    [
        (lambda media_s: media_s + 0.03 * np.sin(40 * media_s), True),
        (lambda media_s: max(0, media_s - 18), True),  # a server starts with what it has kept
        (lambda media_s: media_s // 6 * 6, True),  # a segment every six seconds
        (lambda media_s: media_s / 1.3, False),
        (lambda media_s: media_s / 50, False),
        (lambda media_s: media_s / 50 + 4 * (media_s > 30), False),  # a download that stalls
    ],
)
def test_a_live_source_is_told_from_a_file_by_its_pace(arrival_s, real_time):
    pace, verdicts = Pace(), []
    for media_s in np.arange(1500) / 25:
        pace.add(media_s, arrival_s(media_s))
        verdicts.append(pace.real_time)
    assert verdicts[-1] == any(verdicts) == real_time


@pytest.mark.parametrize(("age_s", "limit", "first"), [(100, 1000, 90), (-100, 25, 80), (-100, 5, None)])
def test_a_live_backlog_is_bounded_and_goes_on_from_a_keyframe(monkeypatch, age_s, limit, first):
    monkeypatch.setattr(backlog, "_MOST_PACKETS", limit)
    queue = Backlog()
    queue.live = True
    for number in range(100):
        packet = SimpleNamespace(number=number, size=1, is_keyframe=number % 10 == 0)
        assert not queue.put(Arrival(packet, None, time.monotonic() - age_s))
    queue.end()
    left = list(iter(queue.get, None))
    assert [arrival.packet.number for arrival in left] == list(range(first or 100, 100))
    assert queue.dropped == 100 - len(left)
    assert not left or left[0].after_gap


def test_a_web_camera_is_timed_by_the_clock_and_reconnected(monkeypatch):
    def answer(request):
        connection = next(connections)
        if connection == 1:
            return request.send_error(503)
        begin(request, Content_Type="multipart/x-mixed-replace;boundary=frame")
        for _ in range(GIVE_UP if connection else 10):
            data = cv2.imencode(".jpg", numbered.picture(connection))[1].tobytes()
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(data)}\r\n\r\n"
            request.wfile.write(head.encode() + data + b"\r\n")
            time.sleep(0.02)

    connections, notes, frames = count(), [], []
    monkeypatch.setattr(live, "RETRY_S", 0.3)
    monkeypatch.setattr(backlog, "MOST_BEHIND_S", 1000)
    with served(answer) as address, closing(LiveSource(address, notes.append)) as camera:
        for image, time_s in camera:
            frames.append((numbered.number_of(image), time_s))
            if frames[-1][0]:
                break
    assert (frames[0], frames[-1][0]) == ((0, 0), 2)
    assert (np.diff([time_s for _, time_s in frames]) > 0).all()
    assert frames[-1][1] - frames[-2][1] >= 0.6
    assert [note.split()[0] for note in notes] == ["Lost", "Connected"]
    assert "hunter2" not in str(notes)


def test_a_live_http_stream_that_ends_is_reconnected(monkeypatch):
    def answer(request):
        begin(request)
        connection = next(connections)
        film(request.wfile, "mpegts", stops[connection], 512 * connection, flush_packets="1")

    connections, stops, notes = count(), [threading.Event(), threading.Event()], []
    monkeypatch.setattr(live, "RETRY_S", 0.3)
    monkeypatch.setattr(backlog, "MOST_BEHIND_S", 1000)
    with served(answer) as address, closing(LiveSource(address, notes.append)) as stream:
        times = []
        for image, time_s in stream:
            times.append(time_s)
            if stream._backlog.live:
                stops[0].set()
            if numbered.number_of(image) == 512:
                break
        stops[1].set()
    assert np.diff(times[:-1]) == pytest.approx(0.04)
    assert times[-1] - times[-2] >= 0.3
    assert [note.split()[0] for note in notes] == ["Lost", "Connected"]


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs the RTSP server mediamtx")
def test_an_rtsp_camera_that_restarts(tmp_path, monkeypatch):
    def until_it_works(attempt):
        for _ in range(600):
            with suppress(OSError, WeakantError):
                return attempt()
            time.sleep(0.1)
        pytest.fail("the server did not start")

    def publish(first):
        stops.append(threading.Event())
        arguments = address, "rtsp", stops[-1], first
        threading.Thread(target=film, args=arguments, kwargs={"rtsp_transport": "tcp"}, daemon=True).start()

    def watch():
        frames = iter(LiveSource(address, notes.append))
        return frames, list(islice(frames, 10))

    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    off = "".join(f"{name}: false\n" for name in ("rtmp", "hls", "webrtc", "srt"))
    (tmp_path / "server.yml").write_text(
        f"rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\n{off}paths:\n  camera:\n"
    )
    address, stops, notes = f"rtsp://127.0.0.1:{port}/camera", [], []
    monkeypatch.setattr(backlog, "MOST_BEHIND_S", 1000)
    with subprocess.Popen(["mediamtx", "server.yml"], cwd=tmp_path) as server:
        try:
            until_it_works(lambda: socket.create_connection(("127.0.0.1", port)).close())
            publish(0)
            frames, before = until_it_works(watch)
            stops[0].set()
            publish(512)
            with closing(frames):
                time_s = next(time_s for image, time_s in frames if numbered.number_of(image) >= 512)
        finally:
            for stop in stops:
                stop.set()
            server.terminate()
    assert np.diff([numbered.number_of(image) for image, _ in before]).tolist() == [1] * 9
    assert [time_s for _, time_s in before] == pytest.approx(np.arange(10) / 25, abs=1e-3)
    assert time_s >= 9 / 25 + live.RETRY_S
    assert [note.split()[0] for note in notes][:2] == ["Lost", "Connected"]


def test_damaged_frames_are_left_out_and_counted(tmp_path, monkeypatch):
    noise, notes = np.random.default_rng(0).integers(256, size=(96, 160, 3), dtype=np.uint8), []
    options = {"bf": "0", "sc_threshold": "0"}
    numbered.write(tmp_path / "a.mkv", 36, 25, options=options, draw=lambda n, *_: noise + np.uint8(7 * n))
    with av.open(tmp_path / "a.mkv") as container:
        at = list(container.demux(video=0))[20].pos + 100
    data = bytearray((tmp_path / "a.mkv").read_bytes())
    data[at : at + 64] = bytes(64)
    with piped(monkeypatch, lambda pipe: pipe.write(data)):
        numbers = [round(time_s * 25) for _, time_s in LiveSource("-", notes.append)]
    assert numbers == [*range(20), *range(24, 36)]
    assert notes[-1] == "the standard input has damage; frames left out so far: 4"


def test_an_mp4_with_its_index_at_the_end_is_refused_on_a_pipe_but_read_from_a_file(tmp_path, monkeypatch):
    path, noise = tmp_path / "a.mp4", np.random.default_rng(0)
    numbered.write(path, draw=lambda *_: noise.integers(256, size=(96, 160, 3), dtype=np.uint8))
    pipe = piped(monkeypatch, lambda pipe: pipe.write(path.read_bytes()))
    with pipe, pytest.raises(WeakantError, match="index is at its end"):
        list(LiveSource("-", print))
    with path.open("rb") as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert_same_as_file(list(LiveSource("-", print)), path)


@pytest.mark.parametrize("data", [b"", b"start,stop\n" * 500])
def test_a_pipe_with_no_video_is_named(monkeypatch, data):
    with (
        piped(monkeypatch, lambda pipe: pipe.write(data)),
        pytest.raises(WeakantError, match="standard input"),
    ):
        list(LiveSource("-", print))


def test_an_error_does_not_show_the_password(capfd):
    with served(lambda request: request.send_error(401)) as address, pytest.raises(WeakantError) as caught:
        list(LiveSource(address, print))
    assert "me:***@127.0.0.1" in str(caught.value)
    assert "401" in str(caught.value)
    assert "hunter2" not in "".join([*traceback.format_exception(caught.value), *capfd.readouterr()])


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("rtsp://me:p@ss/w:rd@cam.invalid:554/a", "rtsp://me:***@cam.invalid:554/a"),
        ("https://t0ken@cam.invalid/a", "https://***@cam.invalid/a"),
        ("http://cam.invalid:81/a?user=me&PWD=x&size=2", "http://cam.invalid:81/a?user=me&PWD=***&size=2"),
        (
            "rtsp://cam.invalid/user=me&password=x&channel=1",
            "rtsp://cam.invalid/user=me&password=***&channel=1",
        ),
        ("srt://cam.invalid:9?passphrase=x", "srt://cam.invalid:9?passphrase=***"),
        ("http://cam.invalid:81/a?pwd=x@y&b=1", "http://cam.invalid:81/a?pwd=***&b=1"),
        ("videos/key=1.mp4", "videos/key=1.mp4"),
    ],
)
def test_secrets_in_an_address_are_hidden(address, expected):
    assert shown(address) == expected


def test_what_counts_as_live(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "7").mkdir()
    assert all(map(is_live, ["-", "0", "/dev/video2", "RTSP://cam.invalid/a", "https://cam.invalid/a.m3u8"]))
    assert not any(map(is_live, ["7", "0.mp4", "videos", "http.mp4", "20240101"]))


def test_closing_ends_the_wait_for_a_silent_pipe(monkeypatch):
    stop = threading.Event()
    with piped(monkeypatch, lambda _: stop.wait()):
        silent = LiveSource("-", print)
        threading.Timer(0.2, silent.close).start()
        assert list(silent) == []
        silent._thread.join()
        stop.set()


def test_ctrl_c_ends_a_program_that_waits_for_frames(tmp_path):
    code = (
        "import signal\nfrom weakant.video.live import LiveSource\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "try:\n    for _ in LiveSource('-', print): print(flush=True)\n"
        "except KeyboardInterrupt:\n    print('ended')"
    )
    numbered.write(tmp_path / "a.mkv", 300)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as program:
        program.stdin.write((tmp_path / "a.mkv").read_bytes())
        program.stdin.flush()
        program.stdout.readline()
        program.send_signal(signal.SIGINT)
        assert (program.stdout.read().split(), program.stderr.read(), program.wait()) == ([b"ended"], b"", 0)
