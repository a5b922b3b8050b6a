"""Spread jobs over this process, a pool of processes, or a Ray cluster."""

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import as_completed
from functools import partial

from weakant import processes
from weakant.errors import WeakantError
from weakant.machine import cores, gpus
from weakant.params import Runtime
from weakant.pipeline.jobs import Job
from weakant.pipeline.store import Artifact
from weakant.pipeline.work import work

Results = Iterator[tuple[Job, dict[str, Artifact] | str]]
_CORES_A_WORKER = 4
_SPREAD_FROM_S = 60  # of video; less is done before new processes would have started


def run(jobs: list[Job], runtime: Runtime, advance: Callable[[float], object]) -> Results:
    """Start the jobs in their order. `advance` is told of progress, in seconds of video."""
    devices = gpus() if runtime.device in ("auto", "cuda") else 0
    count = min(_count(jobs, runtime, devices), len(jobs))
    if not runtime.cluster and count <= 1:
        for job in jobs:
            yield job, _here(job, runtime, advance)
        return
    results = _on_cluster(jobs, runtime) if runtime.cluster else _in_pool(jobs, runtime, count, devices)
    for job, result in results:
        advance(job.seconds)
        yield job, result


def _count(jobs: list[Job], runtime: Runtime, devices: int) -> int:
    if isinstance(runtime.workers, int):
        return runtime.workers
    on_one_device = runtime.device not in ("auto", "cpu", "cuda")
    if on_one_device or sum(job.seconds for job in jobs) < _SPREAD_FROM_S:
        return 1
    return devices or cores() // _CORES_A_WORKER


def _here(job: Job, runtime: Runtime, advance: Callable[[float], object]) -> dict[str, Artifact] | str:
    left = job.seconds

    def progress(share: float) -> None:
        nonlocal left
        step = min(share * job.seconds, left)
        left -= step
        advance(step)

    result = work(job, runtime, progress)
    progress(1)
    return result


def _in_pool(jobs: list[Job], runtime: Runtime, count: int, devices: int) -> Results:
    with processes.pool(count, "spawn", partial(_take_share, max(1, cores() // count), devices)) as pool:
        futures = {pool.submit(work, job, runtime): job for job in jobs}
        for future in as_completed(futures):
            yield futures[future], future.result()


def _take_share(threads: int, devices: int, number: int) -> None:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    if devices:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(devices))))
        os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[number % devices]


def _on_cluster(jobs: list[Job], runtime: Runtime) -> Results:
    """One job for each GPU at a time, or for every few cores. Ray retries a lost worker's job."""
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
        running = {remote.remote(job, runtime): job for job in jobs}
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
