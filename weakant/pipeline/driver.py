"""The one driver of every per-video stage: find what is finished, do the rest, publish it all."""

import sys
from collections import Counter
from typing import Any

from tqdm import tqdm

from weakant.errors import refuse
from weakant.features import timeline
from weakant.features.registry import FEATURES
from weakant.files import digest_of, write_json
from weakant.pipeline import later, store, workers
from weakant.pipeline.jobs import SUMMARY, Job, Jobs
from weakant.pipeline.project import Project


def extract(project: Project, name: str) -> None:
    """Bring the feature `name` up to date for every video."""
    jobs, out = Jobs(project), project.data / FEATURES[name].folder
    entries = {video: jobs.entry(name, video) for video in jobs.windows if name in jobs.recipes}
    finished = {video: found for video, entry in entries.items() if (found := entry.checked())}
    waiting = [jobs.job(name, video) for video in entries if video not in finished]
    waiting.sort(key=lambda job: -job.seconds)
    others = Counter(other for job in waiting for other in job.entries if other != name)
    for feature in name, *others:
        store.note_wanted(project.store / feature, [jobs.entry(feature, video) for video in entries])
    if entries:
        print(f"{name}: {len(waiting)} to do, {len(finished)} already in the store")
    for other, count in others.items():
        print(f"{other}: {count} to do, in the same pass over the video")
    sys.stdout.flush()

    faults = []
    if waiting:
        later_s = later.after_s(project, FEATURES[name].stage) if _is_last_pass(jobs, name, waiting) else None
        with _progress("extracting" if others else name, waiting, later_s) as bar:
            for job, result in workers.run(waiting, project.params.runtime, bar.update):
                if isinstance(result, str):
                    faults.append(f"{job.video}: {result}")
                else:
                    finished[job.video] = result[name]
            bar.update((bar.total or 0) - bar.n)
    refuse(f"{name} failed for {len(faults)} of {len(entries)} videos; the others are kept", faults)
    store.publish(out, finished, digest_of(jobs.recipes.get(name)))
    if FEATURES[name] is timeline.TIMELINE:
        summary = {video: timeline.summary(finished[video].path) for video in sorted(finished)}
        write_json(out / SUMMARY, summary)


def _is_last_pass(jobs: Jobs, name: str, waiting: list[Job]) -> bool:
    """Whether no heavy work is left after these jobs. Until it starts, nothing says how long it takes."""
    if not FEATURES[name].extractor:
        return False
    coming = {(other, job.video) for job in waiting for other in job.entries}
    heavy = (other for other in jobs.recipes if FEATURES[other].is_heavy)
    return all((other, v) in coming or jobs.finished(other, v) for other in heavy for v in jobs.windows)


def _progress(name: str, jobs: list[Job], later_s: float | None) -> tqdm:
    """Measured in seconds of video, so that the time remaining is right for unequal videos."""

    class Bar(tqdm):
        @property
        def format_dict(self) -> Any:
            values, whole = super().format_dict, ""
            if later_s is not None and values["n"] and values["elapsed"]:
                left_s = max(values["total"] - values["n"], 0) / (
                    values["rate"] or values["n"] / values["elapsed"]
                )
                whole = f"; about {later.in_words(left_s + later_s)} for the whole run"
            return values | {"whole": whole}

    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{whole}"
    interval = 0.2 if sys.stderr.isatty() else 60  # a log file needs few lines
    total = sum(job.seconds for job in jobs) * (1 + 1e-9)  # the steps may add up to a hair more
    return Bar(desc=name, total=total, bar_format=layout, mininterval=interval, smoothing=0.02, miniters=0)
