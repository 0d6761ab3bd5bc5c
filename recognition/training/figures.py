"""The result of an evaluation, and the figures in it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...text import table

PEOPLE_MAY_RECUR = "no subjects are known, so the same people may be in training and in testing"


@dataclass(frozen=True)
class Evaluation:
    """Classifiers fill in the accuracies and `confusion` (true class by answer); regression, the rest.

    With one fold, a test set was scored. Its inputs that got no answer are in `left_out`, count as wrong,
    and are counted for each class in `unanswered`. `data` says how the data was understood.
    """

    examples: int
    folds: int
    left_out: tuple[str, ...]
    predictions: list[str | dict[str, float] | None]
    classes: tuple[str, ...] | None = None
    accuracy: float | None = None
    standard_error: float | None = None
    unweighted_accuracy: float | None = None
    unweighted_standard_error: float | None = None
    confusion: list[list[int]] | None = None
    correlation: dict[str, float] | None = None
    rmse: dict[str, float] | None = None
    unanswered: list[int] | None = None
    people_may_recur: bool = False
    data: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def summary(self) -> dict[str, Any]:
        """Return what `deadpan evaluate --json` prints."""
        return {
            name: value for name, value in vars(self).items() if value is not None and name != "predictions"
        }

    def __str__(self) -> str:
        lines = [
            f"{self.examples:,} "
            + (f"examples in {self.folds:,} folds" if self.folds > 1 else "test examples")
        ]
        if self.unanswered and any(self.unanswered):
            lines[0] += f", of which {sum(self.unanswered):,} got no answer and count as wrong"
        if self.accuracy is not None:
            lines.append(
                f"accuracy {self.accuracy:.1%} ± {self.standard_error:.1%}, "
                f"unweighted {self.unweighted_accuracy:.1%} ± {self.unweighted_standard_error:.1%}"
            )
        if self.people_may_recur:
            lines.append(PEOPLE_MAY_RECUR)
        return "\n".join([*lines, "", self._table()])

    def _table(self) -> str:
        if self.correlation and self.rmse:
            rows = [(name, f"{r:.3f}", f"{self.rmse[name]:.4g}") for name, r in self.correlation.items()]
            return table(["target", "correlation", "RMSE"], rows)
        assert self.classes and self.confusion
        totals = np.sum(self.confusion, axis=1) + (self.unanswered or 0)
        rows = [
            (name, *(f"{100 * count / total:.1f}" for count in counts), total)
            for name, counts, total in zip(self.classes, self.confusion, totals, strict=True)
            if total
        ]
        return table(["% answered as", *self.classes, "tests"], rows)


def class_figures(
    classes: tuple[str, ...], truth: np.ndarray, given: np.ndarray, units: np.ndarray
) -> dict[str, Any]:
    """Score class indices, where −1 is no answer. The standard errors are taken over independent `units`."""
    from sklearn.metrics import confusion_matrix

    counts = confusion_matrix(truth, given, labels=np.arange(-1, len(classes)))[1:]
    unanswered, confusion = counts[:, 0], counts[:, 1:]
    right, sizes = given == truth, counts.sum(axis=1)
    recall = confusion.diagonal() / np.maximum(sizes, 1)

    def standard_error(deviations: np.ndarray) -> float:
        """For equal folds this is the deviation of their accuracies over √folds."""
        owners = np.unique(units, return_inverse=True)[1]
        sums = np.bincount(owners, deviations) if owners.any() else deviations
        return float(np.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1)))

    return {
        "classes": classes,
        "accuracy": float(right.mean()),
        "standard_error": standard_error((right - right.mean()) / len(right)),
        "unweighted_accuracy": float(recall[sizes > 0].mean()),
        "unweighted_standard_error": standard_error(
            (right - recall[truth]) / sizes[truth] / np.count_nonzero(sizes)
        ),
        "confusion": confusion.tolist(),
        "unanswered": unanswered.tolist() if unanswered.any() else None,
    }


def target_figures(names: list[str], truth: np.ndarray, given: np.ndarray) -> dict[str, Any]:
    """Score numeric answers, which have a column for each target."""
    from sklearn.metrics import root_mean_squared_error

    correlation, rmse = {}, {}
    for name, true, answered in zip(names, truth.T, given.T, strict=True):
        varies = np.ptp(true) and np.ptp(answered)
        correlation[name] = float(np.corrcoef(true, answered)[0, 1]) if varies else 0.0
        rmse[name] = float(root_mean_squared_error(true, answered))
    return {"correlation": correlation, "rmse": rmse}
