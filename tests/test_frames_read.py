"""Frames that show their own number go through the real extraction code, to networks that read it."""

from pathlib import Path

import numpy as np
import pytest

from tests.support import miniatures, numbered
from tests.support.projects import settings
from weakant.backbones.backend import Backend
from weakant.backbones.batching import Batching
from weakant.backbones.roles import Detections
from weakant.features import crops, decode, detect, flow, i3d, pose, proposals
from weakant.features.job import Job
from weakant.prediction.observer import Observer

FLOW = {"size": 96, "rate": 25.0}


class Spy:
    """Stands in for every network, and notes the number of each frame that reaches one."""

    min_frames = 1

    def __init__(self, monkeypatch):
        self.seen = {name: [] for name in ("flow", "rgb", "detect", "crops", "pose")}
        monkeypatch.setattr(flow, "_solve", self.flow)
        monkeypatch.setattr(flow, "cores", lambda: 1)  # so that frames are noted in order

    def note(self, name, images):
        self.seen[name] += [numbered.number_of(image) for image in images]

    def flow(self, pairs, *_):
        self.note("flow", pairs.reshape(-1, *pairs.shape[2:]))
        return np.zeros((len(pairs), *pairs.shape[2:], 2), np.float32)

    def __call__(self, clip):
        self.note("rgb", clip if clip.dtype == np.uint8 else [])
        return np.zeros(2)

    def detect(self, frames):
        self.note("detect", frames)
        whole = np.array([[0, 0, *frames[0].shape[1::-1]]], np.float32)
        return [Detections(whole, np.ones(1), np.ones(1, bool))] * len(frames)

    def crops(self, images):
        self.note("crops", images)
        return np.zeros((len(images), 2))

    def pose(self, people):
        self.note("pose", [frame for frame, _ in people])
        return np.ones((len(people), 17, 3))


def extractor(folder, files, windows):
    inputs = {}

    def make(name, module, network=None, **options):
        out = folder / f"{name}.out"
        job = Job(files, windows, inputs, {"settings": options}, network=network, pace=Batching(2))
        module.write(job, out, **options)
        inputs[name] = out
        return job

    make("timeline", decode)
    return make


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

    spy, make = Spy(monkeypatch), extractor(tmp_path, {"video": path}, [window])
    make("flow", flow, method="tvl1", **FLOW)
    make("rgb", i3d, spy, stream="rgb", crop="full", **FLOW)
    make("detect", detect, spy.detect, size=160, P=[3], candidates="all")
    make("proposals", proposals, P=[3], K=2)
    make("crops", crops, spy.crops, size=80)
    make("pose", pose, spy.pose, candidates="all")
    check(spy, first, after - 1, kind.get("rate", 30))

    live = Spy(monkeypatch)
    networks = {"i3d_flow": live, "i3d_rgb": live}
    networks |= {"detect": live.detect, "crops": live.crops, "pose": live.pose}
    changes = {"motion.modality": "both", "pose.candidates": "all", "flow.size": 96}
    Observer(path, settings(changes), networks, Backend.choose("cpu")).see(window)
    assert live.seen == spy.seen


def test_a_window_gets_only_its_own_pairs_of_the_flow_that_it_shares(tmp_path, monkeypatch):
    def numbered_flow(pairs, *_):  # each vector is (first frame, second frame)
        numbers = [[numbered.number_of(frame) for frame in pair] for pair in pairs]
        return [np.full((96, 160, 2), pair, np.float32) * 20 / 127 for pair in numbers]

    monkeypatch.setattr(flow, "_solve", numbered_flow)
    numbered.write(tmp_path / "a.mp4", 50, 25)
    windows = [(0.0, 0.2), (0.1, 1.0), (0.2, 0.24), (1.5, 1.6)]
    make = extractor(tmp_path, {"video": tmp_path / "a.mp4"}, windows)
    stored = flow.StoredFlow(make("flow", flow, method="tvl1", **FLOW))
    pairs = [[tuple(image[0, 0]) for image in stored.of(window)] for window in windows]
    assert pairs[0] == [(0, 1), (1, 2), (2, 3), (3, 4)]
    assert pairs[1] == [(n, n + 1) for n in range(2, 24)]
    assert pairs[2:] == [[], [(37, 38), (38, 39)]]


def test_sliding_windows_compute_no_pair_twice(tmp_path, monkeypatch):
    numbered.write(tmp_path / "a.mp4", 75, 25)
    spy = Spy(monkeypatch)
    observer = Observer(tmp_path / "a.mp4", settings(), {"i3d_flow": spy}, Backend.choose("cpu"))
    for start in 0, 0.5, 1, 1.5, 2:
        observer.see((start, start + 1), next_start_s=start + 0.5)
    assert spy.seen["flow"][::2] == list(range(74))


def test_published_flow_ends_before_the_window_does_and_has_kinetics_scale(tmp_path):
    rgb = {f"frame_{n + 1:010}.jpg": numbered.picture(n) for n in range(60)}
    codes = {
        f"{axis}/frame_{n + 1:010}.jpg": np.full((96, 160), code, np.uint8)
        for n in range(29)
        for axis, code in (("u", 128 + n), ("v", 255))
    }
    miniatures.write_tar(tmp_path / "rgb.tar", rgb)
    miniatures.write_tar(tmp_path / "flow.tar", codes)
    files = {"video": tmp_path / "rgb.tar", "flow": Path(tmp_path / "flow.tar")}
    window = 10 / 60, 27 / 60
    job = extractor(tmp_path, files, [window])("flow", flow, method="published", **FLOW)
    found = np.array(list(flow.StoredFlow(job).of(window)))[:, 0, 0]
    # Image n runs from frame 2n to 2n + 3, so image 12 would reach frame 27. One in six is thinned.
    assert found[:, 0].tolist() == [5, 6, 8, 9, 10, 11]
    assert found[:, 1].tolist() == [127] * 6  # 25 px in 50 ms is 20 px in 40 ms
    assert [numbered.number_of(frame) for frame in job.video.read([0, 26])] == [0, 26]
