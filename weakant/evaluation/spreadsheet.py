"""CSV that a spreadsheet shows as text, whatever the labels and file names are."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from weakant.datasets.cells import escaped


def as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow(escaped(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue()
