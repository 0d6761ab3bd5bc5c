"""Random oblivious transfer on the Ed25519 group (Chou and Orlandi, Latincrypt 2015).

The sender shows A = a·G, and the chooser B = b·G + c·A for its choice c. The two keys are hashes of
a·B and a·(B − A), of which the chooser can compute the one that equals b·A.
"""

import hashlib

from nacl import bindings as sodium
from nacl.exceptions import CryptoError

from ...errors import PeerError
from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part
from ..crypto.threads import spread

POINT = 32
KEY = 16


class SenderPoint(Message, frozen=True):
    point: bytes


class ChooserPoints(Message, frozen=True):
    points: bytes


class BaseOt(Part):
    def sender(self, count: int) -> Steps[list[tuple[bytes, bytes]]]:
        (a,) = self._scalars(1)
        shown = sodium.crypto_scalarmult_ed25519_base_noclamp(a)
        yield from self.send(SenderPoint(shown))
        squared = _times(a, shown)

        message = yield from self.receive(ChooserPoints, count * POINT)
        points = _points(message.points, count)
        self.party.count("curve-multiply", count + 2)
        products = spread(lambda point: _times(a, point), points)
        return [
            (
                _key(i, shown, point, product),
                _key(i, shown, point, sodium.crypto_core_ed25519_sub(product, squared)),
            )
            for i, (point, product) in enumerate(zip(points, products, strict=True))
        ]

    def chooser(self, choices: list[int]) -> Steps[list[bytes]]:
        scalars = self._scalars(len(choices))
        bases = [sodium.crypto_scalarmult_ed25519_base_noclamp(b) for b in scalars]
        (shown,) = _points((yield from self.receive(SenderPoint)).point, 1)
        if not sodium.crypto_core_ed25519_is_valid_point(shown):
            raise PeerError(_NOT_A_POINT)

        # Both candidates are computed, so that the time taken does not count the choices.
        points = [
            (b, sodium.crypto_core_ed25519_add(b, shown))[c] for b, c in zip(bases, choices, strict=True)
        ]
        yield from self.send(ChooserPoints(b"".join(points)))
        self.party.count("curve-multiply", 2 * len(choices))
        products = spread(lambda b: _times(b, shown), scalars)
        return [_key(i, shown, *pair) for i, pair in enumerate(zip(points, products, strict=True))]

    def _scalars(self, count: int) -> list[bytes]:
        return [sodium.crypto_core_ed25519_scalar_reduce(self.party.entropy.read(64)) for _ in range(count)]


_NOT_A_POINT = "received a point outside the curve's prime-order group"


def _points(data: bytes, count: int) -> list[bytes]:
    if len(data) != count * POINT:
        raise PeerError(f"expected {count} curve points, not {len(data)} bytes")
    return [data[start : start + POINT] for start in range(0, len(data), POINT)]


def _times(scalar: bytes, point: bytes) -> bytes:
    """libsodium refuses a point that is off the curve, of small order or outside the main subgroup."""
    try:
        return sodium.crypto_scalarmult_ed25519_noclamp(scalar, point)
    except CryptoError:
        raise PeerError(_NOT_A_POINT) from None


def _key(index: int, *points: bytes) -> bytes:
    return hashlib.sha256(index.to_bytes(4) + b"".join(points)).digest()[:KEY]
