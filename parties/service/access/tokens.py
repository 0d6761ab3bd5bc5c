"""Named tokens, which an operator adds and revokes while the server runs.

A folder holds one file for each, named by the token's SHA-256. The server reads that one file at each
admission and query, so a change needs no restart, and no two changes can undo one another.
"""

import hashlib
import logging
import re
import secrets
from collections.abc import Iterator, MutableMapping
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


class _Folder(MutableMapping[str, Grant]):
    """Grants by their tokens' digests, in a file each. A damaged file counts as absent."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __getitem__(self, token_digest: str) -> Grant:
        file = self._file(token_digest)
        try:
            if file.exists():
                return storage.load(file, "token", FORMAT, Grant)
        except (UsageError, OSError) as error:
            log.warning("a token is ignored: %s", error)
        raise KeyError(token_digest)

    def __setitem__(self, token_digest: str, grant: Grant) -> None:
        storage.save(self._file(token_digest), "token", FORMAT, grant)

    def __delitem__(self, token_digest: str) -> None:
        self._file(token_digest).unlink(missing_ok=True)

    def __iter__(self) -> Iterator[str]:
        if not self._path.is_dir():
            raise UsageError(f"{self._path} is not a folder of tokens")
        return (file.stem for file in self._path.glob("*.token"))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _file(self, token_digest: str) -> Path:
        return self._path / f"{token_digest}.token"


class Tokens:
    """The named tokens in one folder or, with no folder, in memory."""

    def __init__(self, folder: storage.PathLike | None = None) -> None:
        self._folder = folder
        self._grants: MutableMapping[str, Grant] = {} if folder is None else _Folder(Path(folder))

    def make_folder(self) -> None:
        """Make the folder, if there should be one and is none yet."""
        if self._folder is not None:
            storage.make_folder(self._folder, private=True)

    def add(self, name: str, queries_per_minute: int | None = None) -> bytes:
        """Make a token under a new name, and return it. It cannot be shown again."""
        if not re.fullmatch(NAME, name):
            raise UsageError("a token's name is up to 64 letters, digits, dots, dashes, underscores and @")
        if queries_per_minute is not None and (type(queries_per_minute) is not int or queries_per_minute < 1):
            raise UsageError("the limit on queries per minute must be a whole number above 0")
        self.make_folder()
        if any(grant.name == name for grant in self.grants()):
            raise UsageError(f"a token named {name} exists; revoke it first, or choose another name")
        token = secrets.token_bytes(TOKEN_BYTES)
        self._grants[digest(token)] = Grant(name, queries_per_minute)
        return token

    def revoke(self, name: str) -> None:
        """Remove a token. Queries under way finish, and no other begins."""
        digests = [token_digest for token_digest, grant in self._readable().items() if grant.name == name]
        if not digests:
            raise UsageError(f"{self._folder or 'the server'} has no token named {name}")
        for token_digest in digests:
            del self._grants[token_digest]

    def grants(self) -> list[Grant]:
        """List what the tokens stand for, by name."""
        return sorted(self._readable().values(), key=lambda grant: grant.name)

    def find(self, token_digest: str) -> Grant | None:
        """Return what a token stands for, or None if it is not one of these."""
        return self._grants.get(token_digest)

    def _readable(self) -> dict[str, Grant]:
        return {token_digest: grant for token_digest in self._grants if (grant := self.find(token_digest))}
