"""Three parties: a camera has the faces, a server the model, and an analyst gets the answers.

The camera holds only the analyst's public key, which it was given beforehand. It encrypts each input
and sends it straight to the server. The analyst, who holds the private key, takes the client's part in
every later step. The server and the analyst must not collude: together they could decrypt the input.
"""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from .. import storage
from ..errors import PeerError, UsageError
from . import conversation
from .core.keys import Keys
from .core.messages import Message
from .core.party import Party, Steps
from .core.session import Session
from .crypto.paillier import Paillier
from .paillier.key_exchange import PaillierKeys, PaillierPublicKey, paillier_message, paillier_numbers
from .paillier.projection import Projection
from .plan.operations.maps import Map
from .plan.plan import Plan
from .plan.spec import Answer, Spec
from .suite import Suite, find_suite


class Briefing(Message, frozen=True):
    """What the server tells the camera before its first input."""

    spec: Spec
    n: bytes
    """The analyst's modulus as the server has it. The camera only compares it with its own copy."""


class Shot(Message, frozen=True):
    """Says whether another input follows."""

    more: bool


def public_key(keys: Keys) -> PaillierPublicKey:
    """Return the public key that the analyst installs on the camera."""
    return paillier_message(keys.paillier)


def save_public_key(keys: Keys, path: storage.PathLike) -> None:
    """Write the public key alone to a file, for a camera on another machine."""
    storage.save(path, "public key", 1, public_key(keys))


def load_public_key(path: storage.PathLike) -> PaillierPublicKey:
    """Read what `save_public_key` wrote."""
    return storage.load(path, "public key", 1, PaillierPublicKey)


def camera(
    party: Party, pinned: PaillierPublicKey, vectors: Iterable[ArrayLike], suite: Suite | str = "paillier"
) -> Steps[None]:
    """Play the camera, which encrypts each vector under the pinned key and sends it to the server."""
    suite, bits = _paillier_suite(suite), 8 * len(pinned.n)
    session = Session(party, serving=False, key_bits=bits, substitutes=suite.substitutes)
    with party.phase("setup"):
        paillier = Paillier(*paillier_numbers(pinned, bits), party.entropy.split(), party.count)
    with party.phase("handshake"):
        briefing = yield from party.receive("server", Briefing, conversation.MAX_WELCOME_BYTES)
    if briefing.n != pinned.n:
        raise PeerError("the server's analyst does not hold the key that this camera has pinned")
    _check_model(briefing.spec)
    suite.check_workload(briefing.spec)
    code, stage = briefing.spec.code, briefing.spec.first
    for x in map(code.checked, vectors):
        yield from _announce(party, "server", more=True)
        with party.phase("projection"):
            yield from session.part(Projection).send_input(paillier, x, code, stage)
    yield from _announce(party, "server", more=False)


def server(party: Party, plan: Plan, suite: Suite | str = "paillier") -> Steps[None]:
    """Play the server, which classifies whatever the camera sends, with the analyst as its client."""
    suite, spec = _paillier_suite(suite), plan.spec
    _check_model(spec)
    classification = yield from conversation.admit(party, {suite.name: suite}, spec, b"", "analyst")
    session = classification.session
    session.part(Projection).source = "camera"
    with party.phase("handshake"):
        n = int(session.part(PaillierKeys).scheme.n).to_bytes(session.key_bits // 8)
        yield from party.send("camera", Briefing(spec, n))
    while (yield from _is_more(party, "camera")):
        yield from _announce(party, "analyst", more=True)
        yield from classification.server(plan)
    yield from _announce(party, "analyst", more=False)


def analyst(party: Party, keys: Keys, suite: Suite | str = "paillier") -> Steps[list[Answer]]:
    """Play the analyst, and return the answer for each of the camera's vectors."""
    suite = _paillier_suite(suite)
    classification = yield from conversation.connect(party, [suite], keys.bits, keys)
    answers = []
    while (yield from _is_more(party, "server")):
        answers.append((yield from classification.analyst()))
    return answers


def _announce(party: Party, peer: str, *, more: bool) -> Steps[None]:
    with party.phase("handshake"):
        yield from party.send(peer, Shot(more))


def _is_more(party: Party, peer: str) -> Steps[bool]:
    with party.phase("handshake"):
        return (yield from party.receive(peer, Shot)).more


def _check_model(spec: Spec) -> None:
    """Refuse a model that needs more of the input than the one projection that the camera feeds."""
    if not _only_projects_its_input(spec):
        raise UsageError(
            "this model needs more of the input than one projection, such as its norm, which the analyst"
            " lacks; train with a projection"
        )


def _only_projects_its_input(spec: Spec) -> bool:
    if len(spec.code.shape) != 1 or len(spec.readers[0]) != 1:
        return False
    # The projection reads either the input or its thermometer code.
    projected = spec.readers[0][0] if spec.code.thermometer else 0
    readers = spec.readers[projected]
    if len(readers) != 1 or not isinstance(spec.nodes[readers[0]].operation, Map):
        return False
    return spec.clients_own <= {0, projected} and spec.clients_own.isdisjoint(spec.outputs)


def _paillier_suite(suite: Suite | str) -> Suite:
    suite = find_suite(suite)
    if not suite.uses_paillier:
        raise UsageError(
            f"a camera encrypts under Paillier, which {suite.name} lacks; use paillier or hybrid"
        )
    return suite
