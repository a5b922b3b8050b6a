import json

import numpy as np
import pytest

from tests.support import miniatures
from tests.support.projects import run, settings
from weakant import WeakantError
from weakant.datasets import epic
from weakant.datasets.sources import read_annotations, read_with_media
from weakant.scaffold import presets
from weakant.video.source import probe


@pytest.mark.parametrize(
    ("preset", "folder", "target", "counts", "baselines"),
    [
        ("mpii", "mpii", "next", (5609, 5565, 2980), (32.3, 44.8, 36.9, 65.9)),
        ("mpii", "mpii", "next_different", (5609, 5560, 2977), (40.5, 52.9, 42.4, 65.6)),
        ("epic55", "epic55", "next", (28472, 28199, 4938), (2.5, 8.0, 17.4, 32.2)),
        ("epic55", "epic55", "next_different", (28472, 28184, 4936), (2.5, 8.1, 14.5, 28.5)),
        ("epic100", "epic100", "next_different", (9668, 9524, 9524), None),
        ("mstcn", "gtea", "next", (922, 894, 894), None),
    ],
)
def test_the_real_annotations_give_the_known_counts(outside, preset, folder, target, counts, baselines):
    options = "--preset", preset, "--root", folder, "--target", target, "--json"
    found = json.loads(run(outside, "weakant", "samples", *options))
    assert (found["segments"], found["samples"], found["scored"]) == counts
    if baselines:
        scores = [score for baseline in found["baseline"].values() for score in baseline.values()]
        assert scores == pytest.approx(baselines, abs=0.3)


def test_the_built_in_split_is_rulstms(outside):
    assert set((outside / "epic55/validation_videos.csv").read_text().split()) == epic.VALIDATION_VIDEOS


def of(source, root, **data):
    return settings(
        {"data.source": source, "data.root": str(root)} | {f"data.{k}": v for k, v in data.items()}
    )


def test_mpii_frames_start_at_one_and_include_their_end(tmp_path):
    rows = ["10,b,1,30,2,cut", "8,a,295,588,7,take \\& put", "8,a,1,294,1, Background activity"]
    miniatures.write_lines(tmp_path / "detectionGroundtruth-1-0.csv", rows)
    dataset = read_annotations(of("mpii", tmp_path, test_subjects=[8]), tmp_path)
    assert [s[:4] for s in dataset.segments[:2]] == [
        ("a", 0, 10, "Background activity"),
        ("a", 10, 20, "take & put"),
    ]
    assert dataset.splits == [("subject 8", ["b"], ["a"])]
    without = read_annotations(of("mpii", tmp_path, test_subjects=[8], background=False), tmp_path)
    assert [s.label for s in without.segments] == ["", "take & put", "cut"]
    with pytest.raises(WeakantError, match="no subject 16"):
        read_annotations(of("mpii", tmp_path), tmp_path)


@pytest.mark.parametrize("row", ["8;a;1;294;2;cut", "8\ta\t1\t294\t2\tcut", "8, a, 1.0, 294, 2, cut,\n  "])
def test_mpii_reads_the_same_as_a_spreadsheet_saves_it(tmp_path, row):
    miniatures.write_lines(tmp_path / "detectionGroundtruth-1-0.csv", [row])
    (segment,) = read_annotations(of("mpii", tmp_path, test_subjects=[8]), tmp_path).segments
    assert segment[:5] == ("a", 0, 10, "cut", "8")


@pytest.mark.parametrize(
    ("row", "fault"),
    [("8,a,x,9,2,cut", "start should be a whole number"), ("8,a,1,9,2,", "expected subject")],
)
def test_a_faulty_row_of_mpii_is_named(tmp_path, row, fault):
    miniatures.write_lines(tmp_path / "detectionGroundtruth-1-0.csv", ["8,a,1,294,2,cut", row])
    with pytest.raises(WeakantError, match=f"row 2: {fault}"):
        read_annotations(of("mpii", tmp_path, test_subjects=[8]), tmp_path)


def test_an_empty_bundle_is_not_a_fold(tmp_path):
    miniatures.mstcn(tmp_path)
    (tmp_path / "splits/test.split1.bundle").write_text("")
    with pytest.raises(WeakantError, match=r"test\.split1\.bundle is empty"):
        read_annotations(of("mstcn", tmp_path), tmp_path)


def test_a_partial_download_is_used_only_when_asked(tmp_path):
    miniatures.epic55(tmp_path)
    (tmp_path / "videos/train/P02/P02_01.MP4").unlink()
    with pytest.raises(WeakantError, match=r"P02_01: its video was not found \(data.partial"):
        read_with_media(of("epic55", tmp_path), tmp_path, probe)
    dataset, counts = read_with_media(of("epic55", tmp_path, partial=True), tmp_path, probe)
    assert {s.video: s.split for s in dataset.segments} == {"P01_01": "test", "P01_02": "train"}
    assert counts["missing_videos"] == 1


def test_mstcn_labels_take_their_rate_from_the_video(tmp_path):
    miniatures.mstcn(tmp_path)
    scene, video = miniatures.takes(1)[0], tmp_path / "Videos/S1_Tea_C1.mp4"
    miniatures.write_video(video, scene, 30)  # a label for every second frame
    dataset, _ = read_with_media(of("mstcn", tmp_path), tmp_path, probe)
    assert [s.start for s in dataset.segments[:3]] == pytest.approx([0, 0.4, 0.8])
    assert dataset.splits[0] == ("split1", ["S3_Tea_C1", "S4_Tea_C1"], ["S1_Tea_C1", "S2_Tea_C1"])
    miniatures.write_lines(tmp_path / "groundTruth/S1_Tea_C1.txt", ["rise"] * 500)
    with pytest.raises(WeakantError, match="has 500 labels, but its video has about 72 frames"):
        read_with_media(of("mstcn", tmp_path), tmp_path, probe)


@pytest.mark.parametrize(
    ("labels", "video"),
    [
        ("P03_cam01_P03_tea", "P03/cam01/P03_tea.mp4"),
        ("P03_stereo01_P03_tea", "P03/stereo/P03_tea_ch0.mp4"),
        ("P03_stereo01_P03_tea", "P03/stereo/P03_tea_ch1.mp4"),
    ],
)
def test_breakfasts_nested_videos_are_found(tmp_path, labels, video):
    miniatures.mstcn(tmp_path)
    (tmp_path / "groundTruth/S1_Tea_C1.txt").rename(tmp_path / f"groundTruth/{labels}.txt")
    miniatures.write_video(tmp_path / video, miniatures.takes(1)[0], 30)
    dataset, _ = read_with_media(of("mstcn", tmp_path, partial=True), tmp_path, probe)
    assert dataset.media[labels].video == tmp_path / video


def test_epics_tars_are_found_where_its_download_script_puts_them(tmp_path):
    paths = [tmp_path / f"EPIC-KITCHENS/P01/{kind}_frames/P01_01.tar" for kind in ("rgb", "flow")]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.touch()
        path.with_name("P01_101.tar").touch()  # at 50 frames a second, so it would be misread
    assert epic.find_files(tmp_path) == ({}, {"P01_01": paths[0]}, {"P01_01": paths[1]})


SALADS = ["cut_tomato", "peel_cucumber", "add_vinegar", "serve_salad_onto_plate"]
GTEA = ["take", "open", "pour", "close", "shake", "scoop", "stir", "put", "fold", "spread"]
BREAKFAST = ["SIL", "pour_cereals", "crack_egg", "take_bowl", "add_teabag"]


def without_videos(root, classes, size=2048):
    """Two videos, each with 60 rows of the first class and 60 of the second."""
    miniatures.write_lines(root / "mapping.txt", [f"{n} {name}" for n, name in enumerate(classes)])
    (root / "features").mkdir()
    for video in "train", "test":
        miniatures.write_lines(root / f"groundTruth/{video}.txt", [classes[0]] * 60 + [classes[1]] * 60)
        miniatures.write_lines(root / f"splits/{video}.split1.bundle", [f"{video}.txt"])
        np.save(root / f"features/{video}.npy", np.zeros((size, 120), np.float16))
    return root


def new_values(root):
    return presets.flatten(settings().model_dump()) | presets.for_new_project(
        presets.Source("mstcn", root=root), None, root
    )


@pytest.mark.parametrize(
    ("classes", "size", "rate", "ahead_s"),
    [(SALADS, 2048, 30, 1 / 3), (GTEA, 2048, 15, 2 / 3), (BREAKFAST, 2048, 15, 2 / 3), (SALADS, 64, 30, 0)],
)
def test_a_published_dataset_is_known_by_its_classes(tmp_path, classes, size, rate, ahead_s):
    values = new_values(without_videos(tmp_path, classes, size))
    assert values["data", "label_rate"] == rate
    assert values["data", "features_ahead_s"] == pytest.approx(ahead_s, abs=1e-3)
    dataset = read_annotations(of("mstcn", tmp_path), tmp_path)  # as a project that never set the rate
    assert dataset.segments[1][1:3] == (60 / rate, 120 / rate)
    assert f"Assumed {rate} rows of labels a second, as in the published" in dataset.notes[0]


def test_the_users_label_rate_wins_and_stays(tmp_path):
    one, two = (without_videos(tmp_path / name, SALADS) for name in ("one", "two"))
    dataset = read_annotations(of("mstcn", one, label_rate=3, features_ahead_s=1), tmp_path)
    assert (dataset.segments[1].start, dataset.notes) == (20, [])
    values = new_values(one) | {("data", "label_rate"): 3}
    assert ("data", "label_rate") not in presets.for_switch(
        values, presets.Source("mstcn", root=two), None, one
    )
    other = presets.Source("mstcn", root=without_videos(tmp_path / "other", ["kick", "punch"]))
    changes = presets.for_switch(values, other, None, one)
    assert (changes["data", "label_rate"], changes["data", "features_ahead_s"]) == (None, 0)


def test_init_says_what_it_assumed_of_an_unknown_dataset(tmp_path):
    without_videos(tmp_path / "data", ["kick", "punch"])
    output = run(
        tmp_path, "weakant", "init", "--no-estimate", "project", "--preset", "mstcn", "--root", "data"
    )
    assert "Assumed 15 rows of labels a second" in output
    assert "lasts 8 s" in output
    assert "set data.features_ahead_s" in output


def test_a_bundle_that_lists_absent_labels_names_them(tmp_path):
    without_videos(tmp_path, GTEA)
    miniatures.write_lines(tmp_path / "splits/test.split1.bundle", ["test.txt", "gone.txt"])
    with pytest.raises(WeakantError, match=r"test\.split1\.bundle lists gone\.txt"):
        read_annotations(of("mstcn", tmp_path), tmp_path)
    assert "gone" in read_annotations(of("mstcn", tmp_path, partial=True), tmp_path).notes[-1]


def test_partial_passes_over_a_bad_row_only_if_its_video_is_absent(tmp_path):
    table = miniatures.mpii(tmp_path) / "detectionGroundtruth-1-0.csv"
    params = of("mpii", tmp_path, partial=True)
    table.write_text(table.read_text() + "16,s16-d01-cam-002,x,9,2,cut\n")
    assert read_with_media(params, tmp_path, probe)[1]["missing_videos"] == 5
    table.write_text(table.read_text() + "8,s08-d01-cam-002,x,9,2,cut\n")
    with pytest.raises(WeakantError, match=r":\n  row 25: start .* \(video s08-d01-cam-002\)$"):
        read_with_media(params, tmp_path, probe)
