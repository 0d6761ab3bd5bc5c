"""How a model of real-valued vectors rounds them to integers."""

import os
from collections.abc import Iterator, Mapping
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
from .dataset import column_names, dense
from .queries import Encoded, Levels, Name, Query, Real, Step, narrow
from .ranges import public_range, round_step
from .tables import SPREADSHEETS, SUFFIXES, match_columns, read_table

MAX_COLUMNS = 1 << 15
BLOCK_VALUES = 1 << 22
Columns = Meta(max_length=MAX_COLUMNS)
Column = Annotated[int, Meta(ge=0, lt=MAX_COLUMNS)]


class Vectors(Public, frozen=True, dict=True, tag="vectors"):
    """Column j becomes round((x − low[j]) / step[j]), which must lie in 0 to levels − 1.

    The columns listed in `clipped` are known to have far values, which are taken as the nearest level.
    """

    low: Annotated[tuple[Real, ...], Columns]
    step: Annotated[tuple[Step, ...], Columns]
    levels: Levels
    columns: Annotated[tuple[Name, ...], Columns] = ()
    clipped: Annotated[tuple[Column, ...], Columns] | UnsetType = UNSET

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
        if (
            len(self.step) != count
            or len(self.columns) not in (0, count)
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
            return (rows - low) / step

    def rounded(self, rows: np.ndarray) -> np.ndarray:
        """Return the rows as the integers that a client sends."""
        size = max(BLOCK_VALUES // rows.shape[1], 1)
        return np.concatenate(
            [self._rounded(rows[start : start + size]) for start in range(0, len(rows), size)]
        )

    def arranged(self, source: Any) -> np.ndarray:
        """Return the rows of a source in the model's order of columns. Named values are matched by name."""
        return named_rows(source, self.columns)

    def encode(self, source: Any, eyes: ArrayLike | None = None) -> Encoded:
        """Encode one vector: numbers, a pandas row, a mapping from column names, or a file with one row."""
        if isinstance(source, str | os.PathLike):
            queries = self.queries(Path(source), str(source), None)
            first = next(queries)
            if first.vector is None or next(queries, None):
                raise UsageError(first.error or f"{source} holds more than one vector")
            return Encoded(first.vector, first.note)
        rows = self.arranged(source)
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
            count, read = len(table.rows), partial(table.numbers, columns=columns)
        else:
            rows = read_vectors(path)
            count, read = len(rows), rows.__getitem__
        for row in range(count):
            try:
                encoded = self._encoded(read(row))
            except UsageError as error:
                yield Query(name, error=str(error), place={"row": row + 1})
            else:
                yield Query(name, encoded.vector, encoded.note, place={"row": row + 1})

    def column_name(self, column: int | np.integer) -> str:
        """Name a column for a message."""
        return self.columns[column] if self.columns else f"value {column + 1}"

    @cached_property
    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.low), np.array(self.step)

    @cached_property
    def _clipped(self) -> list[int]:
        return [] if self.clipped is UNSET else list(self.clipped)

    def _encoded(self, row: np.ndarray) -> Encoded:
        vector = self._rounded(row[None])[0]
        moved = np.flatnonzero(abs(self.unrounded(row[None])[0] - vector) > 1) if self._clipped else []
        names = some([self.column_name(column) for column in moved])
        return Encoded(vector, f"took {names} as the end of the model's range" if names else "")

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


def named_rows(source: Any, columns: tuple[str, ...]) -> np.ndarray:
    """Return a source's rows, with the given columns in their order if both it and they have names."""
    if isinstance(source, Mapping) or (hasattr(source, "iloc") and source.ndim == 1):
        names, values = list(source.keys()), [value for _, value in source.items()]
        if columns and all(isinstance(name, str) for name in names):
            values = [values[column] for column in match_columns(columns, names, "the input")]
        return as_rows(values)
    if columns and (names := column_names(source)):
        return as_rows(dense(source)[:, match_columns(columns, names, "the input")])
    if columns and (fields := getattr(getattr(source, "dtype", None), "names", None)):
        found = match_columns(columns, fields, "the input")
        return as_rows(np.column_stack([source[fields[column]] for column in found]))
    if columns and hasattr(source, "_asdict"):  # a row of `DataFrame.itertuples`
        return named_rows(source._asdict(), columns)
    return as_rows(source)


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
