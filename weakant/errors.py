"""Faults that the user can mend, and how they are shown."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_LISTED = 50


class WeakantError(Exception):
    """Bad input or a missing resource. The message names it and says what to do."""


def refuse(heading: str, faults: Sequence[str]) -> None:
    """Raise one error that lists all the `faults`, if there are any."""
    if faults:
        more = [f"and {len(faults) - _LISTED} more"] if len(faults) > _LISTED else []
        raise WeakantError("\n  ".join([f"{heading}:", *faults[:_LISTED], *more]))


@contextmanager
def reported() -> Iterator[None]:
    """End the process with a short message in place of a traceback. Bugs keep theirs."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # labels may be in any alphabet, whatever the locale
    try:
        yield
    except BrokenPipeError:
        sys.exit(1)
    except (WeakantError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("interrupted; finished work is kept", file=sys.stderr)
        sys.exit(130)
