"""A suite is an affine engine and a selection engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..errors import UsageError
from .core.session import Part
from .garbled.garbled_engine import GarbledEngine
from .garbled.ot_engine import OtEngine
from .paillier.dgk_engine import DgkEngine
from .paillier.paillier_engine import PaillierEngine
from .paillier.projection import Projection, UnpackedProjection
from .plan.spec import Spec, WeightedMean
from .selection.engine import AffineEngine, SelectionEngine


@dataclass(frozen=True)
class Suite:
    """`substitutes` swaps a part for a subclass wherever the engines use it."""

    name: str
    affine: type[AffineEngine]
    selection: type[SelectionEngine]
    substitutes: Mapping[type[Part], type[Part]] = field(default_factory=dict)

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
        Suite("paillier", PaillierEngine, DgkEngine),
        Suite("hybrid", PaillierEngine, GarbledEngine),
        Suite("ot", OtEngine, GarbledEngine),
        Suite("paillier-unpacked", PaillierEngine, DgkEngine, {Projection: UnpackedProjection}),
    )
}


def find_suite(suite: Suite | str) -> Suite:
    if isinstance(suite, Suite):
        return suite
    if suite not in SUITES:
        raise UsageError(f"{suite!r} is not a private suite; choose from {', '.join(SUITES)}")
    return SUITES[suite]
