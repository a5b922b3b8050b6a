"""`weakant init` and `weakant use`."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from weakant.cli import options
from weakant.errors import WeakantError

if TYPE_CHECKING:
    from weakant.params import Params
    from weakant.scaffold.presets import Values


def init(
    folder: Annotated[Path, Argument(help="Where to make it.", metavar="DIR")],
    videos: options.Videos = None,
    segments: options.Segments = None,
    tier: options.Tier = None,
    columns: options.Columns = None,
    fps: options.Fps = None,
    preset: options.Preset = None,
    root: options.Root = None,
    partial: options.Partial = False,
    models: options.Models = None,
    estimate: Annotated[bool, Option(help="End with the cost of the run, which fetches the weights.")] = True,
) -> None:
    """Make a new DVC project. With no source of data, it runs the demo."""
    from weakant import params
    from weakant.scaffold import create, presets

    source = options.source(videos, segments, preset, root, partial, tier, columns, fps) or presets.Source()
    values = presets.for_new_project(source, models, folder)
    settings = params.check(presets.nest(values))
    summary, rates = _summary(settings, folder.resolve())
    create.new_project(folder, values | rates)
    print(f"Made {folder}: {summary}\nNext: cd {shlex.quote(str(folder))} && dvc repro")
    print("Commit its results with git, and `dvc metrics diff` compares each experiment with them.")
    if settings.i3d.model == "inflated" and settings.reads_video:
        print("The portable motion network has never seen flow. For the paper's models, run there:")
        print("  weakant install-paper-models && weakant use --models paper")
    if estimate:
        _print_cost(folder.resolve(), params.load(folder / "params.yaml"))


def use(
    videos: options.Videos = None,
    segments: options.Segments = None,
    tier: options.Tier = None,
    columns: options.Columns = None,
    fps: options.Fps = None,
    preset: options.Preset = None,
    root: options.Root = None,
    partial: options.Partial = False,
    models: options.Models = None,
) -> None:
    """Point this project at other data or models. Comments in params.yaml are kept."""
    from weakant import params
    from weakant.files import write_text
    from weakant.pipeline.project import current
    from weakant.scaffold import presets

    source = options.source(videos, segments, preset, root, partial, tier, columns, fps)
    if not (source or models):
        raise WeakantError("give --videos and --segments, --preset, or --models; see: weakant use --help")
    project = current()
    before = presets.flatten(project.params.model_dump())
    changes = presets.for_switch(before, source, models, project.folder)
    summary, rates = _summary(params.check(presets.nest(before | changes)), project.folder)
    if source:
        changes = {key: value for key, value in (changes | rates).items() if value != before[key]}
    path = project.folder / "params.yaml"
    write_text(path, presets.rewritten(path.read_text("utf-8"), changes))
    for key, value in changes.items():
        print(f"  {'.'.join(key)}: {json.dumps(before[key])} -> {json.dumps(value)}")
    print(f"Using {summary}\nNext: dvc repro")


def _print_cost(folder: Path, settings: "Params") -> None:
    """The project is made by now. Videos or weights that are still to come are no fault of `init`."""
    from weakant.cli.estimate import measured, total
    from weakant.pipeline.project import Project

    try:
        print(total(measured(Project(folder, folder, settings))))
    except (WeakantError, OSError) as error:
        print(f"`weakant estimate` will give the cost of the run once this is mended: {error}")


def _summary(settings: "Params", folder: Path) -> tuple[str, "Values"]:
    """What the annotations hold, and the rates that suit them. A wrong path or a bad table stops here."""
    from weakant.datasets.sources import read_annotations
    from weakant.pipeline import ingest
    from weakant.pipeline.project import Project
    from weakant.scaffold.rates import for_labels

    if settings.data.source != "table":  # a download may still be under way
        dataset = read_annotations(settings, folder)
    elif settings.data.videos:
        dataset = ingest.read(Project(folder, folder, settings))[0]
    else:
        raise WeakantError("--segments needs --videos DIR, the folder that holds the videos")
    labelled = [segment for segment in dataset.segments if segment.label]
    videos, classes = {s.video for s in labelled}, {s.label for s in labelled}
    size = f"{len(labelled):,} segments of {len(classes):,} classes in {len(videos):,} videos."
    lines, rates = [size, *dataset.remarks()], {}
    if settings.model.on_grid and not settings.reads_video:  # its times hang on data.label_rate
        rates = {("timeline", "step_s"): "auto"}
    elif settings.model.on_grid and settings.data.source != "demo":
        rates = for_labels(labelled)
        lines.append(f"To suit the actions' lengths, timeline.step_s is {rates['timeline', 'step_s']:g}.")
    return "\n".join(lines), rates
