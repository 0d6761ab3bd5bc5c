"""Measuring each conversion of an estimator against the estimator, and taking the first that is faithful."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ...errors import UsageError
from ...protocol.plan.integers import TooWide
from ...protocol.plan.node import MAX_BITS
from ...protocol.plan.plan import Plan
from ...protocol.plan.tracing import trace
from ...text import some
from ..training import agreement
from .candidate import Candidate, compose
from .quantizer import Quantizer

FEWEST_ROWS, MOST_ROWS = 200, 10_000
FIRST_BATCH = 20
NEAR_POINTS = 1000
LEAST_NEAR = 0.98
"""Points near X may fall this short when nothing does better, since some are made to lie on ties."""
SECOND_SAMPLE = 2000
TOLERANCE = 0.01
"""A regressor's answers agree if they differ by this share of the range of its predictions, or less."""


class Reference(NamedTuple):
    """The reference has the rows of X as `codes`, and the estimator's own way to `predict` for codes.

    Each answer is a row that holds a regressor's outputs, or the position of a classifier's class.
    """

    codes: np.ndarray
    predict: Callable[[np.ndarray], np.ndarray]
    classifies: bool


class Measured(NamedTuple):
    """A candidate's plan agrees with the estimator on these shares of X and of points near it."""

    candidate: Candidate
    plan: Plan
    on_rows: float
    nearby: float

    @property
    def agreement(self) -> float:
        """The lower of the two shares."""
        return min(self.on_rows, self.nearby)

    @property
    def passes(self) -> bool:
        """Whether it will do, if nothing better is found."""
        return self.on_rows >= agreement.WANTED and self.nearby >= LEAST_NEAR

    @property
    def merit(self) -> tuple[bool, float]:
        """A key by which the better of two is the greater."""
        return self.on_rows >= agreement.WANTED, self.on_rows + self.nearby


class _TestSet:
    """A test set has some rows, and what the estimator answers for them."""

    def __init__(self, codes: np.ndarray, reference: Reference, quantizer: Quantizer) -> None:
        self._values = quantizer.coding.values(codes)
        self._expected = reference.predict(codes)
        self._classifies = reference.classifies
        self._tolerance = 0
        if not self._classifies:
            low, high = np.percentile(self._expected.astype(float), [1, 99], axis=0)
            self._tolerance = TOLERANCE * np.where(high > low, high - low, abs(high))

    def __len__(self) -> int:
        return len(self._values)

    def agreement(self, candidate: Candidate, plan: Plan) -> float:
        """Return the share of the rows on which the plan agrees. A hopeless one is not measured on all."""
        inputs = candidate.inputs
        vectors = np.rint(inputs.unrounded(self._values)).clip(0, inputs.levels - 1).astype(np.int64)
        most_misses = (1 - LEAST_NEAR) * len(vectors)
        seen = misses = 0
        while seen < len(vectors) and misses <= most_misses:
            batch = slice(seen, 2 * seen + FIRST_BATCH)
            answers = np.array(plan.evaluate_many(vectors[batch]))
            if not self._classifies:
                answers = candidate.low + answers / candidate.scale
            is_wrong = (abs(answers - self._expected[batch]) > self._tolerance).any(axis=1)
            seen += len(answers)
            misses += np.count_nonzero(is_wrong)
        return float(1 - misses / seen)


def refine(candidates: Iterable[Candidate], reference: Reference, quantizer: Quantizer) -> Measured:
    """Return the first candidate that agrees with the estimator, or else the best if it passes."""
    plans = _traced(candidates, reference.classifies)
    candidate, plan = next(plans)
    rows, near = _test_sets(candidate.work, reference, quantizer)
    is_sample = len(rows) < len(reference.codes)
    # A sample vouches for the rows that were not measured only if it does clearly better.
    wanted = (1 + agreement.WANTED) / 2 if is_sample else agreement.WANTED

    best = Measured(candidate, plan, rows.agreement(candidate, plan), near.agreement(candidate, plan))
    if best.agreement >= wanted:
        return best
    obstacle = ""
    try:
        for candidate, plan in plans:
            on_rows = rows.agreement(candidate, plan)
            if on_rows < min(best.on_rows, agreement.WANTED):
                continue
            trial = Measured(candidate, plan, on_rows, near.agreement(candidate, plan))
            if trial.agreement >= wanted:
                return trial
            if best.passes and trial.nearby <= best.nearby:
                break  # what is left is ties, which no precision mends
            if trial.merit > best.merit:
                best = trial
    except UsageError as error:
        obstacle = f"with more precision, {error}"

    if is_sample and len(rows) < SECOND_SAMPLE and LEAST_NEAR <= best.on_rows < wanted:
        # A miss or two in a small sample may be bad luck, or may hide more.
        chosen = agreement.sample(len(reference.codes), 0, SECOND_SAMPLE, SECOND_SAMPLE)
        more_rows = _TestSet(reference.codes[chosen], reference, quantizer)
        best = best._replace(on_rows=more_rows.agreement(best.candidate, best.plan))
    if not best.passes:
        cause = obstacle or _cause(best, quantizer)
        raise UsageError(
            f"at best the converted model agrees with the estimator on {best.on_rows:.1%} of X and "
            f"{best.nearby:.1%} of points near it, short of {agreement.WANTED:.1%}: {cause}"
        )
    return best


def _test_sets(work: int, reference: Reference, quantizer: Quantizer) -> tuple[_TestSet, _TestSet]:
    """Choose rows of X and points near them: fewer of both if an answer takes much work."""
    codes = reference.codes
    rows = codes[agreement.sample(len(codes), work, FEWEST_ROWS, MOST_ROWS)]
    starts = agreement.sample(NEAR_POINTS, work, FEWEST_ROWS, NEAR_POINTS) % len(rows)
    near = agreement.nearby(rows[starts], codes)
    categorical = [categories.column for categories in quantizer.coding.categories]
    near[:, categorical] = np.rint(near[:, categorical])
    return _TestSet(rows, reference, quantizer), _TestSet(near, reference, quantizer)


def _traced(candidates: Iterable[Candidate], classifies: bool) -> Iterator[tuple[Candidate, Plan]]:
    """Yield each candidate with its plan. A classifier's plan reveals only the class."""
    for candidate in candidates:
        inputs, function = candidate.inputs, candidate.function
        if classifies and candidate.scale is not None:
            function = compose(np.argmax, function)
        try:
            plan = trace(function, shape=inputs.length, range=(0, inputs.levels - 1))
        except TooWide:
            raise UsageError(f"the model needs numbers of over {MAX_BITS} bits; {candidate.remedy}") from None
        yield candidate, plan


def _cause(best: Measured, quantizer: Quantizer) -> str:
    """Return the likeliest reason why the best candidate disagrees, and what to do about it."""
    inputs = best.candidate.inputs
    if inputs.taper:
        return "X has values too close to its thresholds; round the columns to 4 digits, and fit it again"
    if quantizer.levels or quantizer.limits:
        return f"{inputs.levels:,} levels over this range are too coarse; raise `levels` or narrow `range`"
    if inputs.clipped:
        names = some([inputs.column_name(column) for column in inputs.clipped], 3)
        return (
            f"the far values in {names} do not fit the `levels`; clip them, take logarithms, or give `range`"
        )
    rounding = f"it turns on differences finer than {inputs.levels:,} `levels`; scale or regularise it"
    return f"{best.candidate.caveat}; or else {rounding}" if best.candidate.caveat else rounding
