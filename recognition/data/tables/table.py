"""The cells of a CSV, which can be read as text or as numbers."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....errors import UsageError
from ....storage import PathLike
from .cells import (
    COMMA_DECIMAL,
    COMMA_THOUSANDS,
    POINT_THOUSANDS,
    is_number,
    proves_decimal_comma,
    proves_decimal_point,
    without_typography,
)
from .names import match_columns, normal_name


@dataclass(frozen=True)
class Table:
    """The cells of a CSV. `names` is empty if it has no header, and `lines` holds each row's line number."""

    path: PathLike
    names: list[str]
    rows: list[list[str]]
    lines: list[int]
    separator: str

    def find(self, names: Iterable[str]) -> list[int]:
        """Return the columns that have one of these names, in the order of the names."""
        return [column for name in names for column in self._columns_by_name.get(normal_name(name), [])]

    def require(self, names: Iterable[str]) -> list[int]:
        """Return the column of each name, or raise UsageError if there is not exactly one."""
        return match_columns(names, self.names, self.path)

    def cells(self, column: int) -> list[str]:
        """Return a column as it stands in the file."""
        return [row[column] for row in self.rows]

    def filled_cells(self, column: int, missing: Container[str] = ("",)) -> list[str]:
        """Return a column, or raise UsageError if a cell holds one of the `missing` marks."""
        cells = self.cells(column)
        for row, cell in enumerate(cells):
            if cell in missing:
                problem = f"is {cell}, which marks a missing value" if cell else "is empty"
                raise UsageError(f"{self.place(row, column)} {problem}")
        return cells

    def matrix(self, columns: Sequence[int]) -> np.ndarray:
        """Return some columns of every row as numbers."""
        return np.array([self.numbers(row, columns) for row in range(len(self.rows))])

    def numbers(self, row: int, columns: Sequence[int]) -> np.ndarray:
        """Return some cells of one row as numbers."""
        cells = [self.rows[row][column] for column in columns]
        # Most rows are spelled as programs write them, and NumPy reads those several times faster.
        if self._points_are_decimal and "_" not in "".join(cells):
            with suppress(ValueError):
                values = np.array(cells, float)
                if np.isfinite(values).all():
                    return values
        return np.array([self.number(row, column) for column in columns])

    def number(self, row: int, column: int) -> float:
        """Return a cell as a finite number. One that can be read in two ways is refused."""
        text = self._with_decimal_point(row, column)
        if is_number(text) and math.isfinite(float(text)):
            return float(text)
        cell = self.rows[row][column]
        problem = f"is not a number: {cell[:40]!r}" if cell else "is empty"
        raise UsageError(f"{self.place(row, column)} {problem}")

    def place(self, row: int, column: int) -> str:
        """Name a cell for an error message."""
        name = self.names[column] if self.names else f"column {column + 1}"
        return f"{self.path}, line {self.lines[row]}: {name}"

    def _with_decimal_point(self, row: int, column: int) -> str:
        """Respell a cell with a point as its decimal mark, and with no mark between thousands."""
        text = without_typography(self.rows[row][column])
        if "," in text:
            if self._decimal_mark == "," and COMMA_DECIMAL.fullmatch(text):
                return text.replace(".", "").replace(",", ".")
            if self._decimal_mark == "." and COMMA_THOUSANDS.fullmatch(text):
                return text.replace(",", "")
            if COMMA_DECIMAL.fullmatch(text):
                raise self._ambiguous(row, column, "comma")
        elif self._decimal_mark != "." and POINT_THOUSANDS.fullmatch(text):
            if self._decimal_mark == ",":
                return text.replace(".", "")
            if column in self._columns_with_doubtful_points:
                raise self._ambiguous(row, column, "point")
        return text

    def _ambiguous(self, row: int, column: int, mark: str) -> UsageError:
        return UsageError(
            f"{self.place(row, column)} has an ambiguous {mark} in {self.rows[row][column]}; "
            "save the file with commas between cells, decimal points, and no mark between thousands"
        )

    @cached_property
    def _columns_by_name(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, name in enumerate(self.names):
            columns[normal_name(name)].append(column)
        return columns

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The decimal mark that some cell proves. It is None if cells prove both, or neither."""
        comma = any(map(proves_decimal_comma, self._cells_holding(",")))
        point = any(map(proves_decimal_point, self._cells_holding(".")))
        if comma == point:
            return None
        return "," if comma else "."

    def _cells_holding(self, mark: str) -> Iterator[str]:
        return (cell for row in self.rows for cell in row if mark in cell)

    @cached_property
    def _points_are_decimal(self) -> bool:
        """Whether a point is a decimal mark in every column."""
        if self._decimal_mark is None:
            return not self._columns_with_doubtful_points
        return self._decimal_mark == "."

    @cached_property
    def _columns_with_doubtful_points(self) -> set[int]:
        """The columns in which 1.200 could mean 1200, if no cell proves the decimal mark."""
        columns = range(len(self.rows[0]))
        if self.separator == ",":
            return set()
        if self.separator == ";":  # the separator of countries that write decimal commas
            return set(columns)
        # A program that writes three decimals always writes them, so 950 beside 1.200 suggests thousands.
        return {column for column in columns if any(map(str.isdecimal, self.cells(column)))}
