"""Scores under Paillier: the projection, the squared norm, then distances with no more talk."""

import numpy as np

from ..core.party import Steps
from ..core.session import Session
from ..plan.plan import Plan
from ..plan.spec import Spec
from ..selection.engine import AffineEngine
from ..selection.scores import Encrypted, Masked
from .blinding import Blinding
from .projection import Projection
from .squared_norm import SquaredNorm


class PaillierEngine(AffineEngine):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.projection, self.blinding = session.part(Projection), session.part(Blinding)
        self.squared_norm = session.part(SquaredNorm)

    def scores(
        self, spec: Spec, x: np.ndarray | None, plan: Plan | None, *, norm: bool
    ) -> Steps[Encrypted | Masked]:
        with self.party.phase("projection"):
            if plan:
                first = yield from self.projection.server(*plan.first_map, spec.code, spec.first)
            else:
                first = yield from self.projection.client(x, spec.code, spec.first)
            if not spec.projection:
                return (yield from self._with_own_norm(first, x)) if spec.needs_norm else first
            omega = (yield from self.blinding.encrypted(first)).ciphertexts

        total = None
        if norm:
            with self.party.phase("squared-norm"):
                masked = (yield from self.blinding.masked(first)).numbers
                total = (
                    yield from self.squared_norm.server(omega, masked)
                    if omega
                    else self.squared_norm.client(masked)
                )

        if not (plan and omega):
            return Encrypted(spec.scores.rows, spec.scores.bits)
        with self.party.phase("distances"):
            scores = plan.scores.weights @ omega + plan.score_offsets
            if total:
                scores += total[np.zeros(len(scores), int)]
        return Encrypted(len(scores), spec.scores.bits, scores)

    def _with_own_norm(self, scores: Encrypted | Masked, x: np.ndarray | None) -> Steps[Masked]:
        """With no projection, the client knows ‖x‖² itself."""
        masked = yield from self.blinding.masked(scores)
        own = 0 if x is None else int(x @ x)
        return Masked([number + own for number in masked.numbers], masked.bits)
