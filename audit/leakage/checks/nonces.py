"""Whether a key holder's peer re-randomises what it sends back, and with a long enough exponent.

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

RUNS, LOGARITHMS = 8, 8
LARGEST_FACTOR = 1 << 32
WRAPS = 512
"""A DGK plaintext that passed u some k times leaves g^(u·k) in the nonce. This bounds k."""


def nonces(played: Sequence[Connection], alpha: float) -> Iterator[Evidence]:
    """Examine the nonces in runs whose observers encrypted with none."""
    received: dict[Place, list[int]] = defaultdict(list)
    for run in (run for connection in played for run in connection.runs):
        for place in (place for place in run if place.aspect.endswith("nonce")):
            received[place] += run[place].tolist()
    for holder in played[0].schemes:
        aspect = {PaillierHolder: "nonce", DgkHolder: "DGK nonce"}.get(type(holder))
        for place, values in received.items():
            if place.aspect != aspect or not values:
                continue
            if stale := sum(times for nonce, times in Counter(values).items() if times > 1 or nonce == 1):
                detail = f"{stale:,} of {len(values):,} ciphertexts came with no fresh nonce of the sender's"
                chart = tally("ciphertexts", {"fresh": len(values) - stale, "not fresh": stale})
                yield Evidence(place, "nonces", detail, stale / len(values), None, chart)
            else:
                yield from _short(place, values[:LOGARITHMS], holder, alpha / len(received))


def _short(place: Place, values: list[int], holder: Scheme, alpha: float) -> Iterator[Evidence]:
    if isinstance(holder, DgkHolder):
        group = _group(holder.key.h, holder.key.n, (holder.key.v_p, holder.key.v_q))
        wrap = group and group.log(pow(holder.key.g, U, holder.key.n))
        offsets = [k * wrap for k in range(-WRAPS, WRAPS)] if wrap else []
    else:
        assert isinstance(holder, PaillierHolder)
        order, base = math.lcm(*(int(p - 1) for p in holder.primes)), holder.key.nonce_base
        factors = tuple(f for f in SMALL_PRIMES if order % f == 0)
        group = _group(base, holder.key.n, factors) if base and math.prod(factors) == order else None
        offsets = [0]
    logs = [log for value in values if group and (log := group.log(value)) is not None]
    if not (group and offsets and len(logs) == len(values)):
        return
    exponents = [min((log - offset) % group.order for offset in offsets) for log in logs]
    share = min(1, (max(exponents) + 1) * len(offsets) / group.order)
    if (p_value := share ** len(exponents)) <= alpha:
        found, due = max(exponents).bit_length(), group.order.bit_length()
        detail = f"the sender's exponents have about {found} bits, and the key holder knows an order of {due}"
        chart = histogram("bits in the exponent", {"nonces": [e.bit_length() for e in exponents]})
        yield Evidence(place, "nonces", detail, 1 - share, p_value, chart)


class _Group:
    """The powers of `base`, whose order divides the product of some distinct small primes."""

    def __init__(self, base: int, modulus: int, factors: Sequence[int]) -> None:
        self._modulus, self._multiple = mpz(modulus), math.prod(factors)
        parts = {f: gmp.powmod(base, self._multiple // f, modulus) for f in factors}
        self._steps = {f: self._baby_steps(part, f) for f, part in parts.items() if part != 1}
        self.order = math.prod(self._steps)

    def log(self, x: int) -> int | None:
        total = 0
        for factor, (table, stride) in self._steps.items():
            y, rest = gmp.powmod(x, self._multiple // factor, self._modulus), self.order // factor
            for giant in range(0, factor, len(table)):
                if y in table:
                    total += (giant + table[y]) * rest * pow(rest, -1, factor)
                    break
                y = y * stride % self._modulus
            else:
                return None
        return total % self.order

    def _baby_steps(self, base: int, order: int) -> tuple[dict[int, int], int]:
        count = min(order, 4 * math.isqrt(order))
        powers = running_products([mpz(1)] + [base] * (count - 1), self._modulus)
        return {power: i for i, power in enumerate(powers)}, gmp.powmod(base, -count, self._modulus)


@lru_cache(4)
def _group(base: int, modulus: int, factors: tuple[int, ...]) -> _Group | None:
    return _Group(base, modulus, factors) if max(factors) < LARGEST_FACTOR else None
