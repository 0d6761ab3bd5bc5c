"""How a client turns a row with categories or missing values into real numbers."""

import math
import unicodedata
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
PerColumn = Meta(max_length=MAX_COLUMNS)
Column = Annotated[int, Meta(ge=0, lt=MAX_COLUMNS)]
NORMS = {"l1": 1, "l2": 2, "max": np.inf}


def category_name(cell: Any) -> str:
    """Return a value as a card spells it. A missing one is the empty string, and 3.0 is "3"."""
    if isinstance(cell, str):
        return str(cell)  # NumPy's strings are a subclass, which cannot be stored
    if str(cell) in ("None", "nan", "<NA>", "NaT"):
        return ""
    if isinstance(cell, RealNumber) and not isinstance(cell, bool) and float(cell).is_integer():
        return str(int(cell))  # pyright: ignore[reportArgumentType]
    return str(cell)


class Categories(Public, frozen=True, dict=True):
    """This column holds one of some `names`. With `others`, any other value is one more category."""

    column: Column
    names: Annotated[tuple[Annotated[str, Meta(max_length=200)], ...], PerColumn]
    others: bool = False

    @property
    def count(self) -> int:
        """The number of categories."""
        return len(self.names) + 1 if self.others else len(self.names)

    @property
    def other_code(self) -> int:
        """The code of a value that is none of the names."""
        return len(self.names)

    def code(self, cell: Any, title: str) -> int:
        """Return the position of a cell's category. `title` names the column in an error."""
        name = category_name(cell)
        if name in self._code_by_spelling:
            return self._code_by_spelling[name]
        spellings = [_plain_spelling(name), ""] if name in MISSING else [_plain_spelling(name)]
        for spelling in spellings:
            if spelling in self._code_by_spelling:
                return self._code_by_spelling[spelling]
        if self.others:
            return self.other_code
        given = repr(name[:40]) if name else "missing"
        known = some([known for known in self.names if known])
        raise UsageError(f"{title} is {given}; the model knows {known}")

    @cached_property
    def _code_by_spelling(self) -> dict[str, int]:
        exact = {name: code for code, name in enumerate(self.names)}
        plain = {_plain_spelling(name): code for name, code in exact.items()}
        return plain | exact


class Gap(Public, frozen=True):
    """This column of numbers may have a missing value. `fill` is sent in its place, with a flag."""

    column: Column
    fill: Real


class Coding(Public, frozen=True, dict=True):
    """A coding says what the columns of a row hold, and which values are sent for them.

    A row is first read as *codes*, one for each of its `width` columns: a number, NaN where that is missing,
    or a category's position. The *values* are the numbers, then a flag for each of the `gaps`, then a flag
    for each category. With a `norm`, the values are scaled to unit length.
    """

    width: Annotated[int, Meta(ge=1, le=MAX_COLUMNS)]
    categories: Annotated[tuple[Categories, ...], PerColumn] = ()
    gaps: Annotated[tuple[Gap, ...], PerColumn] = ()
    norm: Literal["l1", "l2", "max"] | None = None

    @cached_property
    def numeric(self) -> list[int]:
        """The columns that hold numbers."""
        return sorted(set(range(self.width)) - {entry.column for entry in self.categories})

    @cached_property
    def length(self) -> int:
        """The number of values. Reading it raises UsageError if the fields do not fit together."""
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
            codes[:, column] = column_numbers(cells[:, column], titles[column])
        for categories in self.categories:
            column = categories.column
            codes[:, column] = [categories.code(cell, titles[column]) for cell in cells[:, column]]
        return codes

    def values(self, codes: np.ndarray) -> np.ndarray:
        """Return the values for rows of codes."""
        values, flags = codes.astype(float), []
        for gap in self.gaps:
            missing = np.isnan(codes[:, gap.column])
            values[missing, gap.column] = gap.fill
            flags.append(missing)
        for categories in self.categories:
            one_hot = codes[:, [categories.column]] == np.arange(categories.count)
            flags.append(one_hot)
        if flags:
            values = np.column_stack([values[:, self.numeric], *flags])
        return unit_length(values, self.norm) if self.norm else values


def numbered_titles(width: int) -> list[str]:
    """Return what messages call the columns of a row that has no names."""
    return [f"value {number}" for number in range(1, width + 1)]


def unit_length(rows: np.ndarray, norm: str) -> np.ndarray:
    """Scale each row to length 1 under the l1, l2 or max norm. A row of zeros stays as it is."""
    lengths = np.linalg.norm(rows, NORMS[norm], axis=1, keepdims=True)
    return rows / np.where(np.isfinite(lengths) & (lengths > 0), lengths, 1)


def column_numbers(cells: np.ndarray, title: str) -> np.ndarray:
    """Read a column of cells as numbers, with NaN for the missing ones."""
    if not np.iscomplexobj(cells):
        with suppress(TypeError, ValueError):
            return cells.astype(float)
    names = [category_name(cell).strip() for cell in cells]
    for name in names:
        if name not in MISSING and not is_number(name):
            raise UsageError(f"{title} is not a number: {name[:40]!r}")
    return np.array([math.nan if name in MISSING else float(name) for name in names])


def _plain_spelling(name: str) -> str:
    """Undo what saving a table does to a category: spaces, split accents, 3.0 for 3, and TRUE for 1."""
    name = unicodedata.normalize("NFC", name).strip()
    if name.lower() in ("true", "false"):
        return "1" if name.lower() == "true" else "0"
    return name.removesuffix(".0") if is_number(name) else name
