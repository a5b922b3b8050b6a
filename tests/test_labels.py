"""The checks and options that all label files share."""

import json

import av
import cv2
import numpy as np
import pytest

from tests.support.labelled import Study
from tests.support.projects import run
from weakant import WeakantError, params
from weakant.datasets import frames

HEADER = "video,start,stop,label\n"
FRAMES = "video,start_frame,end_frame,label\n"


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


def test_labels_match_in_any_case_and_keep_their_commonest_spelling(study):
    labels = ["pour  tea", "Pour Tea", "NO Action", "Pour Tea", "USB"]
    found = study.read(
        "a.csv", HEADER + "".join(f"soup,{n},{n + 1},{text}\n" for n, text in enumerate(labels))
    )
    assert [segment[3] for segment in found] == ["Pour Tea", "Pour Tea", "", "Pour Tea", "USB"]


def test_points_skipped_steps_and_overruns_are_counted(study):
    rows = "soup,1,1,a\nsoup,-1,-1,b\nsoup,-1.0,-1.0,c\nsoup,5,8,d\nsoup,6.5,7,e\ngone,1,1,f\n"
    dataset = study.dataset("a.csv", HEADER + rows)
    assert [segment[:4] for segment in dataset.segments] == [("soup", 5, 6, "d")]
    assert sorted(dataset.remarks()) == [
        "Clamped segments: 1",
        "Point events: 1",
        "Segments after the end: 1",
        "Skipped steps: 2",
    ]


@pytest.mark.parametrize("rows", ["1,10 11,30", "0,9 10,29", "0,10 10,30", "1,11 11,31"])
def test_a_table_shows_how_it_counts_frames(study, rows):
    found = study.read("a.csv", FRAMES + "".join(f"soup,{row},x\n" for row in rows.split()))
    assert [segment[1:3] for segment in found] == [(0, 1), (1, 3)]


def test_frame_numbers_use_the_videos_own_times_which_are_remembered(study, monkeypatch):
    with av.open(study.folder / "videos/uneven.mkv", "w") as file:
        stream = file.add_stream("ffv1", rate=10, width=32, height=32)
        for tenths in 0, 1, 2, 10, 11, 25, 26:
            frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
            frame.pts = tenths
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    study.write("a.csv", FRAMES + "uneven,2,3,x\nuneven,4,5,y\n")
    assert [segment[1:3] for segment in study.read("a.csv")] == [(0.1, 1), (1, 2.5)]
    monkeypatch.setattr(frames, "_scan", None)
    assert study.read("a.csv")[1][1:3] == (1, 2.5)
    assert [segment[1:3] for segment in study.read("a.csv", fps=5)] == [(0.2, 0.6), (0.6, 1)]


def test_fps_is_the_rate_of_a_folder_of_images_or_else_of_the_table(study):
    assert study.read("a.csv", HEADER + "soup,1,2,x\n", fps=4) == [("soup", 0, 0.5, "x")]
    (study.folder / "videos/stills").mkdir()
    for n in range(6):
        cv2.imwrite(str(study.folder / f"videos/stills/{n}.png"), np.zeros((32, 32, 3), np.uint8))
    assert study.read("a.csv", HEADER + "stills,1,2,x\n", fps=4) == [("stills", 1, 1.5, "x")]


def test_other_columns_are_listed_with_the_option_that_names_them(study):
    study.write("a.csv", 'Clip,Onset,Offset,"What, exactly"\nsoup,1,2,x\n')
    hint = "are: Clip, Onset, Offset, What, exactly.*--columns video=Clip,start=Onset,stop=Offset,label=NAME"
    with pytest.raises(WeakantError, match=hint):
        study.read("a.csv")
    names = "video=clip,label=What, exactly,"
    assert study.read("a.csv", columns=names + "start=Onset, stop=Offset") == [("soup", 1, 2, "x")]
    assert study.read("a.csv", columns=names + "start_frame=Onset,stop_frame=Offset") == [
        ("soup", 0, 0.2, "x")
    ]
    with pytest.raises(WeakantError, match="'verb=x' should be KEY=NAME"):
        study.read("a.csv", columns="verb=x")


@pytest.mark.parametrize(
    "name",
    ["C:\\Users\\a\\soup.mp4", "/home/a/soup.avi", "https://host.invalid/a/s%6Fup.mp4?x=1", "raw/soup.mp4"],
)
def test_another_computers_path_finds_its_video(study, name):
    assert study.read("a.csv", f"{HEADER}{name},0,1,x\n") == [("soup", 0, 1, "x")]


def test_a_path_never_takes_another_folders_video(study):
    study.film("day1/tea.mp4")
    for above in "", "D:/lab/":
        table = f"{HEADER}{above}day1/tea.mp4,0,1,x\n{above}day2/tea.mp4,1,2,y\n"
        assert study.read("a.csv", table, partial=True) == [("day1/tea", 0, 1, "x")]
    with pytest.raises(WeakantError, match=r"could be soup\.mp4"):
        study.read("a.csv", f"{HEADER}D:/day1/soup.mp4,0,1,x\nD:/day2/soup.mp4,1,2,y\n")


def test_a_folder_is_read_whole_and_its_faults_name_their_files(study):
    study.film("day1/tea.mp4", "day2/tea.mp4")
    files = {"soup.txt": "0\t1\ta\n", "day1/tea.txt": "1\t2\tb\n", "day2/tea.txt": "2\t3\tc\n"}
    for name, text in (files | {"README.txt": "Made in May", "._soup.txt": "x", "empty.txt": ""}).items():
        study.write(f"labels/{name}", text)
    dataset = study.dataset("labels")
    assert [(s.video, s.label) for s in dataset.segments] == [
        ("day1/tea", "b"),
        ("day2/tea", "c"),
        ("soup", "a"),
    ]
    assert dataset.notes == ["No labels were recognised in: README.txt."]
    for name, text, message in [
        ("soup.srt", "1\n0:00:00,000 --> 0:00:01,000\nHello", r"soup\.srt and soup\.txt give different"),
        ("day1/tea.txt", "2\t1\tb\n", r"day1/tea\.txt, line 1: stop \(1\) is not after"),
        ("day1/tea.txt", "to do", r"tea\.txt has no column"),
    ]:
        study.write(f"labels/{name}", text)
        with pytest.raises(WeakantError, match=message):
            study.read("labels")


def test_the_options_are_kept_and_what_was_left_out_is_shown(study):
    study.write("a.csv", "video,from,to,label\nsoup,1,20,a\nsoup,21,125,b\nsoup,-1,-1,c\n")
    options = "--videos", "videos", "--segments", "a.csv", "--fps", "20", "--columns", "start=from,stop=to"
    output = run(study.folder, "weakant", "init", "--no-estimate", "project", *options)
    assert "Skipped steps: 1" in output
    assert "Clamped segments: 1" in output
    data = params.load(study.folder / "project/params.yaml").data
    assert (data.fps, data.columns) == (20, "start=from,stop=to")
    summary = json.loads(run(study.folder / "project", "weakant", "samples", "--json"))
    assert (summary["segments"], summary["skipped_steps"]) == (2, 1)
