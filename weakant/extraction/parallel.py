"""Keep the cores or the GPU busy while the calling thread decodes what comes next."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from weakant.machine import halving

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pace(NamedTuple):
    """How a network is fed. It changes no result."""

    batch_size: int = 1
    threads: int = 1  # batches at a time


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


def in_order(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`map` on other threads, which reads only a little ahead."""
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) >= 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def apply(network: Callable[[Any], Iterable], items: Iterable, pace: Pace) -> Iterator:
    """The network's result for each item."""
    for parts in in_order(partial(halving, network), batches(items, pace.batch_size), pace.threads):
        yield from chain.from_iterable(parts)
