"""How a client turns a row with categories or missing values into real numbers."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from numbers import Real as RealNumber
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from ...errors import UsageError
from ...protocol.plan.node import Public
from ...text import some
from .queries import Real
from .tables import MISSING, is_number

MAX_COLUMNS = 1 << 15
Columns = Meta(max_length=MAX_COLUMNS)
Column = Annotated[int, Meta(ge=0, lt=MAX_COLUMNS)]
NORMS = {"l1": 1, "l2": 2, "max": np.inf}


def category_name(cell: Any) -> str:
    """Spell a value as a card does. A missing one is the empty string, and 3.0 is "3"."""
    if isinstance(cell, str):
        return str(cell)
    if str(cell) in ("None", "nan", "<NA>", "NaT"):
        return ""
    if isinstance(cell, RealNumber) and not isinstance(cell, bool) and float(cell).is_integer():
        return str(int(cell))  # pyright: ignore[reportArgumentType]
    return str(cell)


class Categories(Public, frozen=True, dict=True):
    """A column that holds one of some `names`. With `others`, any other value is one more category."""

    column: Column
    names: Annotated[tuple[Annotated[str, Meta(max_length=200)], ...], Columns]
    others: bool = False

    @property
    def count(self) -> int:
        """The number of categories."""
        return len(self.names) + 1 if self.others else len(self.names)

    def code(self, cell: Any, title: str) -> int:
        """Return the position of a cell's category. `title` names the column in an error."""
        name = category_name(cell)
        for spelling in name, _plain_spelling(name), "" if name in MISSING else name:
            if spelling in self._codes:
                return self._codes[spelling]
        if self.others:
            return len(self.names)
        known = some([known for known in self.names if known])
        raise UsageError(f"{title} is {repr(name[:40]) if name else 'missing'}; the model knows {known}")

    @cached_property
    def _codes(self) -> dict[str, int]:
        exact = {name: code for code, name in enumerate(self.names)}
        return {_plain_spelling(name): code for name, code in exact.items()} | exact


class Gap(Public, frozen=True):
    """A column of numbers in which a value may be missing. `fill` is sent in its place, with a flag."""

    column: Column
    fill: Real


class Coding(Public, frozen=True, dict=True):
    """The columns of a row, and the values that are sent for them.

    A row is first read as *codes*, one for each of its `width` columns: a number, NaN where that is missing,
    or a category's position. The *values* are the numbers, then a flag for each of the `gaps`, then a flag
    for each category. With a `norm`, the values are scaled to unit length.
    """

    width: Annotated[int, Meta(ge=1, le=MAX_COLUMNS)]
    categories: Annotated[tuple[Categories, ...], Columns] = ()
    gaps: Annotated[tuple[Gap, ...], Columns] = ()
    norm: Literal["l1", "l2", "max"] | None = None

    @cached_property
    def numeric(self) -> list[int]:
        """The columns that hold numbers."""
        return sorted(set(range(self.width)) - {entry.column for entry in self.categories})

    @cached_property
    def length(self) -> int:
        """The number of values. Raises UsageError if the parts do not fit together."""
        named = [entry.column for entry in (*self.categories, *self.gaps)]
        if len(set(named)) < len(named) or max(named, default=0) >= self.width:
            raise UsageError("the card's categories do not fit its columns")
        return len(self.numeric) + len(self.gaps) + sum(entry.count for entry in self.categories)

    def codes(self, cells: np.ndarray, titles: Sequence[str]) -> np.ndarray:
        """Read a matrix of cells of any type. `titles` name the columns in an error."""
        if cells.ndim != 2 or cells.shape[1] != self.width:
            raise UsageError(f"the model takes rows of {self.width} values, not an array of {cells.shape}")
        codes = np.empty(cells.shape)
        for column in self.numeric:
            codes[:, column] = numbers(cells[:, column], titles[column])
        for entry in self.categories:
            codes[:, entry.column] = [
                entry.code(cell, titles[entry.column]) for cell in cells[:, entry.column]
            ]
        return codes

    def values(self, codes: np.ndarray) -> np.ndarray:
        """Return the values for rows of codes."""
        filled, flags = codes.astype(float), []
        for gap in self.gaps:
            flags.append(np.isnan(codes[:, gap.column]))
            filled[flags[-1], gap.column] = gap.fill
        flags += [codes[:, [entry.column]] == np.arange(entry.count) for entry in self.categories]
        values = np.column_stack([filled[:, self.numeric], *flags]) if flags else filled
        return unit_length(values, self.norm) if self.norm else values


def unit_length(rows: np.ndarray, norm: str) -> np.ndarray:
    """Scale each row to length 1 under the l1, l2 or max norm. A row of zeros stays as it is."""
    lengths = np.linalg.norm(rows, NORMS[norm], axis=1, keepdims=True)
    return rows / np.where(np.isfinite(lengths) & (lengths > 0), lengths, 1)


def numbers(cells: np.ndarray, title: str) -> np.ndarray:
    """Read a column of cells as numbers, with NaN for the missing ones."""
    if cells.dtype.kind != "c":
        with suppress(TypeError, ValueError):
            return cells.astype(float)
    names = [category_name(cell).strip() for cell in cells]
    for name in names:
        if name not in MISSING and not is_number(name):
            raise UsageError(f"{title} is not a number: {name[:40]!r}")
    return np.array([math.nan if name in MISSING else float(name) for name in names])


def _plain_spelling(name: str) -> str:
    """Undo what saving a table does to a category: spaces around it, 3.0 for 3, and TRUE or 1 for True."""
    name = name.strip()
    if name.lower() in ("true", "false"):
        return "1" if name.lower() == "true" else "0"
    return name.removesuffix(".0") if is_number(name) else name
