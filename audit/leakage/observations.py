"""What a party saw in one run, and what it can work out from that, as named series of numbers."""

import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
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
    """Where some numbers were seen. `aspect` says what they are of the field: its bytes, size and so on.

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

    def of(self, aspect: str) -> "Place":
        """Return another aspect of the same field."""
        return Place(self.subprotocol, self.message, self.field, aspect, self.sender, self.receiver)


Series = dict[Place, np.ndarray]
"""Each array is of uint8, or else of Python integers."""


class Observations:
    """Collects the series of one run. `schemes` are the keys with which its ciphertexts are read."""

    def __init__(self, schemes: Sequence[Scheme] = ()) -> None:
        self._schemes = schemes
        self._pieces: dict[Place, list[np.ndarray]] = defaultdict(list)

    def arrived(
        self, subprotocol: str, frame: Outgoing, channel: tuple[str, str], position: int | None
    ) -> None:
        """Add a frame, with its sender and receiver and, if that could vary, its place among the arrivals."""
        place = Place(subprotocol, frame.kind.__name__, "", "size", *channel)
        self._add(place, [len(frame.data)])
        if position is not None:
            self._add(place.of("arrival"), [position])
        # A party that deviates may send what its receiver could not read.
        with suppress(PeerError):
            fields = msgspec.structs.asdict(decode(frame.data, frame.kind))
            self.received(place, fields, ciphertext_fields(frame.kind))

    def received(self, message: Place, fields: dict[str, Any], ciphertexts: dict[str, str]) -> None:
        """Add a message's fields. `ciphertexts` names the scheme of each field that is encrypted."""
        for field, value in fields.items():
            place, name = (
                Place(*message[:2], field, *message[3:]),
                ciphertexts.get(field) if isinstance(value, bytes) else None,
            )
            schemes = [s for s in self._schemes if s.name == name and not len(value) % s.width]
            for scheme in schemes:
                for aspect, values in _derived(scheme, modular.from_bytes(value, scheme.width)):
                    self._add(place.of(aspect), values)
            if not schemes:
                self.clear(place, value)

    def clear(self, place: Place, value: Any) -> None:
        """Add anything that needs no key to read."""
        match value:
            case bytes() | bytearray() | str():
                data = value.encode(errors="replace") if isinstance(value, str) else value
                self._add(place.of("byte"), np.frombuffer(data, np.uint8))
            case np.ndarray() if value.dtype.kind in "biu":
                self._add(place.of("value"), value)
                if value.ndim == 2:
                    self._add(place.of("row total"), value.sum(axis=1))
                    totals = place.of(f"{value.shape[1]}-column total")
                    self._pieces[totals] = [sum(self._pieces[totals], value.sum(axis=0).astype(object))]
            case np.ndarray() | np.generic():
                self.clear(place, value.tolist())
            case float():
                self._add(place.of("float"), np.array(value).view(np.int64))
            case list() | tuple() if set(map(type, value)) <= INTEGERS:
                self._add(place.of("value"), list(map(int, value)))
            case list() | tuple() | set() | frozenset():
                for item in value:
                    self.clear(place, item)
            case msgspec.Struct():
                self.clear(place, msgspec.structs.asdict(value))
            case Mapping():
                for key, item in value.items():
                    self.clear(place._replace(field=f"{place.field}.{key}"), item)
            case _ if hasattr(value, "__index__"):
                self.clear(place, [operator.index(value)])
            case _ if hasattr(value, "__dict__") and not callable(value):
                self.clear(
                    place, {name: item for name, item in vars(value).items() if not name.startswith("__")}
                )

    def aborted(self, subprotocol: str, party: str) -> None:
        """Note that a party gave up, and that an observer could tell."""
        self._add(Place(subprotocol, f"(abort by the {party})", "", "abort"), [1])

    def worked(self, subprotocol: str, party: str, operation: str, times: int) -> None:
        """Add another party's operations, which stand for the time that it took."""
        place = work_place(subprotocol, party, operation)
        self._pieces[place] = [sum(self._pieces[place], np.array([times], object))]

    def series(self) -> Series:
        """Return all that was added, joined by place."""
        return {
            place: pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
            for place, pieces in self._pieces.items()
        }

    def _add(self, place: Place, values: Any) -> None:
        if not isinstance(values, np.ndarray):
            values = np.array(values, object)
        elif values.dtype in (bool, np.uint8):
            values = values.astype(np.uint8)
        else:
            values = values.astype(object)
        self._pieces[place].append(values.ravel())


def work_place(subprotocol: str, party: str, operation: str) -> Place:
    """Return the place of one kind of a party's operations."""
    return Place(subprotocol, f"(work of the {party})", operation, "count")


@lru_cache(256)
def ciphertext_fields(kind: type[Message]) -> dict[str, str]:
    """Return the name of the scheme of each field that holds ciphertexts."""
    return {
        field.name: SCHEMES[field.type] for field in msgspec.structs.fields(kind) if field.type in SCHEMES
    }


def _derived(scheme: Scheme, residues: list[int]) -> Iterator[tuple[str, Any]]:
    """A Paillier ciphertext modulo n is rⁿ, which names its nonce r, and needs no key."""
    n = scheme.n
    if isinstance(scheme, DgkHolder):
        logs, inverses = _powers_of_g(scheme.key.g, scheme.key.v_p, scheme.key.p, int(n))
        plaintexts = [logs.get(gmp.powmod(c, scheme.key.v_p, scheme.key.p), U) for c in residues]
        yield "DGK plaintext", np.array(plaintexts, np.uint8)
        yield "DGK nonce", [int(c * inverses[m] % n) for c, m in zip(residues, plaintexts, strict=True)]
        return
    if isinstance(scheme, PaillierHolder):
        yield "plaintext", scheme.decrypt(Ciphertexts(scheme, residues))
        yield "Legendre symbol", _symbols(residues, scheme.primes[0])
    else:
        yield "ciphertext", np.array([int(c % 251) for c in residues], np.uint8)
    prefix = "" if isinstance(scheme, Paillier) else "DGK "
    yield f"{prefix}nonce", [int(c % n) for c in residues]
    yield f"{prefix}Jacobi symbol", _symbols(residues, n)


def _symbols(residues: list[int], modulus: int) -> np.ndarray:
    """1 where the symbol is −1."""
    return np.array([gmp.jacobi(c, modulus) < 0 for c in residues], np.uint8)


@lru_cache(8)
def _powers_of_g(g: int, v_p: int, p: int, n: int) -> tuple[dict[int, int], list[int]]:
    return {pow(g, m * v_p, p): m for m in range(U)}, [pow(g, -m, n) for m in range(U + 1)]
