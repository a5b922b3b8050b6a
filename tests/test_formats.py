"""Each tool's files, in the shapes that it writes."""

import csv
import io
import json

import pytest

from tests.support.labelled import Study
from weakant import WeakantError
from weakant.datasets import cells

EXPECTED = [("soup", 0.5, 2, "Chop"), ("soup", 2, 4.5, "stir")]


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


def table(*rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def aligned(name, start, stop, text):
    return (
        f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{name}" TIME_SLOT_REF1="t{start}" '
        f'TIME_SLOT_REF2="t{stop}"><ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>'
    )


def referring(name, parent, text):
    return (
        f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="{name}" ANNOTATION_REF="{parent}">'
        f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"
    )


def eaf(more="", origin=0):
    slots = [
        f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{ms - origin}"/>'
        for n, ms in enumerate([500, 2000, 4500])
    ]
    return f"""<ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds">
      <MEDIA_DESCRIPTOR MEDIA_URL="file:///E:/lab/sound.wav" MIME_TYPE="audio/x-wav"/>
      <MEDIA_DESCRIPTOR MEDIA_URL="file:///E:/lab/s%6Fup.mpg" MIME_TYPE="video/mpeg" TIME_ORIGIN="{origin}"/>
      </HEADER><TIME_ORDER>{"".join(slots)}<TIME_SLOT TIME_SLOT_ID="t9"/></TIME_ORDER>
      <TIER TIER_ID="default"/>{more}
      <TIER TIER_ID="cook" PARTICIPANT="Ann">{aligned("a", 0, 1, "Chop")}{aligned("b", 1, 2, "stir")}</TIER>
    </ANNOTATION_DOCUMENT>"""


def boris(events, files=("E:\\lab\\soup.mp4",), offset=0):
    kinds = {"Chop": "State event", "stir": "State event with coding map", "sip": "Point event"}
    observation = {"type": "MEDIA", "file": {"1": files, "2": ["side.mp4"]}, "time offset": offset}
    observation |= {"media_info": {"length": dict.fromkeys(files, 6)}}
    observation["events"] = [[time, "", code, "", "", 0] for time, code in events]
    live = {"type": "LIVE", "file": [], "events": [[1, "", "Chop", "", ""]]}
    return {
        "behaviors_conf": {str(n): {"code": c, "type": t} for n, (c, t) in enumerate(kinds.items())},
        "observations": {"first": observation, "live": live},
    }


def timeline(first, last, label):
    return {"ranges": [{"start": first, "end": last}], "timelinelabels": [label]}


def annotation(*values, **more):
    return {"result": [{"from_name": "steps", "value": value} for value in values], **more}


def shapes(first, after, value=None, step=1):
    attribute = (
        f'<attribute name="act">{value}</attribute><attribute name="hat">red</attribute>' if value else ""
    )
    return "".join(f'<box frame="{n}" outside="0">{attribute}</box>' for n in range(first, after, step))


def cvat(meta, *tracks):
    fixed = "<labels><attribute><name>hat</name><mutable>False</mutable></attribute></labels>"
    body = "".join(f'<track id="{n}" {head}>{inside}</track>' for n, (head, inside) in enumerate(tracks))
    return f"<annotations><meta>{meta}{fixed}</meta>{body}</annotations>"


UPLOAD = "/data/upload/7/9f3c21ab-soup.mp4"
RANGES = [timeline(6, 20, "Chop"), timeline(21, 45, "stir")]
REGIONS = [{"start": start, "end": stop, "labels": [label]} for _, start, stop, label in EXPECTED]
TASK = "<task><source>soup.mp4</source></task>"
ATTRIBUTES = {"4": {"aname": "step", "options": {"7": "Chop", "8": "stir"}}, "5": {"aname": "indoors"}}
VIA_ITEMS = [([], {"5": "yes"}), ([0.5, 2], {"4": "7"}), ([2, 4.5], {"4": "8"}), ([3], {"4": "8"})]
FILES = {
    "elan.eaf": eaf(),
    "origin.eaf": eaf(origin=400),
    "elan/soup.txt": "cook\tAnn\t500\t2000\t1500\tChop\ncook\tAnn\t2000\t4500\t2500\tstir\n",
    "elan-forms/soup.txt": '"#file:///E:/lab/soup.mp4 -- offset: 0"\n\n'
    "cook\t\t00:00:00.500\t0.5\t00:00:02.000\t2.0\t00:00:01.500\t1.5\tChop\n"
    "cook\t\t00:00:02.000\t2.0\t00:00:04.500\t4.5\t00:00:02.500\t2.5\tstir\n",
    "elan-several.txt": "cook\t01\t0.5\t2.0\tChop\tsoup.eaf\tE:/soup.eaf\n"
    "cook\t01\t2.0\t4.5\tstir\tsoup.eaf\tE:/soup.eaf\n",
    "elan-columns/soup.txt": "Begin Time - msec\tEnd Time - msec\tDuration - msec\tcook\n"
    "500\t2000\t1500\tChop\n2000\t4500\t2500\tstir\n",
    "project.boris": boris(
        [(10.5, "Chop"), (11, "sip"), (12, "Chop"), (12, "stir"), (14.5, "stir")], offset=10
    ),
    "boris-tabular.tsv": table(
        [
            "Observation id",
            "Source",
            "Time offset (s)",
            "Behavior",
            "Behavior type",
            "Time",
            "Media file name",
        ],
        *(
            ["x", "player #1:/lab/soup.mp4|player #2:side.mp4", "-1.0", *event, "/lab/soup.mp4"]
            for event in [
                ("Chop", "START", "-0.500"),
                ("stir", "START", 1),
                ("Chop", "STOP", 1),
                ("stir", "STOP", 3.5),
            ]
        ),
        separator="\t",
    ),
    "boris-7.csv": "Observation id,x\n\nTime offset (s),1.0\n\n"
    "Time,Media file path,Total length,Behavior,Status\n"
    "1.5,soup.mp4,6.000,Chop,START\n3,soup.mp4,6.000,Chop,STOP\n3,soup.mp4,6.000,stir,START\n5.5,soup.mp4,6.000,stir,STOP\n",
    "studio.json": [
        {"id": 1, "data": {"clip": "none.mp4"}, "annotations": []},
        {
            "id": 2,
            "data": {"title": "x", "clip": UPLOAD},
            "annotations": [
                annotation(*RANGES, {"choices": ["good"]}, updated_at="2024-02"),
                annotation(timeline(1, 9, "old"), updated_at="2024-01"),
                annotation(timeline(1, 9, "skipped"), updated_at="2024-03", was_cancelled=True),
            ],
        },
    ],
    "studio-min.json": [{"id": 1, "video": "/data/local-files/?d=lab%2Fsoup.mp4", "steps": RANGES}],
    "studio-webhook.json": {
        "annotation": annotation(timeline(11, 40, "Chop"), timeline(41, 90, "stir")),
        "project": {"label_config": '<View><Video name="v" frameRate="20.0"/></View>'},
        "task": {"data": {"video": "s3://lab/soup.mp4?key=1"}},
    },
    "studio.csv": table(["annotation_id", "id", "steps", "video"], [1, 1, json.dumps(REGIONS), UPLOAD]),
    "via.json": {
        "attribute": ATTRIBUTES,
        "file": {"3": {"fname": "file:///E:\\lab\\soup.mp4"}},
        "view": {"1": {"fid_list": [3]}},
        "metadata": {f"m{n}": {"vid": "1", "z": z, "av": values} for n, (z, values) in enumerate(VIA_ITEMS)},
    },
    "via-full.csv": f"# ATTRIBUTE = {json.dumps(ATTRIBUTES, separators=(',', ':'))}\n"
    "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n"
    + table(*(["m", '["soup.mp4"]', 0, json.dumps(z), "[]", json.dumps(values)] for z, values in VIA_ITEMS)),
    "via-segments.csv": "# CSV_HEADER = metadata_id,file_list,"
    "temporal_segment_start,temporal_segment_end,metadata\n"
    + table(*(["m", '["soup.mp4"]', *times, json.dumps({"step": label})] for _, *times, label in EXPECTED)),
    "cvat.xml": cvat(
        TASK,
        ('label="cook"', shapes(5, 20, "Chop") + shapes(20, 45, "stir") + '<box frame="45" outside="1"/>'),
    ),
    "cvat-project.xml": cvat(
        "<project><tasks><task><id>1</id><size>100</size><source>other.mp4</source></task><task><id>2</id>"
        "<frame_filter>step=5</frame_filter><source>soup.mp4</source></task></tasks></project>",
        ('label="Chop" task_id="2"', shapes(105, 120, step=5)),
        ('label="stir" task_id="2"', shapes(120, 145, step=5)),
    ),
    "thumos.json": {
        "database": {
            "soup": {
                "annotations": [{"segment": [str(a), str(b)], "label": label} for _, a, b, label in EXPECTED]
            },
            "unlabelled": {"subset": "testing", "annotations": []},
        }
    },
    "audacity/soup.txt": "0,500000\t2,000000\tChop\n\\\t100.0\t900.0\n3.0\t3.0\tsip\n2.000\t4.500\tstir\n",
    "soup.en.srt": "1\n00:00:00,500 --> 00:00:02,000 X1:4\n{\\an8}<i>Chop</i>\n"
    "2\n00:00:02,000 --> 00:00:04,500\nstir",
    "soup.mp4.vtt": "WEBVTT - lab\n\nSTYLE\n::cue {}\n\n"
    "00:00.500 --> 00:02.000 align:start\n<c.a>Ch&#111;p</c>\n\n"
    "NOTE check this\n\nsecond\n00:02.000 --> 00:04.500\nstir\n",
    "from-1.csv": "video,start_frame,end_frame,label\nsoup,6,20,Chop\nsoup,21,45,stir\n",
    "ms.csv": "video,start (ms),end (ms),label\nsoup,500,2000,Chop\nsoup,2000,4500,stir\n",
    "both.csv": "video,start frame,end frame,begin,end,label\nsoup,1,2,0.5,2,Chop\nsoup,3,4,2,4.5,stir\n",
    "own/soup.csv": "start,stop,label\n0.5,2,Chop\n2,4.5,stir\n",
}
FILES["via-resaved.csv"] = table(*csv.reader(FILES["via-full.csv"].splitlines()))
FILES["retyped.csv"] = FILES["boris-7.csv"].replace("stir,STOP", "Stir ,stop")
FILES["retyped/soup.txt"] = FILES["elan/soup.txt"].replace("cook\tAnn\t2000", "Cook\tann\t2\u00a0000")
FILES["minus.csv"] = FILES["ms.csv"] + "soup,\u22121,\u22121,rinse\n"


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_segments(study, name):
    assert study.read(name, FILES[name]) == EXPECTED


@pytest.mark.parametrize("name", FILES)
def test_the_limits_hold_for_each_format(study, monkeypatch, name):
    for limit in "MAX_ROWS", "MAX_BYTES":
        monkeypatch.setattr(cells, limit, 1)
        with pytest.raises(WeakantError, match="the limit of"):
            study.read(name, FILES[name])
        monkeypatch.undo()


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("project.boris", {"point_events": 1, "events_without_video": 1}),
        ("via.json", {"point_events": 1}),
        ("audacity/soup.txt", {"point_events": 1}),
        ("studio.json", {"earlier_annotations": 1}),
    ],
)
def test_what_is_left_out_is_counted(study, name, counts):
    assert {name: n for name, n in study.dataset(name, FILES[name]).counts.items() if n} == counts


def test_elans_tiers_need_a_choice_and_take_their_parents_times(study):
    words = referring("c", "a", "lift") + referring("d", "a", "cut")
    halves = aligned("e", 1, 9, "in") + aligned("f", 9, 2, "out")
    tier = '<TIER TIER_ID="{}" PARENT_REF="cook">{}</TIER>'
    study.write("a.eaf", eaf(tier.format("Parts", words) + tier.format("halves", halves)))
    with pytest.raises(WeakantError, match=r"'Parts' \(2\), 'halves' \(2\), 'cook' \(2\).*--tier Parts"):
        study.read("a.eaf")
    with pytest.raises(WeakantError, match=r"no tier 'feet'.*Its tiers are: 'Parts'"):
        study.read("a.eaf", tier="feet")
    assert [s[1:] for s in study.read("a.eaf", tier="parts, halves")] == [
        (0.5, 1.25, "lift"),
        (1.25, 2, "cut"),
        (2, 3.25, "in"),
        (3.25, 4.5, "out"),
    ]
    assert {s.subject for s in study.dataset("a.eaf", tier="cook").segments} == {"Ann"}


def test_boris_counts_on_across_an_observations_files(study):
    study.film("tea.mp4")
    expected = [("soup", 1, 2, "Chop"), ("soup", 5, 6, "stir"), ("tea", 0, 1, "stir"), ("tea", 2, 3, "Chop")]
    events = [(1, "Chop"), (2, "Chop"), (5, "stir"), (7, "stir"), (8, "Chop"), (9, "Chop")]
    assert study.read("a.boris", boris(events, ["soup.mp4", "tea.mp4"])) == expected
    rows = [["soup.mp4", "Chop", 1, 2], ["soup.mp4", "stir", 5, 7], ["tea.mp4", "Chop", 8, 9]]
    header = ["Behavior type", "Media file", "Behavior", "Start (s)", "Stop (s)"]
    new = table(
        ["Source", "Media duration (s)", *header],
        *(["player #1:soup.mp4;tea.mp4", "6.000;6.000", "STATE", *row] for row in rows),
    )
    assert study.read("new.csv", new) == expected
    for kept, wanted in (rows, expected), (rows[2:], expected[3:]):
        assert (
            study.read("old.csv", table(["Total length", *header], *([12, "STATE", *r] for r in kept)))
            == wanted
        )


def test_cvats_tracks_in_view_at_once_are_different_people(study):
    tracks = [('label="cook"', shapes(n, 20, "Chop") + shapes(20, 30, "stir")) for n in (0, 10)]
    found = [(s.start, s.subject[-1]) for s in study.dataset("a.xml", cvat(TASK, *tracks)).segments]
    assert found == [(0, "0"), (1, "1"), (2, "0"), (2, "1")]


def test_what_a_file_does_not_say_is_noted(study):
    assert "--fps" in study.dataset("a.json", FILES["studio-min.json"]).notes[0]
    assert study.read("a.json", fps=20)[0] == ("soup", 0.25, 1, "Chop")
    assert "option numbers" in study.dataset("a.csv", FILES["via-segments.csv"].replace("Chop", "7")).notes[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", {"images": [], "info": 1}, "is JSON, but not labels.*images, info"),
        ("a.json", '{"database": ', "is not valid JSON"),
        ("a.json", "[" * 100_000, "is not valid JSON"),
        ("a.json", {"database": {"soup": {"annotations": [{"label": "x"}]}}}, "it lacks 'segment'"),
        (
            "a.json",
            '{"database": {"soup": {"annotations": [{"label": "x", "segment": [0, NaN]}]}}}',
            "numbers",
        ),
        ("a.xml", "<svg/>", "is XML, but not ELAN's or CVAT's"),
        ("a.xml", "<annotations><image/></annotations>", "CVAT for video"),
        ("a.eaf", eaf()[:-30], "is not valid XML"),
        ("a.eaf", '<!DOCTYPE d [<!ENTITY e "x">]>' + eaf().replace("Chop", "&e;"), "never expanded"),
        ("a.eaf", eaf().replace('REF2="t2"', 'REF2="t9"'), "annotation b: it has no time"),
        ("a.boris", boris([(1, "Chop")]), "first, event 1: 'Chop' starts, but never stops"),
        ("soup.srt", "1\n00:00:01,000 -> 00:00:02,000\nx\n", "line 1: '1' is in no cue"),
        ("soup.txt", "1\t2\tx\n2\tlater\ty\n", "line 2: 'later' is not seconds"),
        ("a.tsv", "soup\t1\t2\tx\n", "seems to have no header"),
        ("a.tsv", "x\t2020\tsoup.mp4\t6.0\t25.0\tChop\t1.0\t2.0\t1.0\n", "no column named video"),
        ("a.csv", FILES["ms.csv"].replace("4500", "4.500"), "could mean 4.5000 or 4500"),
        ("a.zip", "PK", "unpack it"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(study, name, content, message):
    with pytest.raises(WeakantError, match=message):
        study.read(name, content)
