"""One private query: the affine engine's scores, then the plan's selection. Both parties run this."""

from collections.abc import Sequence

import numpy as np

from .core.party import Steps
from .core.session import Session
from .garbled.garbled_engine import GarbledEngine, wires
from .garbled.lookup import Lookup
from .garbled.weighted_mean import weighted_mean
from .paillier.conversion import Conversion
from .plan.plan import Plan
from .plan.spec import Answer, Pairwise, Spec, Values, Vote, WeightedMean, class_bits
from .selection.argmin import argmin
from .selection.engine import Numbers, SelectionEngine
from .selection.scores import Shares
from .selection.top_k import top_k
from .selection.vote import majority, pairwise_winner
from .suite import Suite


class Classification:
    def __init__(self, session: Session, suite: Suite, spec: Spec) -> None:
        suite.check(spec)
        self.session, self.party, self.suite, self.spec = session, session.party, suite, spec
        self.affine = session.part(suite.affine)
        self.engine: SelectionEngine = session.part(suite.selection)
        self.most_at_once = 64
        """How many inputs one query may carry. A longer batch is cut into queries of this size."""

    def client(self, vectors: Sequence[np.ndarray]) -> Steps[list[Answer]]:
        """The answers for vectors that `spec.code.checked` has passed."""
        answers = []
        for x in vectors:
            answers.append((yield from self._query(x, None)))
        return answers

    def analyst(self) -> Steps[Answer]:
        """The client's side, when a third party sends the input."""
        return self._query(None, None)

    def server(self, plan: Plan, count: int = 1) -> Steps[None]:
        for _ in range(count):
            yield from self._query(None, plan)

    def _query(self, x: np.ndarray | None, plan: Plan | None) -> Steps[Answer]:
        spec, engine = self.spec, self.engine
        norm = spec.needs_norm or (spec.euclidean and engine.keeps_norm)
        held = yield from self.affine.scores(spec, x, plan, norm=norm)
        with self.party.phase("conversion"):
            if isinstance(engine, GarbledEngine) and not isinstance(held, Shares):
                held = yield from self.session.part(Conversion).shares(held)
            scores = yield from engine.load(held)
        if spec.table:
            scores = yield from self.session.part(Lookup).run(scores, spec.table, plan and plan.table)

        match spec.selection:
            case Vote() as vote:
                result, bits = (yield from self._vote(scores, vote, plan)), class_bits(vote.classes)
            case Pairwise(classes):
                with self.party.phase("vote"):
                    result, bits = (yield from pairwise_winner(engine, scores, classes)), class_bits(classes)
            case WeightedMean() as mean:
                result, bits = (yield from self._mean(scores, mean, plan)), mean.target_bits
            case Values():
                result, bits = scores, scores.bits

        with self.party.phase("answer"):
            answer = yield from engine.reveal(result, bits)
        for stock in self.party.stocks:
            stock.end_query()
        raised = 1 << (bits - 1) if isinstance(spec.selection, Values) else 0
        return tuple(value - raised for value in answer)

    def _vote(self, scores: Numbers, vote: Vote, plan: Plan | None) -> Steps[Numbers]:
        engine, bits = self.engine, class_bits(vote.classes)
        with self.party.phase("conversion"):
            keys = engine.join(scores, engine.from_server(plan and plan.tags, len(scores), bits))
            if vote.rejects:
                # The threshold enters as one more neighbour, of the last class.
                limit = plan and [min(plan.threshold, (1 << scores.bits) - 1) << bits | vote.classes - 1]
                keys = Numbers.concatenate(keys, engine.from_server(limit, 1, keys.bits))
        if vote.k == 1:
            return (yield from argmin(engine, keys))
        nearest = yield from top_k(engine, keys, vote.k)
        with self.party.phase("vote"):
            return (yield from majority(engine, (yield from engine.low(nearest, bits))))

    def _mean(self, keys: Numbers, mean: WeightedMean, plan: Plan | None) -> Steps[Numbers]:
        engine = self.session.part(GarbledEngine)
        for target in range(mean.targets):
            keys = engine.join(
                keys, engine.from_server(plan and plan.tags[:, target], len(keys), mean.target_bits)
            )
        nearest = yield from top_k(engine, keys, mean.k)
        with self.party.phase("weighted-mean"):
            return (yield from engine.run(weighted_mean(engine.gates, wires(nearest), mean)))
