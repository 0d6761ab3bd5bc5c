"""A client's private keys, and their file."""

import base64
from dataclasses import astuple, dataclass
from typing import Any

import msgspec

from ... import storage
from ...arithmetic import ceil_div
from ...errors import UsageError
from ..crypto.dgk import DgkKey, subgroup_bits
from ..crypto.entropy import Entropy
from ..crypto.modular import gmp
from ..crypto.paillier import PaillierKey, has_small_order

FORMAT = 1
MAX_FILE_BYTES = 1 << 16

DEFAULT_KEY_BITS = 3072
SAFE_KEY_BITS = 2048
TOY_KEY_BITS = 256
MAX_KEY_BITS = 4096


def check_key_bits(bits: int, *, exposed: bool) -> None:
    """Refuse a key size that is not allowed. Toy sizes are allowed unless the messages are `exposed`."""
    least = SAFE_KEY_BITS if exposed else TOY_KEY_BITS
    if not least <= bits <= MAX_KEY_BITS or bits % 64:
        where = "outside a simulation" if exposed else "here"
        raise UsageError(
            f"a {bits}-bit key is refused {where}: use a multiple of 64, {least} to {MAX_KEY_BITS}"
        )


class KeyRecord(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Keys as they are stored. Each number is a big-endian integer."""

    paillier: tuple[bytes, bytes, bytes]
    """p, q and the nonce base hⁿ, which is empty if there is none."""
    dgk: tuple[bytes, bytes, bytes, bytes, bytes, bytes]
    """p, q, v_p, v_q, g and h."""
    seeded: bool = False

    def __repr__(self) -> str:
        return "<KeyRecord>"


class _PheutilPublic(msgspec.Struct):
    n: str


class _Pheutil(msgspec.Struct):
    p: str
    q: str
    pub: _PheutilPublic


@dataclass(frozen=True)
class Keys:
    """A client's Paillier and DGK keys, which have the same size."""

    paillier: PaillierKey
    dgk: DgkKey
    seeded: bool = False
    """Whether they came from a seed, so that anyone who guesses it can make them too."""

    @classmethod
    def generate(cls, bits: int = DEFAULT_KEY_BITS, entropy: Entropy | None = None) -> "Keys":
        """Make new keys. Those made from seeded `entropy` work only in a simulation."""
        check_key_bits(bits, exposed=False)
        entropy = entropy or Entropy()
        return cls(PaillierKey.generate(bits, entropy), DgkKey.generate(bits, entropy), entropy.seeded)

    @property
    def bits(self) -> int:
        """The size of each modulus."""
        return self.paillier.n.bit_length()

    def check(self, *, exposed: bool) -> None:
        """Refuse keys that are too weak for messages that are `exposed` outside this process."""
        check_key_bits(self.bits, exposed=exposed)
        if exposed and self.seeded:
            raise UsageError("keys made from seeded randomness are for simulations, and are refused over TCP")

    def save(self, path: storage.PathLike) -> None:
        """Write the keys to a file that only its owner can read."""
        storage.save(path, "key", FORMAT, self.to_record())

    @classmethod
    def load(cls, path: storage.PathLike) -> "Keys":
        """Read a file from `save`, or a private key from `pheutil genpkey`, which gets a new DGK key."""
        data = storage.read_bytes(path, MAX_FILE_BYTES)
        if data.lstrip().startswith(b"{"):
            paillier = _checked_paillier(path, *_pheutil_primes(path, data), nonce_base=0)
            return cls(paillier, DgkKey.generate(paillier.n.bit_length(), Entropy()))
        return cls.from_record(storage.load(path, "key", FORMAT, KeyRecord), path)

    @classmethod
    def from_record(cls, stored: KeyRecord, path: storage.PathLike) -> "Keys":
        """Check and rebuild stored keys. Errors name `path`."""
        paillier = _checked_paillier(path, *map(int.from_bytes, stored.paillier))
        dgk = DgkKey(*map(int.from_bytes, stored.dgk))
        bits = paillier.n.bit_length()
        sizes = dgk.n.bit_length(), dgk.v_p.bit_length(), dgk.v_q.bit_length()
        if sizes != (bits, subgroup_bits(bits), subgroup_bits(bits)) or not dgk.is_sound():
            raise UsageError(f"{path} is damaged: its DGK key is not valid")
        return cls(paillier, dgk, stored.seeded)

    def to_record(self) -> KeyRecord:
        """Return the keys in the form in which they are stored."""

        def as_bytes(*numbers: int) -> Any:
            return tuple(x.to_bytes(ceil_div(x.bit_length(), 8)) for x in numbers)

        private = self.paillier.private
        return KeyRecord(
            as_bytes(private.p, private.q, self.paillier.nonce_base or 0),
            as_bytes(*astuple(self.dgk)),
            self.seeded,
        )


def _pheutil_primes(path: storage.PathLike, data: bytes) -> tuple[int, int]:
    try:
        key = msgspec.json.decode(data, type=_Pheutil)
        p, q, n = (int.from_bytes(base64.urlsafe_b64decode(x + "==")) for x in (key.p, key.q, key.pub.n))
    except (ValueError, RecursionError):
        raise UsageError(f"{path} is not a private key from deadpan or pheutil") from None
    if p * q != n:
        raise UsageError(f"{path} holds the wrong private key for its public key")
    return p, q


def _checked_paillier(path: storage.PathLike, p: int, q: int, nonce_base: int) -> PaillierKey:
    n, order = p * q, (p - 1) * (q - 1)
    check_key_bits(n.bit_length(), exposed=False)
    primes_are_valid = p != q and gmp.is_prime(p) and gmp.is_prime(q) and gmp.gcd(n, order) == 1
    if not primes_are_valid or (nonce_base and not _is_nth_power(nonce_base, n, order)):
        raise UsageError(f"{path} is damaged: its Paillier key is not valid")
    if nonce_base and has_small_order(nonce_base, n):
        raise UsageError(f"{path} is not safe: its Paillier key has a nonce base that hides nothing")
    return PaillierKey.from_primes(p, q, nonce_base or None)


def _is_nth_power(value: int, n: int, order: int) -> bool:
    """Say whether the value is an n-th power modulo n², other than 1. `order` is φ(n)."""
    return 1 < value < n * n and gmp.powmod(value, order, n * n) == 1
