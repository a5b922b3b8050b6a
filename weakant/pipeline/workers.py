"""Spread tasks over this process, a pool of processes, or a Ray cluster."""

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import as_completed
from functools import partial

from weakant import processes
from weakant.errors import WeakantError
from weakant.machine import cores, gpus
from weakant.params import Runtime
from weakant.pipeline.store import Manifest
from weakant.pipeline.work import Task, work

Results = Iterator[tuple[Task, Manifest | str]]
_CORES_A_WORKER = 4
_SPREAD_FROM_S = 60  # of video; less is done before new processes would have started


def run(tasks: list[Task], runtime: Runtime, advance: Callable[[float], object]) -> Results:
    """Start the tasks in their order. `advance` is told of progress, in seconds of video."""
    devices = gpus() if runtime.device in ("auto", "cuda") else 0
    count = runtime.workers
    if isinstance(count, str):
        worthwhile = sum(task.seconds for task in tasks) >= _SPREAD_FROM_S
        on_one_device = runtime.device not in ("auto", "cpu", "cuda")
        count = devices or cores() // _CORES_A_WORKER if worthwhile and not on_one_device else 1
    count = min(count, len(tasks))
    if not runtime.cluster and count <= 1:
        for task in tasks:
            yield task, _here(task, runtime, advance)
        return
    results = _on_cluster(tasks, runtime) if runtime.cluster else _in_pool(tasks, runtime, count, devices)
    for task, result in results:
        advance(task.seconds)
        yield task, result


def _here(task: Task, runtime: Runtime, advance: Callable[[float], object]) -> Manifest | str:
    left = task.seconds

    def progress(share: float) -> None:
        nonlocal left
        step = min(share * task.seconds, left)
        left -= step
        advance(step)

    result = work(task, runtime, progress)
    progress(1)
    return result


def _in_pool(tasks: list[Task], runtime: Runtime, count: int, devices: int) -> Results:
    with processes.pool(count, "spawn", partial(_take_share, max(1, cores() // count), devices)) as pool:
        futures = {pool.submit(work, task, runtime): task for task in tasks}
        for future in as_completed(futures):
            yield futures[future], future.result()


def _take_share(threads: int, devices: int, number: int) -> None:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    if devices:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(devices))))
        os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[number % devices]


def _on_cluster(tasks: list[Task], runtime: Runtime) -> Results:
    """One task for each GPU at a time, or for every few cores. Ray retries a lost worker's task."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    try:
        ray.init(address=runtime.cluster, log_to_driver=False, logging_level=logging.ERROR)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        if with_gpus := [node for node in nodes if node.get("GPU") and runtime.device != "cpu"]:
            needs = {"num_gpus": 1, "num_cpus": max(1, min(n["CPU"] // n["GPU"] for n in with_gpus))}
        else:
            needs = {"num_cpus": min([_CORES_A_WORKER, *(node["CPU"] for node in nodes)])}
        remote = ray.remote(max_retries=3, max_calls=0, **needs)(work)
        running = {remote.remote(task, runtime): task for task in tasks}
        while running:
            (done,), _ = ray.wait(list(running))
            yield running.pop(done), ray.get(done)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except (ray.exceptions.RayError, ConnectionError) as error:
        reason = str(error).splitlines()[0]
        raise WeakantError(f"runtime.cluster {runtime.cluster} failed: {reason}") from None
    finally:
        ray.shutdown()
