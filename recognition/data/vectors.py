"""How a model of real-valued vectors rounds them to integers."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from ...errors import UsageError
from ...protocol.plan.spec import Public
from ...storage import PathLike
from .queries import Encoded, Levels, Name, Query, Real, Step, narrow
from .tables import SUFFIXES, read_table

MAX_COLUMNS = 1 << 15
Columns = Meta(max_length=MAX_COLUMNS)


class Vectors(Public, frozen=True, tag="vectors"):
    """Column j becomes round((x − low[j]) / step[j]), which must lie in 0 to levels − 1."""

    low: Annotated[tuple[Real, ...], Columns]
    step: Annotated[tuple[Step, ...], Columns]
    levels: Levels
    columns: Annotated[tuple[Name, ...], Columns] = ()

    @staticmethod
    def covering(
        samples: np.ndarray,
        levels: int,
        columns: tuple[str, ...] = (),
        *,
        limits: tuple[float, float] | None = None,
        one_step: bool = False,
    ) -> "Vectors":
        """A range of `limits`, or of three times the samples' own, rounded so that it quotes no sample.

        With `one_step`, every column has the widest one's step, so that distances keep their shape.
        """
        if samples.shape[1] > MAX_COLUMNS:
            raise UsageError(f"the vectors have {samples.shape[1]:,} values; the limit is {MAX_COLUMNS:,}")
        if limits:
            low, high = np.full((samples.shape[1], 2), limits, float).T
        else:
            least, greatest = samples.min(axis=0).astype(float), samples.max(axis=0).astype(float)
            span = greatest - least
            span = np.where(span > 0, span, np.median(span[span > 0]) if span.any() else 1)
            unit = 2 ** np.floor(np.log2(span) - 1)
            low, high = np.floor((least - span) / unit) * unit, np.ceil((greatest + span) / unit) * unit
        width = np.full_like(low, (high - low).max()) if one_step else high - low
        low = (low + high - width) / 2
        return Vectors(tuple(low.tolist()), tuple((width / (levels - 1)).tolist()), levels, columns)

    @property
    def length(self) -> int:
        if len(self.step) != len(self.low) or len(self.columns) not in (0, len(self.low)):
            raise UsageError("the card's ranges and columns differ in number")
        return len(self.low)

    def rounded(self, rows: np.ndarray) -> np.ndarray:
        if rows.shape[1] != self.length:
            raise UsageError(f"the model takes {self.length} values, not {rows.shape[1]}")
        with np.errstate(over="ignore"):
            steps = np.rint((rows - np.array(self.low)) / np.array(self.step))
        for j in np.flatnonzero(~((steps >= 0) & (steps < self.levels)).all(axis=0)):
            name = self.columns[j] if self.columns else f"value {j + 1}"
            high = self.low[j] + self.step[j] * (self.levels - 1)
            raise UsageError(f"{name} lies outside the model's range, {self.low[j]:g} to {high:g}")
        return narrow(steps)

    def encode(self, source: Any, eyes: ArrayLike | None = None) -> Encoded:
        if isinstance(source, str | os.PathLike):
            queries = self.queries(Path(source), str(source), None)
            first = next(queries)
            if first.vector is None or next(queries, None):
                raise UsageError(first.error or f"{source} holds more than one vector")
            return Encoded(first.vector)
        rows = as_rows(source)
        if len(rows) > 1:
            raise UsageError(f"the model takes one vector at a time, not an array of shape {rows.shape}")
        return Encoded(self.rounded(rows)[0])

    def queries(self, path: Path, name: str, window: int | None) -> Iterator[Query]:
        if path.suffix.lower() in SUFFIXES:
            table = read_table(path, self.columns)
            named = self.columns and table.names
            columns = [table.require(c) for c in self.columns] if named else range(len(table.rows[0]))
            count, read = len(table.rows), partial(table.numbers, columns=columns)
        else:
            rows = read_vectors(path)
            count, read = len(rows), rows.__getitem__
        for row in range(count):
            try:
                yield Query(name, self.rounded(read(row)[None])[0], place={"row": row + 1})
            except UsageError as error:
                yield Query(name, error=str(error), place={"row": row + 1})


def as_rows(values: Any) -> np.ndarray:
    """One vector or several, as a matrix."""
    try:
        rows = np.atleast_2d(values)
        rows = (
            rows
            if rows.dtype.kind in "buif"
            else rows.astype(float, casting="same_kind" if rows.dtype.kind == "c" else "unsafe")
        )
    except (TypeError, ValueError):
        raise UsageError("vectors must be rows of real numbers, all of one length") from None
    if rows.ndim != 2 or not rows.size:
        raise UsageError(f"vectors must be rows of numbers, not an array of shape {rows.shape}")
    return rows


def read_vectors(path: PathLike) -> np.ndarray:
    try:
        # Mapped, so that a header cannot claim more than the file holds.
        return as_rows(np.lib.format.open_memmap(path, "r"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except ValueError:
        raise UsageError(
            f"the model takes vectors, and {path} is not a CSV or a whole .npy of numbers"
        ) from None
