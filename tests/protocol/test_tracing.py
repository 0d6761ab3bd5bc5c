"""What `trace` accepts, refuses and shows, and what the result costs."""

import numpy as np
import pytest
from msgspec.structs import replace
from pair import keys

import deadpan
from deadpan import MemoryNetwork, UsageError, local, public, trace
from deadpan.protocol import Affine, Euclidean, Plan, Vote
from deadpan.protocol.suite import SUITES

RANDOM = np.random.default_rng(0)
W, MEAN = RANDOM.integers(-99, 99, (3, 400)), RANDOM.integers(256, size=400)
GALLERY, LABELS = (RANDOM.integers(256, size=(40, 400)) - MEAN) @ W.T, np.arange(40) % 4
V, X = RANDOM.integers(-99, 99, (4, 3)), RANDOM.integers(256, size=400)
TABLE = RANDOM.integers(1000, size=256)


def traced(function, shape=400):
    return trace(function, shape=shape, range=(0, 255))


def operations(plan):
    return [type(node.operation).__name__ for node in plan.spec.nodes if node.operands]


def paper(x):
    omega = W @ (x - MEAN)
    return deadpan.lookup(LABELS, np.argmin(((GALLERY - omega) ** 2).sum(axis=1)))


def network(x):
    with deadpan.phase("hidden"):
        hidden = np.clip((W @ x + 7) >> 9, 0, 255)
    return np.argmax(V @ hidden)


def kernel(x):
    return V[:2] @ deadpan.lookup(TABLE, np.minimum(abs(W @ x) >> 10, 255))


def neighbours(x):
    return deadpan.vote(deadpan.l1_distances(abs(GALLERY) % 256, x[:3]), LABELS, k=5)


def polynomial(x):
    return np.sort((W @ x >> 12) * x[:3] // 7)


def relu_product(x):
    hidden = np.maximum(W @ x, 0)
    return np.where(hidden > 99, hidden * hidden[::-1], 5).sum()


async def test_the_paper_in_numpy_runs_as_the_papers_subprotocols():
    plan = traced(paper)
    async with local(plan, suite="paillier", keys=keys()) as client:
        result = await client.ask(X)
    assert result.answer == (paper(X),)
    assert {row.subprotocol for row in result.costs.rows} >= {
        "projection",
        "squared-norm",
        "argmin/comparison",
    }


def test_the_constructor_builds_the_graph_that_tracing_does():
    built = Plan(256, Euclidean(GALLERY), Vote(4), Affine(W, -W @ MEAN), tags=LABELS)
    same = traced(lambda x: deadpan.vote(deadpan.squared_distances(GALLERY, W @ (x - MEAN)), LABELS))
    assert built.spec == same.spec


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: (W @ (2 * x - MEAN) + 5) * 3 - 1, ["AffineMap"]),
        (lambda x: V[:2] @ (W @ x + 1), ["AffineMap"]),
        (lambda x: (W * x).sum(axis=1), ["AffineMap"]),
        (lambda x: (x * x).sum(), ["SquaredNorm"]),
        (lambda x: abs(np.tile(MEAN, (2, 1)) - x).sum(axis=1), ["Thermometer", "ManhattanMap"]),
        (paper, ["AffineMap", "EuclideanMap", "ArgminLabel"]),
    ],
)
def test_linear_steps_fold_and_distances_are_recognised(function, expected):
    plan = traced(function)
    assert operations(plan) == expected and plan.evaluate(X) == tuple(np.ravel(function(X)))


@pytest.mark.parametrize("readers", [lambda s: np.where(s > 0, s, 0), lambda s: (3 * s, s + 1)])
def test_a_product_with_two_readers_is_made_once(readers):
    assert operations(traced(lambda x: readers(W @ x))).count("AffineMap") == 1


async def test_independent_products_share_their_flights():
    async with local(traced(lambda x: tuple(abs(row @ x) for row in W)), suite="ot") as client:
        assert [(await client.ask(X)).rounds for _ in range(2)][1] == 4


async def test_costs_name_the_operation_and_the_functions_own_phases():
    async with local(traced(network), suite="ot") as client:
        names = {row.subprotocol for row in (await client.ask(X)).costs.rows}
    assert names >= {"hidden/projection", "hidden/minimum", "projection", "argmax"}


CASES = [
    (suite, f)
    for suite in ("ot", "lattice", "hybrid")
    for f in (paper, network, kernel, neighbours, polynomial)
]


@pytest.mark.parametrize(("suite", "function"), [*CASES, ("paillier", paper), ("paillier", relu_product)])
async def test_the_estimate_is_within_a_tenth_of_the_measured_cost(suite, function):
    plan, pair = traced(function), keys(1024)
    async with local(plan, suite=suite, keys=pair, network=MemoryNetwork(inline=True)) as client:
        await client.ask(X)
        result = await client.ask(X)
    estimate = SUITES[suite].estimate(plan.spec, key_bits=1024)
    assert result.answer == tuple(np.ravel(function(X)))
    assert estimate.bytes == pytest.approx(result.bytes_sent + result.bytes_received, rel=0.1)
    assert estimate.flights == result.rounds


@pytest.mark.parametrize("suite", ["ot", "lattice", "hybrid", "paillier"])
async def test_a_batch_takes_the_flights_of_one_input(suite):
    async with local(
        traced(lambda x: np.argmin(W @ x)), suite=suite, keys=keys(), network=MemoryNetwork(inline=True)
    ) as client:
        await client.ask(X)
        assert (await client.ask(X)).rounds == (await client.ask_many([X] * 5))[0].rounds


def test_the_spec_shows_what_is_public_and_none_of_the_secrets():
    def function(x, index=123, threshold=201):
        return (x[index] > threshold) & (np.minimum(x[[5, 77]], public(31337)) < 4242).all()

    shown = str(traced(function).spec)
    assert "31337" in shown and not any(secret in shown for secret in ("123", "201", "77", "4242"))
    assert traced(function).spec == traced(lambda x: function(x, 7, 199)).spec


@pytest.mark.parametrize("compare", [np.less, np.greater, np.less_equal, np.greater_equal])
@pytest.mark.parametrize("read", [lambda x: x, lambda x: x[[2, 0, 1]]], ids=["input", "secret-columns"])
def test_a_threshold_costs_one_bit_more_than_its_value_and_leaves_no_mark_on_the_spec(compare, read):
    specs, x = [], np.array([0, 127, 255])
    for threshold in (-(10**9), -1, 0, 127, 255, 256, 10**9):
        plan = traced(lambda x, t=threshold: compare(read(x), t), shape=3)
        assert plan.evaluate(x) == tuple(compare(read(x), threshold))
        specs.append(plan.spec)
    assert all(spec == specs[0] for spec in specs)
    assert max(node.bits for node in specs[0].nodes) == 9


def test_a_stored_threshold_that_would_not_fit_its_range_is_refused():
    record = traced(lambda x: x > 7, shape=1).to_record()
    with pytest.raises(UsageError, match="not clipped"):
        Plan.from_record(replace(record, secrets=[np.array(256)]))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: (x[[0, 1]] + x[[2, 3]]).reshape(2, 1), (0, 510)),
        (lambda x: x[[0, 1]] - x[[2, 3]], (-255, 255)),
        (lambda x: (256 * x) >> 3, (0, 2**13 - 1)),
    ],
)
def test_a_range_is_no_wider_than_its_operands_public_ranges_imply(function, expected):
    result = traced(function, shape=4).spec.nodes[-1]
    assert (result.low, result.high) == expected


def test_a_function_is_kept_as_written_if_folding_would_put_an_index_out_of_range():
    def function(x):
        mixed = np.concatenate([x, x > public(9)])
        return deadpan.lookup(TABLE, np.array([0, 100]) @ (mixed * 2))

    assert traced(function, shape=1).evaluate([10]) == (TABLE[200],)


def test_a_value_that_is_too_wide_is_not_blamed_on_an_option_of_training():
    with pytest.raises(UsageError, match="the limit is 60") as refusal:
        traced(lambda x: (W @ x) ** 3)
    assert "--" not in str(refusal.value)


def test_what_is_worked_out_from_a_public_array_is_secret_again():
    table = public(np.arange(31337, 31737))
    plan = traced(lambda x: x + table[MEAN] + (table + MEAN))
    assert "PublicValue" not in {type(node.operation).__name__ for node in plan.spec.nodes}


def test_a_traced_plan_is_saved_and_loaded(tmp_path):
    traced(network).save(tmp_path / "plan")
    assert Plan.load(tmp_path / "plan").evaluate(X) == (network(X),)
    with pytest.raises(UsageError, match="bare plan"):
        deadpan.Model.load(tmp_path / "plan")


def test_a_plan_keeps_its_own_copy_of_the_secrets():
    weights = W.copy()
    plan = traced(lambda x: weights @ x)
    weights[:] = 0
    assert plan.evaluate(X) == tuple(W @ X)


def branches(x):
    if x.sum() > 3:
        return x
    return -x


def changes_a_row(x):
    rows = x.reshape(2, -1) + 1
    for row in rows:
        row += 100
    return rows


def fills_an_array(x):
    total = np.zeros(400, int)
    total += x
    return total


def assigns(x):
    x[0] = 1


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (branches, r"line \d+ \(if x.sum\(\) > 3:\).*np.where"),
        (lambda x: max(x[:1], x[1:2]), "np.where"),
        (lambda x: x * 0.5, r"test_tracing.py, line \d+.*np.round"),
        (lambda x: x / 2, "//"),
        (lambda x: x.astype(float), "only integers"),
        (lambda x: x.mean(), "x.sum"),
        (lambda x: np.exp(x), "np.exp cannot be traced.*deadpan.lookup"),
        (lambda x: TABLE[x], "deadpan.lookup"),
        (lambda x: x[x > 3], "no fixed size"),
        (lambda x: deadpan.lookup(TABLE, x + 1), r"np.clip\(index, 0, 255\)"),
        (lambda x: 99 // x, "np.maximum"),
        (lambda x: x << x, "public"),
        (lambda x: x & 6, "comparisons"),
        (lambda x: (W @ x) ** 3, r"line \d+.*the limit is 60.*>>"),
        (lambda x: (x + 1).astype(np.uint8), "would wrap"),
        (lambda x: W.T @ x, "cannot be multiplied"),
        (changes_a_row, "changed in place"),
        (fills_an_array, r"t = t \+ x"),
        (assigns, "np.where"),
        (lambda x: None, "must return"),
    ],
)
def test_a_refusal_says_what_to_write(function, advice):
    with pytest.raises(UsageError, match=advice):
        traced(function)


def test_an_array_can_be_updated_under_its_only_name():
    def function(x):
        hidden = W @ x
        hidden += 5
        hidden >>= 2
        return hidden

    assert traced(function).evaluate(X) == tuple(function(X))


def test_paillier_names_the_operation_that_it_lacks():
    with pytest.raises(UsageError, match=r"needs shift-right.*--suite ot"):
        SUITES["paillier"].check(traced(network).spec)
