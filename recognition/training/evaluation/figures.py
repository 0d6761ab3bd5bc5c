"""The result of an evaluation, and the figures in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....protocol.plan.plan import Plan
from ....protocol.plan.spec import Answer
from ....text import table
from ...card import UNSURE, Card

Answerer = Callable[[Plan, np.ndarray], Sequence[Answer]]
"""An answerer runs a plan on some vectors, under some suite."""
NO_ANSWER = -1
PEOPLE_MAY_RECUR = "no subjects are known, so the same people may be in training and in testing"


@dataclass(frozen=True)
class Evaluation:
    """The figures of an evaluation. Printing it gives a summary and a table.

    A classifier has accuracies and a `confusion` matrix, with a row for each true class. A regressor has
    `correlation` and `rmse`. With one fold, a test set was scored: its inputs that got no answer are in
    `left_out`, count as wrong, and are counted for each class in `unanswered`.

    The answer "unsure" also counts as wrong; `unsure` is its share, and `accuracy_when_sure` is for the other
    answers. For a model that reveals its `top` best classes, `top_accuracy` is how often the true one is
    among them. `data` says how the data was understood.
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
    unsure: float | None = None
    accuracy_when_sure: float | None = None
    top: int | None = None
    top_accuracy: float | None = None

    def summary(self) -> dict[str, Any]:
        """Return what `deadpan evaluate --json` prints."""
        return {
            name: value for name, value in vars(self).items() if value is not None and name != "predictions"
        }

    def __str__(self) -> str:
        tested = f"examples in {self.folds:,} folds" if self.folds > 1 else "test examples"
        lines = [f"{self.examples:,} {tested}"]
        if self.unanswered and any(self.unanswered):
            lines[0] += f", of which {sum(self.unanswered):,} got no answer and count as wrong"
        if self.accuracy is not None:
            lines.append(
                f"accuracy {self.accuracy:.1%} ± {self.standard_error:.1%}, "
                f"unweighted {self.unweighted_accuracy:.1%} ± {self.unweighted_standard_error:.1%}"
            )
        if self.unsure is not None:
            lines.append(f"unsure of {self.unsure:.1%}, which count as wrong above")
        if self.accuracy_when_sure is not None:
            lines[-1] += f"; right on {self.accuracy_when_sure:.1%} of the other answers"
        if self.top is not None:
            lines.append(f"the true class is among the best {self.top} for {self.top_accuracy:.1%}")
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
    classes: tuple[str, ...], truth: np.ndarray, answers: np.ndarray, units: np.ndarray
) -> dict[str, Any]:
    """Score answers, each a row of class indices with the best first, or of NO_ANSWER.

    The standard errors are taken over independent `units`.
    """
    from sklearn.metrics import confusion_matrix

    given = answers[:, 0]
    # NO_ANSWER is the first label. It is never the truth, so it has a column and needs no row.
    counts = confusion_matrix(truth, given, labels=np.arange(NO_ANSWER, len(classes)))[1:]
    unanswered, confusion = counts[:, 0], counts[:, 1:]
    right, sizes = given == truth, counts.sum(axis=1)
    recall = confusion.diagonal() / np.maximum(sizes, 1)
    deviations = (right - right.mean()) / len(right)
    unweighted_deviations = (right - recall[truth]) / sizes[truth] / np.count_nonzero(sizes)
    return {
        "classes": classes,
        "accuracy": float(right.mean()),
        "standard_error": _standard_error(deviations, units),
        "unweighted_accuracy": float(recall[sizes > 0].mean()),
        "unweighted_standard_error": _standard_error(unweighted_deviations, units),
        "confusion": confusion.tolist(),
        "unanswered": unanswered.tolist() if unanswered.any() else None,
        **_doubt_figures(classes, truth, answers),
    }


def _standard_error(deviations: np.ndarray, units: np.ndarray) -> float:
    """Return the standard error of a mean, given what each test adds to its deviation, and the test's unit.

    For folds of equal size, this is the standard deviation of their accuracies over √folds. If there is only
    one unit, the tests count as independent.
    """
    distinct, unit_of_test = np.unique(units, return_inverse=True)
    sums = np.bincount(unit_of_test, deviations) if len(distinct) > 1 else deviations
    return float(np.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1)))


def _doubt_figures(classes: tuple[str, ...], truth: np.ndarray, answers: np.ndarray) -> dict[str, Any]:
    """Return the figures of a model that can answer "unsure", or that reveals several classes."""
    figures, best = {}, answers[:, 0]
    if UNSURE in classes and classes.index(UNSURE) not in truth:
        unsure = best == classes.index(UNSURE)
        sure = ~unsure & (best != NO_ANSWER)
        figures["unsure"] = float(unsure.mean())
        if sure.any():
            figures["accuracy_when_sure"] = float(np.mean(best[sure] == truth[sure]))
    if answers.shape[1] > 1:
        figures["top"] = answers.shape[1]
        figures["top_accuracy"] = float((answers == truth[:, None]).any(axis=1).mean())
    return figures


def target_figures(names: list[str], truth: np.ndarray, given: np.ndarray) -> dict[str, Any]:
    """Score numeric answers, which have a column for each target."""
    from sklearn.metrics import root_mean_squared_error

    correlation, rmse = {}, {}
    for name, true, answered in zip(names, truth.T, given.T, strict=True):
        varies = np.ptp(true) > 0 and np.ptp(answered) > 0
        correlation[name] = float(np.corrcoef(true, answered)[0, 1]) if varies else 0.0
        rmse[name] = float(root_mean_squared_error(true, answered))
    return {"correlation": correlation, "rmse": rmse}


def target_names(card: Card) -> list[str]:
    """Return the names of a regressor's targets."""
    return [target.name for target in card.targets]


def in_target_units(card: Card, steps: Sequence[Answer] | np.ndarray) -> np.ndarray:
    """Return answers, which count each target's steps, in the targets' own units."""
    sizes, lows = [target.step for target in card.targets], [target.low for target in card.targets]
    return np.array(steps, float) * sizes + lows
