"""The public list of a run's parties: where each listens, and the fingerprint of its certificate."""

import json
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec

from .. import storage
from ..errors import UsageError
from ..transport.endpoints import parse_endpoint
from .identity import PartyIdentity

FORMAT = 1
FILE_NAME = "roster.toml"
MAX_FILE_BYTES = 1 << 20


class Member(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One party's entry. `address` is HOST:PORT."""

    address: str
    fingerprint: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]


class Roster(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A roster lists every party of a run, by name.

    It holds no secret, but each party must get it unaltered.
    """

    parties: dict[str, Member]
    format: int = FORMAT

    @classmethod
    def create(cls, addresses: Mapping[str, str], folder: storage.PathLike) -> "Roster":
        """Write `roster.toml` in the folder, and `NAME.identity` for each party that has none there yet.

        An address is `HOST:PORT`, or `HOST:PORT/FINGERPRINT` for a party that has made its own identity.
        """
        path = Path(folder, FILE_NAME)
        given = {name: _parse_entry(name, text) for name, text in addresses.items()}
        _check_distinct({name: name.lower() for name in given}, "name but for its case")
        if path.exists():
            try:
                cls.load(path)
            except UsageError:
                raise UsageError(f"will not write over {path}, which is not a roster") from None
        storage.make_folder(folder)
        members = {}
        for name, (address, fingerprint) in given.items():
            if not fingerprint:
                fingerprint = PartyIdentity.kept_in(Path(folder, f"{name}.identity")).fingerprint
            members[name] = Member(address, fingerprint)
        roster = cls(members)
        roster._check()
        with storage.atomic_write(path) as file:
            file.write(roster._toml().encode())
        return roster

    @classmethod
    def load(cls, path: storage.PathLike) -> "Roster":
        """Read a roster's file."""
        data = storage.read_bytes(path, MAX_FILE_BYTES)
        try:
            fields = tomllib.loads(data.decode("utf-8-sig"))
            if msgspec.convert(fields.get("format", FORMAT), int) > FORMAT:
                raise ValueError("it is from a newer deadpan; upgrade")
            entries = msgspec.convert(fields.get("parties"), dict[str, dict])
            roster = cls({name: _member(name, entry) for name, entry in entries.items()})
            roster._check()
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not a valid roster: {error}") from None
        return roster

    def endpoint(self, name: str) -> tuple[str, int]:
        """Return the host and the port at which the party listens."""
        return parse_address(self.parties[name].address, f"the {name}'s address")

    def _check(self) -> None:
        _check_distinct({name: member.fingerprint for name, member in self.parties.items()}, "fingerprint")
        _check_distinct({name: self.endpoint(name) for name in self.parties}, "address")

    def _toml(self) -> str:
        lines = ["# A deadpan roster. It is public, and every party needs a copy.", f"format = {FORMAT}"]
        for name, member in self.parties.items():
            # A string in JSON is also one in TOML.
            lines += ["", f"[parties.{json.dumps(name, ensure_ascii=False)}]"]
            lines += [f"address = {json.dumps(member.address)}", f'fingerprint = "{member.fingerprint}"']
        return "\n".join([*lines, ""])


def parse_address(text: str, what: str) -> tuple[str, int]:
    """Read `HOST:PORT`, whose port may not be left out. `what` names the text in an error."""
    with suppress(UsageError):
        host, port = parse_endpoint(text, default_port=0)
        if port:
            return host, port
    raise UsageError(f"{what} must be HOST:PORT, with a port from 1 to 65535, not {text!r}")


def _parse_entry(name: str, text: str) -> tuple[str, str]:
    """Return the address and the fingerprint, which is empty if the text has none."""
    if not re.fullmatch(r"\w[\w .-]{0,63}", name):
        raise UsageError(
            f"{name!r} cannot name a party's file: use up to 64 letters, digits, dots and dashes"
        )
    address, slash, fingerprint = text.partition("/")
    parse_address(address, f"the {name}'s address")
    if slash and not re.fullmatch("[0-9a-fA-F]{64}", fingerprint):
        raise UsageError(f"the {name}'s fingerprint must be 64 hexadecimal digits")
    return address, fingerprint.lower()


def _member(name: str, entry: object) -> Member:
    try:
        return msgspec.convert(entry, Member)
    except ValueError as error:
        raise ValueError(f"the {name}'s entry is wrong: {error}") from None


def _check_distinct(values: Mapping[str, object], noun: str) -> None:
    owners: dict[object, str] = {}
    for name, value in values.items():
        if (other := owners.setdefault(value, name)) != name:
            raise UsageError(f"the {other} and the {name} have the same {noun}")
