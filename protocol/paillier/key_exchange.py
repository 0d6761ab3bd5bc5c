"""The exchange of the client's public keys, which happens once for each connection.

1. The client takes the key that the session was given, or makes one, and sends its public half.
2. The server checks what it can of the key.
3. Each side is left with a scheme to use, and can make its randomisers while it waits.
"""

from abc import ABC, abstractmethod

from ...errors import CheatDetected, PeerError
from ..core.keys import Keys
from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part
from ..crypto.ciphertexts import Scheme
from ..crypto.dgk import Dgk, DgkHolder, DgkKey
from ..crypto.entropy import Entropy
from ..crypto.modular import gmp
from ..crypto.paillier import Paillier, PaillierHolder, PaillierKey, has_small_order

SMALL_FACTORS = 1 << 16
"""A modulus may have no prime factor up to this, 2 included. NIST asks for 752."""


class PaillierPublicKey(Message, frozen=True):
    """The client's Paillier key, as big-endian numbers."""

    n: bytes
    nonce_base: bytes
    """hⁿ mod n², or nothing."""


class DgkPublicKey(Message, frozen=True):
    """The client's DGK key, as big-endian numbers."""

    n: bytes
    g: bytes
    h: bytes


class KeyExchange(Part, ABC):
    """What the exchanges of the two keys have in common."""

    def setup(self) -> Steps[None]:
        """Send the public key, or receive and check it."""
        bits, entropy = self.session.key_bits, self.party.entropy.split()
        if self.serving:
            scheme = yield from self._receive_key(bits, entropy)
        else:
            if self.session.keys is not None:
                self.session.keys.check(exposed=self.party.exposed)
            scheme = yield from self._send_key(self.session.keys, bits, entropy)
        self.party.pools.append(scheme.randomisers)
        self.party.observer.keyed(scheme)

    def check_modulus(self, n: int) -> None:
        """Apply the partial checks of NIST SP 800-89, section 5.3.3, to the client's modulus.

        They catch a modulus such as p⁴⁸, under which a client can strip the server's masks. They cannot
        show that n is the product of two primes, so they do not make Paillier safe against every cheat.
        """
        if gmp.gcd(n, gmp.primorial(SMALL_FACTORS)) != 1:
            raise CheatDetected("the client's modulus has a small factor", tell=self.session.peer)
        if gmp.is_power(n):
            raise CheatDetected("the client's modulus is a perfect power", tell=self.session.peer)
        if gmp.is_prime(n):
            raise CheatDetected("the client's modulus is prime", tell=self.session.peer)

    @abstractmethod
    def _send_key(self, given: Keys | None, bits: int, entropy: Entropy) -> Steps[Scheme]: ...

    @abstractmethod
    def _receive_key(self, bits: int, entropy: Entropy) -> Steps[Scheme]: ...


class PaillierKeys(KeyExchange):
    """Sends the client's Paillier key. Either side then uses `scheme`, and only the client has `holder`."""

    scheme: Paillier
    holder: PaillierHolder

    def _send_key(self, given: Keys | None, bits: int, entropy: Entropy) -> Steps[Scheme]:
        key = PaillierKey.generate(bits, entropy) if given is None else given.paillier
        self.scheme = self.holder = PaillierHolder(key, entropy, self.party.count)
        yield from self.send(paillier_message(key))
        return self.scheme

    def _receive_key(self, bits: int, entropy: Entropy) -> Steps[Scheme]:
        message = yield from self.receive(PaillierPublicKey, 3 * bits // 8)
        self.check_modulus(_modulus(message.n, bits))
        n, nonce_base = paillier_numbers(message, bits)
        self.check_nonce_base(nonce_base, n)
        self.scheme = Paillier(n, nonce_base, entropy, self.party.count)
        return self.scheme

    def check_nonce_base(self, nonce_base: int | None, n: int) -> None:
        """Refuse a base such as −1, whose powers would not re-randomise the server's replies."""
        if nonce_base is not None and has_small_order(nonce_base, n):
            raise CheatDetected("the client's nonce base has a small order", tell=self.session.peer)


class DgkKeys(KeyExchange):
    """Sends the client's DGK key. Either side then uses `scheme`, and only the client has `holder`."""

    scheme: Dgk
    holder: DgkHolder

    def _send_key(self, given: Keys | None, bits: int, entropy: Entropy) -> Steps[Scheme]:
        key = DgkKey.generate(bits, entropy) if given is None else given.dgk
        self.scheme = self.holder = DgkHolder(key, entropy, self.party.count)
        yield from self.send(DgkPublicKey(*(number.to_bytes(bits // 8) for number in (key.n, key.g, key.h))))
        return self.scheme

    def _receive_key(self, bits: int, entropy: Entropy) -> Steps[Scheme]:
        message = yield from self.receive(DgkPublicKey, 3 * bits // 8)
        n = _modulus(message.n, bits)
        self.check_modulus(n)
        self.scheme = Dgk(n, _unit(message.g, n), _unit(message.h, n), entropy, self.party.count)
        return self.scheme


def paillier_message(key: PaillierKey) -> PaillierPublicKey:
    """Return the public half of a key as a message."""
    size = key.n.bit_length() // 8
    nonce_base = b"" if key.nonce_base is None else key.nonce_base.to_bytes(2 * size)
    return PaillierPublicKey(key.n.to_bytes(size), nonce_base)


def paillier_numbers(message: PaillierPublicKey, key_bits: int) -> tuple[int, int | None]:
    """Read the modulus and the nonce base from a message."""
    n = _modulus(message.n, key_bits)
    if n % 2 == 0:
        raise PeerError("the public key is not an odd modulus")
    nonce_base = _unit(message.nonce_base, n * n) if message.nonce_base else None
    return n, nonce_base


def _modulus(data: bytes, bits: int) -> int:
    n = int.from_bytes(data)
    if n.bit_length() != bits:
        raise PeerError(f"the public key is not a modulus of the agreed {bits} bits")
    return n


def _unit(data: bytes, modulus: int) -> int:
    x = int.from_bytes(data)
    if not 1 < x < modulus or gmp.gcd(x, modulus) != 1:
        raise PeerError("the public key has a generator that is not a unit in range")
    return x
