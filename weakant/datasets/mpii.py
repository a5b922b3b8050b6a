"""MPII Cooking Activities (Rohrbach et al., 2012), with its leave-one-person-out folds."""

from weakant.datasets.cells import read_headless
from weakant.datasets.folder import Folder
from weakant.datasets.records import Dataset, Media, Request, Segment, Split
from weakant.errors import WeakantError

_RATE = 29.4  # only until a video is there to give its own
_BACKGROUND = 1
_COLUMNS = ["subject", "video", "start", "end", "class_id", "class_name"]


def read(request: Request) -> Dataset:
    data = request.params.data
    path = request.require("detectionGroundtruth-1-0.csv")
    folder = Folder(request.path("root")) if request.probe else None
    segments, media, rates = [], {}, {}
    for row in read_headless(path, _COLUMNS):
        video, name = row.cells["video"], row.cells["class_name"].replace("\\&", "&")
        if video not in rates:
            rates[video] = _RATE
            if request.probe and folder and (file := request.video(folder, video)):
                media[video], rates[video] = Media(file), request.probe(file)[1]
        try:
            subject, first, last, label = map(row.whole, ("subject", "start", "end", "class_id"))
            if row.overflow or not (video and name):
                raise ValueError(f"expected {','.join(_COLUMNS)}")
        except ValueError as error:
            request.fault_in(video, f"row {row.number}: {error}")
            continue
        start, stop = (first - 1) / rates[video], last / rates[video]  # from 1, the end inclusive
        name = name if data.background or label != _BACKGROUND else ""
        segments.append(Segment(video, start, stop, name, str(subject), place=f"row {row.number}"))

    subjects = {segment.video: int(segment.subject) for segment in segments}
    if unknown := set(data.test_subjects) - set(subjects.values()):
        request.refuse(path)  # a faulty row may be why
        known = sorted(set(subjects.values()))
        raise WeakantError(f"data.test_subjects: {path} has no subject {min(unknown)}, only {known}")
    splits = [
        Split(
            f"subject {tested}",
            train=sorted(video for video in subjects if subjects[video] != tested),
            test=sorted(video for video in subjects if subjects[video] == tested),
        )
        for tested in dict.fromkeys(data.test_subjects)
    ]
    return Dataset(segments, splits, media=media, origin=str(path))
