"""Turning a file into a Table: finding its separator, its header and its margins."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple, TextIO

from ....errors import UsageError
from ....storage import PathLike, read_bytes, reading
from .header import Row, find_header, has_expected_name, is_mostly_words
from .names import normal_name
from .table import Table

SUFFIXES = (".csv", ".tsv", ".txt")
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
SEPARATORS = ",;\t|"
# A table has too few words to tell all code pages apart, so these are Unicode's and Excel's Western one.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
MAX_CELL = 1 << 26
# The separator and the header are looked for in this much of the file.
OPENING_ROWS = 50
OPENING_CHARACTERS = 1 << 20


class _SeparatorFit(NamedTuple):
    """The evidence for a separator, strongest first, so that the greatest tuple is the best fit."""

    reveals_expected_name: bool
    rows_of_equal_width: int
    is_not_comma: bool  # commas also occur inside numbers, so they lose a tie


def open_text(path: PathLike) -> TextIO:
    """Read a file in any of the `ENCODINGS`, and return a stream that decodes it."""
    import chardet

    data = read_bytes(path)
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise UsageError(f"{path} is not text; if it is a spreadsheet's workbook, save the sheet as CSV")
    return io.TextIOWrapper(io.BytesIO(data), encoding, newline="")


def read_table(path: PathLike, expected_names: Iterable[str] = ()) -> Table:
    """Read a CSV. The column names that the caller expects help to find the separator and the header."""
    if Path(path).suffix.lower() in SPREADSHEETS:
        raise UsageError(f"{path} is a spreadsheet's workbook (.xlsx or the like); save the sheet as CSV")
    expected = set(map(normal_name, expected_names))
    separator, rows = _parse(path, expected)
    if not rows:
        raise UsageError(f"{path} is empty")

    header = find_header(path, rows[:OPENING_ROWS], expected)
    if header:
        # A header is repeated where files were joined end to end.
        body = [row for row in rows if row.line > header.line and row.cells != header.cells]
        if not body:
            raise UsageError(f"{path} has no rows under its header")
        width = len(header.cells)
        _pad_rows(path, body, width, header.line)
        # A column with no name is a margin, or the index that pandas and R write.
        columns = [column for column, name in enumerate(header.cells) if name]
        names = [header.cells[column] for column in columns]
    else:
        body = _below_titles(rows)
        width = max(len(body[0].cells), mode(len(row.cells) for row in body))
        _pad_rows(path, body, width, body[0].line)
        columns, names = _columns_inside_margins(body, width), []

    cells = [row.cells for row in body]
    if len(columns) < width:
        cells = [[row[column] for column in columns] for row in cells]
    return Table(path, names, cells, [row.line for row in body], separator if width > 1 else ",")


def _parse(path: PathLike, expected: set[str]) -> tuple[str, list[Row]]:
    """Return a file's separator and its rows."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    with reading(path), open_text(path) as text:
        opening = text.read(OPENING_CHARACTERS)
        text.seek(0)
        separator = max(SEPARATORS, key=lambda separator: _separator_fit(opening, separator, expected))
        return separator, list(_rows(text, separator))


def _rows(text: TextIO, separator: str) -> Iterator[Row]:
    """Yield the rows that are not empty, without the spaces around their cells."""
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = list(map(str.strip, row))
        if any(cells):
            yield Row(reader.line_num, cells)


def _separator_fit(opening: str, separator: str, expected: set[str]) -> _SeparatorFit:
    rows = islice(_rows(io.StringIO(opening, newline=""), separator), OPENING_ROWS)
    split_rows = [row.cells for row in rows if len(row.cells) > 1]
    widths = Counter(map(len, split_rows))
    return _SeparatorFit(
        reveals_expected_name=any(has_expected_name(cells, expected) for cells in split_rows),
        rows_of_equal_width=max(widths.values(), default=0),
        is_not_comma=separator != ",",
    )


def _below_titles(rows: list[Row]) -> list[Row]:
    """Drop the rows of words at the top of a table that has no header, unless all its rows are words."""
    for start, row in enumerate(rows):
        if not is_mostly_words(row.cells):
            return rows[start:]
    return rows


def _pad_rows(path: PathLike, rows: list[Row], width: int, first_line: int) -> None:
    """Give every row `width` cells, in place. A row that has values beyond them is refused."""
    for line, cells in rows:
        if any(cells[width:]):
            raise UsageError(f"{path}, line {line} has more cells than line {first_line}")
        del cells[width:]
        cells.extend([""] * (width - len(cells)))


def _columns_inside_margins(rows: list[Row], width: int) -> Sequence[int]:
    """Return the columns from the first that holds a value to the last."""
    filled = [column for column in range(width) if any(row.cells[column] for row in rows)]
    return range(filled[0], filled[-1] + 1)
