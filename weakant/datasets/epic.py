"""EPIC-Kitchens-55 and -100 (Damen et al., 2018 and 2022), as they are distributed."""

from pathlib import Path

from weakant.datasets import times
from weakant.datasets.cells import Row, read_rows
from weakant.datasets.records import Dataset, Media, Request, Segment
from weakant.errors import WeakantError

# The split of RULSTM (Furnari and Farinella, 2019), which the paper follows (section 4.1).
VALIDATION_VIDEOS = frozenset(
    """
    P01_01 P01_10 P02_03 P02_05 P03_06 P03_11 P04_09 P06_05 P07_02 P07_08
    P07_10 P08_01 P08_05 P08_12 P10_01 P13_04 P13_06 P13_09 P14_01 P14_02
    P20_03 P20_04 P22_08 P22_10 P22_11 P22_13 P23_03 P24_08 P25_11 P26_02
    P26_11 P26_16 P27_03 P28_05 P28_12 P28_13 P30_01 P30_03 P31_01 P31_08
    """.split()  # noqa: SIM905
)
CHALLENGE = {"seen": "EPIC_test_s1_timestamps.csv", "unseen": "EPIC_test_s2_timestamps.csv"}
_VIDEOS = "videos/*/P*/P*.[Mm][Pp]4", "P*/videos/P*.[Mm][Pp]4"
# As on the server, and as the download script saves them. EPIC-100's own, such as P01_101, have other rates.
_TARS = "frames_rgb_flow/{}/*/P*/P??_??.tar", "P*/{}_frames/P??_??.tar"


def read_55(request: Request) -> Dataset:
    names = [_class_names(request, f"EPIC_{part}_classes.csv") for part in ("verb", "noun")]
    path = request.require("EPIC_train_action_labels.csv")
    segments = [
        segment._replace(split="test") if segment.video in VALIDATION_VIDEOS else segment
        for segment in _segments(request, path, "train", names)
    ]
    if request.params.data.challenge:
        for split, name in CHALLENGE.items():
            segments += _segments(request, request.require(name), split, None)
    return Dataset(segments, media=_media(request), origin=str(path))


def read_100(request: Request) -> Dataset:
    names = [_class_names(request, f"EPIC_100_{part}_classes.csv") for part in ("verb", "noun")]
    path = request.require("EPIC_100_validation.csv")
    segments = _segments(request, path, "test", names)
    # The validation table alone can be counted, but not trained on.
    if train := (request.require if request.probe else request.find)("EPIC_100_train.csv"):
        segments += _segments(request, train, "train", names)

    def listed(name: str, column: str) -> list[Row]:
        return read_rows(request.require(f"EPIC_100_{name}.csv"), {column: []}, [column])

    unseen = listed("unseen_participant_ids_validation", "participant_id")
    subsets: dict[str, list] = {"unseen": [row.cells["participant_id"] for row in unseen]}
    for part in "verb", "noun":
        subsets[f"tail_{part}s"] = [
            _number(row, part, f"tail_{part}s") for row in listed(f"tail_{part}s", part)
        ]
    origin = str(path.with_name("EPIC_100_*.csv"))
    return Dataset(segments, subsets=subsets, media=_media(request), origin=origin)


def _class_names(request: Request, name: str) -> dict[int, str]:
    columns = {"id": ["verb_id", "noun_id"], "key": ["class_key"]}
    path = request.find(name)
    rows = read_rows(path, columns, columns) if path else []
    return {_number(row, "id", name): row.cells["key"] for row in rows}


def _number(row: Row, column: str, table: str) -> int:
    try:
        return row.whole(column)
    except ValueError as error:
        raise WeakantError(f"{table}, row {row.number}: {error}") from None


def _segments(request: Request, path: Path, split: str, names: list[dict[int, str]] | None) -> list[Segment]:
    """An action is a pair of classes, whatever words its narration used."""
    needed = ["uid", "participant_id", "video_id", "start_timestamp", "stop_timestamp"]
    needed += ["verb_class", "noun_class"] if names else []
    columns = {column: ["narration_id"] if column == "uid" else [] for column in needed}
    segments = []
    for row in read_rows(path, columns, needed):
        number, cells = row.number, row.cells
        try:
            verb, noun = map(row.whole, ("verb_class", "noun_class")) if names else (-1, -1)
            start, stop = (times.seconds(cells[f"{end}_timestamp"], {"."}) for end in ("start", "stop"))
        except ValueError as error:
            request.fault_in(cells["video_id"], f"{path.name}, row {number}: {error}")
            continue
        label = f"{names[0].get(verb, verb)} {names[1].get(noun, noun)}" if names else ""
        video, subject, uid = cells["video_id"], cells["participant_id"], cells["uid"]
        segments.append(Segment(video, start, stop, label, subject, split, verb, noun, uid, f"row {number}"))
    return segments


def find_files(root: Path) -> tuple[dict[str, Path], dict[str, Path], dict[str, Path]]:
    """The MP4s, the tars of RGB frames and the tars of flow that have been downloaded, by video."""

    def found(*patterns: str) -> dict[str, Path]:
        paths = (path for p in patterns for up in ("", "*/") for path in sorted(root.glob(up + p)))
        return {path.stem: path for path in paths}

    rgb, flow = (found(*(pattern.format(kind) for pattern in _TARS)) for kind in ("rgb", "flow"))
    return found(*_VIDEOS), rgb, flow


def _media(request: Request) -> dict[str, Media]:
    if not request.probe:
        return {}
    videos, frames, flow = find_files(request.path("root"))
    return {name: Media(path, flow.get(name)) for name, path in (frames | videos).items()}
