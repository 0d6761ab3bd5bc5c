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

WEIGHT_LIMIT = 128  # Each weight is from −128 to 127.
SHOWN = 12


def cheating_parts(offsets: Iterator[int]) -> dict[Any, Any]:
    """Return parts that subtract the next offset from the client's score. A suite uses one or the other."""

    class ShiftedScore(Blinding):
        def client(self, count: int, bits: int) -> Steps[list[int]]:
            (masked,) = yield from super().client(count, bits)
            return [masked - next(offsets)]

    class ShiftedShare(GarbledEngine):
        def transfer(self, vectors: Any) -> Steps[Any]:
            (vector,) = vectors
            if vector.length == 1:  # The score is one number, and the input is several.
                offset = np.uint64(next(offsets) % 2**64)
                vector = vector._replace(values=vector.values - offset)
            return super().transfer([vector])

    return {Blinding: ShiftedScore, GarbledEngine: ShiftedShare}


def copy_weights(plan: Plan, size: int, suite: str) -> tuple[np.ndarray, int]:
    """Search for all the weights at once. Return them, and the number of queries that it took."""
    # An input with a single 1 has one weight as its score.
    inputs = list(np.eye(size, dtype=int))
    lower_bounds = np.full(size, -WEIGHT_LIMIT)
    step = WEIGHT_LIMIT
    queries = 0
    while step > 0:
        guesses = lower_bounds + step
        roles = testing.classification(plan, inputs, suite=suite)
        roles["client"] = testing.substitute(roles["client"], cheating_parts(iter(guesses.tolist())))
        answers = testing.run(roles, seed=step).results["client"]
        lower_bounds = np.where(np.ravel(answers) == 1, guesses, lower_bounds)
        queries += size
        step //= 2
    return lower_bounds, queries


def table_row(title: str, weights: np.ndarray) -> str:
    """Format the first few weights."""
    return f"{title:16}" + "".join(f"{weight:5}" for weight in weights[:SHOWN])


def main(size: int) -> None:
    """Draw a model, and try to copy it under each suite."""
    weights = np.random.default_rng(0).integers(-WEIGHT_LIMIT, WEIGHT_LIMIT, size)
    plan = deadpan.trace(lambda x: weights @ x >= 0, shape=size, range=(0, 255))
    print(table_row("the server has", weights))
    for suite in ("paillier", "ot"):
        found, queries = copy_weights(plan, size, suite)
        right = np.count_nonzero(found == weights)
        print(
            table_row(f"under {suite}", found),
            f"  {right} of {size} weights are right, after {queries} queries",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=int, default=32, help="how many the model has")
    arguments = parser.parse_args()
    if not 1 < arguments.weights <= 1000:
        parser.error("--weights must be from 2 to 1,000")
    main(arguments.weights)
