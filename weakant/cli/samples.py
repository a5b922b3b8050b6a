"""`weakant samples`."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from weakant.cli import options
from weakant.errors import WeakantError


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
    """Show what would be learned, and the baselines. It needs only the annotations.

    With no source of data: this project's, or outside a project the demo's.
    """
    from weakant import params
    from weakant.datasets.sources import preview
    from weakant.evaluation import metrics, spreadsheet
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
    if as_json:
        summary = {**counts, **dataset.counts, "target": settings.task.target, "baseline": baseline}
        print(json.dumps(summary | {"notes": dataset.notes}, indent=2))
        return
    for name, count in counts.items():
        print(f"{name:<10}{count:>8,}")
    print(
        f"\n{'baseline':<10}{'top-1':>8}{'top-5':>8}" if baseline else "\nNo baselines: nothing to train on."
    )
    for name, scores in (baseline or {}).items():
        print(f"{name:<10}{scores['top1']:>8.1f}{scores['top5']:>8.1f}")
    if remarks := dataset.remarks():
        print("", *remarks, sep="\n")
