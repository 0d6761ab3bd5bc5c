"""The transcript format: a header, a msgpack map for each event, and an end mark. See docs/transcripts.md."""

from contextlib import suppress
from typing import Annotated, Any

import msgpack
import msgspec
import numpy as np

from .. import packing

KIND = "deadpan transcript"
FORMAT = 2
FORMAT_1_ARRAY = 2
"""The msgpack extension type that held an array in format 1."""
_Dtype = Annotated[str, msgspec.Meta(pattern=r"^[<>|][biuf][1248]$")]


class Header(msgspec.Struct):
    """The first record of a transcript. It names the party whose view the file holds, if there is one."""

    view: str | None


class End(msgspec.Struct, tag="end"):
    """The last record of a transcript. A file without it was cut short."""

    failure: str | None
    """The name of the exception that ended the run. Its text could name a file or an address."""
    secret: str | None = None
    """Why the traffic may not be shared, if it may not."""


def pack_value(value: Any) -> bytes:
    """Encode any value for a view. An object that has no encoding is stored as its type's name."""
    return msgpack.Packer(default=_to_packable).pack(value)


def unpack_value(data: bytes) -> Any:
    """Decode what `pack_value` made. Raise ValueError or TypeError if it is anything else."""
    return packing.unpack_builtins(
        data, ext_hook=_decode_extension, object_hook=_decode_map, strict_map_key=False
    )


def unpack_input(data: bytes) -> Any:
    """Decode a party's input. A key or a plan stays as its file has it, for `packing.convert` to check."""
    value = packing.unpack_builtins(data, ext_hook=_decode_extension, strict_map_key=False)
    return _decode_map(value) if isinstance(value, dict) else value


def _to_packable(value: Any) -> Any:
    """Convert a value that msgpack cannot encode into one that it can."""
    if isinstance(value, int):
        return packing.big_integer(value)
    with suppress(TypeError):
        if isinstance(value, np.ndarray | np.generic | msgspec.Struct):
            return packing.to_builtins(value)
        return packing.big_integer(value)  # GMP's integers arrive here
    return value.tolist() if isinstance(value, np.ndarray) else f"<{type(value).__name__}>"


def _decode_map(fields: dict[Any, Any]) -> Any:
    """Return the array that the map encodes, or else the map itself."""
    if fields.keys() == {"dtype", "shape", "data"}:
        with suppress(ValueError):
            return packing.convert(fields, np.ndarray)
    return fields


def _decode_extension(code: int, data: bytes) -> int | np.ndarray:
    if code != FORMAT_1_ARRAY:
        return packing.extension(code, data)
    dtype, shape, raw = packing.unpack(data, tuple[_Dtype, list[int], bytes])
    return np.frombuffer(raw, dtype).reshape(shape)
