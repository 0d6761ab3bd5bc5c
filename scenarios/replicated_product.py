"""Three parties multiply two secret vectors with replicated shares, after Araki et al. (CCS 2016).

A value x = x₀ + x₁ + x₂ mod 2^64 is held as (xᵢ, xᵢ₊₁) by party i. Each party can then work out an additive
share of a product by itself. It hides that under a share of zero before anyone sees it. The audit finds
that no one party learns more than the inner product, and that the step cannot be left out.

`deadpan run` takes this file as its script, to put the parties on separate machines.
"""

import argparse
import asyncio
from collections.abc import Sequence
from functools import partial

import numpy as np

import deadpan
from deadpan.protocol import Message, Party, Role, Steps

PARTIES = ("alice", "bob", "carol")
LENGTH = 4


class Words(Message, frozen=True):
    """Some integers modulo 2^64."""

    values: np.ndarray


def share(party: Party, owner: str, vector: Sequence[int] | None) -> Steps[np.ndarray]:
    """Return this party's two shares of the owner's vector."""
    if party.name != owner:
        return (yield from party.receive(owner, Words, 16 * LENGTH)).values
    masks = party.entropy.words(2, LENGTH)
    shares = np.vstack([masks, np.array(vector, np.int64).view(np.uint64) - masks.sum(axis=0)])
    pairs = {name: shares[[i, (i + 1) % 3]] for i, name in enumerate(PARTIES)}
    for name in party.peers:
        yield from party.send(name, Words(pairs[name]))
    return pairs[owner]


def inner_product(party: Party, vector: Sequence[int] | None, *, hides: bool) -> Steps[int]:
    """Return the inner product of Alice's vector and Bob's. Without `hides`, it leaks."""
    i = PARTIES.index(party.name)
    before, after = PARTIES[i - 1], PARTIES[(i + 1) % 3]
    with party.phase("input"):
        x, next_x = yield from share(party, "alice", vector)
        y, next_y = yield from share(party, "bob", vector)
    with party.phase("multiply"):
        # The three parties' terms cover all nine products xᵢ·yⱼ between them.
        term = (x * y + x * next_y + next_x * y).sum(keepdims=True)
        if hides:
            own = party.entropy.words(1)
            yield from party.send(before, Words(own))
            term += own - (yield from party.receive(after, Words)).values
    with party.phase("open"):
        yield from party.broadcast(party.peers, Words(term))
        terms = [
            term,
            *(message.values for message in (yield from party.gather(party.peers, Words)).values()),
        ]
        return party.opened("product", int(np.sum(terms, axis=0).view(np.int64)[0]))


def cast(vectors: tuple[Sequence[int], Sequence[int]], *, hides: bool = True) -> dict[str, Role]:
    """Return every party's role. Carol has no input."""
    inputs = zip(PARTIES, [*vectors, None], strict=True)
    return {name: partial(inner_product, vector=vector, hides=hides) for name, vector in inputs}


X, Y = [3, -1, 4, 1], [2, 7, -1, 8]
roles = cast((X, Y))


def main() -> None:
    """Run the product in three processes, then audit it."""
    run = asyncio.run(deadpan.run_all(roles))
    if set(run.results.values()) != {np.dot(X, Y)}:
        raise SystemExit(f"the parties got {run.results}, and the product is {np.dot(X, Y)}")
    print(f"All three processes get {run.results['carol']}, in {run.costs.rounds} rounds.\n")
    print(run.costs.table(), end="\n\n")

    secrets = (X, Y), ([5, -1, 0, 0], Y)
    with deadpan.executor() as pool:
        for title, observer, hides, leaks in (
            ("Carol alone", "carol", True, False),
            ("Carol, with the shares of zero left out", "carol", False, True),
            ("Bob and Carol, who hold all of Alice's shares", ("bob", "carol"), True, True),
        ):
            pair = deadpan.SecretPair(observer, secrets, partial(cast, hides=hides))
            report = deadpan.find_leaks(pair, runs=512, executor=pool)
            print(f"{title}: {report.verdict}", *report.leaks[:1], sep="\n  ")
            if bool(report.leaks) != leaks:
                raise SystemExit("the audit should have said otherwise")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
