"""Reading the user's X as codes, and turning codes back into rows that the estimator takes."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from ...errors import UsageError
from ..data.coding import Categories, Coding, Gap, category_name, column_numbers, numbered_titles
from ..data.dataset import column_names
from ..data.ranges import middle_and_spread
from ..data.rows import as_cells, select_columns
from .steps import call_estimator, known_categories, run_steps, used_columns

UNSEEN = "\N{REPLACEMENT CHARACTER}unseen"


class Samples:
    """Samples hold the rows of X as the `codes` of a `coding`, and the names of its `columns` if it has any.

    Columns that the steps drop by name are left out, so that no client need supply them. So a *column* is
    one of X, while a *position* counts only the columns that are kept.
    """

    def __init__(self, X: Any, steps: Sequence[Any]) -> None:
        self._steps = steps
        self._fitted_names = list(getattr(steps[0], "feature_names_in_", ()))
        names = tuple(self._fitted_names) or column_names(X)
        cells = as_cells(select_columns(X, names))
        width = getattr(steps[0], "n_features_in_", cells.shape[-1])
        if cells.ndim != 2 or not cells.size or cells.shape[1] != width:
            raise UsageError(
                f"X must hold rows of {width} values, like those that the estimator was fitted to"
            )
        self._first_row = cells[:1]
        self._cells_by_code: dict[int, np.ndarray] = {}
        """For each position that holds categories, this has the cell that each code stands for."""

        used = used_columns(steps[0], width)
        self._kept = used if names else list(range(width))
        self.columns = tuple(names[column] for column in self._kept) if names else ()
        titles = self.columns or numbered_titles(width)
        self.coding = self._find_coding(cells, set(used), titles)
        self.codes = self.coding.codes(cells[:, self._kept], titles)

    def call(self, method: Callable[[Any], Any], codes: np.ndarray) -> np.ndarray:
        """Call a method of the estimator on rows of codes, in the form that it was fitted to."""
        cells = codes
        if self._cells_by_code or len(self._kept) < self._first_row.size:
            cells = self._copies_of_first_row(len(codes))
            cells[:, self._kept] = codes
            for position, choices in self._cells_by_code.items():
                cells[:, self._kept[position]] = choices[codes[:, position].astype(int)]
        return call_estimator(method, self._as_fitted(cells))

    def _find_coding(self, cells: np.ndarray, used: set[int], titles: Sequence[str]) -> Coding:
        known = dict(known_categories(self._steps, range(cells.shape[1])))
        categories, gaps = [], []
        for position, column in enumerate(self._kept):
            if column not in used:
                # A row with no names must still have this column, so it becomes one that takes any value.
                self._cells_by_code[position] = cells[:1, column]
                categories.append(Categories(position, (), others=True))
            elif column in known or isinstance(cells[0, column], bool):
                choices = known.get(column, [False, True])
                categories.append(self._find_categories(position, cells[:, column], choices))
            elif gap := _find_gap(position, cells[:, column], titles[position]):
                gaps.append(gap)
        return Coding(len(self._kept), tuple(categories), tuple(gaps))

    def _find_categories(self, position: int, cells: np.ndarray, known: list[Any]) -> Categories:
        """List a column's categories, and find out whether the steps take others."""
        by_name = {category_name(value): value for value in known}
        if len(by_name) < len(known):
            raise UsageError(
                "a column has two categories that are spelled alike, such as None and NaN; merge them"
            )
        for cell in cells:
            if category_name(cell) == "":
                by_name.setdefault("", cell)  # an imputer stands before the encoder
                break
        choices = list(by_name.values())
        unseen = UNSEEN if _has_text(choices) else np.nanmax(np.array(choices, float)) + 1
        self._cells_by_code[position] = np.array([*choices, unseen], object)
        has_encoder = len(self._steps) > 1 and not isinstance(cells[0], bool)
        others = has_encoder and self._accepts(self._kept[position], unseen)
        return Categories(position, tuple(by_name), others)

    def _accepts(self, column: int, value: Any) -> bool:
        """Say whether the steps accept this value in a column, and make a number of it."""
        rows = self._copies_of_first_row(2)
        rows[1, column] = value
        if self._takes_frames:
            rows = self._as_frame(rows, dtype=None)
        try:
            features = call_estimator(partial(run_steps, self._steps[:-1]), rows).astype(float)
            call_estimator(self._steps[-1].predict, features)
        except UsageError:
            return False
        missing_before, missing_after = np.isnan(features).sum(axis=1)
        return bool(missing_after <= missing_before)

    def _copies_of_first_row(self, count: int) -> np.ndarray:
        return self._first_row.astype(object).repeat(count, axis=0)

    @property
    def _takes_frames(self) -> bool:
        return bool(self._fitted_names) and find_spec("pandas") is not None

    def _as_frame(self, cells: np.ndarray, dtype: Any) -> Any:
        import pandas

        return pandas.DataFrame(cells, columns=self._fitted_names, dtype=dtype)

    def _as_fitted(self, cells: np.ndarray) -> Any:
        """Return cells as an array or a DataFrame, with the types of X."""
        if not self._takes_frames:
            return cells.astype(float) if self._first_row.dtype.kind in "buif" else cells
        frame = self._as_frame(cells, cells.dtype)
        if cells.dtype != object:
            return frame
        # Text stays in columns of objects, since a column of missing values alone would become one of floats.
        numeric = [
            self._fitted_names[column]
            for position, column in enumerate(self._kept)
            if not _has_text(self._cells_by_code.get(position, ()))
        ]
        return frame.astype(dict.fromkeys(numeric, float))


def _find_gap(position: int, cells: np.ndarray, title: str) -> Gap | None:
    """Check a column of numbers, and return a Gap for it if some are missing."""
    try:
        values = column_numbers(cells, title)
    except UsageError as error:
        raise UsageError(f"{error}; put a OneHotEncoder for it at the start of the pipeline") from None
    if np.isinf(values).any():
        raise UsageError(f"X must hold finite numbers, and {title} does not")
    present = values[~np.isnan(values)]
    if len(present) == len(values):
        return None
    if len(present) == 0:
        return Gap(position, 0.0)
    middle, _ = middle_and_spread(present)
    return Gap(position, float(middle))


def _has_text(choices: Any) -> bool:
    return any(value is None or isinstance(value, str) for value in choices)
