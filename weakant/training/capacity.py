"""How many training runs this machine takes at a time."""

import os
import sys

from weakant.machine import cores
from weakant.params import Runtime

_RUN_BYTES, _STEP_BYTES, _CLASS_BYTES = 5e8, 2e4, 5e5  # of one run's own memory
_MEMORY_SHARE = 1 / 3


def runs_at_a_time(runtime: Runtime, steps: float, classes: int) -> int:
    """One for each core, if they fit in memory. `steps` is 0 for a model of whole segments."""
    if sys.platform != "linux":  # the runs inherit the features through fork
        return 1
    if isinstance(runtime.workers, int):
        return runtime.workers
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    run_bytes = _RUN_BYTES + (_STEP_BYTES * steps + _CLASS_BYTES * classes if steps else 0)
    return max(1, min(cores(), int(_MEMORY_SHARE * memory / run_bytes)))
