"""Rows of text from a table as people save it: CSV in any common dialect, or a workbook."""

import csv
import datetime
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer

from weakant.errors import WeakantError

MAX_ROWS, MAX_BYTES, MAX_COLUMNS = 1_000_000, 200_000_000, 1024
WORKBOOKS = ".xlsx", ".xlsm"
_HEADER_WITHIN = 60  # rows; above it there may be a title and notes
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HOURS_AND_MINUTES = re.compile(r"[^s]*h[^s]*", re.IGNORECASE)  # a cell format without seconds
_FORMULA = re.compile(r"'*[=+\-@\t\r]")

Columns = Mapping[str, Iterable[str]]  # for each column, the names that it may have, the best first


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: dict[str, str]  # the wanted columns that the table has
    overflow: bool  # it has more cells than the header

    def whole(self, column: str) -> int:
        """Raises ValueError with the reason."""
        text = self.cells[column]
        is_number = re.fullmatch(r"\d{1,15}([.,]00?)?|\d(\.\d+)?[eE]\+?0?\d", text)  # 1.000 may be a thousand
        if not is_number or (number := float(text.replace(",", "."))) % 1:
            raise ValueError(f"{column} should be a whole number, not {text!r}")
        return int(number)


class Table(NamedTuple):
    above: list[list[str]]  # the rows above the header
    header: list[str]
    names: dict[str, str]  # what the header calls each wanted column that it has
    rows: list[Row]


class Sheet:
    """A file of cells, whose separator or sheet is known only once a header is found."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_workbook = path, path.suffix.lower() in WORKBOOKS
        self.text = "" if self.is_workbook else read_text(path)

    @cached_property
    def head(self) -> list[list[str]]:
        """The rows that could be the header, of every sheet or under every separator."""
        found: list[list[str]] = []
        for rows in self._readings():
            with suppress(WeakantError):  # the wrong separator can make nonsense of quotes
                found.extend(islice(rows, _HEADER_WITHIN))
        return found

    @cached_property
    def tabbed(self) -> list[tuple[int, list[str]]]:
        """The numbers and cells of the lines that have tabs, for tools that write no header or quotes."""
        lines = enumerate(re.split(r"\r\n?|\n", self.text), 1)
        found = [
            (n, [_unquoted(cell.strip()) for cell in line.split("\t")]) for n, line in lines if line.strip()
        ]
        first = next((i for i, (_, cells) in enumerate(found) if any(cells[1:])), len(found))
        return [(number, [*cells, ""] if len(cells) == 1 else cells) for number, cells in found[first:]]

    def has(self, columns: Iterable[Iterable[str]]) -> bool:
        """Whether some row has one of the names of each column."""
        wanted = [set(map(plain, names)) for names in columns]
        return any(all(names & row for names in wanted) for row in self._plain_head)

    def likeliest_header(self, columns: Columns) -> list[str]:
        """The row with most of these columns, or else the first of the widest."""
        wanted = [set(map(plain, names)) for names in columns.values()]

        def fit(index: int) -> tuple[int, int]:
            return sum(bool(n & self._plain_head[index]) for n in wanted), sum(map(bool, self.head[index]))

        return self.head[max(range(len(self.head)), key=fit)] if self.head else []

    def table(self, columns: Columns, required: Iterable[str]) -> Table:
        """The rows below the first header that has the `required` columns."""
        names = {column: [plain(name) for name in columns[column]] for column in columns}
        nearest = needed = list(required)
        tables = []
        for rows in self._readings():
            above: list[list[str]] = []
            for header in islice(rows, _HEADER_WITHIN):
                there = [plain(cell) for cell in header]
                found = {c: name for c in names if (name := next((n for n in names[c] if n in there), ""))}
                missing = [column for column in needed if column not in found]
                nearest = min(nearest, missing, key=len)
                if not missing:
                    number = len(above) + 1
                    if twice := [name for name in found.values() if there.count(name) > 1]:
                        raise WeakantError(f"{self.path}, row {number}: two columns are named {twice[0]}")
                    places = {column: there.index(name) for column, name in found.items()}
                    body = _body(self.path, rows, number, header, places)
                    tables.append(Table(above, header, {c: header[i] for c, i in places.items()}, body))
                    break
                above.append(header)
            if tables and not self.is_workbook:
                break
        if len(tables) > 1:
            raise WeakantError(f"{self.path} has several sheets with these columns; keep just one")
        if not tables:
            raise WeakantError(
                f"{self.path} has no column named {', '.join(nearest)}. "
                f"Its header should be: {','.join(needed)}"
            )
        return tables[0]

    @cached_property
    def _plain_head(self) -> list[set[str]]:
        return [{plain(cell) for cell in row} for row in self.head]

    def _readings(self) -> Iterator[Iterator[list[str]]]:
        return _sheets(self.path) if self.is_workbook else _dialects(self.path, self.text)


def check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise WeakantError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB for a label file")


def read_text(path: Path) -> str:
    check_size(path)
    matches = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1)
    match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)  # the best, UTF-8 first
    if match is None:
        raise WeakantError(f"{path} is not text that can be read; save it as CSV UTF-8 or .xlsx")
    return str(match)


def read_rows(path: Path, columns: Columns, required: Iterable[str]) -> list[Row]:
    """The rows below the header. `columns` gives, for each column, its other accepted names."""
    return Sheet(path).table({column: [column, *columns[column]] for column in columns}, required).rows


def read_headless(path: Path, columns: list[str]) -> list[Row]:
    """The rows of a text table that has no header. Its separator is the one that gives it these columns."""
    places = {column: place for place, column in enumerate(columns)}
    for rows in _dialects(path, read_text(path)):
        body = _body(path, rows, 0, columns, places)
        if any(all(row.cells.values()) for row in body):
            return body
    raise WeakantError(f"{path} has no row with all of: {','.join(columns)}")


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def escaped(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(text: str) -> str:
    return text.removeprefix("'") if _FORMULA.match(text) else text


def _unquoted(cell: str) -> str:
    """As it was before a spreadsheet saved it."""
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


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


def _dialects(path: Path, text: str) -> Iterator[Iterator[list[str]]]:
    """The file as each separator splits it. Only the right one shows a header."""
    csv.field_size_limit(MAX_BYTES)  # Label Studio puts all of a video's labels in one cell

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
