"""Read whichever dataset the parameters name, and check it against its videos."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

from weakant.datasets.records import Dataset, Media, Probe, Request
from weakant.errors import WeakantError
from weakant.params import Params
from weakant.video import source

READERS = {  # a module of weakant, and its function from a Request to a Dataset
    "table": "datasets.labels:read",
    "demo": "demo.dataset:read",
    "mpii": "datasets.mpii:read",
    "epic55": "datasets.epic:read_55",
    "epic100": "datasets.epic:read_100",
    "mstcn": "datasets.mstcn:read",
}
MAX_OVERRUN_S = 2.0


def read_annotations(params: Params, base: Path) -> Dataset:
    """The segments alone. No video is looked for."""
    request = Request(params, base)
    dataset = _read(request)
    if params.data.partial:  # a faulty row counts once its video is known to be there
        dataset.segments = [s for s in dataset.segments if s.video not in request.video_faults]
        request.counts["faulty_videos"] = len(request.video_faults)
        request.video_faults.clear()
    return _checked(dataset, request)


def read_with_media(params: Params, base: Path, probe: Probe) -> tuple[Dataset, dict[str, int]]:
    """The segments whose files are all there and readable, and counts of what was left out or cut."""
    dataset = _with_media(Request(params, base, probe))
    return dataset, dataset.counts


def preview(params: Params, base: Path) -> Dataset:
    """The segments as a run would use them, as far as that can be told while videos may be missing."""
    data = params.data
    if data.partial or (
        data.source == "table" and data.videos and (base / data.videos).expanduser().is_dir()
    ):
        probe = partial(source.probe, fps=data.fps)
        return _with_media(Request(params, base, probe, keep_missing=not data.partial))
    return read_annotations(params, base)


def _with_media(request: Request) -> Dataset:
    assert request.probe
    dataset = _read(request)
    videos = dict.fromkeys([*(segment.video for segment in dataset.segments), *request.video_faults])
    media, durations = {}, {}
    for video in videos:
        files, lacking = _needed(dataset.media.get(video, Media()), video, request)
        if lacking:
            if request.params.data.partial:
                request.video_faults.pop(video, None)
            elif request.keep_missing:
                durations[video] = float("inf")
            elif video not in request.video_faults and video not in request.reported_missing:
                request.faults.append(f"{video}: {lacking} (data.partial: true would leave it out)")
            continue
        try:
            if files.video:
                files.duration_s, rate = request.probe(files.video)
                files.features_rate = files.features_rate or rate
            media[video], durations[video] = files, files.duration_s or float("inf")
        except WeakantError as error:
            if request.keep_missing:
                durations[video] = float("inf")
                dataset.notes.append(str(error))
            else:
                request.faults.append(str(error))

    segments, clamped = [], 0
    for segment in dataset.segments:
        end = durations.get(segment.video)
        if end is None:
            continue
        if segment.stop > end + MAX_OVERRUN_S + 1e-6:
            request.faults.append(
                f"{segment.place}: {segment.start:g} to {segment.stop:g} s runs past the end of "
                f"{segment.video}, which lasts {end:g} s"
            )
        elif segment.start >= round(end, 6):
            request.counts["segments_after_the_end"] += 1
        elif segment.stop > end:
            clamped += segment.stop > end + 1e-3
            segments.append(segment._replace(stop=round(end, 6)))
        else:
            segments.append(segment)
    absent = [s for s in dataset.segments if s.uid and not s.label and s.video not in media]
    counts = {"clamped_segments": clamped, "missing_videos": len(videos) - len(media)}
    return _checked(replace(dataset, segments=segments, media=media, absent=absent, counts=counts), request)


def _read(request: Request) -> Dataset:
    name = request.params.data.source
    if name not in READERS:
        raise WeakantError(f"data.source: {name!r} should be one of: {', '.join(READERS)}")
    return resolve_name(f"weakant.{READERS[name]}")(request)


def _checked(dataset: Dataset, request: Request) -> Dataset:
    request.refuse(dataset.origin)
    dataset.counts |= {name: count for name, count in request.counts.items() if count}
    if not dataset.segments:
        which = "segments with videos" if dataset.counts.get("missing_videos") else "segments"
        raise WeakantError("\n  ".join([f"{dataset.origin} has no {which}", *dataset.remarks()]))
    return dataset


def _needed(found: Media, video: str, request: Request) -> tuple[Media, str]:
    """Those of a video's files that the parameters call for, and which of them is lacking."""
    params, modalities = request.params, request.params.cached_modalities
    files = replace(found, flow=None, features=None)
    if not found.video and params.reads_video:
        return files, "its video was not found"
    if (
        "imported" in modalities
        and not (found.video or found.features_rate)
        and params.data.features_per == "frame"
    ):
        return files, "its video, which gives the times of features by frame, was not found"
    if params.flow.method == "published":
        files.flow = found.flow
        if not found.flow:
            return files, "flow.method is published, but its tar of flow was not found"
    if "imported" in modalities:
        files.features = found.features
        if params.data.features:
            files.features = request.path("features") / f"{video}.npy"
        if not (files.features and files.features.is_file()):
            return files, f"imported features need {video}.npy in the folder data.features"
    return files, ""
