"""Scores by oblivious transfer. A projection passes through the circuit, so that its shares stay narrow."""

import numpy as np

from ..core.party import Steps
from ..core.session import Session
from ..crypto import words
from ..plan.plan import Plan
from ..plan.spec import Spec, Stage
from ..selection.engine import AffineEngine, Numbers
from ..selection.scores import Shares
from .garbled_engine import GarbledEngine, by_number, wires
from .gilboa import Gilboa
from .ot_extension import OtExtension


class OtEngine(AffineEngine):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.ot, self.gilboa = session.part(OtExtension), session.part(Gilboa)
        self.circuit = session.part(GarbledEngine)

    def scores(self, spec: Spec, x: np.ndarray | None, plan: Plan | None, *, norm: bool) -> Steps[Shares]:
        code = spec.code
        places = [1] if code.thermometer else [1 << i for i in range(code.bits_per_input)]
        with self.party.phase("projection"):
            if x is None:
                inputs = yield from self.ot.server(code.terms * len(places))
            else:
                inputs = yield from self.ot.client(words.to_bits(code.expand(x), len(places)).ravel())
            first = yield from self.gilboa.run(inputs, places, plan and plan.first_map, spec.first)
            if not spec.projection:
                # With no projection, the client knows ‖x‖² itself.
                return _plus(first, (x @ x)[None]) if norm and x is not None else first
            omega = yield from self.circuit.load(first)

        places = [1 << i for i in range(omega.bits - 1)] + [-1 << (omega.bits - 1)]
        with self.party.phase("distances"):
            secret = plan and (plan.scores.weights, plan.score_offsets)
            scores = yield from self.gilboa.run(by_number(omega), places, secret, spec.scores)
        if not norm:
            return scores
        with self.party.phase("squared-norm"):
            return _plus(scores, (yield from self._squared_norm(omega, places, spec.scores.bits)).words)

    def _squared_norm(self, omega: Numbers, places: list[int], bits: int) -> Steps[Shares]:
        """A square is linear in the products of pairs of its bits."""
        first, second = np.triu_indices(omega.bits, 1)
        pairs = yield from self.circuit.run(
            self.circuit.gates.conjoin(wires(omega)[first], wires(omega)[second])
        )
        terms = self.circuit.join(pairs, omega)
        values = [p * p for p in places] + [
            2 * places[i] * places[j] for i, j in zip(first, second, strict=True)
        ]
        ones = (np.ones((1, len(omega)), np.int8), np.zeros(1, np.int8)) if self.serving else None
        return (yield from self.gilboa.run(by_number(terms), values, ones, Stage(1, bits)))


def _plus(shares: Shares, own: np.ndarray) -> Shares:
    return Shares(shares.words + own.astype(shares.words.dtype), shares.bits)
