import os
import subprocess
from pathlib import Path

import pytest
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


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A small project after `dvc repro` and a commit. Tests only read it."""
    folder = projects.own_videos_project(tmp_path_factory.mktemp("finished"))
    projects.run(folder, "dvc", "repro")
    projects.commit(folder)
    return folder


@pytest.fixture
def project(finished, tmp_path):
    """A copy of it to change, with its hard links."""
    subprocess.run(["cp", "-a", finished, tmp_path / "project"], check=True)
    return tmp_path / "project"


@pytest.fixture
def fresh(tmp_path):
    """The same project before anything has run."""
    return projects.own_videos_project(tmp_path)
