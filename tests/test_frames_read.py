"""Frames that show their own number go through the real extraction code, to networks that read it."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from tests.support import miniatures, numbered, spies
from tests.support.extraction import extract
from tests.support.projects import PAPER, settings
from weakant import WeakantError
from weakant.features import blocks, flow
from weakant.features.artifacts import read_features, read_group
from weakant.video import source
from weakant.video.picture import DecodedPicture

SIZES = {"flow.size": 96, "flow.rate": 25.0, "detect.size": 160, "crops.size": 80, "graph.K": 2}
WINDOWS = settings(
    PAPER | SIZES | {"motion.modality": "both", "pose.candidates": "all", "cache.P": [3], "cache.K": 2}
)
GRID = settings(SIZES | {"timeline.step_s": 0.4, "detect.rate": 2.0, "pose.rate": 5.0, "scene.rate": 1.25})


def use_blocks_of(frames, monkeypatch):
    monkeypatch.setattr(blocks, "_FIRST_BLOCK_FRAMES", frames)
    monkeypatch.setattr(blocks, "_BLOCK_FRAMES", frames)


def check(spy, first, last, rate):
    assert spy.seen["detect"] == spy.seen["pose"] == list(range(first, last + 1))
    assert (spy.seen["crops"][0], spy.seen["crops"][-1]) == (first, last)
    for name in "flow", "rgb":
        slack = 0 if rate <= 25 else 5  # frames are left out of a faster video
        assert first <= min(spy.seen[name]) <= first + slack
        assert last - slack <= max(spy.seen[name]) <= last


@pytest.mark.parametrize("name", numbered.KINDS)
def test_no_stage_and_no_prediction_reads_a_frame_at_or_after_the_end(name, tmp_path, monkeypatch):
    path, kind = tmp_path / name, numbered.KINDS[name]
    times = numbered.write(path, **kind)
    first, after = len(times) // 5, len(times) * 4 // 5
    window = times[first], times[after]  # the next action's first frame is exactly at the end

    spy = spies.Spy(monkeypatch)
    extract(tmp_path, {"video": path}, WINDOWS, spy.networks, [window])
    check(spy, first, after - 1, kind.get("rate", 30))

    live = spies.Spy(monkeypatch)
    spies.anticipator(WINDOWS, live).predict(path, *window)
    assert live.seen == spy.seen


def test_each_feature_has_its_own_clock_on_the_grid(tmp_path, monkeypatch):
    numbered.write(tmp_path / "a.mp4", 50, 25)
    spy = spies.Spy(monkeypatch)
    extract(tmp_path, {"video": tmp_path / "a.mp4"}, GRID, spy.networks)
    assert spy.seen["detect"] == spy.seen["crops"] == [0, 12, 24, 37, 49]  # the last before 0.5 s, 1 s...
    assert spy.seen["pose"] == [0, *range(4, 50, 5)]
    assert spy.seen["scene"] == [0, 19, 39, 49]
    assert spy.seen["flow"][::2] == list(range(49))


def test_a_video_encoder_gets_a_clip_of_each_window_and_of_each_tick(tmp_path, monkeypatch):
    numbered.write(tmp_path / "a.mp4", 40, 25)
    files, clips = {"video": tmp_path / "a.mp4"}, []

    def encoder(batch):
        clips.extend([numbered.number_of(frame) for frame in clip] for clip in batch)
        return np.zeros((len(batch), 2))

    encoder.takes_clips, encoder.clip_frames = True, None
    extract(tmp_path / "grid", files, GRID, {"scene": encoder}, names=["scene"])
    assert clips == [[0] * 4, [0, 6, 12, 19], [20, 26, 32, 39]]
    encoder.clip_frames, params = 3, settings(PAPER | {"scene.model": "transformers"})
    extract(tmp_path / "windows", files, params, {"scene": encoder}, [(0.4, 1.0)], ["scene"])
    assert clips[3:] == [[10, 17, 24]]


@pytest.mark.parametrize("window", [(0.6, 1.5), (1.0, 1.1), (0.0, 0.8)])
def test_the_forecaster_sees_only_the_stretch_that_it_is_given(tmp_path, monkeypatch, window):
    numbered.write(tmp_path / "a.mp4", 50, 25)
    spy = spies.Spy(monkeypatch)
    spies.anticipator(GRID, spy).predict(tmp_path / "a.mp4", *window)
    seen = {number for numbers in spy.seen.values() for number in numbers}
    assert min(seen) == int(window[0] * 25)
    assert window[1] * 25 - 2 <= max(seen) < window[1] * 25


@pytest.mark.parametrize("params", [WINDOWS, GRID], ids=["windows", "grid"])
@pytest.mark.parametrize("name", ["b-frames.mp4", "b-frames.avi"])
def test_a_run_and_a_prediction_decode_each_frame_once(tmp_path, monkeypatch, params, name):
    path, decoded = tmp_path / name, Counter()
    numbered.write(path, 100, 25, **numbered.KINDS[name])
    original = DecodedPicture.__init__

    def counting(picture, *arguments):
        original(picture, *arguments)
        decoded[numbered.number_of(picture.image())] += 1

    monkeypatch.setattr(DecodedPicture, "__init__", counting)
    use_blocks_of(7, monkeypatch)
    spy = spies.Spy(monkeypatch)
    extract(tmp_path, {"video": path}, params, spy.networks, [(0.0, 3.0), (1.0, 4.0)])
    assert decoded == Counter(range(100))
    assert spy.seen["flow"][::2] == list(range(99))  # though the windows overlap
    decoded.clear()
    model = spies.anticipator(params, spy)
    assert list(model.timeline(path)) if params is GRID else model.predict(path, 0, 4)
    assert decoded == Counter(range(100))


@pytest.mark.parametrize("params", [WINDOWS, GRID], ids=["windows", "grid"])
def test_the_blocks_and_the_company_of_other_features_change_nothing(tmp_path, monkeypatch, params):
    numbered.write(tmp_path / "a.mp4", 100, 25)
    spy, files, windows = spies.Spy(monkeypatch), {"video": tmp_path / "a.mp4"}, [(0.0, 3.0), (1.0, 4.0)]
    together, apart = extract(tmp_path / "together", files, params, spy.networks, windows), {}
    use_blocks_of(3, monkeypatch)
    for name in together:
        apart = extract(tmp_path / "apart", files, params, spy.networks, windows, [name], apart)
        assert name in ("timeline", "flow") or apart[name].read_bytes() == together[name].read_bytes(), name


def test_only_a_few_frames_are_held_however_long_the_video_and_its_windows(tmp_path, monkeypatch):
    numbered.write(tmp_path / "a.mp4", 500, 25)
    held, push = [], blocks.OnePass.push
    use_blocks_of(10, monkeypatch)
    monkeypatch.setattr(
        blocks.OnePass, "push", lambda p, block: push(p, block) or held.append(len(p._frames))
    )
    extract(
        tmp_path,
        {"video": tmp_path / "a.mp4"},
        WINDOWS,
        spies.Spy(monkeypatch).networks,
        [(0.0, 20.0)],
        ["flow", "i3d_flow", "i3d_rgb", "detect", "proposals", "crops"],
    )
    assert len(held) == 50
    assert max(held) <= 66  # one chunk of I3D


def test_a_window_gets_only_its_own_pairs_of_the_flow_that_it_shares(tmp_path, monkeypatch):
    def numbered_flow(pairs, *_):  # each vector is (first frame, second frame)
        numbers = [[numbered.number_of(frame) for frame in pair] for pair in pairs]
        return [np.full((96, 160, 2), pair, np.float32) * 20 / 127 for pair in numbers]

    spy = spies.Spy(monkeypatch)
    monkeypatch.setattr(flow, "_solve", numbered_flow)
    numbered.write(tmp_path / "a.mp4", 50, 25)
    files, windows = {"video": tmp_path / "a.mp4"}, [(0.0, 0.2), (0.1, 1.0), (0.2, 0.24), (1.5, 1.6)]
    stored = extract(tmp_path, files, WINDOWS, {}, windows, ["flow"])
    extract(tmp_path, files, WINDOWS, spy.networks, windows, ["i3d_flow"], stored)
    assert [[tuple(image[0, 0]) for image in clip] for clip in spy.flows] == [
        [(0, 1), (1, 2), (2, 3), (3, 4)],
        [(n, n + 1) for n in range(2, 24)],
        [(37, 38), (38, 39)],
        [(0, 0)],  # zero flow, for the window of one frame
    ]


def test_published_flow_ends_before_the_window_does_and_has_kinetics_scale(tmp_path, monkeypatch):
    rgb = {f"frame_{n + 1:010}.jpg": numbered.picture(n) for n in range(60)}
    codes = {
        f"{axis}/frame_{n + 1:010}.jpg": np.full((96, 160), code, np.uint8)
        for n in range(29)
        for axis, code in (("u", 128 + 2 * n), ("v", 255))
    }
    miniatures.write_tar(tmp_path / "rgb.tar", rgb)
    miniatures.write_tar(tmp_path / "flow.tar", codes)
    files, spy = {"video": tmp_path / "rgb.tar", "flow": tmp_path / "flow.tar"}, spies.Spy(monkeypatch)
    params = settings(PAPER | SIZES | {"flow.method": "published"})
    extract(tmp_path, files, params, spy.networks, [(10 / 60, 27 / 60)], ["flow", "i3d_flow"])
    found = spy.flows[0][:, 0, 0]
    # Image n runs from frame 2n - 4 to 2n + 2, so 7 to 12 lie inside. One in six is thinned.
    assert found[:, 0].tolist() == [7, 8, 10, 11, 12]
    assert found[:, 1].tolist() == pytest.approx([63.5] * 5, abs=1)  # 25 px in 100 ms is 10 px in 40 ms


def spoil(monkeypatch, spoiled):
    """As if the decoder had found these frames damaged."""
    real = source.open_video

    def open_video(*arguments):
        video = real(*arguments)
        decode = video.decode
        video.decode = lambda indices, *rest: (
            None if index in spoiled else found
            for index, found in zip(indices, decode(indices, *rest), strict=True)
        )
        return video

    monkeypatch.setattr(source, "open_video", open_video)
    monkeypatch.setattr("weakant.prediction.anticipator.open_video", open_video)


def test_windows_that_touch_damage_are_left_out_and_the_others_are_whole(tmp_path, monkeypatch):
    numbered.write(tmp_path / "a.mp4", 100, 25)
    spy, files = spies.Spy(monkeypatch), {"video": tmp_path / "a.mp4"}
    windows = [(0.0, 1.0), (1.0, 2.0), (2.0, 3.0), (3.0, 4.0)]
    whole = extract(tmp_path / "whole", files, WINDOWS, spy.networks, windows)
    spoil(monkeypatch, range(36, 40))
    paths = extract(tmp_path / "spoiled", files, WINDOWS, spy.networks, windows)
    for name in "i3d_flow", "i3d_rgb", "crops", "pose_filter":
        assert read_features(paths[name])["damaged"].tolist() == [[1, 2]]
    for name in "i3d_rgb", "pose_filter":
        assert (
            read_features(paths[name])["features"] == read_features(whole[name])["features"][[0, 2, 3]]
        ).all()
    assert not np.isin(read_group(paths["flow"])["pairs"][...], range(36, 40)).any()
    with pytest.raises(WeakantError, match="damaged between 1 and 2 s"):
        spies.anticipator(WINDOWS, spy).predict(files["video"], 1, 2)
    with pytest.warns(UserWarning, match="damaged: 2 steps between 1.6 and 2 s"):
        stops = [p.stop for p in spies.anticipator(GRID, spy).timeline(files["video"])]
    assert stops == [0.4, 0.8, 1.2, 2.4, 2.8, 3.2, 3.6, 4.0]

    spoil(monkeypatch, range(30, 100))
    with pytest.raises(WeakantError, match=r"a\.mp4 is damaged: 3\.0 of its 4\.0 s"):
        extract(tmp_path / "mostly", files, WINDOWS, spy.networks, windows)


def test_damage_that_the_scan_found_is_left_out_without_being_read(tmp_path, monkeypatch):
    numbered.write(tmp_path / "a.mp4", 75, 25)
    scanned = replace(source.scan(tmp_path / "a.mp4"), damaged_s=np.array([[2.5, 3.0]]))
    monkeypatch.setattr(source, "scan", lambda *_: scanned)
    spy = spies.Spy(monkeypatch)
    paths = extract(tmp_path, {"video": tmp_path / "a.mp4"}, WINDOWS, spy.networks, [(0.0, 2.0), (2.0, 3.0)])
    assert read_features(paths["crops"])["windows"].tolist() == [[0, 2]]
    assert max(spy.seen["detect"]) == 49
