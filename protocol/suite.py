"""A suite is an affine engine and a selection engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..errors import DeadpanError, UsageError
from .core.keys import DEFAULT_KEY_BITS
from .core.session import Part
from .garbled.garbled_engine import GarbledEngine
from .garbled.ot_engine import OtEngine
from .paillier.dgk_engine import DgkEngine
from .paillier.paillier_engine import PaillierEngine
from .paillier.projection import Projection, UnpackedProjection
from .plan.spec import Spec, WeightedMean
from .selection.engine import AffineEngine, SelectionEngine
from .workload import check_workload, workload


@dataclass(frozen=True)
class Estimate:
    """The traffic and flights of one input, and the bytes of memory that a party holds for it."""

    bytes: int
    flights: int
    memory: int


@dataclass(frozen=True)
class Suite:
    """`substitutes` swaps a part for a subclass wherever the engines use it."""

    name: str
    affine: type[AffineEngine]
    selection: type[SelectionEngine]
    substitutes: Mapping[type[Part], type[Part]] = field(default_factory=dict)
    summary: str = ""
    """When to pick it, in a few words."""

    @property
    def resists_cheating(self) -> bool:
        """Whether a client that deviates learns no more than one that follows the protocol."""
        return issubclass(self.affine, OtEngine)

    @property
    def uses_paillier(self) -> bool:
        """Whether the client needs keys, and so whether a key size means anything."""
        return issubclass(self.affine, PaillierEngine)

    def estimate(self, spec: Spec, *, key_bits: int = DEFAULT_KEY_BITS) -> Estimate:
        """Work out what one input costs on a connection that is already set up."""
        work = workload(spec, self)
        ciphertexts = (2 * work.paillier_ciphertexts + work.dgk_ciphertexts) * key_bits // 8
        return Estimate(work.streamed_bytes + ciphertexts, 6, 64 * work.wires + ciphertexts)

    def check_workload(self, spec: Spec) -> None:
        """Raise `PeerError` if a server's spec asks more of a client than it allows."""
        check_workload(spec, self)

    def check(self, spec: Spec) -> None:
        if (spec.table or isinstance(spec.selection, WeightedMean)) and not issubclass(
            self.selection, GarbledEngine
        ):
            needs = "a kernel table" if spec.table else "a division"
            raise UsageError(
                f"this model needs {needs}, which {self.name} lacks; use --suite ot or --suite hybrid"
            )


SUITES = {
    suite.name: suite
    for suite in (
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
            suite.check(spec)
            suite.check_workload(spec)
        except DeadpanError as error:
            reasons[name] = str(error)
    return reasons
