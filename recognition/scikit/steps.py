"""Looking inside searches, pipelines and column transformers, and running their steps."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import Pipeline

from ...errors import UsageError
from ..data.dataset import dense


def flatten_steps(estimator: Any) -> list[Any]:
    """Return the steps that an estimator runs, in order. A search stands for its best estimator."""
    if hasattr(estimator, "best_estimator_"):
        return flatten_steps(estimator.best_estimator_)
    if isinstance(estimator, Pipeline):
        return [inner for _, step in estimator.steps for inner in flatten_steps(step)]
    if estimator is None or (isinstance(estimator, str) and estimator == "passthrough"):
        return []
    return [estimator]


def run_steps(steps: Sequence[Any], rows: Any) -> Any:
    """Run rows through some transformers."""
    for step in steps:
        rows = step.transform(rows)
    return rows


def call_estimator(method: Callable[[Any], Any], rows: Any) -> np.ndarray:
    """Call the user's code, and return a dense array. Its failure becomes a UsageError."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of probes far from the training data
            return dense(method(rows))
    except UsageError:
        raise
    except Exception as error:  # a pipeline may hold anyone's code
        cause = str(error).partition("\n")[0]
        raise UsageError(f"the estimator fails on rows like X, so cannot be converted: {cause}") from error


def known_categories(steps: Sequence[Any], columns: Sequence[int]) -> Iterator[tuple[int, list[Any]]]:
    """Yield each of the columns that these steps read as categories, with the categories that they know."""
    for step in steps:
        if isinstance(step, ColumnTransformer):
            for transformer, positions in _branches(step):
                own_columns = [columns[position] for position in positions]
                yield from known_categories(flatten_steps(transformer), own_columns)
            return
        if getattr(step, "n_features_in_", len(columns)) < len(columns):
            return  # an earlier step removed columns, so these are no longer the caller's
        if hasattr(step, "categories_"):
            # An imputer may have added columns of its own at the end.
            yield from zip(columns, map(list, step.categories_), strict=False)
            return
        if isinstance(step, CategoricalNB):
            for column, count in zip(columns, dense(step.n_categories_), strict=False):
                yield column, list(range(count))


def used_columns(first_step: Any, width: int) -> list[int]:
    """Return the columns that the first step does not drop."""
    if not isinstance(first_step, ColumnTransformer):
        return list(range(width))
    return sorted({position for _, positions in _branches(first_step) for position in positions})


def _branches(step: Any) -> Iterator[tuple[Any, list[int]]]:
    """Yield each transformer that a ColumnTransformer runs, with the positions of its columns."""
    for name, transformer, _ in step.transformers_:
        positions = step._transformer_to_input_indices[name]
        if transformer != "drop" and len(positions):
            yield transformer, positions
