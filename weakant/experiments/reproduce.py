"""Run the paper's tables as DVC experiments. Finished ones are kept, so a run can be resumed."""

from collections.abc import Sequence
from pathlib import Path

from weakant.errors import WeakantError
from weakant.evaluation import tables
from weakant.experiments import paper, runner
from weakant.files import write_text
from weakant.params import Params
from weakant.pipeline.project import Project


def reproduce(project: Project, numbers: Sequence[str]) -> list[Path]:
    """Write `tables/table_N.md` and `.csv` for each of `numbers`, or for all. Returns the former."""
    source = project.params.data.source
    numbers = numbers or [number for number in paper.TABLES if number != "targets" or source == "mpii"]
    for number in numbers:
        if number not in paper.TABLES:
            hint = "; Table 4 comes from `weakant submit`" if number == "4" else ""
            raise WeakantError(f"--table {number} should be one of: {', '.join(paper.TABLES)}{hint}")
    rows = [row for number in numbers for row in paper.TABLES[number].rows]
    wanted = [_settings(project, row) for row in rows if not _obstacle(project, row)]
    cache = _range_for(project.params, wanted)

    full = _result(project, paper.Row("Ours", {}), cache)
    written = []
    for number in numbers:
        table = paper.TABLES[number]
        lines = [
            tables.Line(
                row.name,
                _obstacle(project, row) or _result(project, row, cache),
                {"mpii": row.mpii, "epic55": row.epic55}.get(source, ()),
            )
            for row in table.rows
        ]
        title = f"Table {number}: {table.title}" if number.isdigit() else table.title
        path = project.root / "tables" / f"table_{number}.md"
        write_text(path, tables.as_markdown(title, source, lines, full))
        write_text(path.with_suffix(".csv"), tables.as_table(lines, full))
        written.append(path)
    return written


def _changes(project: Project, row: paper.Row) -> runner.Changes:
    branches = [branch for branch in project.params.model.branches if branch in paper.BRANCHES]
    return paper.AS_PUBLISHED | {"model.branches": branches or list(paper.BRANCHES)} | row.changes


def _settings(project: Project, row: paper.Row) -> Params:
    return runner.changed(project.params, _changes(project, row))


def _obstacle(project: Project, row: paper.Row) -> str:
    """Why this project cannot run a row, if it cannot."""
    try:
        settings = _settings(project, row)
    except WeakantError as error:
        return str(error).splitlines()[-1].strip()
    if row.changes.get("motion.modality") == "imported" and not settings.data.features:
        return "needs C3D features in the folder data.features"
    if any(key.startswith("graph.") for key in row.changes) and not settings.model.uses("appearance"):
        return "needs the appearance branch"
    if settings.reads_video and not project.params.reads_video:
        return "needs the videos"
    return ""


def _range_for(base: Params, wanted: list[Params]) -> runner.Changes:
    """One cached range for all the experiments, so that the first extracts for the rest."""
    modalities = {modality for p in wanted for modality in p.cached_modalities} - {
        "imported"
    }  # cheap, and may be partial
    return {
        "cache.P": sorted({*base.cache.P, base.graph.P, *(p.graph.P for p in wanted)}),
        "cache.K": max(base.cache.K, base.graph.K, *(p.graph.K for p in wanted)),
        "cache.modalities": sorted(base.cached_modalities | modalities),
    }


def _result(project: Project, row: paper.Row, cache: runner.Changes) -> tables.Result:
    changes = _changes(project, row)
    key = runner.identity(project, changes)[:12]
    folder = project.root / ".weakant" / "results" / key
    outs = {
        "data/eval/predictions.csv": folder / "predictions.csv",
        "metrics/eval.json": folder / "eval.json",
    }
    if not all(path.is_file() for path in outs.values()):
        print(f"\n=== {row.name} ===", flush=True)
        slug = "-".join("".join(c if c.isalnum() else " " for c in row.name.lower()).split())
        runner.run(project, f"{slug}-{key[:6]}", {**changes, **cache}, outs)
    return tables.Result.read(folder)
