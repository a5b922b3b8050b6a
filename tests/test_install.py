"""The package as it is shipped: a wheel or a git URL, in an environment outside the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.support.projects import HEAVY, SMALL, SMALL_GRID, commit, environment, run, set_params, started
from weakant.machine import cache_folder

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(ROOT, sys.executable, "-m", "build", "--wheel", "--outdir", folder)
    return next(folder.glob("*.whl"))


def test_the_wheel_adds_no_package_but_weakant(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"weakant"}
    assert not [name for name in names if "__pycache__" in name]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_whole_workflow(wheel, origin, tmp_path):
    if origin == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    place = tmp_path / "env"
    subprocess.run([sys.executable, "-m", "venv", place], check=True)
    target = wheel if origin == "wheel" else f"git+{ROOT.as_uri()}"
    packages = next(place.glob("lib/*/site-packages"))
    if origin == "git":  # the wheel's run proves the dependencies; these several GB are borrowed
        (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    alone = (
        ["--no-deps", "--ignore-installed"] if origin == "git" else ["--constraint", ROOT / "constraints.txt"]
    )
    run(tmp_path, place / "bin/pip", "install", "--quiet", *alone, target)
    there = {"PATH": f"{place / 'bin'}:{environment()['PATH']}"}
    there |= {"HOME": str(tmp_path), "WEAKANT_CACHE": str(cache_folder())}  # DVC reads ~/.gitconfig itself
    assert str(packages) in run(tmp_path, "python", "-c", "import weakant; print(weakant)", **there)

    project = tmp_path / "my project"
    run(tmp_path, "weakant", "init", "--no-estimate", project, **there)
    set_params(project, SMALL | SMALL_GRID | {"demo.timing": "even", "demo.videos": 3, "demo.segments": 4})
    run(project, "dvc", "repro", **there)
    commit(project)
    assert not started(run(project, "dvc", "exp", "run", "-S", "graph.K=5", **there)) & HEAVY
    assert "metrics/eval.json" in run(project, "dvc", "metrics", "diff", **there)
    video = "data/demo/plain-0/cook1_1.mp4"
    assert len(json.loads(run(project, "weakant", "predict", video, "--json", **there))) == 8
    shutil.rmtree(place)
