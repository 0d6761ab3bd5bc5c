"""Collects what a party saw in one run, and what it can work out from that, as named series of numbers."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...errors import PeerError
from ...protocol.core.machine import Outgoing
from ...protocol.core.messages import Message, decode
from ...protocol.crypto import modular
from ...protocol.crypto.ciphertexts import Ciphertexts, Scheme
from ...protocol.crypto.dgk import DgkBytes, DgkHolder, U
from ...protocol.crypto.modular import gmp, mpz
from ...protocol.crypto.paillier import Paillier, PaillierBytes, PaillierHolder

OPENED = "(opened)"
INTEGERS = {int, bool, mpz}
SCHEMES = {PaillierBytes: "paillier", DgkBytes: "dgk"}


class Place(NamedTuple):
    """Says where some numbers were seen. `aspect` says what they are: the field's bytes, its size and so on.

    The sender is named only among more than two parties, and the receiver only in a coalition.
    """

    subprotocol: str
    message: str
    field: str
    aspect: str
    sender: str = ""
    receiver: str = ""

    @property
    def title(self) -> str:
        """The field, as a finding names it."""
        name = f"{self.message} {self.field}"
        if self.receiver:
            name += f" at the {self.receiver}"
        return f"the {self.sender}'s {name}" if self.sender else name

    @property
    def path(self) -> tuple[str, str, str]:
        """The subprotocol, the message and the field."""
        return self.subprotocol, self.message, self.field

    def with_aspect(self, aspect: str) -> "Place":
        """Return another aspect of the same field."""
        return Place(self.subprotocol, self.message, self.field, aspect, self.sender, self.receiver)

    def with_field(self, field: str) -> "Place":
        """Return another field of the same message."""
        return Place(self.subprotocol, self.message, field, self.aspect, self.sender, self.receiver)


Series = dict[Place, np.ndarray]
"""The numbers that were seen at each place in one run. An array holds uint8, or else Python integers."""


class Observations:
    """Collects the series of one run. `schemes` are the keys with which its ciphertexts are read."""

    def __init__(self, schemes: Sequence[Scheme] = ()) -> None:
        self._schemes = schemes
        self._pieces: dict[Place, list[np.ndarray]] = defaultdict(list)

    def add_frame(
        self, subprotocol: str, frame: Outgoing, sender: str, receiver: str, position: int | None
    ) -> None:
        """Add a frame. `position` is its turn among the arrivals, or None if that cannot vary."""
        place = Place(subprotocol, frame.kind.__name__, "", "size", sender, receiver)
        self._add(place, [len(frame.data)])
        if position is not None:
            self._add(place.with_aspect("arrival"), [position])
        # A party that deviates may send what its receiver could not read.
        with suppress(PeerError):
            fields = msgspec.structs.asdict(decode(frame.data, frame.kind))
            self.add_fields(place, fields, ciphertext_fields(frame.kind))

    def add_fields(self, message: Place, fields: dict[str, Any], ciphertexts: dict[str, str]) -> None:
        """Add a message's fields. `ciphertexts` names the scheme of each field that is encrypted."""
        for field, value in fields.items():
            place = message.with_field(field)
            schemes = self._schemes_for(value, ciphertexts.get(field))
            for scheme in schemes:
                for aspect, values in _derived(scheme, modular.from_bytes(value, scheme.width)):
                    self._add(place.with_aspect(aspect), values)
            if not schemes:
                self.add_plain(place, value)

    def add_plain(self, place: Place, value: Any) -> None:
        """Add anything that needs no key to read."""
        match value:
            case bytes() | bytearray() | str():
                data = value.encode(errors="replace") if isinstance(value, str) else value
                self._add(place.with_aspect("byte"), np.frombuffer(data, np.uint8))
            case np.ndarray() if value.dtype.kind in "biu":
                self._add(place.with_aspect("value"), value)
                if value.ndim == 2:
                    self._add(place.with_aspect("row total"), value.sum(axis=1))
                    totals = place.with_aspect(f"{value.shape[1]}-column total")
                    self._accumulate(totals, value.sum(axis=0).astype(object))
            case np.ndarray() | np.generic():
                self.add_plain(place, value.tolist())
            case float():
                self._add(place.with_aspect("float"), np.array(value).view(np.int64))
            case list() | tuple() if set(map(type, value)) <= INTEGERS:
                self._add(place.with_aspect("value"), list(map(int, value)))
            case list() | tuple() | set() | frozenset():
                for item in value:
                    self.add_plain(place, item)
            case msgspec.Struct():
                self.add_plain(place, msgspec.structs.asdict(value))
            case Mapping():
                for key, item in value.items():
                    self.add_plain(place.with_field(f"{place.field}.{key}"), item)
            case _ if hasattr(value, "__index__"):
                self.add_plain(place, [operator.index(value)])
            case _ if hasattr(value, "__dict__") and not callable(value):
                attributes = {name: item for name, item in vars(value).items() if not name.startswith("__")}
                self.add_plain(place, attributes)

    def add_abort(self, subprotocol: str, party: str) -> None:
        """Note that a party gave up, and that an observer could tell."""
        self._add(Place(subprotocol, f"(abort by the {party})", "", "abort"), [1])

    def add_work(self, subprotocol: str, party: str, operation: str, times: int) -> None:
        """Add another party's operations, which stand for the time that it took."""
        self._accumulate(work_place(subprotocol, party, operation), np.array([times], object))

    def series(self) -> Series:
        """Return all that was added, joined by place."""
        return {
            place: pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
            for place, pieces in self._pieces.items()
        }

    def _schemes_for(self, value: Any, name: str | None) -> list[Scheme]:
        """Return the keys of the named scheme under which the value could be a vector of ciphertexts."""
        if name is None or not isinstance(value, bytes):
            return []
        return [scheme for scheme in self._schemes if scheme.name == name and len(value) % scheme.width == 0]

    def _accumulate(self, place: Place, values: np.ndarray) -> None:
        """Add the values to the place's running totals."""
        self._pieces[place] = [sum(self._pieces[place], start=values)]

    def _add(self, place: Place, values: Any) -> None:
        if not isinstance(values, np.ndarray):
            values = np.array(values, object)
        elif values.dtype in (bool, np.uint8):
            values = values.astype(np.uint8)
        else:
            values = values.astype(object)
        self._pieces[place].append(values.ravel())


def all_places(runs: Iterable[Series]) -> list[Place]:
    """Return each place that any of the runs has, in the order in which they first appear."""
    return list(dict.fromkeys(place for run in runs for place in run))


def work_place(subprotocol: str, party: str, operation: str) -> Place:
    """Return the place of one kind of a party's operations."""
    return Place(subprotocol, f"(work of the {party})", operation, "count")


@lru_cache(256)
def ciphertext_fields(kind: type[Message]) -> dict[str, str]:
    """Return the name of the scheme of each field that holds ciphertexts."""
    return {
        field.name: SCHEMES[field.type] for field in msgspec.structs.fields(kind) if field.type in SCHEMES
    }


def _derived(scheme: Scheme, ciphertexts: list[int]) -> Iterator[tuple[str, Any]]:
    """Yield each aspect of the ciphertexts that whoever has this key can work out, with its values."""
    n = scheme.n
    if isinstance(scheme, DgkHolder):
        key = scheme.key
        logs, inverse_powers = _powers_of_g(key.g, key.v_p, key.p, int(n))
        # U stands for a ciphertext that holds no plaintext.
        plaintexts = [logs.get(gmp.powmod(c, key.v_p, key.p), U) for c in ciphertexts]
        yield "DGK plaintext", np.array(plaintexts, np.uint8)
        yield (
            "DGK nonce",
            [int(c * inverse_powers[m] % n) for c, m in zip(ciphertexts, plaintexts, strict=True)],
        )
        return
    if isinstance(scheme, PaillierHolder):
        yield "plaintext", scheme.decrypt(Ciphertexts(scheme, ciphertexts))
        yield "Legendre symbol", _symbols(ciphertexts, scheme.primes[0])
    else:
        # A remainder by a prime fits in a byte, and depends on the whole ciphertext.
        yield "ciphertext", np.array([int(c % 251) for c in ciphertexts], np.uint8)
    prefix = "" if isinstance(scheme, Paillier) else "DGK "
    # A Paillier ciphertext modulo n is rⁿ, which identifies its nonce r and needs no key.
    yield f"{prefix}nonce", [int(c % n) for c in ciphertexts]
    yield f"{prefix}Jacobi symbol", _symbols(ciphertexts, n)


def _symbols(residues: list[int], modulus: int) -> np.ndarray:
    """Return 1 for each residue whose Jacobi symbol is −1, and 0 for the others."""
    return np.array([gmp.jacobi(c, modulus) < 0 for c in residues], np.uint8)


@lru_cache(8)
def _powers_of_g(g: int, v_p: int, p: int, n: int) -> tuple[dict[int, int], list[int]]:
    """Return DGK's decryption table, from g^(m·v_p) mod p to m, and the list of g^(−m) mod n."""
    return {pow(g, m * v_p, p): m for m in range(U)}, [pow(g, -m, n) for m in range(U + 1)]
