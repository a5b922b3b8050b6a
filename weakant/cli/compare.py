"""`weakant compare`."""

import json
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from weakant.evaluation.comparison import Comparison


def compare(
    a: Annotated[str, Argument(help="A DVC experiment, a commit, or `workspace`.")] = "HEAD",
    b: Annotated[str, Argument(help="The one to set against it.")] = "workspace",
    as_json: Annotated[bool, Option("--json", help="Print the comparison as JSON.")] = False,
) -> None:
    """Say whether B scores better than A by more than noise, on the same held-out samples."""
    from weakant.evaluation.comparison import Comparison
    from weakant.experiments.revisions import result_of
    from weakant.pipeline.project import require_folder

    root = require_folder()
    found = Comparison.of(result_of(root, a), result_of(root, b), (a, b))
    print(json.dumps(_summary(found), indent=2) if as_json else "\n".join(_lines(found)))


def _summary(found: "Comparison") -> dict[str, Any]:
    summary: dict[str, Any] = {
        "a": found.names[0],
        "b": found.names[1],
        "verdict": found.verdict,
        "samples": found.samples,
    }
    for name, measure in found.measures.items():
        means = {"a": measure.old, "b": measure.new, "difference": round(measure.difference.mean, 2)}
        summary[name] = means | measure.difference.bounds("difference")
    return summary


def _lines(found: "Comparison") -> list[str]:
    a, b = found.names
    width = max(len(a), len(b), 6) + 2
    lines = [f"{'':<12}{a:>{width}}{b:>{width}}  difference  95% interval"]
    for name, measure in found.measures.items():
        mean, low, high = measure.difference
        interval = "none" if low is None else f"{low:+.1f} to {high:+.1f}"
        lines.append(
            f"{name:<12}{measure.old:>{width}.1f}{measure.new:>{width}.1f}{mean:>+12.1f}  {interval}"
        )
    lines += ["", f"{found.samples:,} paired samples of {found.units}; top-1 changed on {found.changed:,}."]
    for name, total in zip(found.names, found.totals, strict=True):
        if total > found.samples:
            lines.append(f"Left out: {total - found.samples:,} that only {name} has.")
    return [*lines, found.sentence]
