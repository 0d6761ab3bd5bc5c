"""The user's X, read as codes, and the way back from codes to rows that the estimator takes."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from msgspec import structs

from ...errors import UsageError
from ..data.coding import Categories, Coding, Gap, category_name, column_numbers
from ..data.dataset import column_names, dense
from ..data.ranges import middle_and_spread
from ..data.rows import as_cells, select_columns
from .steps import categories, transformed, used_columns

UNSEEN = "\N{REPLACEMENT CHARACTER}unseen"


class Samples:
    """The rows of X as the `codes` of a `coding`, with the names of its `columns` if they have any.

    Columns that the steps drop by name are left out, so that no client need supply them.
    """

    def __init__(self, X: Any, steps: Sequence[Any]) -> None:
        self._fitted_names = tuple(getattr(steps[0], "feature_names_in_", ()))
        names = self._fitted_names or column_names(X)
        cells = as_cells(select_columns(X, names))
        width = getattr(steps[0], "n_features_in_", cells.shape[-1])
        if cells.ndim != 2 or not cells.size or cells.shape[1] != width:
            raise UsageError(
                f"X must hold rows of {width} values, like those that the estimator was fitted to"
            )
        self._first_row = cells[:1]
        used = used_columns(steps[0], width)
        self._kept = used if names else list(range(width))
        self.columns = tuple(names[column] for column in self._kept) if names else ()
        titles = self.columns or [f"value {column + 1}" for column in self._kept]

        known = dict(categories(steps, range(width)))
        self._choices: dict[int, np.ndarray] = {}
        entries, gaps = [], []
        for position, column in enumerate(self._kept):
            if column not in used:
                self._choices[position] = cells[:1, column]
                entries.append(Categories(position, (), others=True))
            elif column in known or isinstance(cells[0, column], bool):
                choices = known.get(column, [False, True])
                entries.append(self._categories(position, cells[:, column], choices, steps))
            else:
                gaps += _gaps(position, cells[:, column], titles[position])
        self.coding = Coding(len(self._kept), tuple(entries), tuple(gaps))
        self.codes = self.coding.codes(cells[:, self._kept], titles)

    def call(self, method: Callable[[Any], Any], codes: np.ndarray) -> np.ndarray:
        """Call a method of the estimator on rows of codes, in the form that it was fitted to."""
        cells = codes
        if self._choices or len(self._kept) < self._first_row.size:
            cells = self._first_row.astype(object).repeat(len(codes), axis=0)
            cells[:, self._kept] = codes
            for position, choices in self._choices.items():
                cells[:, self._kept[position]] = choices[codes[:, position].astype(int)]
        return guarded(method, self._as_fitted(cells))

    def _as_fitted(self, cells: np.ndarray) -> Any:
        if not self._fitted_names or not find_spec("pandas"):
            return cells.astype(float) if self._first_row.dtype.kind in "buif" else cells
        import pandas

        # Text stays in columns of objects, since a column of missing values alone would become one of floats.
        frame = pandas.DataFrame(cells, columns=list(self._fitted_names), dtype=cells.dtype)
        if cells.dtype != object:
            return frame
        text = {self._kept[place] for place, choices in self._choices.items() if _has_text(choices)}
        return frame.astype({self._fitted_names[column]: float for column in set(self._kept) - text})

    def _categories(
        self, position: int, cells: np.ndarray, known: list[Any], steps: Sequence[Any]
    ) -> Categories:
        """List a column's categories, and find out whether the steps take others."""
        by_name = {category_name(value): value for value in known}
        if len(by_name) < len(known):
            raise UsageError(
                "a column has two categories that are spelled alike, such as None and NaN; merge them"
            )
        for cell in cells:
            if not category_name(cell):
                by_name.setdefault("", cell)  # an imputer stands before the encoder
                break
        choices = list(by_name.values())
        unseen = UNSEEN if _has_text(choices) else np.nanmax(np.array(choices, float)) + 1
        self._choices[position] = np.array([*choices, unseen], object)
        entry = Categories(position, tuple(by_name))
        if isinstance(cells[0], bool) or len(steps) == 1:
            return entry
        return structs.replace(entry, others=self._takes(self._kept[position], unseen, steps))

    def _takes(self, column: int, value: Any, steps: Sequence[Any]) -> bool:
        """Say whether the steps accept this value in a column, and make a number of it."""
        row = self._first_row.astype(object).repeat(2, axis=0)
        row[1, column] = value
        if self._fitted_names and find_spec("pandas"):
            import pandas

            row = pandas.DataFrame(row, columns=list(self._fitted_names))
        try:
            images = guarded(partial(transformed, steps[:-1]), row).astype(float)
            guarded(steps[-1].predict, images)
        except UsageError:
            return False
        return bool(np.isnan(images[1]).sum() <= np.isnan(images[0]).sum())


def guarded(method: Callable[[Any], Any], rows: Any) -> np.ndarray:
    """Call the user's code, and return a dense array. Its failure becomes a UsageError."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of probes far from the training data
            return dense(method(rows))
    except UsageError:
        raise
    except Exception as error:  # a pipeline may hold anyone's code
        cause = str(error).partition("\n")[0]
        raise UsageError(f"the estimator fails on rows like X, so cannot be converted: {cause}") from error


def _gaps(position: int, cells: np.ndarray, title: str) -> list[Gap]:
    """Return a gap for a column of numbers if some are missing."""
    try:
        values = column_numbers(cells, title)
    except UsageError as error:
        raise UsageError(f"{error}; put a OneHotEncoder for it at the start of the pipeline") from None
    if np.isinf(values).any():
        raise UsageError(f"X must hold finite numbers, and {title} does not")
    present = values[~np.isnan(values)]
    if len(present) == len(values):
        return []
    return [Gap(position, float(middle_and_spread(present)[0]) if len(present) else 0.0)]


def _has_text(choices: Any) -> bool:
    return any(value is None or isinstance(value, str) for value in choices)
