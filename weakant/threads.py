"""Streams of work on other threads, with the results in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
AHEAD = 2  # results that `in_order` may hold for each thread


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


def in_order(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int = AHEAD
) -> Iterator[Result]:
    """`map` on other threads, which reads only a little ahead. `function` must not call it again."""
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(_pool(threads, os.getpid()).submit(function, item))
            if len(running) >= ahead * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        wait([future for future in running if not future.cancel()])


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Threads last as long as their process, since cuDNN plans each convolution anew for a new one."""
    return ThreadPoolExecutor(threads)
