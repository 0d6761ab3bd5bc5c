"""The one encoding of values in messages, files and views: msgpack, with arrays and integers of any size."""

import math
import operator
from typing import Annotated, Any, TypeVar

import msgpack
import msgspec
import numpy as np

T = TypeVar("T")

BIG_INTEGER = 1
"""The msgpack extension type of an integer beyond 64 bits, which is big-endian in two's complement."""
_BINARY = (bytes, bytearray, memoryview)
_OBJECTS = "|O"
_NO_ITEMS = np.zeros(0)
_syntax_checker = msgspec.msgpack.Decoder(msgspec.Raw)


class _Array(msgspec.Struct, forbid_unknown_fields=True):
    """An array as it is encoded. Its items are little-endian, in row-major order.

    In an array of Python integers all items take the same width, which is 8 bytes or more.
    """

    dtype: Annotated[str, msgspec.Meta(pattern=r"^(\|[biu]1|<[iuf][248]|<c8|<c16|\|O)\Z")]
    shape: list[Annotated[int, msgspec.Meta(ge=0)]]
    data: bytes


def pack(value: Any) -> bytes:
    """Encode structs, containers, numbers and NumPy arrays. Raise TypeError for anything else."""
    return pack_builtins(to_builtins(value))


def pack_builtins(builtins: Any) -> bytes:
    """Encode what `to_builtins` gives."""
    try:
        return msgspec.msgpack.encode(builtins)
    except OverflowError:
        # msgspec copies a long field once where msgpack copies it twice, but has no hook for wide integers.
        return msgpack.Packer(default=big_integer).pack(builtins)


def unpack(data: bytes, kind: type[T]) -> T:
    """Decode what `pack` made, as the type `kind`. Raise ValueError if it is anything else."""
    return convert(unpack_builtins(data), kind)


def to_builtins(value: Any) -> Any:
    """Turn structs and arrays into the dictionaries that stand for them."""
    return msgspec.to_builtins(value, builtin_types=_BINARY, str_keys=True, enc_hook=_simplified)


def convert(builtins: Any, kind: type[T]) -> T:
    """Build a `kind` from what `to_builtins` gives. Raise ValueError if the types do not match."""
    return msgspec.convert(builtins, kind, builtin_types=_BINARY, str_keys=True, dec_hook=_to_array)


def check(builtins: Any, kind: type) -> None:
    """Raise ValueError where `convert` would for a wrong type, without building any array."""

    def stand_in(_: type, fields: Any) -> np.ndarray:
        msgspec.convert(fields, _Array, builtin_types=_BINARY)
        return _NO_ITEMS

    msgspec.convert(builtins, kind, builtin_types=_BINARY, str_keys=True, dec_hook=stand_in)


def unpack_builtins(data: bytes, **options: Any) -> Any:
    """Decode msgpack without checking types. `options` go to `msgpack.unpackb`."""
    try:
        # msgpack allocates a list before it reads the items, so first see that they are all there.
        _syntax_checker.decode(data)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return msgpack.unpackb(data, **{"ext_hook": extension, **options})


def big_integer(number: Any) -> msgpack.ExtType:
    """Encode an integer that is too wide for msgpack's own types."""
    number = operator.index(number)
    return msgpack.ExtType(BIG_INTEGER, number.to_bytes(_width(number), signed=True))


def extension(code: int, data: bytes) -> int:
    """Decode what `big_integer` made."""
    if code != BIG_INTEGER:
        raise ValueError(f"unknown extension type {code}")
    return int.from_bytes(data, signed=True)


def _simplified(value: Any) -> Any:
    """Turn a NumPy or GMP value into one that msgspec can encode."""
    if isinstance(value, np.ndarray):
        return _from_array(value)
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "__index__"):
        return operator.index(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot be encoded")


def _from_array(array: np.ndarray) -> _Array:
    if array.dtype == object:
        return _Array(_OBJECTS, list(array.shape), _integers_to_bytes(list(map(operator.index, array.flat))))
    if array.dtype.kind not in "biufc":
        raise TypeError(f"an array of {array.dtype} cannot be encoded")
    little = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return _Array(little.dtype.str, list(array.shape), little.tobytes())


def _to_array(_: type, fields: Any) -> np.ndarray:
    if isinstance(fields, np.ndarray):
        return fields
    array = msgspec.convert(fields, _Array, builtin_types=_BINARY)
    count = math.prod(array.shape)
    if array.dtype == _OBJECTS:
        width = max(8, len(array.data) // max(1, count))
    else:
        width = np.dtype(array.dtype).itemsize
    if count * width != len(array.data):
        raise ValueError("an array's shape does not match its data")
    if array.dtype == _OBJECTS:
        return _integers_from_bytes(array.data, width).reshape(array.shape)
    return np.frombuffer(array.data, array.dtype).reshape(array.shape)


def _integers_to_bytes(numbers: list[int]) -> bytes:
    width = max(_width(min(numbers, default=0)), _width(max(numbers, default=0)))
    if width <= 8:
        return np.array(numbers, "<i8").tobytes()
    return b"".join([number.to_bytes(width, "little", signed=True) for number in numbers])


def _integers_from_bytes(data: bytes, width: int) -> np.ndarray:
    if width == 8:
        return np.frombuffer(data, "<i8").astype(object)
    starts = range(0, len(data), width)
    return np.array([int.from_bytes(data[i : i + width], "little", signed=True) for i in starts], object)


def _width(number: int) -> int:
    """Count the bytes that hold the number and its sign."""
    return number.bit_length() // 8 + 1
