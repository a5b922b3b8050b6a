"""Damage costs the frames that it touches, and no spoiled frame is ever given out as a sound one."""

import av
import numpy as np
import pytest

import weakant
from tests.support import numbered
from tests.support.numbered import B_FRAMES, HEVC
from weakant import WeakantError
from weakant.video import file, source
from weakant.video.timeline import Timeline

COUNT = 96
NOISE = np.random.default_rng(0).integers(256, size=(COUNT, 96, 160, 3), dtype=np.uint8)
KINDS = {
    "h264.mp4": {"options": B_FRAMES, "muxer": {"movflags": "faststart"}},
    "h264.mkv": {"options": B_FRAMES},
    "h264.avi": {"options": B_FRAMES},
    "h264.flv": {"options": B_FRAMES},
    "h264.ts": {"options": B_FRAMES},
    "hevc.mp4": HEVC,
    "mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2", "sc_threshold": "1000000000"}},
}


class Recording:
    def __init__(self, path):
        numbered.write(path, COUNT, 25, draw=lambda n, *_: NOISE[0] // 2 + NOISE[n] // 4, **KINDS[path.name])
        self.data = path.read_bytes()
        with av.open(path) as container:
            self.packets = [(packet.pos, packet.size) for packet in container.demux(video=0)]
        with av.open(path) as container:
            self.frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]

    def overwritten(self, packet, new):
        at = self.packets[packet][0] + self.packets[packet][1] // 3
        return self.data[:at] + new + self.data[at + len(new) :]

    def sound_frames(self, path):
        """The numbers of the frames that are given out. Each must be as it was, and at its time."""
        timeline, numbers = source.scan(path), []
        video = source.open_video(path, timeline)
        images = video.decode(range(len(timeline.times_s)), lambda _, picture: picture.image(), 1)
        for time_s, image in zip(timeline.times_s, images, strict=True):
            if image is not None:
                numbers.append(round(time_s * 25))
                assert np.array_equal(image, self.frames[numbers[-1]]), f"frame {numbers[-1]}"
        return numbers


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("recordings"), {}
    return lambda name: made.get(name) or made.setdefault(name, Recording(folder / name))


def assert_only_lost_near(numbers, timeline=None):
    lost = sorted(set(range(COUNT)) - set(numbers))
    assert lost
    assert lost[0] >= 33
    assert lost[-1] < 72
    for number in range(COUNT) if timeline else []:
        if timeline.touches_damage((number / 25, (number + 1) / 25)):
            assert number in lost
    assert timeline is None or timeline.touches_damage((lost[0] / 25, lost[-1] / 25))


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "h264.avi", "h264.flv", "mpeg4.avi"])
def test_a_cut_file_keeps_its_whole_frames_and_its_promised_length(tmp_path, recording, name):
    whole, path = recording(name), tmp_path / name
    path.write_bytes(whole.data[: whole.packets[66][0] + 200])
    timeline = source.scan(path)
    assert set(range(60)) <= set(whole.sound_frames(path))
    assert timeline.duration_s == pytest.approx(COUNT / 25, abs=0.09)
    assert not timeline.touches_damage((0, 2.4))
    assert timeline.touches_damage((2.6, 2.7))
    assert timeline.touches_damage((3.7, 3.8))
    with pytest.raises(WeakantError, match=rf"{name} is damaged from 2\.\d\d to 3\.\d\d s"):
        weakant.read_frames(path, [3.5])


def test_a_recording_that_never_finished_its_header(tmp_path, recording):
    whole, data = recording("h264.avi"), bytearray(recording("h264.avi").data)
    count = data.index(b"strh") + 40
    data[count : count + 4] = (1 << 30).to_bytes(4, "little")
    (tmp_path / "a.avi").write_bytes(data[: whole.packets[66][0] + 200])
    assert source.probe(tmp_path / "a.avi") == pytest.approx((67 / 25, 25))
    assert set(range(60)) <= set(whole.sound_frames(tmp_path / "a.avi"))


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "h264.avi", "hevc.mp4"])
def test_a_file_that_is_mostly_lost_is_an_error(tmp_path, recording, name):
    (tmp_path / name).write_bytes(recording(name).data[: len(recording(name).data) // 4])
    with pytest.raises(WeakantError, match=name):
        source.scan(tmp_path / name)


@pytest.mark.parametrize("packet", [37, 42, 48])
@pytest.mark.parametrize("name", ["h264.mp4", "h264.avi", "hevc.mp4"])
def test_a_few_zeroed_bytes_are_seen_without_decoding(tmp_path, recording, name, packet):
    (tmp_path / name).write_bytes(recording(name).overwritten(packet, bytes(64)))
    assert_only_lost_near(recording(name).sound_frames(tmp_path / name), source.scan(tmp_path / name))


@pytest.mark.parametrize("name", KINDS)
def test_lost_packets_move_no_other_frame(tmp_path, recording, name):
    whole = recording(name)
    (tmp_path / name).write_bytes(whole.overwritten(41, bytes(whole.packets[45][0] - whole.packets[41][0])))
    assert_only_lost_near(whole.sound_frames(tmp_path / name))
    assert source.scan(tmp_path / name).duration_s == pytest.approx(COUNT / 25, abs=1e-3)


def test_a_packet_that_a_network_lost(tmp_path, recording):
    whole = recording("h264.ts")
    at = whole.packets[41][0] + 188
    (tmp_path / "a.ts").write_bytes(whole.data[:at] + whole.data[at + 188 :])
    assert_only_lost_near(whole.sound_frames(tmp_path / "a.ts"), source.scan(tmp_path / "a.ts"))


@pytest.mark.parametrize("packet", [36, 39, 41])
@pytest.mark.parametrize("name", ["h264.mp4", "h264.avi"])
def test_damage_that_only_the_decoder_sees(tmp_path, recording, name, packet, monkeypatch):
    whole, results = recording(name), []
    (tmp_path / name).write_bytes(whole.overwritten(packet, b"\0\0\3" * 600))
    assert not len(source.scan(tmp_path / name).damaged_s)
    for cores, read_ahead in (1, 0), (3, 0), (3, 1 << 29):
        monkeypatch.setattr(file, "cores", lambda cores=cores: cores)
        monkeypatch.setattr(file, "_READ_AHEAD_BYTES", read_ahead)
        results.append(whole.sound_frames(tmp_path / name))
    assert_only_lost_near(results[0])
    assert results[0] == results[1] == results[2]
    with pytest.raises(WeakantError, match=rf"{name} is damaged: the frame at 1\.\d\d s"):
        weakant.read_frames(tmp_path / name, np.arange(COUNT) / 25)


@pytest.mark.parametrize(
    ("window", "touches"),
    [
        ((0, 1), False),
        ((0, 1.01), True),
        ((1.2, 1.3), True),
        ((1.99, 3), True),
        ((2, 3), False),
        ((0, 3), True),
    ],
)
def test_a_window_touches_damage_only_if_they_overlap(window, touches):
    frames = np.arange(30)
    timeline = Timeline(frames / 10, frames, frames, 3, 1e-6, 4, 3, damaged_s=np.array([[1.0, 2.0]]))
    assert timeline.touches_damage(window) is touches
