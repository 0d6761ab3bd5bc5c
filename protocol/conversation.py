"""A connection from start to end: the handshake, the parts' set-up, then any number of queries.

client                                   server
connect     Hello, Welcome, set-up       admit
ask_many    Query, the classification    answer
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from ..errors import PeerError, UsageError
from .classification import Classification
from .core.keys import Keys, check_key_bits
from .core.messages import Message
from .core.party import Party, Steps
from .core.session import Session
from .plan.plan import Plan
from .plan.spec import Answer, Spec
from .suite import Suite

VERSION = 2
MAX_WELCOME_BYTES = 1 << 22
MAX_COUNT = 1 << 16
"""No query carries more inputs than this, whatever the model."""

SuiteName = Annotated[str, Meta(max_length=64)]
Count = Annotated[int, Meta(ge=1, le=MAX_COUNT)]


class Hello(Message, frozen=True, forbid_unknown_fields=False):
    """Opens a connection. Unknown fields are ignored, so a later version is told which one this is."""

    version: int
    suite: SuiteName = ""
    key_bits: int = 0
    alternatives: tuple[SuiteName, ...] = ()
    """The suites that the client takes if the server does not offer `suite`, the best first."""
    asking: bool = False
    """Whether a query is waiting for this connection. A change of model then does not cut in before it."""
    cautious: bool = False
    """Whether the client insists on holding any RLWE key itself."""


class Welcome(Message, frozen=True):
    """Names the suite that the connection uses, and tells the client all that it learns of the model."""

    version: int
    suite: SuiteName
    key_bits: int
    spec: Spec
    card: bytes
    """How to turn an input into a vector and an answer into a label. The protocol does not read it."""
    most_at_once: Count = MAX_COUNT
    """How many inputs the server has memory for in one query."""


class Query(Message, frozen=True):
    """Begins the classification of `count` inputs, which share their flights."""

    count: Count = 1


def connect(
    party: Party,
    suites: Sequence[Suite],
    key_bits: int,
    keys: Keys | None = None,
    *,
    asking: bool = False,
    review: Callable[[Suite, Welcome], None] = lambda suite, welcome: None,
) -> Steps[Classification]:
    """Run the client's handshake and set-up, under the first of `suites` that the server offers.

    `review` sees the server's welcome before anything is allocated for it, and may raise `PeerError`.
    """
    check_key_bits(key_bits, exposed=party.exposed)
    first, *alternatives = (suite.name for suite in suites)
    cautious = any(suite.is_cautious for suite in suites)
    welcome = yield from _greet(party, Hello(VERSION, first, key_bits, tuple(alternatives), asking, cautious))
    suite = next(suite for suite in suites if suite.name == welcome.suite).cautious(cautious)
    review(suite, welcome)
    session = Session(party, serving=False, keys=keys, key_bits=key_bits, substitutes=suite.substitutes)
    classification = Classification(session, suite, welcome.spec)
    yield from session.setup()
    return classification


def _greet(party: Party, hello: Hello) -> Steps[Welcome]:
    """Send the client's choices. The server may refuse them, but not change them."""
    with party.phase("handshake"):
        yield from party.send("server", hello)
        welcome = yield from party.receive("server", Welcome, MAX_WELCOME_BYTES)
    choices = {
        "version": [VERSION],
        "suite": [hello.suite, *hello.alternatives],
        "key_bits": [hello.key_bits],
    }
    for field, asked in choices.items():
        if (given := getattr(welcome, field)) not in asked:
            raise PeerError(
                f"asked for {field} {' or '.join(map(str, asked))}, but the server answered with {given}",
                tell="server",
            )
    return welcome


def ask(classification: Classification, vector: ArrayLike) -> Steps[Answer]:
    """Run the client's side of a query with one input."""
    return (yield from ask_many(classification, [classification.spec.code.checked(vector)]))[0]


def ask_many(classification: Classification, vectors: Sequence[np.ndarray]) -> Steps[list[Answer]]:
    """Run the client's side of a query, on at most `most_at_once` vectors that `checked` has passed."""
    with classification.party.phase("handshake"):
        yield from classification.party.send(classification.session.peer, Query(len(vectors)))
    return (yield from classification.client(vectors))


def admit(
    party: Party,
    suites: Mapping[str, Suite],
    spec: Spec,
    card: bytes,
    client: str = "client",
    *,
    review: Callable[[Suite, Hello], int] = lambda suite, hello: MAX_COUNT,
) -> Steps[Classification]:
    """Run the server's handshake and set-up.

    `review` sees the client's greeting, and returns how many inputs the server has memory for in one query.
    """
    with party.phase("handshake"):
        hello = yield from party.receive(client, Hello)
        try:
            if hello.version != VERSION:
                raise UsageError(
                    f"the {client} speaks protocol version {hello.version}, the {party.name} {VERSION};"
                    " upgrade the older of the two"
                )
            suite = _choose(hello, suites, spec)
            session = Session(
                party, peer=client, serving=True, key_bits=hello.key_bits, substitutes=suite.substitutes
            )
            classification = Classification(session, suite, spec)
        except UsageError as error:
            raise PeerError(str(error), tell=client) from None
        most_at_once = min(review(suite, hello), MAX_COUNT)
        yield from party.send(client, Welcome(VERSION, suite.name, hello.key_bits, spec, card, most_at_once))
    yield from session.setup()
    return classification


def _choose(hello: Hello, suites: Mapping[str, Suite], spec: Spec) -> Suite:
    """Return the first of the client's suites that is served and can run the model."""
    errors = []
    for name in (hello.suite, *hello.alternatives):
        if name not in suites:
            continue
        suite = suites[name].cautious(hello.cautious)
        try:
            suite.check(spec)
        except UsageError as error:
            errors.append(error)
        else:
            return suite
    if errors:
        raise errors[0]
    raise UsageError(f"suite {hello.suite!r} is not served; choose from {', '.join(suites)}")


def answer(classification: Classification, plan: Plan) -> Steps[None]:
    """Run the server's side of one query."""
    count = yield from await_query(classification)
    yield from classification.server(plan, count)


def await_query(classification: Classification) -> Steps[int]:
    """Run the first half of `answer`: wait for a query, and return its number of inputs."""
    party, client = classification.party, classification.session.peer
    with party.phase("handshake"):
        count = (yield from party.receive(client, Query)).count
    if count > classification.most_at_once:
        raise PeerError(
            f"a query carries at most {classification.most_at_once:,} inputs, not {count:,}", tell=client
        )
    return count
