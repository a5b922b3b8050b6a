"""A pool of processes that never outlives the work it was started for."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any

from weakant.errors import WeakantError


@contextmanager
def pool(count: int, method: str, prepare: Callable[[int], object]) -> Iterator[ProcessPoolExecutor]:
    """`count` workers, each of which first calls `prepare` with its number."""
    context = multiprocessing.get_context(method)
    others = set(context.active_children())
    workers = ProcessPoolExecutor(count, context, _start, (context.Value("i", 0), prepare))
    try:
        yield workers
        workers.shutdown()
    except BrokenProcessPool:
        raise WeakantError(
            "a worker was killed, perhaps for lack of memory. Finished videos are kept; run "
            "`dvc repro` again, if need be with fewer runtime.workers"
        ) from None
    finally:
        for process in set(context.active_children()) - others:
            process.terminate()


def _start(started: Any, prepare: Callable[[int], object]) -> None:
    with started.get_lock():
        number, started.value = started.value, started.value + 1
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports Ctrl-C, and ends its workers
    threading.Thread(target=_end_with_parent, daemon=True).start()
    prepare(number)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
