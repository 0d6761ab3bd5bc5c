"""After a deliberate change to the messages, pin them again: python tests/framework/test_seeded_runs.py"""

import json
from pathlib import Path

import numpy as np
import pytest

from deadpan import Digest, LoopbackNetwork, MemoryNetwork, SimulatedNetwork, UsageError, cores, testing
from deadpan.protocol import Affine, Euclidean, Plan, Vote

PINNED = Path(__file__).with_name("digests.json")
SUITES = ["paillier", "hybrid", "ot"]


def digest(suite, seed=1, key_bits=512, **options):
    projection = Affine(np.arange(120).reshape(2, 60) % 7 - 3, np.array([5, -5]))
    plan = Plan(4, Euclidean(np.arange(8).reshape(4, 2) * 9), Vote(2, k=3), projection, tags=np.arange(4) % 2)
    roles = testing.classification(
        plan, [np.arange(60) % 4, np.arange(60) % 3], suite=suite, key_bits=key_bits
    )
    testing.run(roles, seed=seed, sinks=[traffic := Digest()], **options)
    return traffic.hex()


@pytest.mark.parametrize("suite", SUITES)
def test_seeded_traffic_is_pinned(suite):
    assert digest(suite) == json.loads(PINNED.read_text())[suite], __doc__
    assert digest(suite, seed=2) != digest(suite)


@pytest.mark.parametrize("suite", SUITES)
def test_neither_workers_nor_precomputation_change_a_byte(suite, monkeypatch):
    """The key is long enough for batches to be spread over threads."""
    digests = set()
    for workers, network in (
        (1, MemoryNetwork(inline=True)),
        (2, MemoryNetwork()),
        (5, SimulatedNetwork("10ms")),
    ):
        monkeypatch.setattr(cores, "_share", workers)
        digests.add(digest(suite, key_bits=1536, network=network))
    assert len(digests) == 1


def test_a_seed_is_refused_over_tcp():
    with pytest.raises(UsageError, match="seeded"):
        digest("ot", network=LoopbackNetwork())


if __name__ == "__main__":
    PINNED.write_text(json.dumps({suite: digest(suite) for suite in SUITES}, indent=2) + "\n")
