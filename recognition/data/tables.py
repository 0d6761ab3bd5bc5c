"""CSV files as spreadsheets save them: any common separator, a title, empty rows, decimal commas."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from ...errors import UsageError
from ...storage import PathLike, read_bytes

SUFFIXES = (".csv", ".tsv", ".txt")
TYPOGRAPHY = str.maketrans("−", "-", "\u00a0\u202f")  # a true minus sign; spaces between thousands
COMMA_DECIMAL = re.compile(r"[-+]?(\d*|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?")
COMMA_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
POINT_DECIMAL = re.compile(r"[-+]?[\d,]*\.\d+([eE][-+]?\d+)?")
POINT_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+")


def key(name: str) -> str:
    """A column's name, whatever its letter case and spacing."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


@dataclass(frozen=True)
class Table:
    """`names` is empty if the file has no header. `lines` holds each row's line number."""

    path: PathLike
    names: list[str]
    rows: list[list[str]]
    lines: list[int]

    def find(self, names: Iterable[str]) -> int | None:
        """The column of the first of these names that the table has."""
        keys = [key(name) for name in self.names]
        for name in map(key, names):
            if keys.count(name) > 1:
                raise UsageError(f"{self.path} has two columns named {name}")
            if name in keys:
                return keys.index(name)
        return None

    def require(self, name: str) -> int:
        column = self.find([name])
        if column is None:
            raise UsageError(f"{self.path} has no column named {name}")
        return column

    def texts(self, column: int) -> list[str]:
        for row, cells in enumerate(self.rows):
            if not cells[column]:
                raise UsageError(f"{self._place(row, column)} is empty")
        return [cells[column] for cells in self.rows]

    def numbers(self, row: int, columns: Iterable[int]) -> np.ndarray:
        return np.array([self.number(row, column) for column in columns])

    def number(self, row: int, column: int) -> float:
        cell = text = self.rows[row][column].translate(TYPOGRAPHY)
        if self._decimal_mark == "," and (COMMA_DECIMAL.fullmatch(cell) or POINT_THOUSANDS.fullmatch(cell)):
            text = cell.replace(".", "").replace(",", ".")
        elif "," in cell and COMMA_THOUSANDS.fullmatch(cell) and self._decimal_mark == ".":
            text = cell.replace(",", "")
        elif "," in cell and COMMA_DECIMAL.fullmatch(cell):
            raise UsageError(f"{self._place(row, column)} has an ambiguous comma; use decimal points")
        if not is_number(text) or not np.isfinite(value := float(text)):
            raise UsageError(f"{self._place(row, column)} is not a number: {cell[:40]!r}")
        return value

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that some cell proves, as 0,5 does and 1,500 does not; None if both or neither."""
        marks = ((",", COMMA_DECIMAL, COMMA_THOUSANDS), (".", POINT_DECIMAL, POINT_THOUSANDS))
        proved = [
            mark
            for mark, decimal, thousands in marks
            if any(
                mark in c and decimal.fullmatch(c) and not thousands.fullmatch(c)
                for r in self.rows
                for c in r
            )
        ]
        return proved[0] if len(proved) == 1 else None

    def _place(self, row: int, column: int) -> str:
        name = self.names[column] if self.names else f"column {column + 1}"
        return f"{self.path}, line {self.lines[row]}: {name}"


def looks_numeric(text: str) -> bool:
    return bool(re.fullmatch(r"[-+−]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?", text))


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return "_" not in text


def read_table(path: PathLike, known: Iterable[str] = ()) -> Table:
    """The header is the first row with a `known` name, or else the first that is as full as most."""
    data, known = read_bytes(path), set(map(key, known))
    try:
        text = data.decode(json.detect_encoding(data))
        separator = max(",;\t|", key=lambda mark: _fit(text, mark, known))
        rows = dict(_rows(text, separator))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; if it is a table, save it as CSV UTF-8") from None
    except csv.Error as error:
        raise UsageError(f"{path} is not a CSV file: {error}") from None
    if not rows:
        raise UsageError(f"{path} is empty")
    first = _first_line(dict(islice(rows.items(), 50)), known)
    top = rows[first]
    headed = bool(known & set(map(key, top))) or _is_header(top)
    # A column with no name is an index or a margin.
    columns = [column for column, cell in enumerate(top) if cell or not headed]
    rows = {line: cells for line, cells in rows.items() if line >= first and not (headed and cells == top)}
    if not headed:
        columns = [
            column for column in columns if any(any(row[column : column + 1]) for row in rows.values())
        ]
    if not rows:
        raise UsageError(f"{path} has no rows under its header")
    for line, cells in rows.items():
        if any(cells[len(top) :]):
            raise UsageError(f"{path}, line {line} has more cells than line {first}")
        cells += [""] * (len(top) - len(cells))
    names = [top[column] for column in columns] if headed else []
    return Table(path, names, [[cells[column] for column in columns] for cells in rows.values()], list(rows))


def _is_header(cells: list[str]) -> bool:
    """Mostly words, or the 0, 1, 2, … that pandas writes over columns with no names."""
    cells = [cell for cell in cells if cell]
    numbered = len(cells) > 3 and cells == [str(n) for n in range(len(cells))]
    return numbered or 2 * sum(map(looks_numeric, cells)) < len(cells)


def _rows(text: str, separator: str) -> Iterable[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield reader.line_num, cells


def _fit(text: str, separator: str, known: set[str]) -> tuple[bool, int, bool]:
    """Best is the separator that bares a known name, then the one that splits most rows alike."""
    rows = [cells for _, cells in islice(_rows(text[: 1 << 20], separator), 50) if len(cells) > 1]
    alike = max(Counter(map(len, rows)).values(), default=0)
    return any(key(cell) in known for cells in rows for cell in cells[:20]), alike, separator != ","


def _first_line(rows: dict[int, list[str]], known: set[str]) -> int:
    filled = {line: sum(map(bool, cells)) for line, cells in rows.items()}
    usual = max(Counter(filled.values()).items(), key=lambda item: item[::-1])[0]
    named = [
        line for line, cells in rows.items() if filled[line] >= min(2, usual) and known & set(map(key, cells))
    ]
    return (named or [line for line in rows if filled[line] >= usual - (not rows[line][0])])[0]
