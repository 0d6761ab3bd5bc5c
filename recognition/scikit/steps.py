"""Looking inside searches, pipelines and column transformers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import Pipeline

from ..data.dataset import dense


def flattened(estimator: Any) -> list[Any]:
    """Return the steps that an estimator runs, in order. A search stands for its best estimator."""
    if hasattr(estimator, "best_estimator_"):
        return flattened(estimator.best_estimator_)
    if isinstance(estimator, Pipeline):
        return [inner for _, step in estimator.steps for inner in flattened(step)]
    return (
        []
        if estimator is None or (isinstance(estimator, str) and estimator == "passthrough")
        else [estimator]
    )


def transformed(steps: Sequence[Any], rows: Any) -> Any:
    """Run rows through some transformers."""
    for step in steps:
        rows = step.transform(rows)
    return rows


def categories(steps: Sequence[Any], columns: Sequence[int]) -> Iterator[tuple[int, list[Any]]]:
    """Yield each of the columns that these steps read as categories, with the categories that they know."""
    for step in steps:
        if isinstance(step, ColumnTransformer):
            for transformer, positions in _branches(step):
                yield from categories(flattened(transformer), [columns[position] for position in positions])
            return
        if getattr(step, "n_features_in_", len(columns)) < len(columns):
            return  # an earlier step removed columns, so these are no longer the caller's
        if hasattr(step, "categories_"):
            # An imputer may have added columns of its own at the end.
            yield from zip(columns, map(list, step.categories_), strict=False)
            return
        if isinstance(step, CategoricalNB):
            counts = dense(step.n_categories_)
            yield from zip(columns, (np.arange(count).tolist() for count in counts), strict=False)


def used_columns(first_step: Any, width: int) -> list[int]:
    """Return the columns that the first step does not drop."""
    if not isinstance(first_step, ColumnTransformer):
        return list(range(width))
    return sorted({position for _, positions in _branches(first_step) for position in positions})


def _branches(step: Any) -> Iterator[tuple[Any, list[int]]]:
    for name, transformer, _ in step.transformers_:
        positions = step._transformer_to_input_indices[name]
        if transformer != "drop" and len(positions):
            yield transformer, positions
