"""Measuring each conversion of an estimator against the estimator, and taking the first that is faithful."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ...errors import UsageError
from ...protocol.plan.node import MAX_BITS
from ...protocol.plan.plan import Plan
from ...protocol.plan.tracing import trace
from ...protocol.plan.value import TooWide
from ...text import some
from ..training import agreement
from .source import Candidate, Source

FEWEST_ROWS, MOST_ROWS = 200, 10_000
FIRST_BATCH = 20
NEAR_POINTS = 1000
LEAST_NEAR = 0.98
"""Points near X may fall this short when nothing does better, since some are made to lie on ties."""
SECOND_SAMPLE = 2000
TOLERANCE = 0.01
"""A regressor's answers agree if they differ by this share of the range of its predictions, or less."""


class Reference(NamedTuple):
    """The rows of X as codes, and the estimator's answers: a row of outputs, or of one class's position."""

    codes: np.ndarray
    predict: Callable[[np.ndarray], np.ndarray]
    classifies: bool


class Measured(NamedTuple):
    """A candidate and its plan, with the shares of X and of points near it on which they agree."""

    candidate: Candidate
    plan: Plan
    on_rows: float
    nearby: float

    @property
    def passes(self) -> bool:
        """Whether it will do, if nothing better is found."""
        return self.on_rows >= agreement.WANTED and self.nearby >= LEAST_NEAR

    @property
    def merit(self) -> tuple[bool, float]:
        """A key by which the better of two is the greater."""
        return self.on_rows >= agreement.WANTED, self.on_rows + self.nearby


class Probes:
    """Some rows, and what the estimator answers for them."""

    def __init__(self, codes: np.ndarray, reference: Reference, source: Source) -> None:
        self.values, self.expected = source.coding.values(codes), reference.predict(codes)
        self.classifies = reference.classifies
        low, high = np.percentile(self.expected.astype(float), [1, 99], axis=0)
        self.tolerance = 0 if self.classifies else TOLERANCE * np.where(high > low, high - low, abs(high))

    def share(self, candidate: Candidate, plan: Plan) -> float:
        """Return the share of the rows on which the plan agrees. A hopeless one is not measured on all."""
        inputs, seen, misses = candidate.inputs, 0, 0
        vectors = np.rint(inputs.unrounded(self.values)).clip(0, inputs.levels - 1).astype(np.int64)
        while seen < len(vectors) and misses <= (1 - LEAST_NEAR) * len(vectors):
            batch = slice(seen, 2 * seen + FIRST_BATCH)
            answers = np.array(plan.evaluate_many(vectors[batch]))
            if not self.classifies:
                answers = candidate.low + answers / candidate.scale
            seen += len(answers)
            misses += np.count_nonzero((abs(answers - self.expected[batch]) > self.tolerance).any(axis=1))
        return float(1 - misses / seen)


def refine(candidates: Iterable[Candidate], reference: Reference, source: Source) -> Measured:
    """Return the first candidate that agrees with the estimator, or else the best if it passes."""
    plans = _traced(candidates, reference.classifies)
    candidate, plan = next(plans)
    rows, near = _probes(candidate.work, reference, source)
    is_sample = len(rows.values) < len(reference.codes)
    # A sample vouches for the rows that were not measured only if it does clearly better.
    wanted = (1 + agreement.WANTED) / 2 if is_sample else agreement.WANTED
    best = Measured(candidate, plan, rows.share(candidate, plan), near.share(candidate, plan))

    limit = ""
    while min(best.on_rows, best.nearby) < wanted:
        try:
            candidate, plan = next(plans)
        except StopIteration:
            break
        except UsageError as error:
            limit = f"with more precision, {error}"
            break
        share = rows.share(candidate, plan)
        if share < min(best.on_rows, agreement.WANTED):
            continue
        trial = Measured(candidate, plan, share, near.share(candidate, plan))
        if min(trial.on_rows, trial.nearby) >= wanted:
            return trial
        if best.passes and trial.nearby <= best.nearby:
            break  # what is left is ties, which no precision mends
        best = max(best, trial, key=lambda measured: measured.merit)

    if LEAST_NEAR <= best.on_rows < wanted and is_sample and len(rows.values) < SECOND_SAMPLE:
        # A miss or two in a small sample may be bad luck, or may hide more.
        more = reference.codes[agreement.sample(len(reference.codes), 0, SECOND_SAMPLE, SECOND_SAMPLE)]
        best = best._replace(on_rows=Probes(more, reference, source).share(best.candidate, best.plan))
    if not best.passes:
        cause = limit or _cause(best, source)
        raise UsageError(
            f"at best the converted model agrees with the estimator on {best.on_rows:.1%} of X and "
            f"{best.nearby:.1%} of points near it, short of {agreement.WANTED:.1%}: {cause}"
        )
    return best


def _probes(work: int, reference: Reference, source: Source) -> tuple[Probes, Probes]:
    """Choose rows of X and points near them: fewer of both if an answer takes much work."""
    codes = reference.codes
    rows = codes[agreement.sample(len(codes), work, FEWEST_ROWS, MOST_ROWS)]
    starts = agreement.sample(NEAR_POINTS, work, FEWEST_ROWS, NEAR_POINTS) % len(rows)
    near = agreement.nearby(rows[starts], codes)
    categories = [entry.column for entry in source.coding.categories]
    near[:, categories] = np.rint(near[:, categories])
    return Probes(rows, reference, source), Probes(near, reference, source)


def _traced(candidates: Iterable[Candidate], classifies: bool) -> Iterator[tuple[Candidate, Plan]]:
    for candidate in candidates:
        inputs, function = candidate.inputs, candidate.function
        if classifies and candidate.scale is not None:
            function = lambda x, scores=function: np.argmax(scores(x))  # noqa: E731
        try:
            plan = trace(function, shape=inputs.length, range=(0, inputs.levels - 1))
        except UsageError as error:
            if not isinstance(error.__context__, TooWide):
                raise
            raise UsageError(f"the model needs numbers of over {MAX_BITS} bits; {candidate.remedy}") from None
        yield candidate, plan


def _cause(best: Measured, source: Source) -> str:
    inputs = best.candidate.inputs
    if inputs.taper:
        return "X has values too close to its thresholds; round the columns to 4 digits, and fit it again"
    if source.levels or source.limits:
        return f"{inputs.levels:,} levels over this range are too coarse; raise `levels` or narrow `range`"
    if inputs.clipped:
        names = some([inputs.column_name(column) for column in inputs.clipped], 3)
        return (
            f"the far values in {names} do not fit the `levels`; clip them, take logarithms, or give `range`"
        )
    rounding = f"it turns on differences finer than {inputs.levels:,} `levels`; scale or regularise it"
    return f"{best.candidate.caveat}; or else {rounding}" if best.candidate.caveat else rounding
