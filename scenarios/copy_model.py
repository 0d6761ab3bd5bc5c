"""A client that cheats copies a model under `paillier`, and gets only noise under `ot`.

The model says whether w·x ≥ 0. Part of the way through a query the client holds a share of w·x, or the score
under a mask. If it takes t from that, the answer says whether w·x ≥ t, and a binary search gives each weight
(Lehmkuhl et al., "Muse", USENIX Security 2021). Both parties run in this process.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

import deadpan
from deadpan import testing
from deadpan.protocol import Blinding, GarbledEngine, Plan, Steps

REACH = 128


def cheating_parts(offsets: Iterator[int]) -> dict[Any, Any]:
    """Each part takes the next offset from what the client holds. A suite uses one part or the other."""

    class ShiftedScore(Blinding):
        def client(self, count: int, bits: int) -> Steps[list[int]]:
            (masked,) = yield from super().client(count, bits)
            return [masked - next(offsets)]

    class ShiftedShare(GarbledEngine):
        def transfer(self, vectors: Any) -> Steps[Any]:
            ((values, count, bits),) = vectors
            is_the_score = count == 1
            return super().transfer(
                [(values - np.uint64(next(offsets) % 2**64) if is_the_score else values, count, bits)]
            )

    return {Blinding: ShiftedScore, GarbledEngine: ShiftedShare}


def copy(plan: Plan, size: int, suite: str) -> tuple[np.ndarray, int]:
    """Search for all the weights at once, with inputs that have a single 1. Also count the queries."""
    least, step, queries = np.full(size, -REACH), REACH, 0
    while step:
        roles = testing.classification(plan, list(np.eye(size, dtype=int)), suite=suite)
        roles["client"] = testing.substitute(roles["client"], cheating_parts(iter((least + step).tolist())))
        least += step * np.ravel(testing.run(roles, seed=step).results["client"])
        step, queries = step // 2, queries + size
    return least, queries


def main(size: int) -> None:
    weights = np.random.default_rng(0).integers(-REACH, REACH, size)
    plan = deadpan.trace(lambda x: weights @ x >= 0, shape=size, range=(0, 255))
    print(f"{'the server has':16}", *(f"{weight:4}" for weight in weights[:12]))
    for suite in ("paillier", "ot"):
        found, queries = copy(plan, size, suite)
        right = np.count_nonzero(found == weights)
        print(f"{'under ' + suite:16}", *(f"{weight:4}" for weight in found[:12]), end="")
        print(f"   {right} of {size} weights are right, after {queries} queries")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=int, default=32, help="how many the model has")
    arguments = parser.parse_args()
    if not 1 < arguments.weights <= 1000:
        parser.error("--weights must be from 2 to 1,000")
    main(arguments.weights)
