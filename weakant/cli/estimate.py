"""`weakant estimate`."""

import json
import shutil
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from weakant.cost.estimate import Cost
    from weakant.pipeline.project import Project


def estimate(
    as_json: Annotated[bool, Option("--json", help="Print seconds and bytes as JSON.")] = False,
) -> None:
    """Show the time and disk that `dvc repro` will take on this machine, from a few seconds of your video."""
    from weakant.pipeline.later import in_words
    from weakant.pipeline.project import current

    project = current()
    costs = measured(project)
    seconds, size = _sums(costs)
    if as_json:
        stages = {
            name: {key: round(x, 1) if key == "seconds" else round(x) for key, x in asdict(cost).items()}
            for name, cost in costs.items()
        }
        print(json.dumps({"seconds": round(seconds, 1), "bytes": round(size), "stages": stages}, indent=1))
        return
    if costs:
        print(f"{'stage':<12}{'videos':>7}{'time':>13}{'disk':>10}")
    for name, cost in costs.items():
        disk = _disk(cost.bytes) if cost.bytes else ""
        print(f"{name:<12}{cost.videos or '':>7}{in_words(cost.seconds):>13}{disk:>10}".rstrip())
    print(total(costs))
    if size > (free := shutil.disk_usage(project.root).free):
        print(f"This disk has only {_disk(free)} free.")


def measured(project: "Project") -> dict[str, "Cost"]:
    from weakant.cost.estimate import estimate

    sys.stdout.flush()
    print("Measuring what the run will cost...", file=sys.stderr)
    with redirect_stdout(sys.stderr):  # the demo says which videos it draws
        return estimate(project)


def total(costs: dict[str, "Cost"]) -> str:
    from weakant.pipeline.later import in_words

    if not costs:
        return "Everything is up to date."
    seconds, size = _sums(costs)
    return f"`dvc repro` will take about {in_words(seconds)} on this machine, and {_disk(size)} of disk."


def _sums(costs: dict[str, "Cost"]) -> tuple[float, float]:
    return sum(cost.seconds for cost in costs.values()), sum(cost.bytes for cost in costs.values())


def _disk(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 0.1):.1f} MB"
