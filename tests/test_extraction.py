import h5py
import numpy as np
import pytest
import torch
import zarr
from hypothesis import given
from hypothesis import strategies as st

from tests.support import numbered
from tests.support.extraction import extract
from tests.support.projects import PAPER, settings
from tests.test_tvl1 import moving
from weakant import WeakantError
from weakant.backbones.batching import Batching, apply
from weakant.backbones.roles import Detections
from weakant.features import artifacts, flow, mbh, pose_filter, proposals
from weakant.features.following import Follower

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

    def select(threshold, frames):
        points = pose_filter.coordinates(joints, "upper", 1.5)
        return pose_filter.select(points[pose_filter.confident(joints, threshold)], frames)

    chosen = select(6, 3).reshape(3, 13, 2)
    assert chosen[:, 0, 0].tolist() == [0, 2, 4]
    assert chosen[0, :, 1].tolist() == list(range(13))
    assert select(8, 2)[::26].tolist() == [2, 2]
    assert select(9, 2).tolist() == [0] * 52


def test_the_whole_body_looks_the_same_wherever_and_however_large_it_is():
    body = np.random.default_rng(0).uniform(-1, 1, (17, 2))
    body[[5, 6, 11, 12]] = (-0.2, -1), (0.2, -1), (-0.1, 0), (0.1, 0)  # a trunk of length 1 above the hips
    skeletons = np.ones((2, 17, 3))
    skeletons[..., :2] = np.array([0.1 * body + (0.5, 0.5), 0.2 * body + (0.9, 0.5)]) / (2, 1)
    points, place = pose_filter.coordinates(skeletons, "all", 2), pose_filter.placement(skeletons, 2)
    assert points == pytest.approx(np.tile(body.ravel(), (2, 1)))
    speed = pose_filter.with_motion(points, place, np.ones(2, bool), 0.5)[38:]
    assert np.sinh(speed) == pytest.approx([0] * 34 + [4, 0, 2 * np.log(2)], abs=1e-9)
    assert not pose_filter.with_motion(points, place, np.array([False, True]), 0.5)[38:].any()
    assert not pose_filter.with_motion(points, place, np.array([True, False]), 0.5).any()


def figure(x, height=40):
    return [x - height / 4, 10, x + height / 4, 10 + height]


def test_the_person_is_followed_past_a_surer_one_and_is_never_also_an_object():
    follower, cup = Follower(0.5, (220, 60)), (box(90), 0.9, False)
    frames = [
        ([(figure(20), 0.3, True), cup], None),  # too faint to start with
        ([(figure(20), 0.9, True), (figure(210, 10), 0.95, True), cup], 20),
        ([(figure(30), 0.6, True), (figure(200), 0.99, True), cup], 30),
        ([(figure(40), 0.2, True), (figure(41), 0.8, False), cup], 41),
        ([(figure(50), 0.9, True), (figure(51), 0.8, False), cup], 50),
        ([cup], None),
        ([(figure(55), 0.3, True), cup], 55),
    ]
    for n, (rows, x) in enumerate(frames):
        kept = follower.follow(n / 2, found(*rows))
        assert kept.xyxy.tolist() == ([figure(x), box(90)] if x else [box(90)]), n
        assert kept.is_person.sum() == bool(x)


def test_a_track_that_began_with_an_onlooker_moves_to_the_person_in_the_middle():
    follower, onlooker = Follower(0.5, (220, 60)), (figure(15), 0.9, True)
    follower.follow(0, found(onlooker))
    chosen = [follower.follow(n / 2, found(onlooker, (figure(110), 0.9, True))).xyxy[0] for n in range(1, 7)]
    assert [box.tolist() for box in chosen] == [figure(15)] * 3 + [figure(110)] * 3


@pytest.mark.parametrize(("confidence", "is_person"), [(0.9, False), (0.2, True)])
def test_a_track_does_not_settle_on_furniture(confidence, is_person):
    follower, chair = Follower(0.5, (220, 60)), found((figure(22), confidence, is_person))
    follower.follow(0, found((figure(20), 0.9, True)))
    assert not [follower.follow(n / 2, chair).is_person.any() for n in range(1, 20)][-1]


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
def test_motion_is_chunked_looped_and_averaged_by_length(tmp_path, monkeypatch, values, lengths, expected):
    numbered.write(tmp_path / "a.mp4", len(values) + 1, 25, size=(340, 256))
    solved = lambda pairs, _: [np.full((256, 340, 2), values[numbered.number_of(pairs[0, 0])] * 20 / 127)]  # noqa: E731
    monkeypatch.setattr(flow, "_solve", solved)
    network, params = (
        MeanOfClip(),
        settings(PAPER | {"flow.size": 256, "flow.rate": 25.0, "i3d.crop": "center"}),
    )
    files, window = {"video": tmp_path / "a.mp4"}, (0.0, (len(values) + 1) / 25)
    paths = extract(tmp_path, files, params, {"i3d_flow": network}, [window], ["flow", "i3d_flow"])
    assert artifacts.read_features(paths["i3d_flow"])["features"][0, 0] == pytest.approx(expected, 1e-3)
    assert network.shapes == [(length, 224, 224) for length in lengths]


@pytest.mark.parametrize("method", ["tvl1", "dis"])
@pytest.mark.parametrize(("rate", "pairs"), [(10, 9), (25, 24), (30, 24), (60, 24)])
def test_flow_has_the_same_scale_at_any_frame_rate(tmp_path, method, rate, pairs):
    frames = moving(96, 160, 30 / rate, 0, count=rate)  # 30 px a second
    numbered.write(tmp_path / "a.mp4", rate, rate, draw=lambda n, *_: np.dstack([frames[n]] * 3))
    params = settings(PAPER | {"flow.method": method, "flow.size": 96, "flow.rate": 25.0})
    paths = extract(tmp_path, {"video": tmp_path / "a.mp4"}, params, {}, [(0.0, 1.0)], ["flow"])
    stored = artifacts.read_group(paths["flow"])["flow"][...]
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
    assert not mbh.normalise([mbh.describe([panning] * 15)]).any()
    panning[:, 8:, 0] = 60  # x flow rises to the right, in the two left cells
    described = mbh.normalise([mbh.describe([panning] * 15)])
    cells = described[0].reshape(3, 2, 8, 2, 2)  # time, component, direction, y, x
    assert (cells[:, 0, 0, :, 0] == round(255 / 6**0.5)).all()
    assert np.count_nonzero(described) == 6


def imported(folder, array, changes):
    np.save(folder / "a.npy", array)
    params = settings(changes | {"motion.modality": "imported"})
    notes = {"rate": 10, "duration_s": 3, "spans_s": [[0, 1.5], [1, 3]]}
    files, windows = {"features": folder / "a.npy"}, [(0, 1), (1, 3)]
    paths = extract(folder, files, params, {}, windows, ["imported"], {"timeline": folder / "a.npy"}, notes)
    return artifacts.read_features(paths["imported"])["features"][:, 0].tolist()


@pytest.mark.parametrize(
    ("per", "array", "expected"),
    [("frame", np.arange(30.0)[None], [4.5, 19.5]), ("segment", np.array([[7.0], [9.0]]), [7, 9])],
)
def test_imported_features_are_pooled_inside_each_window(tmp_path, per, array, expected):
    assert imported(tmp_path, array, PAPER | {"data.features_per": per}) == expected
    with pytest.raises(WeakantError, match=r"a\.npy"):
        imported(tmp_path, array.T, PAPER | {"data.features_per": per})


@pytest.mark.parametrize(
    ("changes", "ahead_s", "expected"),
    [
        (PAPER, 0.4, [103.5, 118.5]),  # columns 0 to 5, and 10 to 25
        (PAPER, 2.5, [0, 105]),  # none; and the last that is usable, 4
        ({}, 0.4, [103.5, 111.5, 121.5]),  # steps of 1 s: columns 0 to 5, 6 to 15 and 16 to 25
    ],
)
def test_imported_columns_that_see_past_the_end_are_left_out(tmp_path, changes, ahead_s, expected):
    found = imported(tmp_path, np.arange(101.0, 131)[None], changes | {"data.features_ahead_s": ahead_s})
    assert found[:3] == expected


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
    rows = artifacts.Rows(group, "x", (3,), array.dtype)
    for block in np.split(array, [1, 10]):
        rows.append(block)
    rows.close()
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
