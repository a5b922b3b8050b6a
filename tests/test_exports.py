import csv
import json
from xml.etree import ElementTree

import av
import numpy as np
import pytest

from tests.support.labelled import Study
from weakant import WeakantError
from weakant.datasets import exports
from weakant.datasets.exports import PredictedSegment

NAME = "=day 1/süß & 100%"
LABELS = ["=1+1", "'=a", '<b>"R&D", it\'s</b>', "a --> b", "no action", "Stir"]
ROWS = [
    PredictedSegment(
        NAME, np.float64(n * 0.875), (n + 1) * 0.875, label, np.float32(0.75), "@next", 0.5, np.bool_(n)
    )
    for n, label in enumerate(LABELS)
]


@pytest.fixture
def study(tmp_path):
    study = Study(tmp_path)
    study.film(f"{NAME}.mp4")
    return study


def written(study, suffix, rows=ROWS):
    path = study.folder / f"out/{NAME}{suffix}"
    exports.write(path, rows, {NAME: study.folder / f"videos/{NAME}.mp4"})
    return path


@pytest.mark.parametrize("suffix", [".csv", ".eaf", ".vtt"])
def test_a_file_reads_back_with_no_options(study, suffix):
    expected = [(*row[:3], row.label.replace("no action", "")) for row in ROWS]
    assert study.read(str(written(study, suffix))) == expected


def test_no_cell_is_a_formula(study):
    rows = list(csv.reader(written(study, ".csv").read_text("utf-8-sig").splitlines()))
    assert rows[1] == [f"'{NAME}", "0.0", "0.875", "'=1+1", "0.75", "'@next", "0.5", "false"]


def test_json_has_each_field(study):
    first = json.loads(written(study, ".json").read_text("utf-8"))[0]
    assert first == dict(
        zip(PredictedSegment._fields, [NAME, 0, 0.875, "=1+1", 0.75, "@next", 0.5, False], strict=True)
    )


def test_ffmpeg_finds_each_cue_and_no_markup(study):
    rows = [*ROWS, ROWS[0]._replace(start=3725.5, stop=3726, label="x\n\n00:01.000 --> 00:02.000\ny")]
    with av.open(written(study, ".vtt", rows)) as file:
        cues = [(p.pts, p.duration, bytes(p).decode()) for p in file.demux() if p.size]
    assert [cue[:2] for cue in cues] == [(n * 875, 875) for n in range(6)] + [(3_725_500, 500)]
    assert cues[2][2].startswith("&lt;b&gt;")
    assert "next: @next 50%" in cues[2][2]


def test_the_next_action_is_a_tier_and_control_characters_are_spaces(study):
    path = written(study, ".eaf", [ROWS[0]._replace(label="a\x00b\x0bc")])
    tiers = {
        t.get("TIER_ID"): t.findtext(".//ANNOTATION_VALUE") for t in ElementTree.parse(path).iter("TIER")
    }
    assert (tiers["action"], tiers["next action"]) == ("a b c", "@next")
    assert study.read(str(path), tier="next action") == [(NAME, 0, 0.875, "@next")]


@pytest.mark.parametrize(
    ("name", "count", "message"),
    [("a.txt", 1, r"one of: \.csv"), ("a.eaf", 2, "one video"), ("a.VTT", 3, "are 3")],
)
def test_a_file_that_cannot_be_written_is_refused_beforehand(tmp_path, name, count, message):
    with pytest.raises(WeakantError, match=message):
        exports.check(tmp_path / name, count)


def test_a_failed_write_leaves_the_old_file(study):
    path = written(study, ".json")
    before = path.read_bytes()
    with pytest.raises(ValueError, match="JSON compliant"):
        written(study, ".json", [ROWS[0]._replace(probability=float("nan"))])
    assert [p.read_bytes() for p in path.parent.iterdir()] == [before]
