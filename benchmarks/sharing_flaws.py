"""Small protocols among several parties, each with one planted flaw and without it.

    python benchmarks/sharing_flaws.py [--seeds N] [--runs N] [NAME...]

Prints how often the audit finds each flaw in its place, and how often it faults the sound version.
"""

import argparse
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
Deal = Callable[[Party, Any, bool], list[Any]]
"""Takes the dealer, its secret and whether to plant the flaw, and returns what each helper gets."""


class Note(Message, frozen=True):
    values: np.ndarray | None = None
    data: bytes = b""


class Case(NamedTuple):
    """`pair(True)` has the flaw, which one of `checks` must find in the subprotocol `place`."""

    pair: Callable[[bool], SecretPair]
    place: str
    checks: tuple[str, ...]


def dealt(deal: Deal, secrets: Any, flawed: bool, observer: Any = "watcher", **options: Any) -> SecretPair:
    """Return a pair in which the dealer sends each helper a note, and they pass the notes on to a watcher."""

    def dealer(party: Party, secret: Any) -> Steps[None]:
        with party.phase("deal"):
            for name, values in zip_longest(HELPERS, deal(party, secret, flawed), fillvalue=b""):
                note = Note(data=values) if isinstance(values, bytes) else Note(np.array(values, object))
                yield from party.send(str(name), note)

    return SecretPair(observer, secrets, partial(relayed, dealer), **options)


def relayed(dealer: Callable[..., Steps[None]], secret: Any) -> dict[str, Any]:
    """Return the roles of the dealer, the helpers and the watcher."""

    def helper(party: Party) -> Steps[None]:
        note = yield from party.receive("dealer", Note, 1 << 20)
        with party.phase("relay"):
            yield from party.send("watcher", note)

    def watcher(party: Party) -> Steps[None]:
        yield from party.gather(HELPERS, Note, 1 << 20)

    return {"dealer": partial(dealer, secret=secret), **dict.fromkeys(HELPERS, helper), "watcher": watcher}


def shares(party: Party, secret: Any, flawed: bool, modulus: int = 2**32) -> list[Any]:
    """Deal additive shares. The sound version keeps a fourth share back."""
    holders = HELPERS if flawed else ("dealer", *HELPERS)
    split = AdditiveSharing(holders, modulus).split(secret, party.entropy)
    return [split[name] for name in HELPERS]


def shares_as_bytes(party: Party, secret: Any, flawed: bool) -> list[Any]:
    """Deal additive shares modulo a prime, written as bytes."""
    return [b"".join(x.to_bytes(8) for x in share) for share in shares(party, secret, flawed, PRIME)]


def xor_shares(party: Party, secret: int, flawed: bool) -> list[Any]:
    """Deal XOR shares. The sound version keeps a fourth share back."""
    x, y, kept = party.entropy.integers(3, 32)
    return [[x], [y], [x ^ y ^ secret ^ (0 if flawed else kept)]]


def low_degree(party: Party, secret: int, flawed: bool) -> list[Any]:
    """Deal Shamir shares. Any two helpers should learn nothing, which takes a threshold of three."""
    return list(ShamirSharing(HELPERS, 2 if flawed else 3, ODD_PRIME).split([secret], party.entropy).values())


def distant_mask(party: Party, secret: int, flawed: bool, modulus: int = 2**32) -> list[Any]:
    """Send a long random vector. With the flaw, two of its entries differ by the secret."""
    values = party.entropy.below(2000, modulus)
    if flawed:
        values[1533] = (values[417] + secret) % modulus
    return [values]


def multiple(party: Party, secret: int, flawed: bool) -> list[Any]:
    """Blind the secret by a factor. The flaw leaves out the reduction modulo the prime."""
    (blind,) = party.entropy.below(1, PRIME - 1)
    return [[(blind + 1) * secret if flawed else (blind + 1) * secret % PRIME]]


def shared_blind(party: Party, secret: int, flawed: bool) -> list[Any]:
    """Blind two noisy values in a field. The flaw uses one factor for both, over the integers."""
    first, second = (1 + x for x in party.entropy.below(2, PRIME - 1))
    x, y = (1000 + noise for noise in party.entropy.below(2, 200))
    if flawed:
        return [[first * (x + secret)], [first * (y + secret)]]
    return [[first * (x + secret) % PRIME], [second * (y + secret) % PRIME]]


def ratio(party: Party, secret: int, flawed: bool) -> list[Any]:
    """Blind a constant and the secret. The flaw uses one factor for both."""
    first, second = (1 + x for x in party.entropy.below(2, PRIME - 1))
    return [[first * 7 % PRIME], [(first if flawed else second) * secret % PRIME]]


def bare_product(party: Party, secret: int, flawed: bool) -> list[Any]:
    """Send shares of two factors, and a term of their product. With the flaw, that term has no mask."""
    x, y, mask = party.entropy.integers(3, 32)
    return [[x], [y], [(x * (secret - y) + (0 if flawed else mask)) % 2**32]]


def abort(party: Party, secret: int, flawed: bool) -> list[Any]:
    """Give up now and then. With the flaw, how often follows the secret."""
    if party.entropy.below(1, 100)[0] < 10 + (secret if flawed else 0):
        raise PeerError("out of range")
    return []


def rare_secret(party: Party, secret: int, flawed: bool) -> list[Any]:
    """Mask the secret. With the flaw, a shortcut skips the mask for a multiple of 16."""
    (mask,) = party.entropy.integers(1, 32)
    return [[secret if flawed and secret % 16 == 0 else (secret + mask) % 2**32]]


def order(flawed: bool) -> SecretPair:
    """Return a pair in which the dealer starts at a random helper. With the flaw, the secret picks which."""

    def dealer(party: Party, secret: int) -> Steps[None]:
        first = secret if flawed else party.entropy.below(1, 3)[0]
        yield from party.broadcast(HELPERS[first:] + HELPERS[:first], Note())

    return SecretPair("watcher", (0, 1), partial(relayed, dealer))


LONG = [np.zeros(500, int), np.eye(500, dtype=int)[317]]  # These differ in one entry.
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
    places = {leak.subprotocol for leak in leaks}
    return places == {case.place} and any(leak.check in case.checks for leak in leaks)


def raises_alarm(case: Case, **options: Any) -> bool:
    """Say whether an audit of the sound version reports a leak."""
    return bool(deadpan.find_leaks(case.pair(False), **options).leaks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="all by default")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--runs", type=int, help="as many as the time budget allows by default")
    parser.add_argument("--sound-seeds", type=int, help="audit the sound version for only so many seeds")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    sound_seeds = seeds[: arguments.sound_seeds]
    with deadpan.executor() as pool:
        options = {"executor": pool, "runs": arguments.runs}
        for name in arguments.names or CASES:
            case = CASES[name]
            found = [seed for seed in seeds if is_found(case, seed=seed, **options)]
            alarms = [seed for seed in sound_seeds if raises_alarm(case, seed=seed, **options)]
            print(
                f"{name:20}found for {len(found)} of {len(seeds)} seeds,"
                f" with {len(alarms)} false alarms in {len(sound_seeds)}",
                flush=True,
            )
