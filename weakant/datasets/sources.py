"""Read whichever dataset the parameters name, and check it against its videos."""

from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from weakant.datasets.records import Dataset, Media, Probe, Request
from weakant.errors import WeakantError, refuse
from weakant.params import Params

READERS = {  # a module of weakant, and its function from a Request to a Dataset
    "table": "datasets.table:read",
    "demo": "demo.dataset:read",
    "mpii": "datasets.mpii:read",
    "epic55": "datasets.epic:read_55",
    "epic100": "datasets.epic:read_100",
    "mstcn": "datasets.mstcn:read",
}
MAX_OVERRUN_S = 1.0


def read_annotations(params: Params, base: Path) -> Dataset:
    """The segments alone. No video is looked for."""
    request = Request(params, base)
    return _checked(_read(request), request)


def read_with_media(params: Params, base: Path, probe: Probe) -> tuple[Dataset, dict[str, int]]:
    """The segments whose files are all there and readable, and counts of what was adjusted."""
    request = Request(params, base, probe)
    dataset = _read(request)
    videos = dict.fromkeys(segment.video for segment in dataset.segments)
    media, durations = {}, {}
    for video in videos:
        files, lacking = _needed(dataset.media.get(video, Media()), video, request)
        if lacking:
            if not params.data.partial:
                request.faults.append(f"{video}: {lacking} (data.partial: true would leave it out)")
            continue
        try:
            if files.video:
                files.duration_s, rate = probe(files.video)
                files.features_rate = files.features_rate or rate
            media[video], durations[video] = files, files.duration_s or float("inf")
        except WeakantError as error:
            request.faults.append(str(error))

    segments, clamped = [], 0
    for segment in dataset.segments:
        end = durations.get(segment.video)
        if end is not None and (segment.stop > end + MAX_OVERRUN_S or segment.start >= end):
            request.faults.append(
                f"row {segment.row}: {segment.start:g} to {segment.stop:g} s runs past the end of "
                f"{segment.video}, which lasts {end:g} s"
            )
        elif end is not None:
            clamped += segment.stop > end + 1e-3
            segments.append(segment._replace(stop=min(segment.stop, round(end, 6))))
    absent = [s for s in dataset.segments if s.uid and not s.label and s.video not in media]
    dataset = replace(dataset, segments=segments, media=media, absent=absent)
    counts = {"clamped_segments": clamped, "missing_videos": len(videos) - len(media)}
    return _checked(dataset, request), counts


def _read(request: Request) -> Dataset:
    source = request.params.data.source
    if source not in READERS:
        raise WeakantError(f"data.source: {source!r} should be one of: {', '.join(READERS)}")
    return resolve_name(f"weakant.{READERS[source]}")(request)


def _checked(dataset: Dataset, request: Request) -> Dataset:
    refuse(f"cannot use {dataset.origin}", request.faults)
    if not dataset.segments:
        raise WeakantError(f"{dataset.origin} has no segments" + " with videos" * bool(request.probe))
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
