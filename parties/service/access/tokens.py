"""Named tokens, which an operator adds and revokes while the server runs.

A folder holds one file for each, named by the token's SHA-256. The server reads that one file at each
admission and query, so a change needs no restart, and no two changes can undo one another.
"""

import hashlib
import logging
import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec

from .... import storage
from ....errors import UsageError
from .address import TOKEN_BYTES

FORMAT = 1
NAME = r"\w[\w.@-]{0,63}"

log = logging.getLogger("deadpan.service")


class Grant(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a token stands for. Without a rate of its own, it has the server's."""

    name: str
    queries_per_minute: Annotated[int, msgspec.Meta(ge=1)] | None = None


def digest(token: bytes) -> str:
    """Return the name under which a token is kept, from which it cannot be recovered."""
    return hashlib.sha256(token).hexdigest()


class Tokens:
    """The named tokens in one folder."""

    def __init__(self, folder: storage.PathLike) -> None:
        self.folder = Path(folder)

    def create(self) -> None:
        """Make the folder unless it exists."""
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot make the folder {self.folder}: {error.strerror}") from None

    def add(self, name: str, queries_per_minute: int | None = None) -> bytes:
        """Make a token under a new name, and return it. It cannot be shown again."""
        if not re.fullmatch(NAME, name):
            raise UsageError("a token's name is up to 64 letters, digits, dots, dashes, underscores and @")
        if queries_per_minute is not None and (type(queries_per_minute) is not int or queries_per_minute < 1):
            raise UsageError("the limit on queries per minute must be a whole number above 0")
        self.create()
        if any(grant.name == name for grant in self.grants()):
            raise UsageError(f"a token named {name} exists; revoke it first, or choose another name")
        token = secrets.token_bytes(TOKEN_BYTES)
        storage.save(self.folder / f"{digest(token)}.token", "token", FORMAT, Grant(name, queries_per_minute))
        return token

    def revoke(self, name: str) -> None:
        """Remove a token. Queries under way finish, and no other begins."""
        paths = [path for path, grant in self._files() if grant.name == name]
        if not paths:
            raise UsageError(f"{self.folder} has no token named {name}")
        for path in paths:
            path.unlink(missing_ok=True)

    def grants(self) -> list[Grant]:
        """List what the tokens stand for, by name."""
        return sorted((grant for _, grant in self._files()), key=lambda grant: grant.name)

    def find(self, token_digest: str) -> Grant | None:
        """Return what a token stands for, or None if it is not one of these."""
        return _read(self.folder / f"{token_digest}.token")

    def _files(self) -> Iterator[tuple[Path, Grant]]:
        if not self.folder.is_dir():
            raise UsageError(f"{self.folder} is not a folder of tokens")
        for path in self.folder.glob("*.token"):
            if grant := _read(path):
                yield path, grant


def _read(path: Path) -> Grant | None:
    try:
        return storage.load(path, "token", FORMAT, Grant) if path.exists() else None
    except (UsageError, OSError) as error:
        log.warning("a token is ignored: %s", error)
        return None
