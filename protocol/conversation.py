"""A connection from start to end: the handshake, the parts' set-up, then any number of queries."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta
from numpy.typing import ArrayLike

from ..errors import PeerError, UsageError
from .classification import Classification
from .core.keys import Keys, check_key_bits
from .core.messages import Message
from .core.party import Party, Steps
from .core.session import Session
from .plan.spec import Answer, Spec
from .suite import Suite

VERSION = 1
MAX_CARD_BYTES = 1 << 22


class Hello(Message, frozen=True, forbid_unknown_fields=False):
    """Open to fields that it does not know, so that a later version is told which one this is."""

    version: int
    suite: Annotated[str, Meta(max_length=64)] = ""
    key_bits: int = 0


class Welcome(Message, frozen=True):
    version: int
    suite: Annotated[str, Meta(max_length=64)]
    key_bits: int
    spec: Spec
    card: bytes
    """How to turn an input into a vector and an answer into a label. The protocol does not read it."""


class Query(Message, frozen=True):
    pass


def greet(party: Party, suite: Suite, key_bits: int, server: str = "server") -> Steps[Welcome]:
    """The client's side of the handshake. The server may refuse its choices, but not change them."""
    check_key_bits(key_bits, exposed=party.exposed)
    with party.phase("handshake"):
        yield from party.send(server, Hello(VERSION, suite.name, key_bits))
        welcome = yield from party.receive(server, Welcome, MAX_CARD_BYTES)
    for name, asked in {"version": VERSION, "suite": suite.name, "key_bits": key_bits}.items():
        if getattr(welcome, name) != asked:
            raise PeerError(
                f"asked for {name} {asked}, but the {server} answered with {getattr(welcome, name)}"
            )
    return welcome


def join(party: Party, suite: Suite, welcome: Welcome, keys: Keys | None = None) -> Steps[Classification]:
    """The client's set-up, once it is content with the spec."""
    session = Session(
        party, serving=False, keys=keys, key_bits=welcome.key_bits, substitutes=suite.substitutes
    )
    classification = Classification(session, suite, welcome.spec)
    yield from session.setup()
    return classification


def admit(
    party: Party, suites: Mapping[str, Suite], spec: Spec, card: bytes, client: str = "client"
) -> Steps[Classification]:
    """The server's handshake and set-up."""
    with party.phase("handshake"):
        hello = yield from party.receive(client, Hello)
        if hello.version != VERSION:
            raise PeerError(
                f"the {client} speaks protocol version {hello.version}, the {party.name} {VERSION}"
            )
        if hello.suite not in suites:
            raise PeerError(f"suite {hello.suite!r} is not served; choose from {', '.join(suites)}")
        suite = suites[hello.suite]
        try:
            session = Session(
                party, peer=client, serving=True, key_bits=hello.key_bits, substitutes=suite.substitutes
            )
            classification = Classification(session, suite, spec)
        except UsageError as error:
            raise PeerError(str(error)) from None
        yield from party.send(client, Welcome(VERSION, suite.name, hello.key_bits, spec, card))
    yield from session.setup()
    return classification


def ask(classification: Classification, vector: ArrayLike) -> Steps[Answer]:
    """The client's side of a query. A vector out of range is refused here, before any step."""
    query, party = classification.client([classification.spec.code.checked(vector)]), classification.party

    def steps() -> Steps[Answer]:
        with party.phase("handshake"):
            yield from party.send(classification.session.peer, Query())
        return (yield from query)[0]

    return steps()


def await_query(classification: Classification) -> Steps[None]:
    """The server's wait between queries, which `Classification.server` follows."""
    with classification.party.phase("handshake"):
        yield from classification.party.receive(classification.session.peer, Query)
