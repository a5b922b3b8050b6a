"""Small real projects, and the commands that a user would run in them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from weakant import params
from weakant.datasets.sources import read_with_media
from weakant.scaffold import create, presets
from weakant.video.source import probe

HEAVY = {"decode", "flow", "i3d", "detect", "crops", "pose", "scene"}
PAPER = {  # the model that is shown whole segments
    "model.sequence": "none",
    "model.branches": ["motion", "appearance", "pose"],
    "pose.joints": "upper",
    "scene.model": "none",
}
SMALL = {"flow.size": 64, "detect.size": 192, "crops.size": 64, "train.rounds": 1, "train.max_epochs": 5}
SMALL_GRID = {"timeline.step_s": 0.2, "detect.rate": 1.25, "pose.rate": 5.0, "scene.rate": 0.5}


def environment(**extra):
    """As in an activated environment, on a machine where git knows nobody's name."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    anonymous = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return {**os.environ, "PATH": path, **anonymous, **extra}


def run(folder, *command, fails=False, **env):
    """What the command printed. It must succeed, or else fail without a traceback."""
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=environment(**env), capture_output=True, text=True
    )
    output = done.stdout + done.stderr
    assert bool(done.returncode) == fails, output
    assert "Traceback" not in output, output
    return output if fails or command[0] == "dvc" else done.stdout


def keys(changes):
    return {tuple(key.split(".")): value for key, value in changes.items()}


def settings(changes=None):
    return params.check(presets.nest(keys(changes or {})))


def set_params(folder, changes):
    path = folder / "params.yaml"
    path.write_text(presets.rewritten(path.read_text(), keys(changes)))


def drawn(folder, videos, segments):
    """The demo's scenes, as a dataset whose videos lie under `folder`."""
    demo = {"data.source": "demo", "demo.timing": "even", "demo.videos": videos, "demo.segments": segments}
    return read_with_media(settings(demo), folder, probe)[0]


def own_videos_project(folder, changes=None):
    """Three short videos with a table, and a fourth that the table does not name yet."""
    dataset = drawn(folder / "drawn", 4, 5)
    project = folder / "project"
    (project / "videos").mkdir(parents=True)
    for name, media in dataset.media.items():
        media.video.rename(project / "videos" / f"{name}.mp4")
    rows = [f"{s.video},{s.start},{s.stop},{s.label}\n" for s in dataset.segments[:15]]
    (project / "segments.csv").write_text("video,start,stop,label\n" + "".join(rows))
    source = presets.Source("table", project / "videos", project / "segments.csv")
    create.new_project(
        project, presets.for_new_project(source, None, project) | keys(SMALL | SMALL_GRID | (changes or {}))
    )
    return project


def commit(folder):
    run(folder, "git", "add", "--all")
    run(folder, "git", "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-qm", "Run")


def started(output):
    """The stages whose command DVC ran."""
    return set(re.findall(r"^> python -m stages\.(\w+)", output, re.MULTILINE))


def computed(output):
    """For each artifact that had any, the number of videos that were not in the store."""
    counts = re.findall(r"^(\w+): (\d+) to do", output, re.MULTILINE)
    return {name: int(count) for name, count in counts if int(count)}


def metrics(folder):
    return json.loads((folder / "metrics" / "eval.json").read_text())


def artifacts(folder):
    """The bytes of every extracted file."""
    outs = "decode", "flow", "i3d", "detect", "proposals", "crops", "pose", "pose_filter", "scene"
    paths = (path for out in outs for path in (folder / "data" / out).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
