"""Cross-validation of the integer plan, which is what a private query computes."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import UsageError
from ...protocol.plan.plan import Plan
from ...protocol.plan.spec import Answer
from ...text import progress, table
from .examples import Examples
from .folds import Fold, split
from .training import fit

Answerer = Callable[[Plan, np.ndarray], Sequence[Answer]]
TASKS = 32


@dataclass(frozen=True)
class Evaluation:
    """Classifiers fill in the accuracies and `confusion` (true class by answer); regression, the rest."""

    examples: int
    folds: int
    left_out: tuple[str, ...]
    predictions: list[str | dict[str, float]]
    classes: tuple[str, ...] | None = None
    accuracy: float | None = None
    standard_error: float | None = None
    unweighted_accuracy: float | None = None
    unweighted_standard_error: float | None = None
    confusion: list[list[int]] | None = None
    correlation: dict[str, float] | None = None
    rmse: dict[str, float] | None = None

    def summary(self) -> dict[str, Any]:
        """What `deadpan evaluate --json` prints."""
        return {
            name: value for name, value in vars(self).items() if value is not None and name != "predictions"
        }

    def __str__(self) -> str:
        heading = f"{self.examples:,} examples in {self.folds:,} folds"
        if self.correlation and self.rmse:
            rows = [(name, f"{r:.3f}", f"{self.rmse[name]:.4g}") for name, r in self.correlation.items()]
            return f"{heading}\n\n{table(['target', 'correlation', 'RMSE'], rows)}"
        assert self.classes and self.confusion
        rows = [
            (name, *(f"{100 * count / sum(counts):.1f}" for count in counts), sum(counts))
            for name, counts in zip(self.classes, self.confusion, strict=True)
            if any(counts)
        ]
        return (
            f"{heading}\naccuracy {self.accuracy:.1%} ± {self.standard_error:.1%}, "
            f"unweighted {self.unweighted_accuracy:.1%} ± {self.unweighted_standard_error:.1%}\n\n"
            + table(["% answered as", *self.classes, "tests"], rows)
        )


def cross_validate(
    examples: Examples, folds: int | str | None, seed: int, answer: Answerer | None, executor: Executor | None
) -> Evaluation:
    """`answer` stands in for `Plan.evaluate`. `executor` runs the folds, and changes no result."""
    splits = split(examples, folds, seed)
    # Each task carries the examples, so there are a few tasks of many folds.
    size = -(-len(splits) // TASKS) if executor else 1
    batches = [splits[start : start + size] for start in range(0, len(splits), size)]
    futures = [executor.submit(_run, examples, batch, answer) for batch in batches] if executor else []
    results = (f.result() for f in futures) if executor else (_run(examples, b, answer) for b in batches)
    try:
        answers = [found for batch in progress(results, "Evaluating", len(batches)) for found in batch]
    finally:
        for future in futures:
            future.cancel()

    rows = np.concatenate([fold.test for fold in splits])
    units = np.concatenate([np.full(len(fold.test), fold.unit) for fold in splits])
    score = _regression if examples.options.regression else _classification
    predictions = [examples.card.decode(answers[i]) for i in np.argsort(rows, kind="stable")]
    figures = score(examples, examples.answers[rows], np.array(answers), units)
    return Evaluation(len(examples.vectors), len(splits), examples.left_out, predictions, **figures)


def _run(examples: Examples, folds: list[Fold], answer: Answerer | None) -> list[Answer]:
    answers = []
    for fold in folds:
        training = examples.take(np.setdiff1d(fold.pool, fold.test))
        if not examples.options.regression:
            for label in np.setdiff1d(examples.answers, training.answers):
                raise UsageError(f"the class {examples.card.classes[label]} is too small for the folds")
        plan, vectors = fit(training), examples.vectors[fold.test]
        answers += answer(plan, vectors) if answer else map(plan.evaluate, vectors)
    return answers


def _classification(
    examples: Examples, truth: np.ndarray, answers: np.ndarray, units: np.ndarray
) -> dict[str, Any]:
    classes, right = examples.card.classes, answers[:, 0] == truth
    confusion = np.zeros((len(classes),) * 2, int)
    np.add.at(confusion, (truth, answers[:, 0]), 1)
    sizes = np.bincount(truth)
    recall = np.bincount(truth, right) / sizes

    def standard_error(deviations: np.ndarray) -> float:
        """Over the folds' units. For equal folds this is their accuracies' deviation over √folds."""
        sums = np.bincount(np.unique(units, return_inverse=True)[1], deviations)
        return float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)))

    return {
        "classes": classes,
        "accuracy": float(right.mean()),
        "standard_error": standard_error((right - right.mean()) / len(right)),
        "unweighted_accuracy": float(recall.mean()),
        "unweighted_standard_error": standard_error((right - recall[truth]) / sizes[truth] / len(sizes)),
        "confusion": confusion.tolist(),
    }


def _regression(
    examples: Examples, truth: np.ndarray, answers: np.ndarray, units: np.ndarray
) -> dict[str, Any]:
    correlation, rmse = {}, {}
    for target, true, given in zip(examples.card.targets, truth.T, answers.T, strict=True):
        varies = np.ptp(true) and np.ptp(given)
        correlation[target.name] = float(np.corrcoef(true, given)[0, 1]) if varies else 0.0
        rmse[target.name] = float(target.step * np.sqrt(np.square(true - given).mean()))
    return {"correlation": correlation, "rmse": rmse}
