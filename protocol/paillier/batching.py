"""Carries a long vector of fresh ciphertexts in several messages, so that both parties work at once.

Each `kind` of message here has one field, which holds Paillier ciphertexts.
"""

from collections.abc import Callable, Sequence

from msgspec import structs

from ..core.messages import Message
from ..core.party import Party, Steps
from ..core.session import batches
from ..crypto.ciphertexts import Ciphertexts
from ..crypto.paillier import Paillier, PaillierBytes

BATCH = 256
"""The most ciphertexts in one message."""


def send_encrypted(
    party: Party,
    peer: str,
    kind: Callable[[PaillierBytes], Message],
    paillier: Paillier,
    plaintexts: Sequence[int],
) -> Steps[None]:
    """Encrypt the plaintexts, and send them to the peer."""
    for batch in batches(len(plaintexts), BATCH):
        yield from party.send(peer, kind(paillier.encrypt(plaintexts[batch])))


def receive_encrypted(
    party: Party, peer: str, kind: type[Message], paillier: Paillier, count: int
) -> Steps[Ciphertexts]:
    """Receive and check the `count` ciphertexts that the peer sends with `send_encrypted`."""
    residues = []
    for batch in batches(count, BATCH):
        length = batch.stop - batch.start
        (data,) = structs.astuple((yield from party.receive(peer, kind, length * paillier.width)))
        residues += paillier.load(data, length).residues
    return Ciphertexts(paillier, residues)
