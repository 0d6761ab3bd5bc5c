from collections import Counter
from fractions import Fraction
from itertools import combinations, product

import gmpy2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

from deadpan import UsageError, packing
from deadpan.parties.local import answers
from deadpan.protocol import (
    Additive,
    Affine,
    Euclidean,
    Manhattan,
    Pairwise,
    Plan,
    Values,
    Vote,
    WeightedMean,
)
from deadpan.protocol.plan.plan import PlanRecord
from deadpan.strategies import KINDS, inputs, pipelines, plans


def scores_of(pipeline, x):
    """In Python's integers, and with none of the plan's code."""
    x = np.array(x, object)
    if projection := pipeline.projection:
        x = projection.matrix.astype(object) @ x + projection.offsets
    matrix = pipeline.scores.matrix.astype(object)
    match pipeline.scores:
        case Affine(_, offsets):
            return matrix @ x + offsets
        case Additive(_, offsets):
            return (matrix * (x[:, None] > np.arange(pipeline.levels - 1))).sum(axis=(1, 2)) + offsets
    return (abs(matrix - x) ** (1 if isinstance(pipeline.scores, Manhattan) else 2)).sum(axis=1)


def nearest(pipeline, x):
    return sorted(zip(scores_of(pipeline, x), pipeline.tags.tolist(), strict=True))[: pipeline.selection.k]


def commonest(labels):
    votes = Counter(labels)
    return min(votes, key=lambda label: (-votes[label], label))


def directly(pipeline, x):
    scores = scores_of(pipeline, x)
    if table := pipeline.table:
        index = np.clip(scores >> table.shift, 0, table.entries.shape[1] - 1).astype(int)
        entries = table.entries[np.arange(len(index)) % len(table.entries), index]
        scores = table.combine.matrix.astype(object) @ entries + table.combine.offsets
    match pipeline.selection:
        case Vote(classes, _, True) if scores.min() > pipeline.threshold:
            return (classes - 1,)
        case Vote():
            return (commonest(label for _, label in nearest(pipeline, x)),)
        case Pairwise(classes):
            duels = zip(combinations(range(classes), 2), scores, strict=True)
            return (commonest(pair[score < 0] for pair, score in duels),)
    return tuple(scores)


def drawn(data, kind):
    pipeline = data.draw(pipelines(kind))
    plan = Plan(**asdict(pipeline))
    return pipeline, plan, data.draw(inputs(plan))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "knn-regression"])
@given(data=st.data())
def test_each_classifier_equals_a_direct_computation(kind, data):
    pipeline, plan, x = drawn(data, kind)
    assert plan.evaluate(x) == directly(pipeline, x)


@given(data=st.data())
def test_the_weighted_mean_is_within_rounding_of_the_exact_one(data):
    pipeline, plan, x = drawn(data, "knn-regression")
    rows = nearest(pipeline, x)
    weights = [Fraction(d == 0) if rows[0][0] == 0 else Fraction(1, d) for d, _ in rows]
    exact = np.array(weights) @ np.array([targets for _, targets in rows], object) / sum(weights)
    assert all(abs(value - mean) < 2 for value, mean in zip(plan.evaluate(x), exact, strict=True))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=10)
@given(data=st.data())
def test_no_corner_of_the_input_range_leaves_the_widths(kind, data):
    plan = data.draw(plans(kind))
    for corner in product((0, plan.levels - 1), repeat=plan.spec.code.inputs):
        values = {0: np.array(corner), **plan.constants}
        for index, node in enumerate(plan.spec.nodes):
            if node.operands:
                values[index] = np.asarray(node.operation.evaluate(*map(values.get, node.operands)), np.int64)
                assert node.low <= values[index].min() <= values[index].max() <= node.high


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=5)
@given(data=st.data())
def test_a_plan_is_stored_whole(kind, data):
    _, plan, x = drawn(data, kind)
    copy = Plan.from_record(packing.unpack(packing.pack(plan.to_record()), PlanRecord))
    assert (copy.spec, copy.evaluate(x)) == (plan.spec, plan.evaluate(x))


def test_boolean_weights_and_offsets_count_as_numbers():
    plan = Plan(2, Affine(np.zeros((2, 1), bool), np.array([True, False])), Vote(2), tags=np.array([0, 1]))
    assert plan.evaluate([0]) == (1,)


def test_the_threshold_itself_still_counts_as_known():
    plan = Plan(16, Euclidean(np.array([[0]])), Vote(2, rejects=True), tags=np.array([0]), threshold=9)
    assert [plan.evaluate([x]) for x in (3, 4)] == [(0,), (1,)]


SUM = Plan(256, Affine(np.full((1, 3), 127, np.int8), np.zeros(1, np.int8)), Values())


@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.uint64, int, gmpy2.mpz])
def test_inputs_of_any_integer_type_give_one_answer(kind):
    assert SUM.evaluate([kind(255)] * 3) == (3 * 255 * 127,)


@pytest.mark.parametrize(
    ("x", "complaint"),
    [([0, 0, 256], "0 to 255"), ([-1, 0, 0], "0 to 255"), ([0.5] * 3, "integers"), ([1], "3 values")],
)
def test_a_bad_input_is_refused(x, complaint):
    with pytest.raises(UsageError, match=complaint):
        SUM.evaluate(x)


ROWS = np.ones((3, 2), int)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Plan(256, Affine(ROWS << 55, ROWS[:, 0]), Values()), "lower --scale"),
        (lambda: Plan(256, Euclidean(ROWS << 31), Vote(2), tags=ROWS[:, 0]), "lower --scale"),
        (
            lambda: Plan(256, Euclidean(ROWS), Vote(2, k=4), tags=ROWS[:, 0]),
            "k = 4 is above the gallery's size, 3",
        ),
        (lambda: Plan(256, Euclidean(ROWS), Vote(1), tags=ROWS[:, 0]), "outside its declared range"),
        (
            lambda: Plan(256, Euclidean(ROWS), WeightedMean(1, 2, 1), tags=2 * ROWS),
            "outside its declared range",
        ),
        (lambda: Plan(256, Euclidean(ROWS), Vote(2)), "the tags cannot be"),
        (lambda: Manhattan(ROWS * 4, 4), "outside the declared range"),
        (lambda: Euclidean(ROWS / 2), "cannot be float64"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(make, complaint):
    with pytest.raises(UsageError, match=complaint):
        make()


def test_numpy_integers_among_the_settings_do_not_wrap():
    vote, tags = Vote(np.int8(8), rejects=True), np.array([0])
    plan = Plan(np.int16(256), Euclidean(np.array([[0]])), vote, tags=tags, threshold=np.uint8(200))
    assert answers(plan, [[14], [15]], suite="ot") == [(0,), (7,)]
    with pytest.raises(UsageError, match="threshold must be a whole number"):
        Plan(256, Euclidean(np.array([[0]])), vote, tags=tags, threshold=0.5)


def test_widths_allow_for_terms_that_cancel():
    big = 2**50 + 1
    projection = Affine(np.array([[1]]), np.array([big]))
    plan = Plan(2, Affine(np.array([[255]]), np.array([-255 * big - 130])), Values(), projection)
    assert answers(plan, [[0], [1]], suite="ot") == [(-130,), (125,)]
