"""A network keeps its outputs when it is rounded to integers."""

import numpy as np
import pytest

import deadpan
from deadpan.recognition.training.networks import round_network

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.integers(100, 156, size=(200, 20))
LAYERS = [
    (RANDOM.normal(size=(16, 20)) * 10.0 ** RANDOM.integers(-3, 0, size=(16, 1)), RANDOM.normal(size=16)),
    (RANDOM.normal(size=(8, 16)) * (np.arange(8) > 0)[:, None], -np.ones(8)),  # the first unit is dead
    (RANDOM.normal(size=(3, 8)), RANDOM.normal(size=3)),
]


def outputs(rows):
    for weights, offsets in LAYERS[:-1]:
        rows = np.maximum(rows @ weights.T + offsets, 0)
    return rows @ LAYERS[-1][0].T + LAYERS[-1][1]


def error(network, rows):
    plan = deadpan.trace(network, shape=20, range=(0, 255))
    assert plan.evaluate(rows[0]) == tuple(network(rows[0]))
    return abs(np.array(plan.evaluate_many(rows)) / network.scale - outputs(rows)).max() / outputs(rows).std()


@pytest.mark.parametrize(("fineness", "most"), [(1, 0.1), (16, 0.005)])
def test_a_finer_network_is_closer(fineness, most):
    assert error(round_network(LAYERS, ROWS, fineness), ROWS) < most


def test_only_a_saturating_network_departs_far_from_its_rows():
    far = np.random.default_rng(1).integers(256, size=(50, 20))
    capped, free = (error(round_network(LAYERS, ROWS, 16, saturate=cap), far) for cap in (True, False))
    assert free < 0.01 < capped
