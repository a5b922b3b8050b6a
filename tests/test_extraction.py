import h5py
import numpy as np
import pytest
import torch
import zarr
from hypothesis import given
from hypothesis import strategies as st

from tests.support import numbered
from tests.test_tvl1 import moving
from weakant import WeakantError
from weakant.backbones.batching import Batching, apply
from weakant.backbones.roles import Detections
from weakant.features import artifacts, flow, i3d, imported, mbh, pose_filter, proposals
from weakant.features.job import Job
from weakant.video.source import open_video, scan

FRAME = [0, 0, 100, 60]


def box(x, y=30):
    return [x - 2, y - 2, x + 2, y + 2]


def found(*rows):
    """From (box, confidence, is a person) rows."""
    boxes, confidence, person = zip(*rows, strict=True) if rows else ([], [], [])
    xyxy = np.array(boxes, np.float32).reshape(-1, 4)
    return Detections(xyxy, np.array(confidence), np.array(person, bool))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([], [FRAME]),
        ([(box(10), 0.9, False), (box(45), 0.5, False)], [FRAME, box(45), box(10)]),
        ([(box(10), 0.6, True)], [box(10)]),
        ([(box(10), 0.6, True), (box(80), 0.9, True), (box(5), 1, False)], [box(80), box(5)]),
        ([(box(50), 1, True), (box(40), 0.6, False), (box(60), 0.7, False)], [box(50), box(60), box(40)]),
        (
            [(box(90), 1, False), (box(10), 0.5, True), (box(10, 50), 1, False), (box(20), 0.5, False)],
            [box(10), box(20), box(10, 50)],
        ),
    ],
    ids=["nothing", "no person", "no objects", "two people", "a tie", "too many"],
)
def test_nodes_are_the_person_and_then_the_nearest_objects(rows, expected):
    assert proposals.rank(found(*rows), (100, 60), 3).tolist() == expected


@given(
    st.lists(
        st.tuples(st.builds(box, st.integers(2, 98), st.integers(2, 58)), st.floats(0, 1), st.booleans()),
        max_size=12,
    ),
    st.integers(1, 8),
)
def test_ranking_matches_a_plain_sort_and_a_larger_K_only_adds(rows, K):
    people = [row for row in rows if row[2]]
    person = max(people, key=lambda row: row[1])[0] if people else FRAME

    def order(row):
        return sum((row[0][a] + row[0][a + 2] - person[a] - person[a + 2]) ** 2 for a in (0, 1)), -row[1]

    expected = [person, *(row[0] for row in sorted((r for r in rows if not r[2]), key=order))]
    assert proposals.rank(found(*rows), (100, 60), K).tolist() == expected[:K]


def test_pose_keeps_frames_above_the_threshold_and_the_upper_body():
    joints = np.zeros((5, 17, 3), np.float32)
    joints[..., 0], joints[..., 1] = np.arange(5)[:, None], np.arange(17)
    joints[:, 0, 2] = [7, 6, 9, 2, 6.5]
    chosen = pose_filter.select(joints, threshold=6, frames=3).reshape(3, 13, 2)
    assert chosen[:, 0, 0].tolist() == [0, 2, 4]
    assert chosen[0, :, 1].tolist() == list(range(13))
    assert pose_filter.select(joints, threshold=8, frames=2)[::26].tolist() == [2, 2]
    assert pose_filter.select(joints, threshold=9, frames=2).tolist() == [0] * 52


class MeanOfClip:
    min_frames = 9

    def __init__(self):
        self.shapes = []

    def __call__(self, clip):
        self.shapes.append(clip.shape[:3])
        return np.array([clip.mean()])


@pytest.mark.parametrize(
    ("values", "lengths", "expected"),
    [([], [9], 0), ([1, 4], [9], 21 / 9), ([0] * 64 + [10] * 16, [64, 16], 2), ([0] * 64 + [65], [64, 9], 1)],
)
def test_motion_is_chunked_looped_and_averaged_by_length(values, lengths, expected):
    network, frames = MeanOfClip(), (np.full((256, 340, 2), v, np.int8) for v in values)
    assert next(i3d.embed(network, [frames], (340, 256), crop="center"))[0] == pytest.approx(expected, 1e-3)
    assert network.shapes == [(length, 224, 224) for length in lengths]


@pytest.mark.parametrize("method", ["tvl1", "dis"])
@pytest.mark.parametrize(("rate", "pairs"), [(10, 9), (25, 24), (30, 24), (60, 24)])
def test_flow_has_the_same_scale_at_any_frame_rate(tmp_path, method, rate, pairs):
    frames = moving(96, 160, 30 / rate, 0, count=rate)  # 30 px a second
    numbered.write(tmp_path / "a.mp4", rate, rate, draw=lambda n, *_: np.dstack([frames[n]] * 3))
    video = open_video(tmp_path / "a.mp4", scan(tmp_path / "a.mp4"))
    wanted = flow.pairs_of(video.timeline, (0, 1), 25)
    stored = np.array(list(flow.estimate(video, wanted, method=method, size=96, rate=25, device="cpu")))
    assert len(stored) == pairs
    assert stored[:, 20:-20, 20:-20].mean((1, 2)) * 20 / 127 == pytest.approx(
        np.tile([30 / 25, 0], (pairs, 1)), abs=0.15
    )


def test_flow_is_clipped_at_20_px():
    assert flow.quantise(np.array([[[-50, 20], [0, 10.1]]], np.float32), 1).tolist() == [
        [[-127, 127], [0, 64]]
    ]


def test_motion_boundaries_ignore_a_moving_camera_and_find_an_edge():
    panning = np.full((32, 32, 2), 40, np.int8)
    assert not mbh.describe([panning] * 15).any()
    panning[:, 8:, 0] = 60  # x flow rises to the right, in the two left cells
    described = mbh.describe([panning] * 15)
    cells = described[0].reshape(3, 2, 8, 2, 2)  # time, component, direction, y, x
    assert (cells[:, 0, 0, :, 0] == round(255 / 6**0.5)).all()
    assert np.count_nonzero(described) == 6


@pytest.mark.parametrize(
    ("per", "array", "expected"),
    [("frame", np.arange(30.0)[None], [4.5, 19.5]), ("segment", np.array([[7.0], [9.0]]), [7, 9])],
)
def test_imported_features_are_pooled_inside_each_window(tmp_path, per, array, expected):
    np.save(tmp_path / "a.npy", array)
    notes = {"rate": 10, "duration_s": 3, "spans_s": [[0, 1.5], [1, 3]]}
    job = Job({"features": tmp_path / "a.npy"}, [(0, 1), (1, 3)], {}, {}, notes=notes)
    imported.write(job, tmp_path / "a.h5", per=per)
    assert artifacts.read_features(tmp_path / "a.h5")["features"][:, 0].tolist() == expected
    np.save(tmp_path / "a.npy", array.T)
    with pytest.raises(WeakantError, match=r"a\.npy"):
        imported.write(job, tmp_path / "a.h5", per=per)


def test_running_out_of_gpu_memory_shrinks_the_batch():
    def network(batch):
        if len(batch) > 3:
            raise torch.OutOfMemoryError
        return [2 * x for x in batch]

    assert list(apply(network, range(20), Batching(16, 2))) == list(range(0, 40, 2))


def test_arrays_longer_than_a_shard_come_back_whole_through_plain_zarr(tmp_path, monkeypatch):
    monkeypatch.setattr(artifacts, "_CHUNK_BYTES", 48)
    monkeypatch.setattr(artifacts, "_SHARD_BYTES", 96)
    array = np.arange(66).reshape(22, 3)
    group = artifacts.create_group(tmp_path / "a.zarr", {"made": "here"})
    artifacts.write_rows(group, "x", np.split(array, [1, 10]), shape=array.shape, dtype=array.dtype)
    read = zarr.open_group(tmp_path / "a.zarr", mode="r")
    assert read["x"].shards == (4, 3)
    assert (read["x"][...] == array).all()
    assert dict(read.attrs) == {"format": 1, "recipe": {"made": "here"}}


def test_a_future_format_and_a_cut_file_are_refused_by_name(tmp_path):
    path = tmp_path / "a.h5"
    artifacts.write_features(path, {}, features=np.ones((500, 8), np.float16))
    assert isinstance(artifacts.read_features(path)["features"], np.memmap)
    with h5py.File(path, "r+") as file:
        file.attrs["format"] = 2
    with pytest.raises(WeakantError, match=r"a\.h5 has format version 2"):
        artifacts.read_features(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(WeakantError, match=r"a\.h5 cannot be read"):
        artifacts.read_features(path)
