"""Crashes, full disks and damage lose no finished work, and end in the same bytes."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import av
import numpy as np
import pytest

import weakant
from tests.support import numbered
from tests.support.projects import artifacts, computed, environment, metrics, run, set_params
from weakant.machine import cache_folder

pytestmark = pytest.mark.slow

# Runs in every Python process of a test. It holds up the second video of one artifact just before
# its entry would appear, or fills the disk there; and it notes any use of the network.
HOOK = """
import errno, os, sys, time

def hook(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        if os.environ.get("NETWORK_LOG") and "AF_UNIX" not in repr(arguments):
            with open(os.environ["NETWORK_LOG"], "a") as log:
                print(sys.argv, event, arguments, file=log)
            raise OSError("no network in this test")
    stall = os.environ.get("STALL")
    if event == "os.rename" and stall and f"/store/{stall}/" in str(arguments[0]):
        source = str(arguments[0])
        folder = source[: source.index(f"/store/{stall}/")] + f"/store/{stall}"
        done = [name for name in os.listdir(folder) if "." not in name]
        if source.endswith(".draft") and len(done) >= 1 and not os.path.exists(os.environ["FLAG"]):
            if os.environ.get("FULL"):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), source)
            with open(os.environ["FLAG"], "w") as flag:
                flag.write(str(os.getpid()))
            time.sleep(120)

sys.addaudithook(hook)
"""


@pytest.fixture
def hooked(tmp_path):
    (tmp_path / "hook").mkdir()
    (tmp_path / "hook/sitecustomize.py").write_text(HOOK)
    return {"PYTHONPATH": str(tmp_path / "hook"), "FLAG": str(tmp_path / "stalled")}


@contextlib.contextmanager
def running(folder, *command, **env):
    """A command in a process group of its own, all of which is ended afterwards."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # as in a terminal
    with subprocess.Popen(
        command, cwd=folder, env=environment(**env), start_new_session=True, **pipes
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def stalled_process(flag, command):
    deadline = time.monotonic() + 180
    while not (flag.exists() and flag.read_text()):
        assert command.poll() is None, command.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return int(flag.read_text())


def test_kill_9_in_each_heavy_stage_and_ctrl_c_redo_only_unfinished_videos(fresh, finished, hooked, tmp_path):
    flag, before = tmp_path / "stalled", {}
    stops = dict.fromkeys(
        ["timeline", "flow", "i3d_flow", "detect", "crops", "pose", "scene"], signal.SIGKILL
    )
    for name, how in (stops | {"pose_filter": signal.SIGINT}).items():
        with running(fresh, "dvc", "repro", STALL=name, **hooked) as dvc:
            stalled_process(flag, dvc)
            os.killpg(dvc.pid, how)
            output = dvc.stdout.read()
        flag.unlink()
        assert "Traceback" not in output
        done = Counter(path.parts[-3] for path in before)
        assert all(count <= 3 - done[feature] for feature, count in computed(output).items())
        manifests = (
            path for path in fresh.glob(".weakant/store/*/*/manifest.json") if not path.parent.suffix
        )
        now = {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in manifests}
        assert now.items() >= before.items()
        assert 1 <= sum(path.parts[-3] == name for path in now) < 3
        before = now
    assert "interrupted; finished work is kept" in output
    assert computed(run(fresh, "dvc", "repro")) == {"pose_filter": 2, "scene": 1}
    assert artifacts(fresh) == artifacts(finished)
    assert metrics(fresh) == metrics(finished)
    assert not list(fresh.glob(".weakant/store/*/*.draft"))


def test_a_full_disk_is_a_short_error_and_loses_nothing(fresh, finished, hooked):
    output = run(fresh, "dvc", "repro", "flow", fails=True, STALL="flow", FULL="1", **hooked)
    assert "error: [Errno 28] No space left on device" in output
    # A real write that fails part of the way: no file may grow past 8 kB.
    limited = f"trap '' XFSZ; ulimit -f 8; exec {sys.executable} -m stages.flow"
    assert "error: [Errno 27] File too large" in run(fresh, "bash", "-c", limited, fails=True)
    assert computed(run(fresh, "dvc", "repro"))["flow"] == 2
    assert artifacts(fresh) == artifacts(finished)


def test_a_video_that_fails_in_mid_run_does_not_stop_the_others(fresh):
    path = fresh / "videos/cook1_1.mp4"
    sound = path.read_bytes()
    with av.open(path) as container:
        packet = list(container.demux(video=0))[1]  # all later frames are predicted from it
    path.write_bytes(sound[: packet.pos] + b"\xff" * packet.size + sound[packet.pos + packet.size :])
    output = run(fresh, "dvc", "repro", "flow", fails=True)
    assert "failed for 1 of 3 videos; the others are kept" in output
    assert "cook1_1.mp4" in output
    path.write_bytes(sound)
    assert computed(run(fresh, "dvc", "repro", "decode")) == {"timeline": 1}


def test_missing_and_truncated_files_are_rebuilt(project, finished):
    shutil.rmtree(project / ".dvc/cache")
    (project / "data/flow/cook1_1.zarr/flow/c/0/0/0/0").unlink()
    next(project.glob(".weakant/store/flow/*/artifact.zarr/flow/c/0/0/0/0")).unlink()
    assert computed(run(project, "dvc", "repro")) == {"flow": 1}
    # In place, which also damages the store's and DVC's copies, since they are hard links.
    features = project / "data/i3d/flow/cook2_1.h5"
    features.chmod(0o644)
    os.truncate(features, 3000)
    features.chmod(0o444)
    assert computed(run(project, "dvc", "repro")) == {"i3d_flow": 1}
    assert artifacts(project) == artifacts(finished)


def test_damage_that_dvc_cannot_see_is_refused_by_name_and_then_rebuilt(project, finished):
    run(project, "dvc", "repro")
    shard = project / "data/flow/cook1_1.zarr/flow/c/0/0/0/0"
    status = shard.stat()
    shard.chmod(0o644)
    shard.write_bytes(bytes(status.st_size))
    shard.chmod(0o444)
    os.utime(shard, ns=(status.st_atime_ns, status.st_mtime_ns))
    set_params(project, {"i3d.crop": "center"})
    assert "cook1_1.zarr/flow/c/0/0/0/0 is missing or damaged" in run(project, "dvc", "repro", fails=True)
    set_params(project, {"i3d.crop": "full"})
    assert computed(run(project, "dvc", "repro")) == {"flow": 1}
    assert artifacts(project) == artifacts(finished)


def test_a_damaged_model_is_trained_again(project, finished):
    tensors = project / "data/model/model.safetensors"
    status, flipped = tensors.stat(), bytearray(tensors.read_bytes())
    flipped[-5000] ^= 1
    tensors.chmod(0o644)
    tensors.write_bytes(flipped)  # in place, so DVC's own copy is damaged too
    tensors.chmod(0o444)
    os.utime(tensors, ns=(status.st_atime_ns, status.st_mtime_ns))
    run(project, "dvc", "repro")
    assert tensors.read_bytes() == (finished / "data/model/model.safetensors").read_bytes()


def test_a_cut_off_recording_loses_only_its_damaged_windows_and_names_them(project):
    frames = weakant.read_frames(project / "videos/cook1_1.mp4", np.arange(25) / 12.5)
    (project / "videos/cook1_1.mp4").unlink()
    path = project / "videos/cook1_1.avi"
    numbered.write(path, 25, 12.5, codec="mjpeg", pixels="yuvj420p", draw=lambda n, *_: frames[n])
    with av.open(path) as container:
        cut = list(container.demux(video=0))[17].pos + 100
    path.write_bytes(path.read_bytes()[:cut])
    output = run(project, "dvc", "repro")
    assert "cook1_1: 1.2 to 2 s" in output
    assert "cook1_1: 1.2 to 2 s" in (project / "data/eval/report.html").read_text()
    assert (metrics(project)["samples"], metrics(project)["extraction"]["damaged_windows"]) == (11, 2)


def test_two_experiments_at_once_share_the_store(fresh, finished):
    with contextlib.ExitStack() as stack:
        command = "dvc", "exp", "run", "--temp", "-S"
        first = stack.enter_context(running(fresh, *command, "graph.K=5"))
        for line in first.stdout:  # DVC sets up one experiment at a time
            if "stages.ingest" in line:
                break
        second = stack.enter_context(running(fresh, *command, "graph.K=2"))
        for experiment in first, second:
            output = experiment.stdout.read()
            assert experiment.wait() == 0, output
    assert len(list(fresh.glob(".weakant/store/detect/*/manifest.json"))) == 3
    assert computed(run(fresh, "dvc", "repro")) == {}
    assert artifacts(fresh) == artifacts(finished)


def test_a_run_in_worker_processes_opens_no_connection_and_gives_the_same_bytes(
    fresh, finished, hooked, tmp_path
):
    set_params(fresh, {"runtime.workers": 2})
    offline = {**hooked, "NETWORK_LOG": str(tmp_path / "network.log")}
    run(fresh, "dvc", "repro", **offline)
    run(fresh, "weakant", "predict", "videos/cook1_1.mp4", **offline)
    detect = "from weakant.backbones import yolo; import numpy\n"
    detect += "yolo.library().YOLO('yolo11n.yaml').predict(numpy.zeros((64, 64, 3), 'uint8'))"
    run(fresh, sys.executable, "-c", detect, **offline)
    assert not (tmp_path / "network.log").exists(), (tmp_path / "network.log").read_text()
    assert artifacts(fresh) == artifacts(finished)
    # The hook does notice a connection.
    subprocess.run(
        [sys.executable, "-c", "import socket; socket.getaddrinfo('127.0.0.1', 1)"],
        env=environment(**offline),
        capture_output=True,
    )
    assert (tmp_path / "network.log").exists()


def test_a_two_node_cluster_gives_the_same_bytes_though_a_worker_is_killed(fresh, finished, hooked, tmp_path):
    # The cluster gets a network of its own, with nothing but loopback in it.
    alone = "unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"
    if not shutil.which("unshare") or subprocess.run([*alone, "true"]).returncode:
        pytest.skip("needs unshare and ip, to give the cluster a private network")
    # Without this file, Ray's head asks cloud metadata services where it runs, statistics or not.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    quiet = {"HOME": str(tmp_path), "WEAKANT_CACHE": str(cache_folder()), "RAY_USAGE_STATS_ENABLED": "0"}
    quiet["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system: use the loopback address

    set_params(fresh, {"runtime.cluster": "127.0.0.1:6399"})
    cluster = sys.executable, str(Path(__file__).parent / "support/cluster.py"), "6399"
    with running(fresh, *alone, *cluster, "dvc", "repro", STALL="detect", **hooked, **quiet) as dvc:
        worker = stalled_process(tmp_path / "stalled", dvc)
        assert Path(f"/proc/{worker}/cmdline").read_text().startswith("ray::")
        os.kill(worker, signal.SIGKILL)
        output = dvc.stdout.read()
        assert dvc.wait() == 0, output
    assert artifacts(fresh) == artifacts(finished)
    assert "nothing answers" in run(fresh, *alone, "dvc", "repro", fails=True)


@pytest.mark.parametrize("limit", ["P", "K", "rows", "frame"])
def test_input_beyond_a_limit_is_refused_under_a_cap_on_memory_and_time(project, limit):
    if limit == "rows":
        rows = "cook1_1,0,1,cut\n" * 1_000_001
        (project / "segments.csv").write_text("video,start,stop,label\n" + rows)
    elif limit == "frame":
        (project / "videos/cook1_1.mp4").unlink()
        numbered.write(project / "videos/cook1_1.mp4", 1, size=(8200, 600))
    else:
        set_params(project, {f"graph.{limit}": 10**9})
    capped = f"ulimit -d 1500000 -t 30; exec {sys.executable} -m stages.ingest"
    message = "limit" if limit in ("rows", "frame") else "should be less than or equal to"
    assert message in run(project, "bash", "-c", capped, fails=True)
