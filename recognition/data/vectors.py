"""How a model of real-valued vectors rounds them to integers."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import UNSET, Meta, UnsetType
from numpy.typing import ArrayLike

from ...errors import UsageError
from ...protocol.plan.node import Public
from ...text import some
from .coding import MAX_COLUMNS, Categories, Coding, Column, PerColumn, numbered_titles
from .queries import Encoded, Name, Query, Real, Step, narrow
from .ranges import public_range, round_step
from .rows import as_cells, as_rows, read_vectors, select_columns
from .tables import MISSING, SPREADSHEETS, SUFFIXES, Table, read_table

BLOCK_VALUES = 1 << 22
FINEST_LEVELS = 1 << 19
"""Trees use this many levels. The difference of two such numbers just fits 20 bits."""


class Vectors(Public, frozen=True, dict=True, tag="vectors"):
    """These settings tell a client how to round a row of real values to integers, which are called levels.

    Value j becomes round((x − low[j]) / step[j]), which must lie in 0 to levels − 1. The values listed in
    `clipped` may lie outside, and are then taken as the nearest level.

    The values are the row's columns, unless a `coding` makes them from a row with categories or missing
    values. They then begin with the numbers, and end with flags of 0 or 1.

    A `taper` makes the levels widen away from the middle one. With a taper t, a number that is n steps from
    the middle goes t·asinh(n / t) levels from it, and the last level stands for everything beyond. This keeps
    the order of the numbers but not their distances, so it suits trees.
    """

    low: Annotated[tuple[Real, ...], PerColumn]
    step: Annotated[tuple[Step, ...], PerColumn]
    levels: Annotated[int, Meta(ge=2, le=FINEST_LEVELS)]
    columns: Annotated[tuple[Name, ...], PerColumn] = ()
    clipped: Annotated[tuple[Column, ...], PerColumn] | UnsetType = UNSET
    coding: Coding | UnsetType = UNSET
    taper: Annotated[tuple[Step, ...], PerColumn] | UnsetType = UNSET

    @staticmethod
    def covering(
        samples: np.ndarray,
        levels: int,
        columns: tuple[str, ...] = (),
        *,
        limits: tuple[float, float] | None = None,
        one_step: bool = False,
        round_steps: bool = False,
        tails: bool = False,
        margin: float = 1,
    ) -> "Vectors":
        """Choose the rounding for these samples, over `limits` or else over their `public_range`.

        With `one_step`, every column has the widest one's step, so that distances keep their shape.
        With `round_steps`, short decimals are exact, so that equal distances stay equal.
        `tails` and `margin` are passed to `public_range`.
        """
        width, top = samples.shape[1], levels - 1
        if width > MAX_COLUMNS:
            raise UsageError(f"the vectors have {width:,} values; the limit is {MAX_COLUMNS:,}")
        if limits:
            least, greatest = limits
            return Vectors((float(least),) * width, ((greatest - least) / top,) * width, levels, columns)

        least, greatest = public_range(samples, margin, tails=tails)
        step = (greatest - least) / top
        if one_step:
            step = np.full(width, step.max())
        if round_steps:
            step = round_step(step)
        low = (least + greatest - step * top) / 2  # a widened step keeps the middle of the range in place
        if round_steps:
            low = np.rint(low / step) * step
        has_far_values = (samples.min(axis=0) < low) | (samples.max(axis=0) > low + step * top)
        clipped = tuple(np.flatnonzero(has_far_values).tolist())
        return Vectors(tuple(low.tolist()), tuple(step.tolist()), levels, columns, clipped or UNSET)

    @property
    def length(self) -> int:
        """The number of values in a vector. Reading it raises UsageError if the fields disagree on that."""
        length = len(self.low)
        if (
            len(self.step) != length
            or (self.coding and self.coding.length != length)
            or (self.columns and len(self.columns) != self._width)
            or (self.taper and len(self.taper) != self._number_count)
            or any(position >= length for position in self._clipped)
        ):
            raise UsageError("the card's ranges and columns differ in number")
        return length

    def unrounded(self, rows: np.ndarray) -> np.ndarray:
        """Return rows of values measured in levels, before they are rounded or clipped."""
        if rows.shape[1] != self.length:
            raise UsageError(f"the model takes {self.length} values, not {rows.shape[1]}")
        low, step = self._low_and_step
        with np.errstate(over="ignore"):
            levels = (rows - low) / step
        if self.taper:
            numbers = slice(self._number_count)
            levels[:, numbers] = self._tapered(levels[:, numbers], np.array(self.taper))
        return levels

    def level_of(self, numbers: np.ndarray, position: int) -> np.ndarray:
        """Return the unrounded levels that some numbers would have at one position in the vector."""
        levels = (numbers - self.low[position]) / self.step[position]
        if self.taper and position < self._number_count:
            return self._tapered(levels, self.taper[position])
        return levels

    def rounded(self, rows: np.ndarray) -> np.ndarray:
        """Return rows of values as the integers that a client sends."""
        size = max(BLOCK_VALUES // rows.shape[1], 1)  # blocks keep the copies in floating point small
        blocks = [self._rounded_block(rows[start : start + size]) for start in range(0, len(rows), size)]
        return np.concatenate(blocks)

    def values(self, source: Any) -> np.ndarray:
        """Return the values of a source's rows in the model's order. Named cells are matched by name."""
        return self._values_of(self._codes(source))

    def encode(self, source: Any, eyes: ArrayLike | None = None) -> Encoded:
        """Encode one vector: numbers, a pandas row, a mapping from column names, or a file with one row."""
        if isinstance(source, str | os.PathLike):
            return self._encode_file(Path(source))
        codes = self._codes(source)
        if len(codes) > 1:
            raise UsageError(f"the model takes one vector at a time, not an array of shape {codes.shape}")
        vector = self._rounded_block(self._values_of(codes))[0]
        return Encoded(vector, "; ".join(self._notes(codes, vector)))

    def queries(self, path: Path, name: str) -> Iterator[Query]:
        """Yield a query for each row of a CSV or a .npy. A bad row gives a query with an error."""
        count, read_row = self._open_rows(path)
        for row in range(count):
            place = {"row": row + 1}
            try:
                encoded = self.encode(read_row(row))
            except UsageError as error:
                yield Query.failed(name, error, place)
            else:
                yield Query(name, encoded.vector, encoded.note, place=place)

    def column_name(self, position: int | np.integer) -> str:
        """Name, for a message, the column that the number at this position in the vector comes from."""
        column = self.coding.numeric[position] if self.coding else int(position)
        return self._titles[column]

    @property
    def _width(self) -> int:
        """The number of columns in a row."""
        return self.coding.width if self.coding else len(self.low)

    @property
    def _number_count(self) -> int:
        """The number of values that are not flags."""
        return len(self.coding.numeric) if self.coding else len(self.low)

    @property
    def _categories(self) -> tuple[Categories, ...]:
        return self.coding.categories if self.coding else ()

    @cached_property
    def _titles(self) -> Sequence[str]:
        return self.columns or numbered_titles(self._width)

    @cached_property
    def _low_and_step(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.low), np.array(self.step)

    @cached_property
    def _clipped(self) -> list[int]:
        return [] if self.clipped is UNSET else list(self.clipped)

    def _codes(self, source: Any) -> np.ndarray:
        """Read a source's rows as the coding's codes. Without a coding, those are the numbers themselves."""
        cells = select_columns(source, self.columns)
        return self.coding.codes(as_cells(cells), self._titles) if self.coding else as_rows(cells)

    def _values_of(self, codes: np.ndarray) -> np.ndarray:
        return self.coding.values(codes) if self.coding else codes

    def _tapered(self, levels: np.ndarray, taper: np.ndarray | float) -> np.ndarray:
        middle = self.levels // 2
        return (middle + taper * np.arcsinh((levels - middle) / taper)).clip(0, self.levels - 1)

    def _rounded_block(self, rows: np.ndarray) -> np.ndarray:
        levels, top = np.rint(self.unrounded(rows)), self.levels - 1
        not_finite = ~np.isfinite(rows).all(axis=0)
        if not_finite.any():
            raise UsageError(f"{self.column_name(not_finite.argmax())} is missing or infinite")
        if self._clipped:
            levels[:, self._clipped] = levels[:, self._clipped].clip(0, top)
        outside = ((levels < 0) | (levels > top)).any(axis=0)
        if outside.any():
            position = outside.argmax()
            low, high = self.low[position], self.low[position] + self.step[position] * top
            name = self.column_name(position)
            raise UsageError(f"{name} lies outside the model's range, {low:g} to {high:g}")
        return narrow(levels)

    def _notes(self, codes: np.ndarray, vector: np.ndarray) -> Iterator[str]:
        """Yield what the user should know of how one row of codes became a vector."""
        if self._clipped:
            exact = self.unrounded(self._values_of(codes))[0]
            moved = [self.column_name(position) for position in np.flatnonzero(abs(exact - vector) > 1)]
            if moved:
                yield f"took {some(moved)} as the end of the model's range"
        for categories in self._categories:
            if categories.names and codes[0, categories.column] == categories.other_code:
                yield f"{self._titles[categories.column]} is none of the model's categories"

    def _encode_file(self, path: Path) -> Encoded:
        count, read_row = self._open_rows(path)
        if count > 1:
            raise UsageError(f"{path} holds more than one vector")
        return self.encode(read_row(0))

    def _open_rows(self, path: Path) -> tuple[int, Callable[[int], Any]]:
        """Return the number of rows in a CSV or a .npy, and a function that reads one of them."""
        if path.suffix.lower() not in (*SUFFIXES, *SPREADSHEETS):
            rows = read_vectors(path)
            return len(rows), lambda row: rows[row]
        table = read_table(path, self.columns)
        if not self.columns and self._holds_a_category(table.names):
            raise UsageError(f"{path} begins with a row that reads as a header; put a row of names on top")
        by_name = self.columns and table.names
        columns = table.require(self.columns) if by_name else range(len(table.rows[0]))
        return len(table.rows), lambda row: self._table_row(table, row, columns)

    def _table_row(self, table: Table, row: int, columns: Sequence[int]) -> Any:
        """Read a table's row. Categories and the marks of missing values stay text, for the coding."""
        if not self.coding:
            return table.numbers(row, columns)
        cells: list[Any] = [table.rows[row][column] for column in columns]
        if len(cells) == self.coding.width:  # the coding refuses any other row
            for position in self.coding.numeric:
                if cells[position] not in MISSING:
                    cells[position] = table.number(row, columns[position])
        return cells

    def _holds_a_category(self, cells: list[str]) -> bool:
        """Say whether a row has one of the model's categories in that category's column."""
        present = [categories for categories in self._categories if categories.column < len(cells)]
        return any(cells[categories.column] in categories.names for categories in present)
