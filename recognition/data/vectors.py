"""How a model of real-valued vectors rounds them to integers."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import UNSET, Meta, UnsetType
from numpy.typing import ArrayLike

from ...errors import UsageError
from ...protocol.plan.node import Public
from ...storage import PathLike, reading
from ...text import some
from .coding import MAX_COLUMNS, Coding, Column, Columns
from .dataset import column_names, dense
from .queries import Encoded, Name, Query, Real, Step, narrow
from .ranges import public_range, round_step
from .tables import MISSING, SPREADSHEETS, SUFFIXES, Table, match_columns, read_table

BLOCK_VALUES = 1 << 22
FINEST_LEVELS = 1 << 19
"""The levels for trees. The difference of two such numbers just fits 20 bits."""


class Vectors(Public, frozen=True, dict=True, tag="vectors"):
    """Value j becomes round((x − low[j]) / step[j]), which must lie in 0 to levels − 1.

    The values listed in `clipped` may lie far out, and are then taken as the nearest level. They are the
    row's columns, unless a `coding` makes them from a row with categories or missing values.

    With a `taper` t for each number, one that is n steps from the middle level goes t·asinh(n / t) from it,
    so that levels widen outwards, and the last level stands for everything beyond. This keeps order alone.
    """

    low: Annotated[tuple[Real, ...], Columns]
    step: Annotated[tuple[Step, ...], Columns]
    levels: Annotated[int, Meta(ge=2, le=FINEST_LEVELS)]
    columns: Annotated[tuple[Name, ...], Columns] = ()
    clipped: Annotated[tuple[Column, ...], Columns] | UnsetType = UNSET
    coding: Coding | UnsetType = UNSET
    taper: Annotated[tuple[Step, ...], Columns] | UnsetType = UNSET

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
    ) -> "Vectors":
        """Choose the rounding for these samples, over `limits` or else over their `public_range`.

        With `one_step`, every column has the widest one's step, so that distances keep their shape.
        With `round_steps`, short decimals are exact, so that equal distances stay equal.
        """
        if samples.shape[1] > MAX_COLUMNS:
            raise UsageError(f"the vectors have {samples.shape[1]:,} values; the limit is {MAX_COLUMNS:,}")
        if limits:
            step = (limits[1] - limits[0]) / (levels - 1)
            return Vectors(
                (float(limits[0]),) * samples.shape[1], (step,) * samples.shape[1], levels, columns
            )
        low, high = public_range(samples, tails=tails)
        step = (np.full_like(low, (high - low).max()) if one_step else high - low) / (levels - 1)
        step = round_step(step) if round_steps else step
        low = (low + high - step * (levels - 1)) / 2
        low = np.rint(low / step) * step if round_steps else low
        beyond = (samples.min(axis=0) < low) | (samples.max(axis=0) > low + step * (levels - 1))
        clipped = tuple(np.flatnonzero(beyond).tolist()) or UNSET
        return Vectors(tuple(low.tolist()), tuple(step.tolist()), levels, columns, clipped)

    @property
    def length(self) -> int:
        """The number of values in a vector."""
        count = len(self.low)
        width, length = (self.coding.width, self.coding.length) if self.coding else (count, count)
        if (
            not len(self.step) == length == count
            or len(self.columns) not in (0, width)
            or (self.taper and len(self.taper) != self._numbers)
            or max(self._clipped, default=-1) >= count
        ):
            raise UsageError("the card's ranges and columns differ in number")
        return count

    def unrounded(self, rows: np.ndarray) -> np.ndarray:
        """Return the rows measured in levels, with their fractions, and with far values where they are."""
        if rows.shape[1] != self.length:
            raise UsageError(f"the model takes {self.length} values, not {rows.shape[1]}")
        low, step = self._grid
        with np.errstate(over="ignore"):
            steps = (rows - low) / step
        if self.taper:
            steps[:, : self._numbers] = self._tapered(steps[:, : self._numbers], np.array(self.taper))
        return steps

    def level_of(self, numbers: np.ndarray, position: int) -> np.ndarray:
        """Return the levels, with their fractions, that numbers would have at one position in the vector."""
        steps = (numbers - self.low[position]) / self.step[position]
        return (
            self._tapered(steps, self.taper[position]) if self.taper and position < self._numbers else steps
        )

    def rounded(self, rows: np.ndarray) -> np.ndarray:
        """Return the rows as the integers that a client sends."""
        size = max(BLOCK_VALUES // rows.shape[1], 1)
        return np.concatenate(
            [self._rounded(rows[start : start + size]) for start in range(0, len(rows), size)]
        )

    def arranged(self, source: Any) -> np.ndarray:
        """Return the values of a source's rows in the model's order. Named cells are matched by name."""
        codes = self._codes(source)
        return self.coding.values(codes) if self.coding else codes

    def encode(self, source: Any, eyes: ArrayLike | None = None) -> Encoded:
        """Encode one vector: numbers, a pandas row, a mapping from column names, or a file with one row."""
        if isinstance(source, str | os.PathLike):
            queries = self.queries(Path(source), str(source), None)
            first = next(queries)
            if first.vector is None or next(queries, None):
                raise UsageError(first.error or f"{source} holds more than one vector")
            return Encoded(first.vector, first.note)
        rows = self._codes(source)
        if len(rows) > 1:
            raise UsageError(f"the model takes one vector at a time, not an array of shape {rows.shape}")
        return self._encoded(rows[0])

    def queries(self, path: Path, name: str, window: int | None) -> Iterator[Query]:
        """Yield a query for each row of a CSV or a .npy."""
        if path.suffix.lower() in (*SUFFIXES, *SPREADSHEETS):
            table = read_table(path, self.columns)
            columns = (
                table.require(self.columns) if self.columns and table.names else range(len(table.rows[0]))
            )
            count, read = len(table.rows), partial(self._cells, table, columns)
            if not self.columns and any(self._is_category(*cell) for cell in enumerate(table.names)):
                raise UsageError(
                    f"{path} begins with a row that reads as a header; put a row of names on top"
                )
        else:
            rows = read_vectors(path)
            count, read = len(rows), rows.__getitem__
        for row in range(count):
            try:
                encoded = self._encoded(self._codes(read(row))[0])
            except UsageError as error:
                yield Query(name, error=str(error), place={"row": row + 1})
            else:
                yield Query(name, encoded.vector, encoded.note, place={"row": row + 1})

    def column_name(self, position: int | np.integer) -> str:
        """Name, for a message, the column that the number at this position in the vector comes from."""
        return self._titles[self.coding.numeric[position] if self.coding else int(position)]

    @property
    def _numbers(self) -> int:
        """How many of the values are numbers. The rest are flags."""
        return len(self.coding.numeric) if self.coding else len(self.low)

    @cached_property
    def _titles(self) -> Sequence[str]:
        width = self.coding.width if self.coding else self.length
        return self.columns or [f"value {column + 1}" for column in range(width)]

    @cached_property
    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.low), np.array(self.step)

    @cached_property
    def _clipped(self) -> list[int]:
        return [] if self.clipped is UNSET else list(self.clipped)

    def _tapered(self, steps: np.ndarray, taper: np.ndarray | float) -> np.ndarray:
        middle = self.levels // 2
        return (middle + taper * np.arcsinh((steps - middle) / taper)).clip(0, self.levels - 1)

    def _codes(self, source: Any) -> np.ndarray:
        cells = named_cells(source, self.columns)
        return self.coding.codes(as_cells(cells), self._titles) if self.coding else as_rows(cells)

    def _cells(self, table: Table, columns: Sequence[int], row: int) -> Any:
        """Read a table's row. Categories and the marks of missing values stay text, for the coding."""
        if not self.coding:
            return table.numbers(row, columns)
        cells: list[Any] = [table.rows[row][column] for column in columns]
        if len(cells) == self.coding.width:
            for position in self.coding.numeric:
                if cells[position] not in MISSING:
                    cells[position] = table.number(row, columns[position])
        return cells

    def _is_category(self, column: int, cell: str) -> bool:
        categories = self.coding.categories if self.coding else ()
        return any(entry.column == column and cell in entry.names for entry in categories)

    def _encoded(self, codes: np.ndarray) -> Encoded:
        row = self.coding.values(codes[None]) if self.coding else codes[None]
        vector, notes = self._rounded(row)[0], []
        if self._clipped:
            moved = np.flatnonzero(abs(self.unrounded(row)[0] - vector) > 1)
            if moved.size:
                notes.append(
                    f"took {some(list(map(self.column_name, moved)))} as the end of the model's range"
                )
        for entry in self.coding.categories if self.coding else ():
            if entry.names and codes[entry.column] == len(entry.names):
                notes.append(f"{self._titles[entry.column]} is none of the model's categories")
        return Encoded(vector, "; ".join(notes))

    def _rounded(self, rows: np.ndarray) -> np.ndarray:
        steps = np.rint(self.unrounded(rows))
        for column in np.flatnonzero(~np.isfinite(rows).all(axis=0)):
            raise UsageError(f"{self.column_name(column)} is missing or infinite")
        steps[:, self._clipped] = steps[:, self._clipped].clip(0, self.levels - 1)
        for column in np.flatnonzero(((steps < 0) | (steps >= self.levels)).any(axis=0)):
            low = self.low[column]
            high = low + self.step[column] * (self.levels - 1)
            raise UsageError(
                f"{self.column_name(column)} lies outside the model's range, {low:g} to {high:g}"
            )
        return narrow(steps)


def named_cells(source: Any, columns: tuple[str, ...]) -> Any:
    """Return a source's cells, with the given columns in their order if both it and they have names."""
    if isinstance(source, Mapping) or (hasattr(source, "iloc") and source.ndim == 1):
        names, values = list(source.keys()), [value for _, value in source.items()]
        if columns and all(isinstance(name, str) for name in names):
            values = [values[column] for column in match_columns(columns, names, "the input")]
        return values
    if columns and (names := column_names(source)):
        return dense(source)[:, match_columns(columns, names, "the input")]
    if columns and (fields := getattr(getattr(source, "dtype", None), "names", None)):
        found = match_columns(columns, fields, "the input")
        return np.column_stack([source[fields[column]].astype(object) for column in found])
    if columns and hasattr(source, "_asdict"):  # a row of `DataFrame.itertuples`
        return named_cells(source._asdict(), columns)
    return source


def as_cells(values: Any) -> np.ndarray:
    """Return one row or several as a matrix in which each cell keeps its own type."""
    return np.atleast_2d(np.array(values, object) if isinstance(values, list | tuple) else dense(values))


def as_rows(values: Any) -> np.ndarray:
    """Return one vector or several as a matrix."""
    try:
        rows = np.atleast_2d(dense(values))
        if rows.dtype.kind not in "buif":
            rows = rows.astype(float, casting="same_kind" if rows.dtype.kind == "c" else "unsafe")
    except (TypeError, ValueError):
        raise UsageError("vectors must be rows of real numbers, all of one length") from None
    if rows.ndim != 2 or not rows.size:
        raise UsageError(f"vectors must be rows of numbers, not an array of shape {rows.shape}")
    return rows


def read_vectors(path: PathLike) -> np.ndarray:
    """Read the rows of a .npy file."""
    with reading(path):
        with Path(path).open("rb") as file:
            if not file.read(8).startswith(np.lib.format.MAGIC_PREFIX):
                raise UsageError(f"the model takes vectors, and {path} is not a CSV or a .npy of numbers")
        # Mapped, so that a header cannot claim more than the file holds.
        array = np.lib.format.open_memmap(path, "r")
    try:
        return as_rows(array)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
