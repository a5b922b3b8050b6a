"""Feed a network in batches, while the calling thread decodes what comes next."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from weakant.machine import split_on_oom
from weakant.threads import batches, in_order

if TYPE_CHECKING:
    from weakant.backbones.backend import Backend


class Batching(NamedTuple):
    """How a network is fed. It changes no result."""

    batch_size: int = 1
    threads: int = 1  # batches at a time

    @classmethod
    def of(cls, backend: "Backend", side_px: int | None) -> "Batching":
        return cls(backend.batch(side_px), backend.share_cores())


def apply(network: Callable[[Any], Iterable], items: Iterable, batching: Batching) -> Iterator:
    """The network's result for each item."""
    for parts in in_order(
        partial(split_on_oom, network), batches(items, batching.batch_size), batching.threads
    ):
        yield from chain.from_iterable(parts)
