"""`weakant weights`, `weakant install-paper-models` and `weakant store`."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from weakant.errors import WeakantError


def weights() -> None:
    """Fetch and verify all the weights that this project needs, for going offline."""
    from weakant.backbones import use
    from weakant.pipeline.project import current

    project = current()
    faults = []
    for name, network in use.uses(project.params).items():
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


def store(prune: Annotated[bool, Option("--prune", help="Delete what nothing uses.")] = False) -> None:
    """Show the size of this project's store of finished videos."""
    from collections import Counter

    from weakant.pipeline import store
    from weakant.pipeline.project import current
    from weakant.pipeline.recipes import ARTIFACTS

    project = current()
    if prune:
        outs = [project.data / artifact.folder for artifact in ARTIFACTS.values()]
        in_use = [
            a.manifest for out in outs if (out / store.INDEX).is_file() for a in store.published(out).values()
        ]
        print(f"Pruned {store.prune(project.store, in_use) / 1e6:,.1f} MB.")
    counts, sizes = Counter[str](), Counter[str]()
    for folder in store.entries(project.store):
        for name in folder.parent.name, "total":
            counts[name] += 1
            sizes[name] += store.size_of(folder)
    print(f"{'artifact':<12}{'entries':>8}{'MB':>12}")
    for name in [*filter(counts.get, ARTIFACTS), "total"]:
        print(f"{name:<12}{counts[name]:>8,}{sizes[name] / 1e6:>12,.1f}")
