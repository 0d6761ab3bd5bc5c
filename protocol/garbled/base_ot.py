"""Random oblivious transfer on Curve25519 (Masny and Rindal, CCS 2019), secure if either side cheats.

1. The chooser draws b and a random point R_{1−c} for its choice c, and sets R_c = b·G − H(R_{1−c}).
2. The sender forms B_0 = R_0 + H(R_1) and B_1 = R_1 + H(R_0). Nobody can know the logarithms of both.
3. The sender shows A = a·G. Its two keys are hashes of a·B_0 and a·B_1, and the chooser's is that of b·A.

One A serves the whole batch, so every hash takes in the transfer's number (McQuoid, Rosulek and Roy,
Asiacrypt 2021). Points are added in Edwards form, and step 3 is X25519 (RFC 7748) on the same curve.
"""

import hashlib

from nacl import bindings as sodium
from nacl.exceptions import CryptoError

from ...errors import PeerError
from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part
from ..crypto.modular import gmp
from ..crypto.threads import spread

POINT_BYTES = 32
SCALAR_BYTES = 32
KEY_BYTES = 16
FIELD = 2**255 - 19
_NOT_A_POINT = "received a point that is off the curve or of small order"


class ChooserPoints(Message, frozen=True):
    """R_0 and R_1 for each transfer."""

    points: bytes


class SenderPoint(Message, frozen=True):
    """A, for the whole batch."""

    point: bytes


class BaseOt(Part):
    """Gives the sender pairs of random keys, and the chooser one key of each pair."""

    transcript: bytes
    """All the points of the last batch, as both sides saw them."""

    def chooser(self, choices: list[int]) -> Steps[list[bytes]]:
        """Return the key that each choice, 0 or 1, names."""
        transfers = range(len(choices))
        # 1.
        b = [self.party.entropy.read(SCALAR_BYTES) for _ in transfers]
        seeds = [self.party.entropy.read(2 * SCALAR_BYTES) for _ in transfers]
        pairs = spread(lambda i: _chooser_pair(i, choices[i], b[i], seeds[i]), transfers)
        points = b"".join(r_0 + r_1 for r_0, r_1 in pairs)
        yield from self.send(ChooserPoints(points))

        # 3.
        (shown,) = _split_points((yield from self.receive(SenderPoint)).point, 1)
        self.transcript = points + shown
        self.party.count("curve-multiply", 3 * len(choices))
        return spread(lambda i: _key(i, choices[i], shown, *pairs[i], _times(b[i], shown)), transfers)

    def sender(self, count: int) -> Steps[list[tuple[bytes, bytes]]]:
        """Return both keys of each of `count` transfers."""
        message = yield from self.receive(ChooserPoints, 2 * count * POINT_BYTES)
        points = _split_points(message.points, 2 * count)
        # A goes first, so that the chooser can work while steps 2 and 3 are done here.
        a = self.party.entropy.read(SCALAR_BYTES)
        shown = sodium.crypto_scalarmult_base(a)
        yield from self.send(SenderPoint(shown))
        self.transcript = message.points + shown

        def key(number: int, side: int) -> bytes:
            pair = points[2 * number : 2 * number + 2]
            # 2.
            b_side = _plus(pair[side], _hash_to_point(number, side, pair[1 - side]))
            # 3.
            return _key(number, side, shown, *pair, _times(a, _to_montgomery(b_side)))

        self.party.count("curve-multiply", 2 * count + 1)
        return spread(lambda number: (key(number, 0), key(number, 1)), range(count))


def _chooser_pair(number: int, choice: int, b: bytes, seed: bytes) -> tuple[bytes, bytes]:
    """Return R_0 and R_1. The `seed` gives the random one."""
    other = sodium.crypto_scalarmult_ed25519_base_noclamp(sodium.crypto_core_ed25519_scalar_reduce(seed))
    b_times_g = sodium.crypto_scalarmult_ed25519_base(b)
    chosen = sodium.crypto_core_ed25519_sub(b_times_g, _hash_to_point(number, choice, other))
    return (other, chosen) if choice else (chosen, other)


def _split_points(data: bytes, count: int) -> list[bytes]:
    if len(data) != count * POINT_BYTES:
        raise PeerError(f"expected {count} curve points, not {len(data)} bytes")
    return [data[start : start + POINT_BYTES] for start in range(0, len(data), POINT_BYTES)]


def _hash_to_point(number: int, side: int, point: bytes) -> bytes:
    """Compute H. One Elligator map reaches only half of the curve, but the sum of two is uniform."""
    digest = hashlib.sha512(b"deadpan base OT" + number.to_bytes(4) + side.to_bytes(1) + point).digest()
    elligator = sodium.crypto_core_ed25519_from_uniform
    return _plus(elligator(digest[:32]), elligator(digest[32:]))


def _to_montgomery(point: bytes) -> bytes:
    """Return u = (1 + y)/(1 − y), from RFC 7748, §4.1. The neutral point gives 0, which `_times` refuses."""
    y = int.from_bytes(point, "little") % 2**255
    u = (1 + y) * gmp.invert(1 - y, FIELD) % FIELD if y != 1 else 0
    return int(u).to_bytes(POINT_BYTES, "little")


def _times(scalar: bytes, point: bytes) -> bytes:
    """Multiply by X25519, which clears the cofactor. libsodium refuses a point of small order."""
    try:
        return sodium.crypto_scalarmult(scalar, point)
    except CryptoError:
        raise PeerError(_NOT_A_POINT) from None


def _plus(first: bytes, second: bytes) -> bytes:
    try:
        return sodium.crypto_core_ed25519_add(first, second)
    except CryptoError:
        raise PeerError(_NOT_A_POINT) from None


def _key(number: int, side: int, *points: bytes) -> bytes:
    return hashlib.sha256(number.to_bytes(4) + side.to_bytes(1) + b"".join(points)).digest()[:KEY_BYTES]
