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
NEXT = {"alice": "bob", "bob": "carol", "carol": "alice"}
PREVIOUS = {"alice": "carol", "bob": "alice", "carol": "bob"}
X, Y = [3, -1, 4, 1], [2, 7, -1, 8]
LENGTH = len(X)


class Words(Message, frozen=True):
    """Some integers modulo 2^64."""

    values: np.ndarray


def share(party: Party, owner: str, vector: Sequence[int] | None) -> Steps[np.ndarray]:
    """Return this party's two shares of the owner's vector: its own, and the next party's."""
    if party.name != owner:
        message = yield from party.receive(owner, Words, 2 * LENGTH * 8)
        return message.values
    first, second = party.entropy.words(2, LENGTH)
    third = np.array(vector, np.int64).view(np.uint64) - first - second
    shares = {"alice": first, "bob": second, "carol": third}
    pairs = {name: np.array([shares[name], shares[NEXT[name]]]) for name in PARTIES}
    for name in party.peers:
        yield from party.send(name, Words(pairs[name]))
    return pairs[owner]


def inner_product(party: Party, vector: Sequence[int] | None, *, masked: bool) -> Steps[int]:
    """Return the inner product of Alice's vector and Bob's. Unless it is `masked`, it leaks."""
    with party.phase("input"):
        x, next_x = yield from share(party, "alice", vector)
        y, next_y = yield from share(party, "bob", vector)

    with party.phase("multiply"):
        # The three parties' terms cover all nine products xᵢ·yⱼ between them.
        term = (x * y + x * next_y + next_x * y).sum(keepdims=True)
        if masked:
            # Each mask is added by one party and subtracted by another, so they are shares of zero.
            own_mask = party.entropy.words(1)
            yield from party.send(PREVIOUS[party.name], Words(own_mask))
            next_mask = yield from party.receive(NEXT[party.name], Words)
            term += own_mask - next_mask.values

    with party.phase("open"):
        yield from party.broadcast(party.peers, Words(term))
        others = yield from party.gather(party.peers, Words)
        total = term + sum(message.values for message in others.values())
        return party.opened("product", total.view(np.int64).item())


def make_roles(vectors: tuple[Sequence[int], Sequence[int]], *, masked: bool = True) -> dict[str, Role]:
    """Return every party's role. Carol has no input."""
    x, y = vectors
    return {
        "alice": partial(inner_product, vector=x, masked=masked),
        "bob": partial(inner_product, vector=y, masked=masked),
        "carol": partial(inner_product, vector=None, masked=masked),
    }


roles = make_roles((X, Y))  # `deadpan run` looks for this name.


def audit(title: str, observer: str | tuple[str, ...], *, masked: bool, should_leak: bool) -> None:
    """Ask whether the observer can tell apart two vectors of Alice's that give the same product."""
    secrets = (X, Y), ([5, -1, 0, 0], Y)
    pair = deadpan.SecretPair(observer, secrets, partial(make_roles, masked=masked))
    report = deadpan.find_leaks(pair, runs=512)
    print(f"{title}: {report.verdict}")
    if report.leaks:
        print(f"  {report.leaks[0]}")
    if bool(report.leaks) != should_leak:
        raise SystemExit("the audit should have said otherwise")


def main() -> None:
    """Run the product in three processes, then audit it."""
    run = asyncio.run(deadpan.run_all(roles))
    if set(run.results.values()) != {np.dot(X, Y)}:
        raise SystemExit(f"the parties got {run.results}, and the product is {np.dot(X, Y)}")
    print(f"All three processes get {run.results['carol']}, in {run.costs.rounds} rounds.\n")
    print(run.costs.table(), end="\n\n")

    audit("Carol alone", "carol", masked=True, should_leak=False)
    audit("Carol, with the shares of zero left out", "carol", masked=False, should_leak=True)
    audit("Bob and Carol, who hold all of Alice's shares", ("bob", "carol"), masked=True, should_leak=True)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
