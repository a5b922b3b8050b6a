"""Files as cameras, browsers and recorders leave them are read at the times that a player shows."""

import json
import os
from dataclasses import asdict
from fractions import Fraction

import av
import numpy as np
import pytest

import weakant
from tests.support import numbered
from tests.support.numbered import B_FRAMES, OPEN_GOP
from weakant.video import container, source
from weakant.video.decoder import Decoder
from weakant.video.timeline import Timeline

NO_B_FRAMES = {"bf": "0", "sc_threshold": "0"}


def check(path, numbers, times_s, duration_s):
    """Reads forwards and then backwards, which seeks, with the timeline as it would be stored."""
    fields = asdict(source.scan(path))
    timeline = Timeline(
        **{k: v if isinstance(v, np.ndarray) else json.loads(json.dumps(v)) for k, v in fields.items()}
    )
    assert timeline.times_s == pytest.approx(np.array(times_s), abs=1e-3)
    assert timeline.duration_s == pytest.approx(duration_s, abs=1e-3)
    assert source.probe(path)[0] == pytest.approx(duration_s, abs=1e-3)
    assert not len(timeline.damaged_s)
    video, every = source.open_video(path, timeline), range(len(numbers))
    assert [numbered.number_of(frame) for frame in video.read(every)] == list(numbers)
    assert [numbered.number_of(frame) for frame in video.read(every[::-3])] == list(numbers)[::-3]


def test_two_frames_that_share_a_time(tmp_path):
    def repeat(number, packet):
        if number == 20:
            packet.pts = packet.dts = 19 * 40

    numbered.write(tmp_path / "a.webm", 50, 25, codec="libvpx", options={"deadline": "realtime"})
    numbered.remux(tmp_path / "a.webm", tmp_path / "b.webm", repeat, {"live": "1"})
    numbers = np.delete(np.arange(50), 20)
    check(tmp_path / "b.webm", numbers, numbers / 25, 2)


@pytest.mark.parametrize("name", ["a.h264", "b.MTS", "b.mkv", "b.mp4"])
def test_fields_that_are_coded_apart_make_one_frame(tmp_path, name):
    def stamp(number, packet):
        packet.pts, packet.dts, packet.duration, packet.time_base = number, number, 1, Fraction(1, 50)

    numbered.write_fields(tmp_path / "a.h264", 25)
    if name != "a.h264":
        numbered.remux(tmp_path / "a.h264", tmp_path / name, stamp)
    check(tmp_path / name, range(25), np.arange(25) / 25, 1)


@pytest.mark.parametrize("name", ["a.ts", "a.mp4"])
def test_interlaced_frames_that_are_coded_whole_are_all_kept(tmp_path, name):
    numbered.write(tmp_path / name, 25, 25, options={"flags": "+ildct+ilme"})
    check(tmp_path / name, range(25), np.arange(25) / 25, 1)


@pytest.mark.parametrize("offsets", [(100, 3700), (3700, 100), (5, 5, 5)])
@pytest.mark.parametrize("options", [NO_B_FRAMES, B_FRAMES])
def test_joined_transport_streams_play_on(tmp_path, offsets, options):
    with (tmp_path / "joined.ts").open("wb") as joined:
        for piece, offset in enumerate(offsets):

            def draw(number, *size, first=50 * piece):
                return numbered.picture(first + number, *size)

            numbered.write(tmp_path / "a.ts", 50, 25, offset=offset, options=options, draw=draw)
            joined.write((tmp_path / "a.ts").read_bytes())
    numbers = np.arange(50 * len(offsets))
    check(tmp_path / "joined.ts", numbers, numbers / 25, len(numbers) / 25)


@pytest.mark.parametrize(("pause_s", "sound"), [(3, None), (15, ("mp2", 0, 17))])
def test_a_pause_in_a_transport_stream_is_no_jump_of_its_clock(tmp_path, pause_s, sound):
    times = np.arange(50) / 25 + np.repeat([0, pause_s], 25)
    numbered.write(tmp_path / "a.ts", rate=25, times=times, options=NO_B_FRAMES, sound=sound)
    check(tmp_path / "a.ts", range(50), times, 2 + pause_s)


@pytest.mark.parametrize("name", ["b.ts", "b.mkv"])
@pytest.mark.parametrize("kind", [{"options": NO_B_FRAMES}, {"codec": "mpeg4"}])
def test_a_capture_that_starts_between_keyframes(tmp_path, name, kind):
    whole = (tmp_path / name).with_stem("a")
    numbered.write(whole, 50, 25, **kind)
    numbered.remux(whole, tmp_path / name, lambda number, _: number >= 4)
    check(tmp_path / name, range(12, 50), (np.arange(12, 50) - 4) / 25, 46 / 25)
    assert numbered.number_of(weakant.read_frames(tmp_path / name, [0])[0]) == 12


def test_frames_that_need_a_keyframe_from_before_the_start_are_left_out(tmp_path):
    keyframes = []

    def from_second_keyframe(_, packet):
        keyframes.extend([packet.pts] if packet.is_keyframe else [])
        return len(keyframes) > 1

    numbered.write(tmp_path / "a.ts", 50, 25, codec="mpeg2video", options={"bf": "2"})
    numbered.remux(tmp_path / "a.ts", tmp_path / "b.ts", from_second_keyframe)
    check(tmp_path / "b.ts", range(12, 50), np.arange(38) / 25, 38 / 25)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize(("late_s", "lead_s"), [(0.6, 0.6), (0.04, 0)])
def test_a_picture_that_starts_after_the_sound(tmp_path, name, late_s, lead_s):
    codec = {"a.mp4": "alac", "a.mkv": "pcm_s16le", "a.ts": "mp2"}[name]
    numbered.write(tmp_path / name, 50, 25, offset=late_s, options=B_FRAMES, sound=(codec, 0, 2.5))
    if lead_s and codec == "mp2":
        lead_s += 481 / 44_100  # its encoder starts that many samples early
    check(tmp_path / name, range(50), lead_s + np.arange(50) / 25, lead_s + 2)
    frames = weakant.read_frames(tmp_path / name, [0, lead_s + 1.01])
    assert [numbered.number_of(frame) for frame in frames] == [0, 25]


@pytest.mark.parametrize(
    "kind",
    [
        {"options": B_FRAMES},
        {"options": NO_B_FRAMES},
        {"codec": "mpeg4"},
        {"codec": "mpeg4", "options": {"bf": "2"}},
    ],
)
def test_frames_that_a_capture_dropped_leave_a_gap(tmp_path, kind):
    times = np.r_[:40, 70:100] / 25
    numbered.write(tmp_path / "a.avi", rate=25, times=times, clock=Fraction(1, 25), **kind)
    check(tmp_path / "a.avi", range(70), times, 4)


@pytest.mark.parametrize(("name", "codecs"), [("a.wmv", ("wmv2", "wmav2")), ("a.flv", ("flv", "aac"))])
def test_sound_that_outlasts_the_picture(tmp_path, name, codecs):
    numbered.write(tmp_path / name, 50, 25, codec=codecs[0], sound=(codecs[1], 0, 3))
    check(tmp_path / name, range(50), np.arange(50) / 25, 2)


def test_a_last_frame_that_stays(tmp_path):
    def hold(_, packet):
        if packet.pts == 48 * 40:
            packet.duration = 2000

    numbered.write(tmp_path / "a.mkv", 49, 25, options={**B_FRAMES, "g": "100"})
    numbered.remux(tmp_path / "a.mkv", tmp_path / "b.mkv", hold)
    check(tmp_path / "b.mkv", range(49), np.arange(49) / 25, 3.92)


@pytest.mark.parametrize("rate", [12, 30, 60])
def test_a_bare_stream_runs_at_the_rate_that_it_states(tmp_path, rate):
    numbered.write(tmp_path / "a.h264", 40, rate, options=OPEN_GOP)
    check(tmp_path / "a.h264", range(40), np.arange(40) / rate, 40 / rate)


def test_decoding_times_that_a_file_gives_as_presentation_times(tmp_path):
    def stamp(number, packet):
        packet.pts, packet.dts, packet.duration, packet.time_base = number, number, 1, Fraction(1, 25)

    numbered.write(tmp_path / "a.h264", 50, 25, options=B_FRAMES)
    numbered.remux(tmp_path / "a.h264", tmp_path / "a.mp4", stamp)
    check(tmp_path / "a.mp4", range(50), np.arange(50) / 25, 2)


def test_packets_that_only_say_no_change(tmp_path):
    def not_coded(number, packet):
        if number == 23:  # a P-frame at tick 23 of its second, with its "coded" bit clear
            replacement = av.Packet(
                b"\0\0\1\xb6" + int("01" + "01" + "10111" + "10" + "01111", 2).to_bytes(2, "big")
            )
            replacement.pts, replacement.dts, replacement.time_base = packet.pts, packet.dts, packet.time_base
            return replacement

    numbered.write(tmp_path / "a.avi", 50, 25, codec="mpeg4")
    numbered.remux(tmp_path / "a.avi", tmp_path / "b.avi", not_coded)
    frames = weakant.read_frames(tmp_path / "b.avi", np.arange(50) / 25)
    assert [numbered.number_of(frame) for frame in frames] == [*range(23), 22, *range(24, 50)]


@pytest.mark.parametrize("name", ["b-frames.avi", "open-gop.avi", "wmv2.wmv", "b-frames.h264"])
def test_a_scan_decodes_one_frame_and_a_late_frame_is_found_by_seeking(tmp_path, name, monkeypatch):
    def counting(*arguments, real=container.frames_of):
        for frame in real(*arguments):
            scanned.append(frame)
            yield frame

    def watching(*arguments, real=Decoder._packets):
        for packet in real(*arguments):
            read.append(packet)
            yield packet

    scanned, read = [], []
    numbered.write(tmp_path / name, 600, **numbered.KINDS[name])
    monkeypatch.setattr(container, "frames_of", counting)
    monkeypatch.setattr(Decoder, "_packets", watching)
    assert numbered.number_of(weakant.read_frames(tmp_path / name, [18])[0]) == 540
    assert len(scanned) == 1
    assert 0 < len(read) < 100


def test_a_scan_is_remembered_until_the_file_changes(tmp_path):
    path = tmp_path / "a.y4m"
    numbered.write(path, 10, 25, codec="rawvideo")
    before = path.stat()
    assert source.scan(path) is source.scan(path)
    (tmp_path / "b").write_bytes(path.read_bytes().replace(b"F25:1", b"F50:1"))
    os.utime(tmp_path / "b", ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / "b").replace(path)
    assert source.scan(path).duration_s == pytest.approx(0.2)


def test_segments_whose_clock_runs_on_are_no_damage(tmp_path):
    numbered.write(tmp_path / "a.ts", 48, 25, offset=1, options=B_FRAMES)
    with (tmp_path / "joined.ts").open("wb") as joined:
        for piece in range(4):  # each starts the transport stream's packet counter anew
            numbered.remux(tmp_path / "a.ts", tmp_path / "b.ts", lambda n, _, piece=piece: n // 12 == piece)
            joined.write((tmp_path / "b.ts").read_bytes())
    check(tmp_path / "joined.ts", range(48), np.arange(48) / 25, 48 / 25)


def test_a_whole_file_whose_last_frames_were_dropped_holds_its_last_picture(tmp_path):
    numbered.write(tmp_path / "a.avi", 50, 25, options=B_FRAMES)
    data = bytearray((tmp_path / "a.avi").read_bytes())
    count = data.index(b"strh") + 40
    data[count : count + 4] = (75).to_bytes(4, "little")
    (tmp_path / "a.avi").write_bytes(data)
    check(tmp_path / "a.avi", range(50), np.arange(50) / 25, 3)
