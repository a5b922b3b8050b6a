from dataclasses import replace

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import weakant
from tests.support import numbered
from weakant import WeakantError
from weakant.video import file, source
from weakant.video.timeline import Timeline


@pytest.mark.parametrize("name", numbered.KINDS)
def test_the_frame_on_screen_is_read_upright_in_any_order(name, tmp_path):
    path, kind = tmp_path / name, numbered.KINDS[name]
    times = numbered.write(path, **kind)
    wanted = np.random.default_rng(0).integers(1, len(times), 12)
    for offset_s, expected in (0, wanted), (0.004, wanted), (-0.002, wanted - 1):
        frames = weakant.read_frames(path, times[wanted] + offset_s)
        assert frames.shape == (12, *kind.get("size", (160, 96))[::-1], 3)
        assert [numbered.number_of(frame) for frame in frames] == expected.tolist()

    timeline = source.scan(path)
    assert timeline.times_s == pytest.approx(times, abs=1e-3)
    assert source.probe(path)[0] == pytest.approx(timeline.duration_s, abs=0.15)
    jumps = [len(times) - 1, 0, *wanted]
    frames = source.open_video(path, timeline).read(jumps, (80, 48), grey=True)
    assert [numbered.number_of(frame) for frame in frames] == jumps


@pytest.mark.parametrize("cores", [1, 3, 16])
@pytest.mark.parametrize("name", [name for name in numbered.KINDS if "b-frames" in name or "gop" in name])
def test_pixels_do_not_depend_on_the_cores_or_on_the_frames_left_out(name, cores, tmp_path, monkeypatch):
    path, noise = tmp_path / name, np.random.default_rng(0).integers(256, size=(200, 160, 3), dtype=np.uint8)
    numbered.write(path, 100, draw=lambda n, *_: noise[n : n + 96], **numbered.KINDS[name])
    with av.open(path) as container:
        every = np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    monkeypatch.setattr(file, "cores", lambda: cores)
    video = source.open_video(path, source.scan(path))
    for wanted in range(0, 100, 3), [5, 5, 6, 23, 24, 50, 99], range(1, 40), [], [41], [42]:
        assert np.array_equal(list(video.read(wanted)), list(every[list(wanted)]))


def test_overlapping_reads_of_a_video_that_cannot_seek_do_not_start_over_each_time(tmp_path, monkeypatch):
    numbered.write(tmp_path / "a.avi", 120, **numbered.KINDS["b-frames.avi"])
    timeline = replace(source.scan(tmp_path / "a.avi"), entry_points=np.empty(0, int))
    video, opened = source.open_video(tmp_path / "a.avi", timeline), []
    monkeypatch.setattr(av, "open", lambda *a, real=av.open, **k: opened.append(a) or real(*a, **k))
    for first in range(0, 100, 10):
        assert [numbered.number_of(f) for f in video.read([first, first + 15])] == [first, first + 15]
    assert len(opened) == 2


def test_colours_are_rgb(tmp_path):
    red = np.full((96, 160, 3), (200, 40, 90), np.uint8)
    numbered.write(tmp_path / "a.mp4", 3, draw=lambda *_: red)
    assert np.abs(weakant.read_frames(tmp_path / "a.mp4", [0])[0] - red.astype(int)).max() <= 4


def test_frames_that_an_edit_list_hides_are_not_counted(tmp_path):
    numbered.write(tmp_path / "trimmed.mp4", offset=-5 / 30)
    frames = weakant.read_frames(tmp_path / "trimmed.mp4", [0, 1])
    assert [numbered.number_of(frame) for frame in frames] == [5, 35]


@pytest.mark.parametrize("time", [-0.1, 2.1, np.nan])
def test_a_time_outside_the_video_is_refused(tmp_path, time):
    numbered.write(tmp_path / "a.mp4")
    with pytest.raises(WeakantError, match="runs from 0 to 2 s"):
        weakant.read_frames(tmp_path / "a.mp4", [time])


@pytest.mark.parametrize("content", [b"", b"video,start\n" * 500, bytes(range(256)) * 40])
def test_a_file_that_is_no_video_is_named(tmp_path, content):
    (tmp_path / "notes.mp4").write_bytes(content)
    with pytest.raises(WeakantError, match=r"notes\.mp4"):
        source.probe(tmp_path / "notes.mp4")


def test_a_frame_beyond_the_limit_is_refused(tmp_path):
    numbered.write(tmp_path / "a.mkv", 1, size=(8200, 16))
    with pytest.raises(WeakantError, match="limit is 8192"):
        source.probe(tmp_path / "a.mkv")


def timeline_of(times):
    frames = np.arange(len(times))
    return Timeline(np.array(times, float), frames, frames, times[-1] + 0.1, 1e-6, 4, 3)


@pytest.mark.parametrize(
    ("window", "count", "expected"),
    [
        ((0.0, 0.9), 3, [0, 4, 8]),
        ((0.0, 0.9), 1, [4]),
        ((0.25, 0.7), 5, [2, 3, 4, 5, 6]),
        ((0.3, 0.35), 3, [3, 3, 3]),
    ],
)
def test_frames_are_equally_spaced_from_first_to_last(window, count, expected):
    assert timeline_of(np.arange(20) / 10).spaced(window, count).tolist() == expected


def test_spacing_is_in_time_not_in_frames():
    assert timeline_of([0, 0.01, 0.02, 0.03, 0.5, 1]).spaced((0, 1.1), 3).tolist() == [0, 4, 5]


@given(
    gaps=st.lists(st.integers(8, 200), max_size=80),
    start=st.integers(0, 3000),
    length=st.integers(1, 5000),
    count=st.integers(1, 9),
)
def test_sampling_stays_inside_any_window(gaps, start, length, count):
    ms = np.cumsum([0, *gaps])
    timeline, window = timeline_of(ms / 1000), (start / 1000, (start + length) / 1000)
    first, last = np.flatnonzero(ms <= start)[-1], np.flatnonzero(ms < start + length)[-1]
    spaced, thinned = timeline.spaced(window, count), timeline.at_rate(window, 25)
    assert timeline.span(window) == (first, last)
    assert all(first <= frame <= last for frame in [*spaced, *thinned])
    assert count == 1 or (spaced[0], spaced[-1]) == (first, last)
    assert count % 2 == 0 or set(spaced) <= set(timeline.spaced(window, 25))
    assert (np.diff(ms[thinned] // 40) > 0).all()
    assert timeline_of(ms[: last + 1] / 1000).at_rate(window, 25).tolist() == thinned.tolist()
