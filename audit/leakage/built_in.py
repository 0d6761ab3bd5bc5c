"""The built-in pairs of secrets: tiny models that reach every subprotocol, at ties and extremes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ...errors import UsageError
from ...protocol.lattice.lattice_engine import LatticeEngine
from ...protocol.lattice.layout import ProductShape
from ...protocol.lattice.product import RlweProduct
from ...protocol.lattice.share_tournament import ShareTournament
from ...protocol.paillier.projection import PackedProjection, Projection, UnpackedProjection
from ...protocol.plan.maps import (
    Additive,
    Affine,
    Euclidean,
    Manhattan,
    Pairwise,
    Table,
    Values,
    Vote,
    WeightedMean,
)
from ...protocol.plan.node import Node
from ...protocol.plan.plan import Plan
from ...protocol.plan.tracing import trace
from ...protocol.plan.value import public
from ...protocol.suite import Suite, find_suite
from ..lattice import AuditedRlweProduct
from .pair import SecretPair
from .suite_pair import two_inputs, two_models

Draw = Callable[..., np.ndarray]
"""`draw(low, high, *shape)` returns integers from low to high, in one of the styles that `_draw` knows."""

LEVELS = 4
INPUT = np.array([3, 1, 2, 0, 3, 2])


def _draw(random: np.random.Generator, style: str, low: int, high: int, *shape: int) -> np.ndarray:
    values = random.integers(low, high + 1, shape)
    half = shape[0] // 2
    if style == "tied":
        values[:] = values[0]
    elif style == "extreme":
        values = random.choice([low, high], shape)
    elif style == "sparse":
        values[..., shape[-1] // 4 :] = 0
    elif style == "rising":
        values[:half], values[half:] = low, high
    elif style == "falling":
        values[:half], values[half:] = high, low
    return values


def _affine(draw: Draw, reach: int, rows: int, columns: int) -> Affine:
    return Affine(draw(-reach, reach, rows, columns), draw(-reach, reach, rows))


def _nearest(draw: Draw) -> Plan:
    return Plan(LEVELS, Euclidean(draw(-9, 9, 4, 3)), Vote(4), _affine(draw, 2, 3, 6), tags=draw(0, 3, 4))


def _least_score(draw: Draw) -> Plan:
    """Draw a model with many comparisons, each so narrow that its scores fill it."""
    return Plan(LEVELS, Affine(draw(0, 1, 16, 1), draw(0, 12, 16)), Vote(2), tags=draw(0, 1, 16))


def _tied_at_zero(draw: Draw) -> Plan:
    return Plan(LEVELS, Affine(draw(0, 5, 8, 1), draw(0, 0, 8)), Vote(4), tags=draw(0, 0, 8))


def _threshold(draw: Draw) -> Plan:
    gallery, threshold = Euclidean(draw(0, 3, 2, 3)), int(draw(0, 15, 2)[0])
    return Plan(LEVELS, gallery, Vote(3, rejects=True), tags=draw(0, 1, 2), threshold=threshold)


def _vote(draw: Draw) -> Plan:
    return Plan(LEVELS, Manhattan(draw(0, 3, 4, 3), LEVELS), Vote(4, k=3), tags=draw(0, 3, 4))


def _pairwise_vote(draw: Draw) -> Plan:
    return Plan(LEVELS, _affine(draw, 3, 3, 4), Pairwise(3))


def _long_input(draw: Draw) -> Plan:
    """Draw a model whose input fills several messages, and uses up what a connection made in advance."""
    return Plan(LEVELS, _affine(draw, 1, 1, 800), Pairwise(2))


def _values(draw: Draw) -> Plan:
    """Draw a model that returns values. Its offsets give every such model the same ones for `INPUT`."""
    steps = draw(-3, 3, 6, 6, LEVELS - 1)
    reached = np.array(Plan(LEVELS, Additive(steps, np.zeros(6, int)), Values()).evaluate(INPUT))
    return Plan(LEVELS, Additive(steps, 5 - reached), Values())


def _kernel(draw: Draw) -> Plan:
    table = Table(2, draw(0, 15, 8, 3).T, _affine(draw, 3, 1, 3))
    return Plan(LEVELS, Euclidean(draw(-2, 2, 3, 1)), Pairwise(2), _affine(draw, 1, 1, 2), table)


def _weighted_mean(draw: Draw) -> Plan:
    return Plan(LEVELS, Manhattan(draw(0, 3, 3, 2), LEVELS), WeightedMean(2, 1, 2), tags=draw(0, 3, 3, 1))


def _heavy_weights(draw: Draw) -> Plan:
    """Draw a model whose weights and inputs are large enough to show in the noise of an RLWE product."""
    return Plan(256, _affine(draw, 127, 8, 16), Vote(2), tags=np.arange(8) % 2)


def _network(draw: Draw) -> Plan:
    hidden, last = _affine(draw, 3, 3, 4), _affine(draw, 3, 2, 3)

    def network(x: np.ndarray) -> np.intp:
        activations = np.maximum(hidden.matrix @ x + hidden.offsets, public(0))
        return np.argmax(last.matrix @ (activations * activations[::-1]))

    return trace(network, shape=4, range=(0, LEVELS - 1))


# Each row has a name, a kind of model, whether its projection is packed, and the styles of two such models.
FOR_THE_CLIENT = [
    ("nearest neighbour", _nearest, False, "tied", "random"),
    ("nearest neighbour, packed", _nearest, True, "extreme", "random"),
    ("least score", _least_score, False, "tied", "random"),
    ("least score", _least_score, False, "rising", "falling"),
    ("threshold", _threshold, False, "extreme", "random"),
    ("top-k and vote", _vote, True, "tied", "random"),
    ("pairwise vote", _pairwise_vote, False, "tied", "extreme"),
    ("values", _values, True, "extreme", "random"),
    ("kernel table", _kernel, False, "tied", "random"),
    ("weighted mean", _weighted_mean, False, "tied", "random"),
    ("network", _network, False, "extreme", "random"),
]
INPUTS = {"black": [0], "white": [LEVELS - 1], "mixed": INPUT, "inverted": LEVELS - 1 - INPUT}
# These rows end in the names of two inputs instead.
FOR_THE_SERVER = [
    ("nearest neighbour", _nearest, False, "black", "white"),
    ("nearest neighbour, packed", _nearest, True, "mixed", "inverted"),
    ("least score, tied at black", _tied_at_zero, False, "black", "white"),
    ("threshold", _threshold, False, "mixed", "inverted"),
    ("top-k and vote", _vote, True, "mixed", "inverted"),
    ("pairwise vote", _pairwise_vote, False, "black", "white"),
    ("values", _values, True, "black", "white"),
    ("long input", _long_input, True, "black", "white"),
    ("kernel table", _kernel, False, "black", "white"),
    ("weighted mean", _weighted_mean, False, "black", "white"),
    ("network", _network, False, "black", "white"),
]


def suite_pairs(suite: Suite | str = "paillier") -> list[SecretPair]:
    """Return the pairs that `find_leaks(suite)` runs. Pick some by `observer` or `name` to audit less."""
    suite = find_suite(suite)
    pairs = []
    for name, kind, packed, *styles in FOR_THE_CLIENT:
        first, second = _matching_plans(kind, *styles)
        title = f"{name}: {' or '.join(styles)} model"
        # A suite refuses the models that it cannot run.
        with suppress(UsageError):
            pairs.append(
                two_models(first, second, _input(first), suite=_with_packing(suite, packed), name=title)
            )
    for name, kind, packed, *inputs in FOR_THE_SERVER:
        plan, _ = _matching_plans(kind, "random", "random")
        first, second = (np.resize(INPUTS[input_name], plan.spec.code.inputs) for input_name in inputs)
        title = f"{name}: {' or '.join(inputs)} input"
        with suppress(UsageError):
            pairs.append(two_inputs(plan, first, second, suite=_with_packing(suite, packed), name=title))
    if issubclass(suite.affine, LatticeEngine):
        pairs += _share_tournament_pairs(suite) + _rlwe_pairs(suite)
    return pairs


class AlwaysRlwe(LatticeEngine):
    """Uses the RLWE product even on a model too small to be worth it."""

    def pays(self, node: Node, operand: Node, shape: ProductShape) -> bool:
        return True


class AlwaysOnShares(ShareTournament):
    """Plays every level on shares, even for a gallery too small to be worth it."""

    round_trip_bytes = 0


def _share_tournament_pairs(suite: Suite) -> list[SecretPair]:
    """Return a pair for each party in which the argmin is played on shares."""
    suite = replace(suite, substitutes={**suite.substitutes, ShareTournament: AlwaysOnShares})
    tied, random = _matching_plans(_nearest, "tied", "random")
    mixed, inverted = INPUTS["mixed"], INPUTS["inverted"]
    return [
        two_models(tied, random, _input(tied), suite=suite, name="argmin on shares: tied or random model"),
        two_inputs(random, mixed, inverted, suite=suite, name="argmin on shares: mixed or inverted input"),
    ]


def _rlwe_pairs(suite: Suite) -> list[SecretPair]:
    """Return a pair for each party as the holder of the RLWE key, who alone can read a reply."""
    product = suite.substitutes.get(RlweProduct, AuditedRlweProduct)

    def holding(**settings: bool) -> Suite:
        parts = {suite.affine: AlwaysRlwe, RlweProduct: type(product.__name__, (product,), settings)}
        return replace(suite, substitutes={**suite.substitutes, **parts})

    light, heavy = _matching_plans(_heavy_weights, "sparse", "extreme")
    black, white = np.zeros(16, int), np.full(16, 255)
    return [
        two_models(
            light,
            heavy,
            _input(light),
            suite=holding(server_holds_key=False),
            name="RLWE product: sparse or extreme model",
        ),
        two_inputs(
            heavy,
            black,
            white,
            suite=holding(server_holds_key=True),
            name="RLWE product: black or white input",
        ),
    ]


def _input(plan: Plan) -> np.ndarray:
    return np.resize(INPUT, plan.spec.code.inputs)


@cache
def _matching_plans(kind: Callable[[Draw], Plan], *styles: str) -> tuple[Plan, Plan]:
    """Draw two models of these styles, again and again, until they have the same spec and the same answer."""
    random = np.random.default_rng(0)
    while True:
        first, second = (kind(partial(_draw, random, style)) for style in styles)
        if first.spec == second.spec and first.evaluate(_input(first)) == second.evaluate(_input(first)):
            return first, second


def _with_packing(suite: Suite, packed: bool) -> Suite:
    """Make the suite pack its projection, or not. Left to itself, it would never pack so small a model."""
    own = suite.substitutes.get(Projection, Projection)
    has_chosen = getattr(own, "packs") is not Projection.packs  # noqa: B009
    if has_chosen:
        return suite
    part = PackedProjection if packed else UnpackedProjection
    if own is not Projection:
        part = type(own.__name__, (part, own), {})
    return replace(suite, substitutes={**suite.substitutes, Projection: part})
