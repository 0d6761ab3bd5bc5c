"""A whole connection of the built-in client or server as one role, for simulations and replays."""

from collections.abc import Callable, Iterable

from numpy.typing import ArrayLike

from ..protocol import conversation
from ..protocol.core.keys import Keys
from ..protocol.core.party import Party, Steps
from ..protocol.plan.plan import Plan
from ..protocol.plan.spec import Answer
from ..protocol.suite import Suite


def client_role(
    party: Party,
    vectors: Iterable[ArrayLike],
    suite: Suite,
    key_bits: int,
    keys: Keys | None = None,
    heard: Callable[[Answer], None] = lambda _: None,
) -> Steps[list[Answer]]:
    """`heard` gets each answer as it comes."""
    welcome = yield from conversation.greet(party, suite, key_bits)
    classification = yield from conversation.join(party, suite, welcome, keys)
    answers = []
    for vector in vectors:
        answers.append((yield from conversation.ask(classification, vector)))
        heard(answers[-1])
    return answers


def server_role(
    party: Party, plan: Plan, suites: Iterable[Suite], queries: int, card: bytes = b""
) -> Steps[None]:
    served = {suite.name: suite for suite in suites}
    classification = yield from conversation.admit(party, served, plan.spec, card)
    for _ in range(queries):
        yield from conversation.await_query(classification)
        yield from classification.server(plan)
