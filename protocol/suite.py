"""A suite is an affine engine and a selection engine. `SUITES` is the registry of the built-in ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..errors import DeadpanError, PeerError, UsageError
from .core.keys import DEFAULT_KEY_BITS
from .core.party import Party
from .core.session import Part, Session
from .garbled.garbled_engine import GarbledEngine
from .garbled.ot_engine import OtEngine
from .hybrid_engine import HybridEngine
from .lattice.lattice_engine import LatticeEngine
from .lattice.product import RlweProduct
from .paillier.dgk_engine import DgkEngine
from .paillier.paillier_engine import PaillierEngine
from .paillier.projection import Projection, UnpackedProjection
from .plan.spec import Spec
from .plan.work import Estimate
from .selection.engine import SelectionEngine
from .selection.workspace import AffineEngine

MOST = Estimate(bytes=1 << 34, flights=1 << 14, memory=1 << 32, ciphertexts=1 << 22)
"""What a client lets a server's model ask of it for one input."""
OWN_VALUE_BYTES = 24
ANSWER_VALUE_BYTES = 128
"""A client's memory for each value that it computes in the clear, and for each value of the answer."""


@dataclass(frozen=True)
class Suite:
    """A way to run plans privately. `substitutes` swaps a part for a subclass wherever the engines use it."""

    name: str
    affine: type[AffineEngine]
    selection: type[SelectionEngine]
    substitutes: Mapping[type[Part], type[Part]] = field(default_factory=dict)
    summary: str = ""
    """When to pick it, in a few words."""
    is_cautious: bool = False
    """Whether the client always holds the RLWE key, as it does unless it asks for `lattice` by name.

    Otherwise it may hold the server's encrypted model, and a server that deviates could read its input.
    """

    @property
    def resists_cheating(self) -> bool:
        """Whether a client that deviates learns no more than one that follows the protocol."""
        return issubclass(self.affine, OtEngine)

    @property
    def uses_paillier(self) -> bool:
        """Whether the client needs keys, and so whether a key size means anything."""
        return issubclass(self.affine, PaillierEngine)

    def cautious(self, is_cautious: bool = True) -> "Suite":
        """Return this suite with `is_cautious` set. A suite that never uses RLWE is returned as it is."""
        return replace(self, is_cautious=is_cautious) if issubclass(self.affine, LatticeEngine) else self

    def engines(self, session: Session, spec: Spec) -> tuple[AffineEngine, SelectionEngine]:
        """Ask the session for both engines, ready to run this spec. Raises `UsageError` if they cannot."""
        is_hybrid = self.uses_paillier and issubclass(self.selection, GarbledEngine)
        affine = session.part(HybridEngine if is_hybrid else self.affine)
        selection = session.part(self.selection)
        if self.is_cautious:
            session.part(RlweProduct).server_holds_key = False
        affine.prepare(spec, selection)
        return affine, selection

    def check(self, spec: Spec) -> None:
        """If this suite cannot run the spec, raise `UsageError` with the operation and those that can."""
        self._idle_engine(spec, DEFAULT_KEY_BITS)

    def estimate(self, spec: Spec, *, key_bits: int = DEFAULT_KEY_BITS) -> Estimate:
        """Work out, from the spec alone, what one input costs on a connection that is already set up."""
        own = sum(spec.nodes[index].size for index in spec.clients_own)
        total = Estimate(flights=1, memory=OWN_VALUE_BYTES * own + ANSWER_VALUE_BYTES * spec.answer_length)
        self._idle_engine(spec, key_bits).estimate(total)
        return total

    def check_workload(self, spec: Spec) -> None:
        """Raise `PeerError` if a server's spec asks more of a client than it allows."""
        needed = self.estimate(spec)
        for unit, asked, allowed in (
            ("bytes", needed.bytes, MOST.bytes),
            ("flights", needed.flights, MOST.flights),
            ("bytes of memory", needed.memory, MOST.memory),
            ("ciphertexts", needed.ciphertexts, MOST.ciphertexts),
        ):
            if asked > allowed:
                raise PeerError(
                    f"under {self.name}, the server's model needs about {asked:,} {unit} a query,"
                    f" and a client allows {allowed:,}"
                )

    def _idle_engine(self, spec: Spec, key_bits: int) -> AffineEngine:
        """Return an engine that has planned its work, and will never be set up."""
        session = Session(Party("client"), key_bits=key_bits, substitutes=self.substitutes)
        affine, _ = self.engines(session, spec)
        return affine


SUITES = {
    suite.name: suite
    for suite in (
        Suite("lattice", LatticeEngine, GarbledEngine, summary="the fastest, if the client is trusted"),
        Suite("ot", OtEngine, GarbledEngine, summary="fast, and safe against a client that cheats"),
        Suite("hybrid", PaillierEngine, GarbledEngine, summary="few bytes and few flights"),
        Suite("paillier", PaillierEngine, DgkEngine, summary="the paper's system"),
        Suite(
            "paillier-unpacked",
            PaillierEngine,
            DgkEngine,
            {Projection: UnpackedProjection},
            "the paper's system, with one ciphertext a pixel",
        ),
    )
}
"""The built-in suites, fastest first."""


def find_suite(suite: Suite | str) -> Suite:
    """Return the built-in suite of this name. A `Suite` is returned as it is."""
    if isinstance(suite, Suite):
        return suite
    if suite not in SUITES:
        raise UsageError(f"{suite!r} is not a private suite; choose from {', '.join(SUITES)}")
    return SUITES[suite]


def refusals(spec: Spec) -> dict[str, str]:
    """Say, for each built-in suite under which no client would query this model, why not."""
    reasons = {}
    for name, suite in SUITES.items():
        try:
            suite.check_workload(spec)
        except DeadpanError as error:
            reasons[name] = str(error)
    return reasons
