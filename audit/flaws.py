"""Planted flaws, to show what the audit finds. Each is a substitute for one sound part, and still runs."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..errors import UsageError
from ..protocol.core.party import Steps
from ..protocol.core.session import Part, Session
from ..protocol.crypto import modular
from ..protocol.crypto.ciphertexts import Ciphertexts
from ..protocol.crypto.paillier import Paillier
from ..protocol.crypto.randomness_pool import RandomnessPool
from ..protocol.garbled.garbled_engine import GarbledEngine
from ..protocol.lattice.product import RlweProduct
from ..protocol.lattice.rlwe import Products
from ..protocol.paillier.blinding import Blinding
from ..protocol.paillier.comparison import Comparison
from ..protocol.paillier.dgk_engine import DgkEngine
from ..protocol.paillier.held import Encrypted
from ..protocol.paillier.key_exchange import PaillierKeys
from ..protocol.paillier.projection import Input, Projection
from ..protocol.plan.spec import Code, Stage
from ..protocol.selection.engine import Numbers
from ..protocol.suite import SUITES, Suite
from .lattice import AuditedRlweProduct


class Planted(Part):
    """A part with a deliberate flaw, which runs only in a simulation."""

    def __init__(self, session: Session) -> None:
        if session.party.exposed:
            raise UsageError("a planted flaw is for simulations, and is refused over TCP")
        super().__init__(session)


class NoMask(Planted, Blinding):
    """Values are sent for decryption with no mask."""

    def masks(self, count: int, bits: int) -> list[int]:
        return [0] * count


class ShortMask(Planted, Blinding):
    """Masks are only four bits longer than the values that they hide."""

    def masks(self, count: int, bits: int) -> list[int]:
        return self.party.entropy.integers(count, bits + 4)


class ReusedMask(Planted, Blinding):
    """Every query gets the masks of the first."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._drawn: dict[tuple[int, int], list[int]] = {}

    def masks(self, count: int, bits: int) -> list[int]:
        return self._drawn.setdefault((count, bits), super().masks(count, bits))


class UnmaskedSlots(Planted, Projection):
    """Only the slot that the client needs is masked."""

    def slot_masks(self, rows: int, slots: int, bits: int) -> np.ndarray:
        masks = super().slot_masks(rows, slots, bits)
        masks[:, np.arange(slots) != slots // 2] = 0
        return masks


class VariableLength(Planted, Projection):
    """The client leaves out the zeros that its input ends with."""

    def packs(self, code: Code, stage: Stage) -> bool:
        return False

    def send_input(self, paillier: Paillier, x: np.ndarray, code: Code, stage: Stage) -> Steps[None]:
        terms = code.expand(x).astype(int)
        return self.send(Input(paillier.encrypt([terms[0], *np.trim_zeros(terms[1:], "b")])))

    def server(self, weights: np.ndarray, offsets: np.ndarray, code: Code, stage: Stage) -> Steps[Encrypted]:
        paillier = self.keys.scheme
        values = (yield from self.receive(Input, code.terms * paillier.width)).values
        x = paillier.load(values, len(values) // paillier.width)
        return Encrypted(stage.rows, stage.bits, weights[:, : len(x)] @ x + offsets)


class NoRerandomise(Planted, PaillierKeys):
    """The server returns ciphertexts without fresh randomness."""

    def setup(self) -> Steps[None]:
        yield from super().setup()
        if self.serving:
            self.scheme.randomisers = RandomnessPool(lambda count: [1] * count, step=1, guess=0, most=0)


class SplitNonce(Planted, PaillierKeys):
    """The client draws one exponent modulo p², and another modulo q²."""

    def setup(self) -> Steps[None]:
        yield from super().setup()
        if not self.serving:
            self.holder.randomisers = RandomnessPool(self._split, step=1, guess=0, most=0)

    def _split(self, count: int) -> list[int]:
        p_squared, q_squared = self.holder.squares
        modulo_p = [r % p_squared for r in self.holder.make_randomisers(count)]
        modulo_q = [r % q_squared for r in self.holder.make_randomisers(count)]
        return modular.combine(modulo_p, p_squared, modulo_q, q_squared)


class NoShuffle(Planted, Comparison):
    """A comparison's terms are sent in the order of their bits."""

    def shuffled(self, terms: Ciphertexts, each: int) -> Ciphertexts:
        return terms


class FixedDirection(Planted, Comparison):
    """The server always compares in the same direction, so the client learns the outcome."""

    def directions(self, count: int) -> np.ndarray:
        return np.ones(count, int)


class NoEqualityTerm(Planted, Comparison):
    """The term for equality is replaced by 1, so equal values never show a zero."""

    def terms(self, alpha: np.ndarray, beta: Ciphertexts, s: np.ndarray) -> Ciphertexts:
        terms = super().terms(alpha, beta, s)
        count, bits = alpha.shape
        # Each comparison has a term for each bit, and then the one for equality.
        is_kept = np.tile([True] * bits + [False], count)
        return terms.where(is_kept, beta.scheme.plain([1] * len(terms)))


class EarlyExit(Planted, Comparison):
    """The client stops testing a comparison's terms at the first zero."""

    def any_zero(self, terms: Ciphertexts, each: int) -> list[bool]:
        return [
            any(self.dgk.holder.is_zero(terms[i : i + 1])[0] for i in range(start, start + each))
            for start in range(0, len(terms), each)
        ]


class DistanceInAnswer(Planted):
    """The whole winning key is revealed, and the client is trusted to look only at its class."""

    def reveal(self, x: Numbers, bits: int | None = None) -> Steps[list[int]]:
        whole = yield from super().reveal(x)  # pyright: ignore[reportAttributeAccessIssue]
        wanted = x.bits if bits is None else bits
        return [key % (1 << wanted) for key in whole]


class DgkDistanceInAnswer(DistanceInAnswer, DgkEngine):
    """Plants `DistanceInAnswer` under `paillier`."""


class GarbledDistanceInAnswer(DistanceInAnswer, GarbledEngine):
    """Plants `DistanceInAnswer` in the suites that garble."""


class TweakRestart(Planted, GarbledEngine):
    """The hash's counter starts again with each query."""

    def reveal(self, x: Numbers, bits: int | None = None) -> Steps[list[int]]:
        answer = yield from super().reveal(x, bits)
        self.ot.hash.next_tweak = 0
        return answer


class NoFlooding(Planted, AuditedRlweProduct):
    """A reply keeps the noise that the evaluator's operand gave it."""

    def flood(self, products: Products) -> None:
        pass


class UnmaskedCoefficients(Planted, AuditedRlweProduct):
    """The key holder decrypts the inner products themselves."""

    def masks(self, bits: int, shape: tuple[int, ...]) -> np.ndarray:
        return np.zeros(shape, np.uint64)


class Flaw(NamedTuple):
    """The parts that plant one flaw, and the suites in which they can."""

    substitutes: dict[Any, type[Part]]
    suites: tuple[str, ...]


_DGK = ("paillier", "paillier-unpacked")
_PAILLIER = (*_DGK, "hybrid")
FLAWS = {
    "no-mask": Flaw({Blinding: NoMask}, _PAILLIER),
    "short-mask": Flaw({Blinding: ShortMask}, _PAILLIER),
    "reused-mask": Flaw({Blinding: ReusedMask}, _PAILLIER),
    "unmasked-slots": Flaw({Projection: UnmaskedSlots}, ("paillier", "hybrid")),
    "no-rerandomise": Flaw({PaillierKeys: NoRerandomise}, _PAILLIER),
    "split-nonce": Flaw({PaillierKeys: SplitNonce}, _PAILLIER),
    "no-shuffle": Flaw({Comparison: NoShuffle}, _DGK),
    "fixed-direction": Flaw({Comparison: FixedDirection}, _DGK),
    "no-equality-term": Flaw({Comparison: NoEqualityTerm}, _DGK),
    "early-exit": Flaw({Comparison: EarlyExit}, _DGK),
    "distance-in-answer": Flaw(
        {DgkEngine: DgkDistanceInAnswer, GarbledEngine: GarbledDistanceInAnswer},
        (*_PAILLIER, "ot", "lattice"),
    ),
    "variable-length": Flaw({Projection: VariableLength}, _PAILLIER),
    "tweak-restart": Flaw({GarbledEngine: TweakRestart}, ("ot", "hybrid", "lattice")),
    "no-flooding": Flaw({RlweProduct: NoFlooding}, ("lattice",)),
    "unmasked-coefficients": Flaw({RlweProduct: UnmaskedCoefficients}, ("lattice",)),
}


def flawed(flaw: str, suite: str | None = None) -> Suite:
    """Return a suite with the named flaw planted in it: by default, the first suite that has the part."""
    if flaw not in FLAWS:
        raise UsageError(f"{flaw!r} is not a planted flaw; choose from {', '.join(FLAWS)}")
    substitutes, suites = FLAWS[flaw]
    if suite is None:
        suite = suites[0]
    if suite not in suites:
        raise UsageError(f"{flaw} cannot be planted in suite {suite!r}; choose from {', '.join(suites)}")
    sound = SUITES[suite]
    return replace(sound, name=f"{sound.name} with {flaw}", substitutes={**sound.substitutes, **substitutes})
