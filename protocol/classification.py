"""One private query on a batch of inputs: a suite's engines run the plan, and the client gets the answers."""

from collections.abc import Sequence

import numpy as np

from .core.party import Steps
from .core.session import Session
from .plan.plan import Plan
from .plan.spec import Answer, Spec
from .selection.workspace import Workspace
from .suite import Suite

BATCH_MEMORY = 256 << 20
"""The bytes that a party may hold for one query's batch, unless a single input needs more."""
MOST_AT_ONCE = 256


class Classification:
    """One party's end of a connection that runs one spec under one suite."""

    def __init__(self, session: Session, suite: Suite, spec: Spec) -> None:
        self.session, self.party, self.suite, self.spec = session, session.party, suite, spec
        self.affine, self.selection = suite.engines(session, spec)
        cost = suite.estimate(spec, key_bits=session.key_bits)
        memory_an_input = max(1, cost.memory - cost.shared_memory)
        self.most_at_once = max(1, min(MOST_AT_ONCE, BATCH_MEMORY // memory_an_input))
        """How many inputs one query may carry. A longer batch is cut into queries of this size."""

    def client(self, vectors: Sequence[np.ndarray]) -> Steps[list[Answer]]:
        """Return the answers for vectors that `spec.code.checked` has passed."""
        return self._query(len(vectors), None, np.array(vectors))

    def analyst(self) -> Steps[Answer]:
        """Run the client's side, when a third party sends the input."""
        return (yield from self._query(1, None, None))[0]

    def server(self, plan: Plan, count: int = 1) -> Steps[None]:
        """Answer a query of so many inputs."""
        yield from self._query(count, plan, None)

    def _query(self, batch: int, plan: Plan | None, inputs: np.ndarray | None) -> Steps[list[Answer]]:
        results = yield from self.affine.run(Workspace(self.spec, self.selection, batch, plan, inputs))
        answers: list[list[int]] = [[] for _ in range(batch)]
        with self.party.phase("answer"):
            for index, result in zip(self.spec.outputs, results, strict=True):
                node = self.spec.nodes[index]
                revealed = yield from self.selection.reveal(result, node.bits)
                for position, value in enumerate(revealed):
                    answers[position // node.size].append(value + node.width.base)
        for pool in self.party.pools:
            pool.end_query()
        return [tuple(answer) for answer in answers]
