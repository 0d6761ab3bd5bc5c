"""The engines' operations, and argmin, top-k and the votes on each engine."""

import math
from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pair import alone, play

from deadpan import Costs, UsageError
from deadpan.protocol import ClearEngine, DgkEngine, GarbledEngine, argmin, majority, top_k
from deadpan.protocol.plan.sorting_network import network, network_size
from deadpan.protocol.selection.vote import pairwise_winner
from deadpan.strategies import vectors

engines = pytest.mark.parametrize("engine", [ClearEngine, DgkEngine, GarbledEngine])


async def compute(engine, program, values, bits, transport="memory", reveal=None, sinks=()):
    def steps(e):
        x = yield from e.from_client(values, len(values), bits)
        return (yield from e.reveal((yield from program(e, x)), reveal))

    if engine is ClearEngine:
        return alone(steps(ClearEngine()))
    answer, nothing = await play(engine, steps, steps, transport, sinks=sinks)
    assert nothing == []
    return answer


@engines
async def test_every_operation_on_every_pair_of_three_bit_numbers(engine):
    a, b = map(list, zip(*product(range(8), repeat=2), strict=True))

    def program(e, x):
        y = e.from_server(b, 64, 3)
        below, (lesser, greater) = (yield from e.less(x, y)), (yield from e.order(x, y))
        for part in (e.flip(below), lesser, greater, (yield from e.add(x, y)), (yield from e.low(x, 2))):
            below = e.join(below, part)
        return below

    expected = [
        f"{x < y:01b}{x >= y:01b}{min(x, y):03b}{max(x, y):03b}{x + y:04b}{x % 4:02b}"
        for x, y in zip(a, b, strict=True)
    ]
    assert await compute(engine, program, a, 3) == [int(bits, 2) for bits in expected]


@engines
@pytest.mark.parametrize("keys", [[5], [7, 7, 7], [2**70 - 1, 0], [0, 2**70 - 1], [3, 2, 2**70 - 1, 9, 1]])
async def test_argmin_at_the_edges(engine, keys):
    assert await compute(engine, argmin, keys, 70) == [min(keys)]


@pytest.mark.parametrize("transport", ["memory", "tcp"])
@pytest.mark.parametrize("engine", [DgkEngine, GarbledEngine])
@settings(max_examples=5)
@given(vectors(12, max_size=11))
async def test_argmin(engine, transport, keys):
    assert await compute(engine, argmin, keys, 12, transport) == [min(keys)]


@pytest.mark.parametrize("size", [2, 9, 64])
async def test_argmin_takes_four_flights_a_level_or_none(size):
    for engine, flights in (DgkEngine, 4 * math.ceil(math.log2(size))), (GarbledEngine, 1):
        await compute(engine, argmin, [1] * size, 2, sinks=[costs := Costs()])
        assert sum(row.flights_sent for row in costs.rows if "argmin" in row.subprotocol) == flights


@engines
@settings(max_examples=10)
@given(st.data(), vectors(6, max_size=14))
async def test_top_k(engine, data, keys):
    k = data.draw(st.integers(1, len(keys)))
    assert sorted(await compute(engine, lambda e, x: top_k(e, x, k), keys, 6)) == sorted(keys)[:k]


def through_network(keys, k):
    layers, winners = network(keys.shape[1], k)
    for lower, upper in layers:
        assert len({*lower, *upper}) == 2 * len(lower)
        a, b = keys[:, lower], keys[:, upper]
        keys[:, lower], keys[:, upper] = np.minimum(a, b), np.maximum(a, b)
    return np.sort(keys[:, winners])


@pytest.mark.parametrize("size", range(1, 15))
def test_the_network_selects_from_every_vector_of_bits(size):
    """Which, by the zero-one principle, proves it for all keys."""
    bits = np.array(list(product((0, 1), repeat=size)), np.uint8)
    for k in range(1, size + 1):
        assert (through_network(bits.copy(), k) == np.sort(bits)[:, :k]).all()


@pytest.mark.parametrize("size", range(1, 12))
def test_the_ordered_network_sorts_and_is_as_large_as_counted(size):
    for k in range(1, size + 1):
        keys = np.array(list(product((0, 1), repeat=size)), np.uint8)
        expected, (layers, winners) = np.sort(keys)[:, :k], network(size, k, ordered=True)
        for lower, upper in layers:
            keys[:, lower], keys[:, upper] = keys[:, lower] & keys[:, upper], keys[:, lower] | keys[:, upper]
        assert (keys[:, winners] == expected).all()
        comparators, depth = network_size(size, k)
        assert comparators == sum(layer.shape[1] for layer in layers) and depth >= len(layers)


@pytest.mark.parametrize(("size", "k"), [(327, 5), (584, 45), (1000, 128), (130, 128), (5000, 2)])
def test_large_networks(size, k):
    keys = np.random.default_rng(size).integers(0, size, (50, size))
    assert (through_network(keys.copy(), k) == np.sort(keys)[:, :k]).all()


@engines
@settings(max_examples=12)
@given(vectors(2, min_size=2, max_size=6))
async def test_a_tied_vote_goes_to_the_lowest_class(engine, labels):
    counts = Counter(labels)
    assert await compute(engine, majority, labels, 2, reveal=2) == [
        min(counts, key=lambda c: (-counts[c], c))
    ]


def test_every_outcome_of_the_duels_among_four_classes():
    engine, pairs = ClearEngine(), list(combinations(range(4), 2))
    for scores in product((-1, 0), repeat=6):
        wins = Counter(pair[score < 0] for pair, score in zip(pairs, scores, strict=True))
        key = alone(pairwise_winner(engine, engine.from_server(np.add(scores, 8), 6, 4), 4))
        assert alone(engine.reveal(key, 2)) == [min(wins, key=lambda c: (-wins[c], c))]


@engines
@pytest.mark.parametrize("value", [-1, 8, 1.5])
async def test_a_number_outside_its_width_is_the_callers_error(engine, value):
    with pytest.raises(UsageError, match="whole numbers"):
        await compute(engine, argmin, [value], 3)
