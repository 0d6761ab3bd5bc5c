"""The checks that keep a plan's arrays whole, and small enough never to wrap."""

from typing import Any

import numpy as np

from ...errors import UsageError
from .node import MAX_BITS

NO_FLOATS = "a plan holds only integers; scale floats first, as in np.round(256 * weights).astype(int)"


class TooWide(UsageError):
    """Some valid input would take a value past the limit."""


def check_magnitude(name: str, magnitude: float, limit: int = MAX_BITS) -> None:
    """Refuse a magnitude of 2^limit or more. A rough check, made before exact bounds, has a higher limit."""
    if magnitude >= 2**limit:
        bits = int(magnitude).bit_length()
        raise TooWide(f"the worst case of {name} needs {bits} bits and the limit is {MAX_BITS}")


def check_range(name: str, low: int, high: int) -> None:
    """Refuse a range that does not lie from −2^MAX_BITS up to 2^MAX_BITS − 1."""
    check_magnitude(name, max(-low - 1, high))


def holds_integers(array: np.ndarray) -> bool:
    """Say whether every element is a boolean or a whole number, of NumPy's types or any other."""
    return array.dtype.kind in "biu" or all(hasattr(element, "__index__") for element in array.flat)


def as_integers(x: Any) -> np.ndarray:
    """Return a constant as an array whose type fits in int64, or refuse it."""
    array = np.asarray(x)
    if array.size == 0:
        raise UsageError("a plan cannot hold an empty array")
    if not holds_integers(array):
        raise UsageError(NO_FLOATS)
    check_range("a constant", int(array.min()), int(array.max()))
    return array.astype(np.int64) if array.dtype in (object, np.uint64) else array


def narrowed(array: np.ndarray) -> np.ndarray:
    """Return a copy in the smallest integer type that holds it, as a gallery may be large."""
    low, high = int(array.min()), int(array.max())
    for kind in (np.uint8, np.int8, np.uint16, np.int16, np.int32):
        if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max:
            return array.astype(kind)
    return array.astype(np.int64)
