"""Hypothesis strategies for the values, plans and inputs that break protocols: bounds and ties."""

import math

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from msgspec import structs

from .audit.programs import Program, random_program
from .protocol import (
    Additive,
    Affine,
    Euclidean,
    Manhattan,
    Pairwise,
    Plan,
    Table,
    Values,
    Vote,
    WeightedMean,
)
from .protocol.plan.pipeline import Pipeline

PAILLIER_KINDS = ("knn-l2", "knn-l1", "threshold", "least-score", "linear-svm", "hi-svr")
"""The kinds of plan that the `paillier` suite can run."""
KINDS = (*PAILLIER_KINDS, "rbf-svm", "projected-svr", "knn-regression")
"""The kinds of plan that `plans` can draw."""


def between(low: int, high: int) -> st.SearchStrategy[int]:
    """Draw integers from `low` to `high`, favouring those two."""
    return st.sampled_from([low, high]) | st.integers(low, high)


def numbers(bits: int) -> st.SearchStrategy[int]:
    """Draw integers below 2^bits, favouring the least and the greatest."""
    return between(0, (1 << bits) - 1)


def vectors(bits: int, min_size: int = 1, max_size: int = 8) -> st.SearchStrategy[list[int]]:
    """Draw lists of integers below 2^bits, often with repeats."""
    pools = st.lists(numbers(bits), min_size=1, max_size=max_size)
    return pools.flatmap(lambda pool: st.lists(st.sampled_from(pool), min_size=min_size, max_size=max_size))


def inputs(plan: Plan) -> st.SearchStrategy[np.ndarray]:
    """Draw valid inputs to a plan."""
    code = plan.spec.code
    return _integers(code.low, code.low + code.levels - 1, *code.shape)


def programs(*, paillier: bool = False, max_steps: int = 8) -> st.SearchStrategy[Program]:
    """Draw NumPy functions made of any operations of a plan, or only of those that `paillier` has.

    `program.function` takes an array, and `program.plan()` traces it.
    """
    seeds, steps = st.integers(0, 2**32), st.integers(1, max_steps)
    return st.builds(random_program, seeds, steps, st.just(paillier))


def plans(kind: str) -> st.SearchStrategy[Plan]:
    """Draw small plans of one of `KINDS`."""
    return pipelines(kind).map(lambda pipeline: Plan(**structs.asdict(pipeline)))


@st.composite
def pipelines(draw: st.DrawFn, kind: str) -> Pipeline:
    """Draw the arguments of `Plan(...)` for a small plan of one of `KINDS`."""
    size, rows, classes = draw(st.integers(1, 6)), draw(st.integers(1, 7)), draw(st.integers(2, 5))
    thermometer = kind in ("knn-l1", "hi-svr") or (kind == "knn-regression" and draw(st.booleans()))
    levels = draw(st.sampled_from([2, 3, 16] if thermometer else [2, 5, 256]))
    max_weight = draw(st.sampled_from([1, 3, 1000]))
    projection = None
    if not thermometer and (kind == "projected-svr" or draw(st.booleans())):
        projection = draw(_affine(draw(st.integers(1, 3)), size, max_weight))
        size = len(projection.matrix)

    def gallery() -> Manhattan | Euclidean:
        if projection is not None:
            return Euclidean(draw(_integers(-max_weight * levels, max_weight * levels, rows, size)))
        examples = draw(_integers(0, levels - 1, rows, size))
        return Manhattan(examples, levels) if thermometer else Euclidean(examples)

    def table(outputs: int) -> Table:
        shape = draw(st.sampled_from([1, rows])), 2 ** draw(st.integers(1, 5))
        entries = draw(_integers(0, draw(st.sampled_from([1, 255, 2**20])), *shape))
        shift = draw(st.sampled_from([0, 1, 4, 12, 30]))
        return Table(shift, entries, draw(_affine(outputs, rows, max_weight)))

    tags, k = draw(_integers(0, classes - 1, rows)), draw(st.integers(1, rows))
    pairs = math.comb(classes, 2)
    match kind:
        case "knn-l2" | "knn-l1":
            return Pipeline(levels, gallery(), Vote(classes, k), projection, tags=tags)
        case "threshold":
            threshold = draw(st.sampled_from([0, 1, 5, 10**4, 10**12]))
            vote = Vote(classes + 1, rejects=True)
            return Pipeline(levels, gallery(), vote, projection, tags=tags, threshold=threshold)
        case "least-score":
            return Pipeline(
                levels, draw(_affine(rows, size, max_weight)), Vote(classes), projection, tags=tags
            )
        case "linear-svm":
            return Pipeline(levels, draw(_affine(pairs, size, max_weight)), Pairwise(classes), projection)
        case "hi-svr":
            steps = draw(_integers(-max_weight, max_weight, min(rows, 3), size, levels - 1))
            offsets = draw(_integers(-max_weight, max_weight, len(steps)))
            return Pipeline(levels, Additive(steps, offsets), Values())
        case "rbf-svm":
            return Pipeline(levels, gallery(), Pairwise(classes), projection, table(pairs))
        case "projected-svr":
            return Pipeline(levels, draw(_affine(rows, size, 2)), Values(), projection, table(2))
        case "knn-regression":
            mean = WeightedMean(k, draw(st.integers(1, 2)), draw(st.sampled_from([1, 8])))
            targets = draw(_integers(0, (1 << mean.target_bits) - 1, rows, mean.targets))
            return Pipeline(levels, gallery(), mean, projection, tags=targets)
    raise ValueError(f"{kind!r} is not one of {KINDS}")


def _integers(low: int, high: int, *shape: int) -> st.SearchStrategy[np.ndarray]:
    return arrays(np.int64, shape, elements=between(low, high))


def _affine(rows: int, columns: int, max_weight: int) -> st.SearchStrategy[Affine]:
    return st.builds(
        Affine,
        _integers(-max_weight, max_weight, rows, columns),
        _integers(-4 * max_weight, 4 * max_weight, rows),
    )
