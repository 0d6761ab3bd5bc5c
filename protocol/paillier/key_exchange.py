"""The client's public keys reach the server once a connection. Each side is left with a scheme to use."""

from ...errors import PeerError
from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part
from ..crypto.dgk import Dgk, DgkHolder, DgkKey
from ..crypto.modular import gmp
from ..crypto.paillier import Paillier, PaillierHolder, PaillierKey


class PaillierPublicKey(Message, frozen=True):
    n: bytes
    nonce_base: bytes
    """hⁿ mod n², or nothing."""


class DgkPublicKey(Message, frozen=True):
    n: bytes
    g: bytes
    h: bytes


class PaillierKeys(Part):
    """`scheme` is for either side, `holder` for the client alone."""

    scheme: Paillier
    holder: PaillierHolder

    def setup(self) -> Steps[None]:
        session, entropy = self.session, self.party.entropy.split()
        if self.serving:
            message = yield from self.receive(PaillierPublicKey, 3 * session.key_bits // 8)
            self.scheme = Paillier(*paillier_numbers(message, session.key_bits), entropy, self.party.count)
        else:
            key = session.keys.paillier if session.keys else PaillierKey.generate(session.key_bits, entropy)
            self.scheme = self.holder = PaillierHolder(key, entropy, self.party.count)
            yield from self.send(paillier_message(key))
        self.party.stocks.append(self.scheme.randomisers)
        self.party.observer.keyed(self.scheme)


class DgkKeys(Part):
    scheme: Dgk
    holder: DgkHolder

    def setup(self) -> Steps[None]:
        session, entropy = self.session, self.party.entropy.split()
        if self.serving:
            message = yield from self.receive(DgkPublicKey, 3 * session.key_bits // 8)
            n = _modulus(message.n, session.key_bits)
            self.scheme = Dgk(n, _unit(message.g, n), _unit(message.h, n), entropy, self.party.count)
        else:
            key = session.keys.dgk if session.keys else DgkKey.generate(session.key_bits, entropy)
            self.scheme = self.holder = DgkHolder(key, entropy, self.party.count)
            yield from self.send(
                DgkPublicKey(*(x.to_bytes(session.key_bits // 8) for x in (key.n, key.g, key.h)))
            )
        self.party.stocks.append(self.scheme.randomisers)
        self.party.observer.keyed(self.scheme)


def paillier_message(key: PaillierKey) -> PaillierPublicKey:
    width, base = key.n.bit_length() // 8, key.nonce_base
    return PaillierPublicKey(key.n.to_bytes(width), base.to_bytes(2 * width) if base else b"")


def paillier_numbers(message: PaillierPublicKey, key_bits: int) -> tuple[int, int | None]:
    n = _modulus(message.n, key_bits)
    return n, _unit(message.nonce_base, n * n) if message.nonce_base else None


def _modulus(data: bytes, bits: int) -> int:
    n = int.from_bytes(data)
    if n.bit_length() != bits or n % 2 == 0:
        raise PeerError(f"the public key is not an odd modulus of the agreed {bits} bits")
    return n


def _unit(data: bytes, modulus: int) -> int:
    x = int.from_bytes(data)
    if not 1 < x < modulus or gmp.gcd(x, modulus) != 1:
        raise PeerError("the public key has a generator that is not a unit in range")
    return x
