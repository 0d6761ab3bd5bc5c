"""CSV files as spreadsheets save them: any common separator, a title, empty rows, decimal commas."""

import csv
import io
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import mode

import numpy as np

from ...errors import UsageError
from ...storage import PathLike, read_bytes, reading

SUFFIXES = (".csv", ".tsv", ".txt")
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
# A table has too few words to tell all code pages apart, so these are Unicode's and Excel's Western one.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
MISSING = frozenset(["", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "?"])
"""What programs write in place of a value."""
MAX_CELL = 1 << 26
OPENING_ROWS = 50
TYPOGRAPHY = str.maketrans("−", "-", "\u00a0\u202f")  # a true minus sign; spaces between thousands
COMMA_DECIMAL = re.compile(r"[-+]?(\d*|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?")
COMMA_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
POINT_DECIMAL = re.compile(r"[-+]?[\d,]*\.\d+([eE][-+]?\d+)?")
POINT_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+")
NUMERIC = re.compile(r"[-+−]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?")


def key(name: str) -> str:
    """Return a column's name in one form, whatever its letter case and spacing."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def match_columns(wanted: Iterable[str], names: Iterable[str], owner: PathLike) -> list[int]:
    """Return the position among `names` of each wanted name, which must be there exactly once."""
    exact, alike = defaultdict(list), defaultdict(list)
    for column, name in enumerate(names):
        exact[name].append(column)
        alike[key(name)].append(column)
    columns = []
    for name in wanted:
        found = exact[name] or alike[key(name)]
        if len(found) != 1:
            raise UsageError(f"{owner} has {'two columns' if found else 'no column'} named {name}")
        columns += found
    return columns


@dataclass(frozen=True)
class Table:
    """The cells of a CSV. `names` is empty if it has no header, and `lines` holds each row's line number."""

    path: PathLike
    names: list[str]
    rows: list[list[str]]
    lines: list[int]
    separator: str

    def named(self, names: Iterable[str]) -> list[int]:
        """Return the columns that have one of these names, in the order of the names."""
        return [column for name in names for column in self._columns.get(key(name), [])]

    def require(self, names: Iterable[str]) -> list[int]:
        """Return the one column of each name."""
        return match_columns(names, self.names, self.path)

    def cells(self, column: int) -> list[str]:
        """Return a column as it stands in the file."""
        return [row[column] for row in self.rows]

    def texts(self, column: int, missing: Iterable[str] = ("",)) -> list[str]:
        """Return a column in which no cell may be one of the `missing` marks."""
        cells = self.cells(column)
        for row, cell in enumerate(cells):
            if cell in missing:
                problem = f"is {cell}, which marks a missing value" if cell else "is empty"
                raise UsageError(f"{self.place(row, column)} {problem}")
        return cells

    def numbers(self, row: int, columns: Iterable[int]) -> np.ndarray:
        """Return some cells of one row as numbers."""
        return np.array([self.number(row, column) for column in columns])

    def number(self, row: int, column: int) -> float:
        """Return a cell as a finite number. One that can be read in two ways is refused."""
        cell = self.rows[row][column]
        text = cell if cell.isascii() else cell.translate(TYPOGRAPHY)
        if "," in text:
            if self._decimal_mark == "," and COMMA_DECIMAL.fullmatch(text):
                text = text.replace(".", "").replace(",", ".")
            elif self._decimal_mark == "." and COMMA_THOUSANDS.fullmatch(text):
                text = text.replace(",", "")
            elif COMMA_DECIMAL.fullmatch(text):
                raise self._ambiguous(row, column, "comma")
        elif self._decimal_mark != "." and POINT_THOUSANDS.fullmatch(text):
            if self._decimal_mark == ",":
                text = text.replace(".", "")
            elif column in self._may_group_with_points:
                raise self._ambiguous(row, column, "point")
        if not is_number(text) or not math.isfinite(value := float(text)):
            problem = f"is not a number: {cell[:40]!r}" if cell else "is empty"
            raise UsageError(f"{self.place(row, column)} {problem}")
        return value

    def place(self, row: int, column: int) -> str:
        """Name a cell for an error message."""
        name = self.names[column] if self.names else f"column {column + 1}"
        return f"{self.path}, line {self.lines[row]}: {name}"

    def _ambiguous(self, row: int, column: int, mark: str) -> UsageError:
        return UsageError(
            f"{self.place(row, column)} has an ambiguous {mark} in {self.rows[row][column]}; "
            "save the file with commas between cells, decimal points, and no mark between thousands"
        )

    @cached_property
    def _columns(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, name in enumerate(self.names):
            columns[key(name)].append(column)
        return columns

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that some cell proves, as 0,5 does and 1,500 does not; None if both or neither."""

        def proved(mark: str, decimal: re.Pattern[str], thousands: re.Pattern[str]) -> bool:
            cells = (cell.translate(TYPOGRAPHY) for row in self.rows for cell in row if mark in cell)
            return any(decimal.fullmatch(cell) and not thousands.fullmatch(cell) for cell in cells)

        comma, point = (
            proved(",", COMMA_DECIMAL, COMMA_THOUSANDS),
            proved(".", POINT_DECIMAL, POINT_THOUSANDS),
        )
        if comma == point:
            return None
        return "," if comma else "."

    @cached_property
    def _may_group_with_points(self) -> set[int]:
        """The columns in which 1.200 could mean 1200.

        Semicolons part the cells where a comma is the decimal mark. Elsewhere the sign is a whole number in
        the same column, since a program that writes three decimals writes them always.
        """
        columns = range(len(self.rows[0]))
        if self.separator == ";":
            return set(columns)
        if self.separator == ",":
            return set()
        return {column for column in columns if any(map(str.isdecimal, self.cells(column)))}


def looks_numeric(text: str) -> bool:
    """Say whether a cell is a number in some country's spelling."""
    return bool(NUMERIC.fullmatch(text))


def is_number(text: str) -> bool:
    """Say whether a cell is a number as programs write them."""
    try:
        float(text)
    except ValueError:
        return False
    return "_" not in text


def read_table(path: PathLike, known: Iterable[str] = ()) -> Table:
    """Read a CSV. Names that the caller expects, `known`, help to find the separator and the header."""
    text, known = _read_text(path), set(map(key, known))
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    with reading(path):
        separator = max(",;\t|", key=lambda mark: _separator_fit(text, mark, known))
        rows = dict(_rows(text, separator))
    if not rows:
        raise UsageError(f"{path} is empty")
    header_line = _header_line(path, dict(islice(rows.items(), OPENING_ROWS)), known)
    header = rows[header_line] if header_line else []
    first = header_line or next((line for line, cells in rows.items() if not _is_title(cells)), min(rows))
    rows = {line: cells for line, cells in rows.items() if line >= first and cells != header}
    if not rows:
        raise UsageError(f"{path} has no rows under its header")
    width = len(header) or max(len(rows[first]), mode(map(len, rows.values())))
    for line, cells in rows.items():
        if any(cells[width:]):
            raise UsageError(f"{path}, line {line} has more cells than line {first}")
        cells += [""] * (width - len(cells))

    if header:
        columns = [column for column, name in enumerate(header) if name]  # others are an index or a margin
    else:
        used = [column for column in range(width) if any(cells[column] for cells in rows.values())]
        columns = range(used[0], used[-1] + 1)
    body = [[cells[column] for column in columns] for cells in rows.values()]
    return Table(path, [name for name in header if name], body, list(rows), separator if width > 1 else ",")


def _read_text(path: PathLike) -> str:
    import chardet

    data = read_bytes(path)
    if Path(path).suffix.lower() in SPREADSHEETS or b"xl/workbook" in data[-(1 << 16) :]:
        raise UsageError(f"{path} is a spreadsheet's workbook (.xlsx or the like); save the sheet as CSV")
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise UsageError(f"{path} is not text; if it is a table, save it as CSV")
    with reading(path):
        return data.decode(encoding)


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield reader.line_num, cells


def _separator_fit(text: str, separator: str, known: set[str]) -> tuple[bool, int, bool]:
    """Best is the separator that bares a known name, then the one that splits most rows alike."""
    rows = [cells for _, cells in islice(_rows(text[: 1 << 20], separator), OPENING_ROWS) if len(cells) > 1]
    alike = max(Counter(map(len, rows)).values(), default=0)
    return any(_names_known(cells, known) for cells in rows), alike, separator != ","


def _header_line(path: PathLike, rows: dict[int, list[str]], known: set[str]) -> int | None:
    """Return the line of the first full row that has a known name, or else that is made of words."""
    filled = {line: sum(map(bool, cells)) for line, cells in rows.items()}
    usual = max(Counter(filled.values()).items(), key=lambda item: item[::-1])[0]
    # pandas and R leave the cell above their index empty.
    full = [line for line, cells in rows.items() if filled[line] >= (usual if cells[0] else usual - 1)]
    for line in *full, *(line for line in rows if filled[line] > 1):
        if _names_known(rows[line], known):
            return line

    line, *later = full
    top = [cell for cell in rows[line] if cell]
    if any(not _is_title(rows[earlier]) for earlier in rows if earlier < line and filled[earlier] > 1):
        return None
    if len(top) > 2 and later and top == [str(n) for n in range(len(top))]:
        # pandas writes 0, 1, 2, … over columns with no names, and a point in every float.
        if all("." in cell for cell in rows[later[0]][-len(top) :]):
            return line
        if len(top) > 3:
            raise UsageError(f"{path}, line {line} may be a header or a row; put a row of names on top")
    return line if _is_title(top) else None


def _names_known(cells: list[str], known: set[str]) -> bool:
    """Names that are numbers could be a row's values, so they count only when all of them are there."""
    words = (key(cell) for cell in cells if not looks_numeric(cell))
    return bool(known) and (not known.isdisjoint(words) or (len(cells) >= len(known) and known <= set(cells)))


def _is_title(cells: list[str]) -> bool:
    """Say whether a row is a title or a header, which begins with words and is not mostly numbers."""
    values = [cell for cell in cells if cell not in MISSING]
    words = [cell for cell in values if not looks_numeric(cell) and not is_number(cell)]
    if len(values) < len(cells) and values and values[0] in words:
        return 2 * len(words) >= len(values)
    return 2 * len(words) > len(values)
