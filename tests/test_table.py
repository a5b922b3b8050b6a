import csv
import datetime
import io
import json

import cv2
import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import numbered
from tests.support.projects import run, settings
from weakant import WeakantError
from weakant.datasets import cells
from weakant.datasets.sources import preview, read_annotations, read_with_media
from weakant.video.source import probe

CLEAN = "video,start,stop,label\na.mp4,0,1.5,crème brûlée\na.mp4,1.5,62.25,wash up\nb.mp4,2,3,wash up\n"
EXPECTED = [("a", 0, 1.5, "crème brûlée"), ("a", 1.5, 62.25, "wash up"), ("b", 2, 3, "wash up")]
LINES = CLEAN.splitlines(keepends=True)
PARAMS = settings({"data.segments": "t.csv", "data.videos": "videos"})


def read(folder, content):
    (folder / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [segment[:4] for segment in read_annotations(PARAMS, folder).segments]


def read_with_videos(folder, content, *names):
    for name in names:
        numbered.write(folder / "videos" / name, 20, 10)
    (folder / "t.csv").write_text(content)
    return read_with_media(PARAMS, folder, probe)


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("62.25", '"62,25"'),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "Kitchen study, week 2\nsep=,\n\n" + CLEAN,
    "case and spacing": CLEAN.replace("video,start", " Video , START").replace("25,wash up", "25, Wash  Up "),
    "other names": CLEAN.replace("start,stop,label", "begin,End (s),action"),
    "extra columns": "".join(f"{n},{line.strip()},note\n" for n, line in enumerate(LINES)),
    "unsorted and repeated": "".join([LINES[0], *LINES[:0:-1], *LINES]),
    "notes of two lines": CLEAN.replace("label\n", "label,note\n").replace(
        "3,wash up", '3,wash up,"a, b, c, d\nok"'
    ),
    "no extension": CLEAN.replace(".mp4", "", 1),
    "clock times": CLEAN.replace("62.25", "01:02.25").replace(",2,", ",0:00:02,"),
    "decomposed accents": CLEAN.replace("è", "e\u0300"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_table_as_people_save_it_gives_the_same_segments(tmp_path, name):
    assert read(tmp_path, VARIANTS[name]) == EXPECTED


def test_a_workbook_with_time_cells_gives_the_same_segments(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes come first"])
    sheet = book.create_sheet()
    for row in [["Study"], [], ["Video", "Start", "Stop", "Label"], *EXPECTED]:
        sheet.append(row)
    sheet["C5"], sheet["B6"] = datetime.time(0, 1, 2, 250_000), datetime.timedelta(seconds=2)
    book.save(tmp_path / "t.xlsx")
    params = settings({"data.segments": "t.xlsx"})
    assert [segment[:4] for segment in read_annotations(params, tmp_path).segments] == EXPECTED
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(WeakantError, match="several sheets"):
        read_annotations(params, tmp_path)


@given(
    rows=st.lists(
        st.tuples(
            st.sampled_from("ab"),
            st.integers(0, 500_000),
            st.integers(1, 9000),
            st.text("abäéß,;'\"=|-", min_size=1, max_size=8),
        ),
        min_size=1,
        max_size=8,
    ),
    separator=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_table_survives_any_dialect(tmp_path_factory, rows, separator, mark, encoding):
    segments = [(v, start / 100, (start + length) / 100, label) for v, start, length, label in rows]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    writer.writerow(["video", "start", "stop", "label"])
    for video, *times, label in segments:
        writer.writerow([video, *(str(time).replace(".", mark) for time in times), label])
    assert read(tmp_path_factory.getbasetemp(), text.getvalue().encode(encoding)) == sorted(set(segments))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column named video"),
        ("video,start,label\n", "no column named stop"),
        (LINES[0], "has no segments"),
        ("video,start,start,stop,label\n", "two columns are named start"),
        (LINES[0] + 'a,1,"1,500",x\n', "row 2: stop '1,500' could mean 1.5000 or 1500"),
        ("video;start;stop;label\na;0,5;1.500;x\n", "row 2: stop '1.500' could mean"),
        (LINES[0] + "a,1,5,7,5,x\n", "row 2: it has more cells than the header"),
        (LINES[0] + 'a,1,2,"x\na,2,3,y\na,3,4,z\n', "quote that was opened above is not closed"),
        (LINES[0] + "a,-1,nan,x\n", "before the video's first frame"),
        (LINES[0] + "a,1,00:01:02:12,x\n", r"not seconds or \[HH:\]MM:SS.ff"),
        ("video,start,stop,label,split\na,1,2,x,holdout\n", "should be train, val or test"),
        ("video,start,stop,label,subject\na,1,2,x,ann\na,2,3,y,\n", "row 3: the subject is empty"),
        (b"\x89PNG\r\n\x1a\n\x00\x81\x8d" * 9, r"t\.csv"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(WeakantError, match=message):
        read(tmp_path, content)


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "MAX_ROWS", 2)
    with pytest.raises(WeakantError, match="limit of 2 rows"):
        read(tmp_path, CLEAN)


def test_all_faults_are_told_at_once_with_their_rows(tmp_path):
    table = """video,start,stop,label,subject,split
a,1,0.5,x,s1,train

gone,0,1,x,s1,train
a,0,1,,s1,train
a,0,4.1,x,s1,train
a,1,2,y,s1,test
"""
    with pytest.raises(WeakantError) as raised:
        read_with_videos(tmp_path, table, "a.mp4")
    faults = [line.strip() for line in str(raised.value).splitlines()[1:]]
    assert sorted(faults) == [
        "row 2: stop (0.5) is not after start (1) (video a)",
        f"row 4: there is no video 'gone' in {tmp_path / 'videos'}",
        "row 5: the label is empty (video a)",
        "row 6: 0 to 4.1 s runs past the end of a, which lasts 2 s",
        "row 7: subject 's1' is in test, but also in train (row 6)",
    ]


def test_a_short_overrun_is_clamped_and_counted(tmp_path):
    dataset, counts = read_with_videos(tmp_path, LINES[0] + "a,0,1,x\na,1,4,y\n", "a.mp4")
    assert [segment.stop for segment in dataset.segments] == [1, 2]
    assert counts["clamped_segments"] == 1


def test_videos_are_found_however_the_table_names_them(tmp_path):
    names = ["Küche 1", "DAY2\\B.mp4", "videos/day2/b", "c.v2", "d.mp4", "d.mkv"]
    table = LINES[0] + "".join(f"{name},{n / 10},1,x\n" for n, name in enumerate(names))
    files = "day1/Küche 1.MOV", "day2/b.mp4", "c.v2.mp4", "d.mp4", "d.mkv"
    dataset, _ = read_with_videos(tmp_path, table, *files)
    assert sorted(dataset.media) == ["c.v2", "d.mkv", "d.mp4", "day1/Küche 1", "day2/b"]
    with pytest.raises(WeakantError, match=r"'d' could be d\.mkv or d\.mp4"):
        read_with_videos(tmp_path, LINES[0] + "d,0,1,x\n")


@pytest.mark.parametrize("cell_format", ["h:mm", "hh:mm", "[h]:mm", "h:mm AM/PM"])
def test_a_time_that_a_spreadsheet_took_for_hours_is_named(tmp_path, cell_format):
    book = openpyxl.Workbook()
    book.active.append(["video", "start", "stop", "label"])
    book.active.append(["a", datetime.time(0, 0), datetime.time(0, 10), "x"])
    book.active["B2"].number_format = book.active["C2"].number_format = cell_format
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(WeakantError, match=r":\n  row 2: stop 0:10 is in a cell formatted as hours.*0:00:10"):
        read_annotations(settings({"data.segments": "t.xlsx"}), tmp_path)


def test_two_people_may_do_the_same_at_once(tmp_path):
    assert len(read(tmp_path, "video,start,stop,label,subject\na,0,1,x,ann\na,0,1,x,bo\n")) == 2


def test_partial_passes_over_the_bad_rows_of_absent_videos(tmp_path):
    numbered.write(tmp_path / "videos/a.mp4", 20, 10)
    (tmp_path / "t.csv").write_text(LINES[0] + "a,0,1,x\na,1,3,y\ngone,2,1,x\nlost,0,1,x\n")
    command = "weakant", "samples", "--videos", "videos", "--segments", "t.csv", "--json"
    assert "row 4: stop (1) is not after start (2) (video gone)" in run(tmp_path, *command, fails=True)
    found = json.loads(run(tmp_path, *command, "--partial"))
    assert [found[name] for name in ("segments", "missing_videos", "clamped_segments")] == [2, 2, 1]


def test_a_preview_does_without_videos_that_are_missing_or_unreadable(tmp_path):
    (tmp_path / "videos").mkdir()
    (tmp_path / "videos/a.mp4").touch()
    (tmp_path / "t.csv").write_text(CLEAN)
    dataset = preview(PARAMS, tmp_path)
    assert [segment[:4] for segment in dataset.segments] == EXPECTED
    assert "a.mp4" in dataset.notes[0]


def test_any_video_and_a_folder_of_images_are_found(tmp_path):
    videos = tmp_path / "videos"
    for name in "odd.mp4", "copy.mp4":
        numbered.write(videos / name, 20, 10)
    (videos / "odd.mp4").rename(videos / "odd.lrv")
    for name in "odd.txt", "odd.bin", "copy.h264":
        (videos / name).write_text("notes")
    for name in "frames", "copy":
        (videos / name).mkdir()
        for n in range(6):
            cv2.imwrite(str(videos / name / f"{n}.png"), np.zeros((32, 32, 3), np.uint8))
    (tmp_path / "t.csv").write_text(LINES[0] + "odd,0,1,x\ncopy,0,1,x\nframes,0,1,x\n")
    dataset, _ = read_with_media(PARAMS, tmp_path, lambda path: (2, 10))
    found = {name: media.video.name for name, media in dataset.media.items()}
    assert found == {"odd": "odd.lrv", "copy": "copy.mp4", "frames": "frames"}
