"""Small protocols among several parties, each with one planted flaw and without it.

    python benchmarks/sharing_flaws.py [--seeds N] [NAME...]

Prints how often the audit finds each flaw in its place, and how often it faults the sound version.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies

import deadpan
from deadpan import PeerError, SecretPair
from deadpan.protocol import Message, Party, Steps
from deadpan.protocol.sharing.additive import AdditiveSharing
from deadpan.protocol.sharing.shamir import ShamirSharing

PRIME = 2**61 - 1
ODD_PRIME = 1_099_511_627_791
HELPERS = ("a", "b", "c")
Make = Callable[[Party, Any, bool], list[Any]]
"""From the dealer, its secret and whether to plant the flaw: what each helper gets."""


class Note(Message, frozen=True):
    values: np.ndarray | None = None
    data: bytes = b""


class Case(NamedTuple):
    """`pair(True)` has the flaw, which one of `checks` must find in the subprotocol `place`."""

    pair: Callable[[bool], SecretPair]
    place: str
    checks: tuple[str, ...]


def dealt(make: Make, secrets: Any, flawed: bool, observer: Any = "watcher", **options: Any) -> SecretPair:
    """The dealer sends the helpers a note each, and they pass them on to a watcher."""

    def dealer(party: Party, secret: Any) -> Steps[None]:
        with party.phase("deal"):
            for name, values in zip_longest(HELPERS, make(party, secret, flawed), fillvalue=b""):
                note = Note(data=values) if isinstance(values, bytes) else Note(np.array(values, object))
                yield from party.send(str(name), note)

    return SecretPair(observer, secrets, partial(relayed, dealer), **options)


def relayed(dealer: Callable[..., Steps[None]], secret: Any) -> dict[str, Any]:
    def helper(party: Party) -> Steps[None]:
        note = yield from party.receive("dealer", Note, 1 << 20)
        with party.phase("relay"):
            yield from party.send("watcher", note)

    def watcher(party: Party) -> Steps[None]:
        yield from party.gather(HELPERS, Note, 1 << 20)

    return {"dealer": partial(dealer, secret=secret), **dict.fromkeys(HELPERS, helper), "watcher": watcher}


def shares(party: Party, secret: Any, flawed: bool, modulus: int = 2**32) -> list[Any]:
    """The sound version keeps a fourth share back."""
    return list(AdditiveSharing("abc" if flawed else "abcd", modulus).split(secret, party.entropy).values())[
        -3:
    ]


def shares_as_bytes(party: Party, secret: Any, flawed: bool) -> list[Any]:
    return [b"".join(x.to_bytes(8) for x in share) for share in shares(party, secret, flawed, PRIME)]


def xor_shares(party: Party, secret: int, flawed: bool) -> list[Any]:
    x, y, kept = party.entropy.integers(3, 32)
    return [[x], [y], [x ^ y ^ secret ^ (0 if flawed else kept)]]


def low_degree(party: Party, secret: int, flawed: bool) -> list[Any]:
    """Any two helpers should learn nothing, which takes a threshold of three."""
    return list(ShamirSharing(HELPERS, 2 if flawed else 3, ODD_PRIME).split([secret], party.entropy).values())


def distant_mask(party: Party, secret: int, flawed: bool, modulus: int = 2**32) -> list[Any]:
    values = party.entropy.below(2000, modulus)
    if flawed:
        values[1533] = (values[417] + secret) % modulus
    return [values]


def multiple(party: Party, secret: int, flawed: bool) -> list[Any]:
    (blind,) = party.entropy.below(1, PRIME - 1)
    return [[(blind + 1) * secret if flawed else (blind + 1) * secret % PRIME]]


def shared_blind(party: Party, secret: int, flawed: bool) -> list[Any]:
    """Two noisy values under one factor, where each needs its own in a field."""
    first, second = (1 + x for x in party.entropy.below(2, PRIME - 1))
    x, y = (1000 + noise for noise in party.entropy.below(2, 200))
    if flawed:
        return [[first * (x + secret)], [first * (y + secret)]]
    return [[first * (x + secret) % PRIME], [second * (y + secret) % PRIME]]


def ratio(party: Party, secret: int, flawed: bool) -> list[Any]:
    first, second = (1 + x for x in party.entropy.below(2, PRIME - 1))
    return [[first * 7 % PRIME], [(first if flawed else second) * secret % PRIME]]


def bare_product(party: Party, secret: int, flawed: bool) -> list[Any]:
    """Shares of two factors, and a term of their product that lacks its mask."""
    x, y, mask = party.entropy.integers(3, 32)
    return [[x], [y], [(x * (secret - y) + (0 if flawed else mask)) % 2**32]]


def abort(party: Party, secret: int, flawed: bool) -> list[Any]:
    """It gives up now and then. With the flaw, how often follows the secret."""
    if party.entropy.below(1, 100)[0] < 10 + (secret if flawed else 0):
        raise PeerError("out of range")
    return []


def rare_secret(party: Party, secret: int, flawed: bool) -> list[Any]:
    """A shortcut skips the mask for a multiple of 16."""
    (mask,) = party.entropy.integers(1, 32)
    return [[secret if flawed and secret % 16 == 0 else (secret + mask) % 2**32]]


def order(flawed: bool) -> SecretPair:
    def dealer(party: Party, secret: int) -> Steps[None]:
        first = secret if flawed else party.entropy.below(1, 3)[0]
        yield from party.broadcast(HELPERS[first:] + HELPERS[:first], Note())

    return SecretPair("watcher", (0, 1), partial(relayed, dealer))


LONG = [np.zeros(500, int), np.eye(500, dtype=int)[317]]
LINEAR, FACTORS = ("linear", "joint"), ("factors", "linear", "two-sample")
CASES = {
    "coalition": Case(partial(dealt, low_degree, (5, 77), observer=("a", "c")), "deal", LINEAR),
    "three senders": Case(partial(dealt, shares, ([5], [77])), "relay", LINEAR),
    "one entry of 500": Case(partial(dealt, shares, LONG), "relay", LINEAR),
    "a prime": Case(
        partial(dealt, partial(shares, modulus=ODD_PRIME), ([5] * 40, [77] * 40)), "relay", LINEAR
    ),
    "a prime, in bytes": Case(partial(dealt, shares_as_bytes, ([5] * 4, [77] * 4)), "relay", LINEAR),
    "XOR": Case(partial(dealt, xor_shares, (0, 1 << 20)), "relay", LINEAR),
    "distant entries": Case(partial(dealt, distant_mask, (5, 77)), "relay", LINEAR),
    "distant, a prime": Case(
        partial(dealt, partial(distant_mask, modulus=PRIME), (3**37, 2**60)), "relay", LINEAR
    ),
    "a multiple": Case(partial(dealt, multiple, (1009, 1013)), "relay", FACTORS),
    "a common factor": Case(partial(dealt, shared_blind, (0, 40)), "relay", FACTORS),
    "a ratio": Case(partial(dealt, ratio, (1009, 1013)), "relay", LINEAR),
    "a bare product": Case(partial(dealt, bare_product, (5, 77)), "relay", LINEAR),
    "an abort": Case(partial(dealt, abort, (0, 25), observer="a"), "deal", ("abort",)),
    "order of arrival": Case(order, "relay", ("order",)),
    "a drawn secret": Case(
        partial(dealt, rare_secret, strategies.integers(1, 10**6)), "relay", ("two-sample", "shape")
    ),
}


def is_found(case: Case, **options: Any) -> bool:
    """Say whether an audit of the flawed version reports the flaw in its place, and nothing elsewhere."""
    leaks = deadpan.find_leaks(case.pair(True), **options).leaks
    return {leak.subprotocol for leak in leaks} == {case.place} and any(
        leak.check in case.checks for leak in leaks
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="all by default")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--runs", type=int, help="as many as the time budget allows by default")
    arguments = parser.parse_args()
    with deadpan.executor() as pool:
        for name in arguments.names or CASES:
            found, alarms, slowest = 0, 0, 0.0
            for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
                options, start = {"seed": seed, "executor": pool, "runs": arguments.runs}, time.perf_counter()
                found += int(is_found(CASES[name], **options))
                middle = time.perf_counter()
                alarms += int(bool(deadpan.find_leaks(CASES[name].pair(False), **options).leaks))
                slowest = max(slowest, middle - start, time.perf_counter() - middle)
            print(
                f"{name:20}found for {found} of {arguments.seeds}, {alarms} false alarms, {slowest:.1f} s",
                flush=True,
            )
