"""Rows of text from a table as people save it: CSV in any common dialect, or a workbook."""

import csv
import datetime
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer

from weakant.errors import WeakantError

MAX_ROWS, MAX_BYTES, MAX_COLUMNS = 1_000_000, 200_000_000, 1024
_HEADER_WITHIN = 30  # rows; above it there may be a title and notes
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HOURS_AND_MINUTES = re.compile(r"[^s]*h[^s]*", re.IGNORECASE)  # a cell format without seconds


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: dict[str, str]  # the wanted columns that the table has
    overflow: bool  # it has more cells than the header

    def whole(self, column: str) -> int:
        """Raises ValueError with the reason."""
        if not (match := re.fullmatch(r"(\d+)(\.00?)?", self.cells[column])):  # 1.000 may be a thousand
            raise ValueError(f"{column} should be a whole number, not {self.cells[column]!r}")
        return int(match[1])


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise WeakantError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB for a table")
    match = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1).best()
    if match is None:
        raise WeakantError(f"{path} is not text that can be read; save it as CSV UTF-8 or .xlsx")
    return str(match)


def read_rows(path: Path, columns: Mapping[str, Iterable[str]], required: Iterable[str]) -> list[Row]:
    """The rows below the header. `columns` gives, for each column, its other accepted names."""
    names = {column: [_plain(n) for n in (column, *others)] for column, others in columns.items()}
    needed = list(required)
    readings = []
    nearest = needed
    workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    for rows in _sheets(path) if workbook else _dialects(path):
        for number, header in enumerate(islice(rows, _HEADER_WITHIN), 1):
            plain = [_plain(cell) for cell in header]
            found = {c: next((n for n in names[c] if n in plain), None) for c in names}
            missing = [column for column in needed if not found[column]]
            nearest = min(nearest, missing, key=len)
            if not missing:
                if twice := [name for name in found.values() if plain.count(name or " ") > 1]:
                    raise WeakantError(f"{path}, row {number}: two columns are named {twice[0]}")
                places = {column: plain.index(name) for column, name in found.items() if name}
                readings.append(_body(path, rows, number, header, places))
                break
        if readings and not workbook:
            break
    if len(readings) > 1:
        raise WeakantError(f"{path} has several sheets with these columns; keep just one")
    if not readings:
        raise WeakantError(
            f"{path} has no column named {', '.join(nearest)}. Its header should be: {','.join(needed)}"
        )
    return readings[0]


def read_headless(path: Path, columns: list[str]) -> list[Row]:
    """The rows of a text table that has no header. Its separator is the one that gives it these columns."""
    places = {column: place for place, column in enumerate(columns)}
    for rows in _dialects(path):
        body = _body(path, rows, 0, columns, places)
        if any(all(row.cells.values()) for row in body):
            return body
    raise WeakantError(f"{path} has no row with all of: {','.join(columns)}")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _body(
    path: Path, rows: Iterator[list[str]], above: int, header: list[str], places: dict[str, int]
) -> list[Row]:
    body = []
    for number, cells in enumerate(rows, above + 1):
        if number - above > MAX_ROWS:
            raise WeakantError(f"{path} has more than the limit of {MAX_ROWS:,} rows")
        values = {name: cells[i].strip() if i < len(cells) else "" for name, i in places.items()}
        if any(values.values()) and cells != header:  # joined files repeat their header
            body.append(Row(number, values, any(map(str.strip, cells[len(header) :]))))
    return body


def _dialects(path: Path) -> Iterator[Iterator[list[str]]]:
    """The file as each separator splits it. Only the right one shows a header."""
    text = read_text(path)

    def rows(separator: str) -> Iterator[list[str]]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                # A quote that is never closed would swallow the rows below it without a word.
                below = (line for cell in cells if "\n" in cell for line in cell.splitlines()[1:])
                if any(line.count(separator) >= 3 and re.search(r"\d.*\d", line) for line in below):
                    raise csv.Error("a quote that was opened above is not closed")
                yield cells
        except csv.Error as error:
            raise WeakantError(f"{path}, line {reader.line_num}: {error}") from None

    return map(rows, ",;\t|")


def _sheets(path: Path) -> Iterator[Iterator[list[str]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > 2 * MAX_BYTES:
                raise WeakantError(f"{path} is too large a workbook; save it as CSV")
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError):
        raise WeakantError(f"{path} is not an .xlsx workbook; save it again as .xlsx or CSV") from None
    for sheet in book.worksheets:
        sheet.reset_dimensions()
        yield ([_shown(cell) for cell in row[:MAX_COLUMNS]] for row in sheet.iter_rows())


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
        if value and _HOURS_AND_MINUTES.fullmatch(cell.number_format):
            # Typed as 0:10, and stored as ten minutes. `times.seconds` knows this form, and refuses it.
            return f"{value // 3600:.0f}:{value // 60 % 60:02.0f} (h:mm)"
    if isinstance(value, float):
        return f"{value:.6f}" if value % 1 else f"{value:.0f}"
    return "" if value is None else str(value)
