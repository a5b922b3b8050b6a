"""MPII Cooking Activities (Rohrbach et al., 2012), with its leave-one-person-out folds."""

import csv

from weakant.annotations.cells import read_text
from weakant.annotations.folder import Folder
from weakant.annotations.records import Dataset, Media, Request, Segment, Split
from weakant.errors import WeakantError

_RATE = 29.4  # only until a video is there to give its own
_BACKGROUND = 1


def read(request: Request) -> Dataset:
    data = request.params.data
    path = request.require("detectionGroundtruth-1-0.csv")
    folder = Folder(request.path("root")) if request.probe else None
    segments, media, rates = [], {}, {}
    for number, cells in enumerate(csv.reader(read_text(path).splitlines()), 1):
        if not any(cells):
            continue
        try:
            video, name = cells[1], ",".join(cells[5:]).replace("\\&", "&").strip()
            subject, first, last, label = (int(cells[i]) for i in (0, 2, 3, 4))
        except (ValueError, IndexError):
            request.faults.append(f"row {number}: expected subject,video,start,end,class_id,class_name")
            continue
        if video not in rates:
            rates[video] = _RATE
            if request.probe and folder and (file := request.video(folder, video)):
                media[video], rates[video] = Media(file), request.probe(file)[1]
        start, stop = (first - 1) / rates[video], last / rates[video]  # from 1, the end inclusive
        name = name if data.background or label != _BACKGROUND else ""
        segments.append(Segment(video, start, stop, name, str(subject), row=number))

    subjects = {segment.video: int(segment.subject) for segment in segments}
    if unknown := set(data.test_subjects) - set(subjects.values()):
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
