"""`weakant samples`."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from weakant.cli import options
from weakant.errors import WeakantError

_LISTED_CLASSES = 30


def samples(
    videos: options.Videos = None,
    segments: options.Segments = None,
    tier: options.Tier = None,
    columns: options.Columns = None,
    fps: options.Fps = None,
    preset: options.Preset = None,
    root: options.Root = None,
    partial: options.Partial = False,
    target: Annotated[
        Literal["next", "next_different"] | None, Option(help="Default: the source's own.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print every sample.")] = False,
) -> None:
    """Show what would be learned, and how predictable it is. It needs only the annotations.

    With no source of data: this project's, or outside a project the demo's.
    """
    from weakant import params
    from weakant.datasets.sources import preview
    from weakant.evaluation import history, metrics, overview, spreadsheet
    from weakant.pipeline import project
    from weakant.scaffold import presets

    if as_json and as_csv:
        raise WeakantError("give either --json or --csv")
    source = options.source(videos, segments, preset, root, tier=tier, columns=columns, fps=fps)
    folder = project.find_folder()
    if folder and not source:
        values = params.load(folder / "params.yaml").model_dump()
    else:
        folder = Path.cwd()
        values = presets.nest(presets.for_new_project(source or presets.Source(), None, folder))
    if partial:
        values["data"]["partial"] = True
    settings = params.check(values, {"task": {"target": target}} if target else {})
    dataset = preview(settings, folder)
    truth, found = metrics.Truth.of(dataset, settings.task), dataset.segments
    learned = [seen for seen in truth.seen if seen.target >= 0]

    if as_csv:
        rows = (truth.describe(seen) for seen in learned)
        print(spreadsheet.as_csv(metrics.SAMPLE_COLUMNS, rows), end="")
        return
    counts = {
        "videos": len({segment.video for segment in found}),
        "segments": sum(bool(segment.label) for segment in found),
        "classes": len(truth.labels),
        "samples": len(learned),
        "scored": len(truth.samples),
        "folds": len(truth.folds),
    }
    trainable = truth.folds and all(len(fold.train) for fold in truth.folds)
    baseline = metrics.score_baselines(truth) if trainable else None
    about = overview.of(dataset)
    about["order"] = {"top1": history.top1(truth)} if baseline else None
    # The published datasets have no typos, but many labels that are a letter apart.
    about["possible_typos"] = overview.typos(about["class_counts"]) if settings.data.source == "table" else []
    if as_json:
        summary = {**counts, **dataset.counts, "target": settings.task.target, "baseline": baseline}
        print(json.dumps(summary | about | {"notes": dataset.notes}, indent=2))
        return
    for name, count in counts.items():
        print(f"{name:<10}{count:>8,}")
    for lines in _classes(about["class_counts"]), _times(about), _baselines(baseline, about["order"]):
        print("", *lines, sep="\n")
    if remarks := _typos(about) + dataset.remarks():
        print("", *remarks, sep="\n")


def _classes(counts: dict[str, int]) -> list[str]:
    rows = [f"{count:>8,}  {label}" for label, count in counts.items()]
    if len(rows) > _LISTED_CLASSES:
        half = _LISTED_CLASSES // 2
        rows[half:-half] = [f"{'...':>8}  {len(rows) - 2 * half:,} more, which --json lists"]
    return ["segments  class", *rows]


def _times(about: dict[str, Any]) -> list[str]:
    share = about["labelled_s"] / about["video_s"] if about["video_s"] else 0
    lines = [f"Actions cover {share:.0%} of {about['video_s'] / 60:,.1f} minutes."]
    if unknown := about["videos_of_unknown_length"]:
        lines[0] += f" Videos that were not read ({unknown:,}) count up to their last segment."
    lines.append(
        f"{'seconds':<16}" + "".join(f"{x:>9}" for x in ("shortest", "10%", "median", "90%", "longest"))
    )
    for title, spread in ("length", about["length_s"]), ("gap to the next", about["gap_s"]):
        if spread:
            lines.append(f"{title:<16}" + "".join(f"{seconds:>9.2f}" for seconds in spread.values()))
    return lines


def _baselines(baseline: dict[str, dict[str, float]] | None, order: dict[str, float]) -> list[str]:
    from weakant.evaluation.advice import is_hardly_predictable

    if not baseline:
        return ["No baselines: nothing to train on."]
    lines = [f"{'baseline':<10}{'top-1':>8}{'top-5':>8}"]
    lines += [f"{name:<10}{scores['top1']:>8.1f}{scores['top5']:>8.1f}" for name, scores in baseline.items()]
    lines.append(f"{'order':<10}{order['top1']:>8.1f}{'':>8}  (told every earlier label)")
    majority, told = baseline["majority"]["top1"], max(order["top1"], baseline["markov"]["top1"])
    if is_hardly_predictable(majority, told):
        lines.append(
            "The order is hardly predictable. A model can do well only if the video shows what is coming."
        )
    elif told > majority:
        lines.append(f"Knowing the earlier actions is worth {told - majority:.1f} points over the majority.")
    return lines


def _typos(about: dict[str, Any]) -> list[str]:
    counts = about["class_counts"]
    return [
        f"Is {rare!r} ({counts[rare]:,}) a typo for {common!r} ({counts[common]:,})? They are two classes."
        for rare, common in about["possible_typos"]
    ]
