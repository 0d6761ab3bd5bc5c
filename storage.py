"""Stored files: written whole or not at all, and headed by their kind and format version."""

import os
import secrets
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec

from .errors import DeadpanError, UsageError
from .packing import pack, unpack

T = TypeVar("T")
PathLike = str | os.PathLike[str]
MAX_FILE_BYTES = 1 << 31
PIPE_BLOCK = 1 << 20


@contextmanager
def atomic_write(path: PathLike, *, private: bool = False, replace: bool = True) -> Iterator[IO[bytes]]:
    """Give a binary file that takes the place of `path` only if the block succeeds.

    Without `replace`, a file that is there by then is kept instead.
    """
    path = Path(path)
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110
        raise UsageError(f"cannot write {path}: it is a folder or a device, not a file")
    partial = path.parent / f".{secrets.token_hex(8)}.partial"
    mode = 0o600 if private else 0o666
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if replace:
            partial.replace(path)
        else:
            with suppress(FileExistsError):
                os.link(partial, path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if partial.exists():
            partial.unlink()


def make_folder(path: PathLike, *, private: bool = False) -> None:
    """Make a folder and its parents, unless it exists."""
    try:
        Path(path).mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {path}: {error.strerror}") from None


def check_not_read(path: PathLike, sources: Iterable[object]) -> None:
    """Raise UsageError if an existing file that is to be replaced is among the sources, under any name."""
    for source in sources:
        if isinstance(source, str | os.PathLike) and os.path.exists(source) and Path(path).samefile(source):  # noqa: PTH110
            raise UsageError(f"will not write over {path}, which is also an input")


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn whatever goes wrong while a file is read into a UsageError that names the file.

    Decoders raise many types for a damaged file, so the block should hold the decoding and little else.
    """
    try:
        yield
    except DeadpanError:
        raise
    except MemoryError as error:
        raise UsageError(f"cannot read {path}: there is not enough memory") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or "it is damaged"
        raise UsageError(f"cannot read {path}: {cause}") from error


def read_bytes(path: PathLike, limit: int = MAX_FILE_BYTES) -> bytes:
    """Return the contents of a file or a pipe, which may hold at most `limit` bytes."""
    source = Path(path)
    too_large = UsageError(f"{path} is larger than the limit of {limit:,} bytes")
    with reading(path):
        if source.is_char_device() or source.is_block_device():
            raise UsageError(f"cannot read {path}: it is a device, not a file")
        size = source.stat().st_size
        if size > limit:
            raise too_large
        with source.open("rb") as file:
            # A pipe has no size, so it is counted as it comes.
            blocks = [file.read(size)]
            while block := file.read(PIPE_BLOCK):
                blocks.append(block)
                size += len(block)
                if size > limit:
                    raise too_large
        return b"".join(blocks)


class _Envelope(msgspec.Struct, array_like=True):
    kind: str
    version: int
    crc32: int
    body: bytes


def save(path: PathLike, kind: str, version: int, value: Any, *, replace: bool = True) -> None:
    """Store a secret (a model, a key) readable by its owner alone."""
    body = pack(value)
    with atomic_write(path, private=True, replace=replace) as file:
        file.write(pack(_Envelope(f"deadpan {kind}", version, zlib.crc32(body), body)))


def load(path: PathLike, kind: str, version: int, body: type[T]) -> T:
    """Read what `save` stored, in this `version` of its format or an earlier one, as the type `body`."""
    data = read_bytes(path)
    try:
        envelope = unpack(data, _Envelope)
    except ValueError as error:
        raise UsageError(f"{path} is not a deadpan {kind} file, or is cut short") from error
    if envelope.kind != f"deadpan {kind}":
        raise UsageError(f"{path} is not a deadpan {kind} file")
    if envelope.version > version:
        raise UsageError(f"{path} has {kind} format {envelope.version}, from a newer deadpan; upgrade")
    if zlib.crc32(envelope.body) != envelope.crc32:
        raise UsageError(f"{path} is damaged: its checksum does not match")
    try:
        return unpack(envelope.body, body)
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}") from error
