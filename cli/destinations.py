"""Checks on a file that a command will write, made before any work. A slip in an option must lose nothing."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..errors import UsageError

HEAD_BYTES = 2048
_PNG = rb"\x89PNG.{29}.{4}tEXtSoftware\0deadpan %s"
_PAGE = rb"\s*<!doctype html>.*<title>[^<]* \xc2\xb7 deadpan %s</title>"
SIGNATURES = {
    "deadpan model": rb"..deadpan model",
    "deadpan transcript": rb"..deadpan transcript",
    "contact sheet": _PNG % b"contact sheet",
    "plot": _PNG % b"plot",
    "audit page": _PAGE % b"audit",
    "transcript page": _PAGE % b"transcript",
}
"""How each kind of output begins. Keys and identities are not listed, so they are never replaced."""


def check_destination(path: str | Path | None, kind: str, reading: Iterable[object] = ()) -> None:
    """Raise UsageError unless `path` can be written, and is new, empty, or an earlier output of this `kind`.

    `kind` is a key of SIGNATURES. `reading` holds the command's other arguments, which are never replaced.
    """
    if path is None:
        return
    target = Path(path)
    try:
        if target.exists():
            _check_replaceable(target, kind, reading)
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def _check_replaceable(target: Path, kind: str, reading: Iterable[object]) -> None:
    from ..storage import check_not_read  # it brings numpy, which --help does without

    if not target.is_file():
        raise UsageError(f"cannot write {target}: it is a folder or a device, not a file")
    check_not_read(target, reading)
    with target.open("rb") as file:
        head = file.read(HEAD_BYTES)
    is_earlier_output = kind in SIGNATURES and re.match(SIGNATURES[kind], head, re.DOTALL)
    if head and not is_earlier_output:
        raise UsageError(
            f"will not write over {target}, which is not an earlier {kind}; remove it or choose another name"
        )
