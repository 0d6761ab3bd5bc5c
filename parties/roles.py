"""A whole connection of the built-in client or server as one role, for simulations and replays."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice, repeat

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
    *,
    counts: Iterable[int] = (),
    alternatives: Sequence[Suite] = (),
    asking: bool = False,
    on_answer: Callable[[Answer], None] = lambda answer: None,
) -> Steps[list[Answer]]:
    """Connect, and return the answer for each vector. `on_answer` is given each answer as it comes.

    `counts` holds the number of inputs in each of the first queries, and any later query has one.
    `alternatives` and `asking` are those of `conversation.Hello`.
    """
    suites = [suite, *alternatives]
    classification = yield from conversation.connect(party, suites, key_bits, keys, asking=asking)
    checked = map(classification.spec.code.checked, vectors)
    answers = []
    for count in chain(counts, repeat(1)):
        if not (batch := list(islice(checked, count))):
            break
        for answer in (yield from conversation.ask_many(classification, batch)):
            answers.append(answer)
            on_answer(answer)
    return answers


def server_role(
    party: Party,
    plan: Plan,
    suites: Iterable[Suite],
    queries: int,
    card: bytes = b"",
    most_at_once: int = conversation.MAX_COUNT,
) -> Steps[None]:
    """Admit a client, and answer the given number of its queries."""
    served = {suite.name: suite for suite in suites}
    classification = yield from conversation.admit(
        party, served, plan.spec, card, review=lambda suite, hello: most_at_once
    )
    for _ in range(queries):
        yield from conversation.answer(classification, plan)
