"""`weakant weights`, `weakant install-paper-models`, `weakant store` and `weakant upgrade`."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from weakant.errors import WeakantError


def weights() -> None:
    """Fetch and verify all the weights that this project needs, for going offline."""
    from weakant.features.registry import backbones
    from weakant.pipeline.project import current

    project = current()
    faults = []
    for name, network in backbones(project.params).items():
        try:
            choice = network.choose(project.root)
            print(f"{name:<9} {choice.title}: {choice.files['weights']}")
        except WeakantError as error:
            faults.append(str(error))
    if faults:
        raise WeakantError("\n".join(faults))


def install_paper_models() -> None:
    """Install ultralytics (AGPL-3.0) and mmpose into this environment, for --models paper."""
    folder = Path(__file__).parents[1] / "backbones"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
    for options in ["-r", "paper-needs.txt"], ["--no-deps", "-r", "paper-libraries.txt"]:
        if subprocess.run([*pip, *options], cwd=folder).returncode:
            raise WeakantError(f"pip could not install {folder / options[-1]}, as said above")
    print("Installed ultralytics and mmpose.")


def store(
    prune: Annotated[bool, Option("--prune", help="Delete what nothing uses.")] = False,
    forget: Annotated[
        list[str] | None,
        Option(
            help="Throw away a stage's results, and those made from them, to compute them again.",
            metavar="STAGE",
        ),
    ] = None,
) -> None:
    """Show the size of this project's store of finished videos."""
    from collections import Counter

    from weakant.features.registry import FEATURES
    from weakant.pipeline import forgetting, store
    from weakant.pipeline.project import current

    project = current()
    if forget:
        stages = forgetting.forget(project, forget)
        print(f"Threw away the results of {', '.join(stages)}. The next `dvc repro` computes them again.")
    if prune:
        names = [name for name, f in FEATURES.items() if (project.data / f.folder / store.INDEX).is_file()]
        in_use = [artifact.manifest for name in names for artifact in project.published(name).values()]
        print(f"Pruned {store.prune(project.store, in_use) / 1e6:,.1f} MB.")
    counts, sizes = Counter[str](), Counter[str]()
    for folder in store.entries(project.store):
        for name in folder.parent.name, "total":
            counts[name] += 1
            sizes[name] += store.size_of(folder)
    print(f"{'artifact':<12}{'entries':>8}{'MB':>12}")
    for name in [*filter(counts.get, FEATURES), "total"]:
        print(f"{name:<12}{counts[name]:>8,}{sizes[name] / 1e6:>12,.1f}")


def upgrade() -> None:
    """Bring this project up to date with the installed weakant. Its settings and extraction are kept."""
    from weakant.pipeline.project import require_folder
    from weakant.scaffold.upgrade import upgrade

    print("\n".join(upgrade(require_folder())))
