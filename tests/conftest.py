import os
import shutil
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from tests.support import projects

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def outside():
    """Real videos and annotations, which are not ours to ship."""
    if not os.environ.get("WEAKANT_TEST_DATA"):
        pytest.skip("set WEAKANT_TEST_DATA to a folder of real videos and annotations")
    return Path(os.environ["WEAKANT_TEST_DATA"]).resolve()


def _finished(tmp_path_factory, name, changes=None):
    """Made once, by whichever of pytest's workers needs it first."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            project = projects.own_videos_project(folder, changes)
            projects.run(project, "dvc", "repro")
            projects.commit(project)
            (folder / "done").touch()
    return folder / "project"


def _copy(finished, tmp_path):
    subprocess.run(["cp", "-a", finished, tmp_path / "project"], check=True)
    return tmp_path / "project"


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A small project with the default model, after `dvc repro` and a commit. Tests only read it."""
    return _finished(tmp_path_factory, "finished")


@pytest.fixture(scope="session")
def finished_paper(tmp_path_factory):
    """The same with the paper's model, which is shown whole segments."""
    return _finished(tmp_path_factory, "finished_paper", projects.PAPER)


@pytest.fixture
def project(finished, tmp_path):
    """A copy to change, with its hard links."""
    return _copy(finished, tmp_path)


@pytest.fixture
def paper_project(finished_paper, tmp_path):
    return _copy(finished_paper, tmp_path)


@pytest.fixture
def fresh(tmp_path):
    """The same project before anything has run."""
    return projects.own_videos_project(tmp_path)
