"""Checks that a key holder's peer re-randomises what it sends back, and with a long enough exponent.

The holder encrypts with no nonce at all, so each nonce that it receives is the peer's own. It then takes
logarithms (Pohlig and Hellman, 1978), which a toy key can be made to allow.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from ....protocol.crypto.ciphertexts import Scheme
from ....protocol.crypto.dgk import DgkHolder, U
from ....protocol.crypto.modular import gmp, mpz, running_products
from ....protocol.crypto.paillier import PaillierHolder
from ..findings import Evidence, histogram, tally
from ..keys import SMALL_PRIMES
from ..observations import Place
from ..runs import Connection

NONCE_RUNS = 8
LOGARITHMS = 8
"""So many nonces of each field have their exponents read."""
LARGEST_FACTOR = 1 << 32
WRAPS = 512
"""A DGK plaintext that passed u some k times leaves g^(u·k) in the nonce. This bounds k."""


def check_nonces(connections: Sequence[Connection], alpha: float) -> Iterator[Evidence]:
    """Examine the nonces in runs whose observers encrypted with none."""
    received: dict[Place, list[int]] = defaultdict(list)
    for connection in connections:
        for run in connection.runs:
            for place, values in run.items():
                if place.aspect.endswith("nonce"):
                    received[place] += values.tolist()
    for holder in connections[0].schemes:
        aspect = {PaillierHolder: "nonce", DgkHolder: "DGK nonce"}.get(type(holder))
        for place, nonces in received.items():
            if place.aspect != aspect or not nonces:
                continue
            stale = sum(times for nonce, times in Counter(nonces).items() if times > 1 or nonce == 1)
            if stale:
                detail = f"{stale:,} of {len(nonces):,} ciphertexts came with no fresh nonce of the sender's"
                chart = tally("ciphertexts", {"fresh": len(nonces) - stale, "not fresh": stale})
                yield Evidence(place, "nonces", detail, stale / len(nonces), None, chart)
            else:
                yield from _short_exponents(place, nonces[:LOGARITHMS], holder, alpha / len(received))


def _short_exponents(place: Place, nonces: list[int], holder: Scheme, alpha: float) -> Iterator[Evidence]:
    """Report exponents that are all too small to have been drawn from the whole group."""
    group = _nonce_group(holder)
    if group is None:
        return
    logs = [log for log in map(group.log, nonces) if log is not None]
    offsets = _possible_offsets(holder, group)
    if len(logs) < len(nonces) or not offsets:
        return
    exponents = [min((log - offset) % group.order for offset in offsets) for log in logs]
    # This is the chance that one uniform exponent would look as small as the greatest of these.
    share = min(1, (max(exponents) + 1) * len(offsets) / group.order)
    p_value = share ** len(exponents)
    if p_value <= alpha:
        found, due = max(exponents).bit_length(), group.order.bit_length()
        detail = f"the sender's exponents have about {found} bits, and the key holder knows an order of {due}"
        chart = histogram("bits in the exponent", {"nonces": [e.bit_length() for e in exponents]})
        yield Evidence(place, "nonces", detail, 1 - share, p_value, chart)


def _nonce_group(holder: Scheme) -> "_Group | None":
    """Return the group that a key's nonces come from, or None if logarithms in it are hard."""
    if isinstance(holder, DgkHolder):
        return _easy_group(holder.key.h, holder.key.n, (holder.key.v_p, holder.key.v_q))
    assert isinstance(holder, PaillierHolder)
    order = math.lcm(*(int(p - 1) for p in holder.primes))
    factors = tuple(prime for prime in SMALL_PRIMES if order % prime == 0)
    if not holder.key.nonce_base or math.prod(factors) != order:
        return None
    return _easy_group(holder.key.nonce_base, holder.key.n, factors)


def _possible_offsets(holder: Scheme, group: "_Group") -> list[int]:
    """Return what the plaintext may have added to the logarithm of a nonce."""
    if not isinstance(holder, DgkHolder):
        return [0]
    one_wrap = group.log(pow(holder.key.g, U, holder.key.n))
    return [k * one_wrap for k in range(-WRAPS, WRAPS)] if one_wrap else []


class _Group:
    """The powers of `base`, whose order divides the product of some distinct small primes."""

    def __init__(self, base: int, modulus: int, factors: Sequence[int]) -> None:
        self._modulus, self._product = mpz(modulus), math.prod(factors)
        self._tables: dict[int, tuple[dict[int, int], int]] = {}
        for factor in factors:
            generator = self._project(base, factor)
            if generator != 1:
                self._tables[factor] = self._baby_steps(generator, factor)
        self.order = math.prod(self._tables)

    def log(self, x: int) -> int | None:
        """Return the logarithm of x, or None if it has none. It is joined from one for each factor."""
        total = 0
        for factor in self._tables:
            remainder = self._log_in_subgroup(self._project(x, factor), factor)
            if remainder is None:
                return None
            cofactor = self.order // factor
            total += remainder * cofactor * pow(cofactor, -1, factor)
        return total % self.order

    def _project(self, x: int, factor: int) -> int:
        """Map x into the subgroup whose order is the factor."""
        return gmp.powmod(x, self._product // factor, self._modulus)

    def _log_in_subgroup(self, x: int, factor: int) -> int | None:
        """Search by Shanks's baby steps and giant steps."""
        baby_steps, giant_step = self._tables[factor]
        for start in range(0, factor, len(baby_steps)):
            if x in baby_steps:
                return start + baby_steps[x]
            x = x * giant_step % self._modulus
        return None

    def _baby_steps(self, base: int, order: int) -> tuple[dict[int, int], int]:
        """Return the exponent of each of the base's first powers, and the factor that steps past them all."""
        count = min(order, 4 * math.isqrt(order))
        powers = running_products([mpz(1)] + [base] * (count - 1), self._modulus)
        return {power: i for i, power in enumerate(powers)}, gmp.powmod(base, -count, self._modulus)


@lru_cache(4)
def _easy_group(base: int, modulus: int, factors: tuple[int, ...]) -> _Group | None:
    return _Group(base, modulus, factors) if max(factors) < LARGEST_FACTOR else None
