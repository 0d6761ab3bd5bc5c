"""The records that a client makes of its inputs, and the bounded types of a card's fields."""

from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta

from ...errors import UsageError
from ...protocol.plan.operations.maps import MAX_LEVELS

Levels = Annotated[int, Meta(ge=2, le=MAX_LEVELS)]
Name = Annotated[str, Meta(min_length=1, max_length=200)]
Real = Annotated[float, Meta(ge=-1e100, le=1e100)]
Step = Annotated[float, Meta(ge=1e-100, le=1e100)]


class Box(NamedTuple):
    """A box says where a face is, in pixels from the top left corner of the picture as a viewer shows it."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def around(cls, middle: np.ndarray, side: float, size: np.ndarray) -> "Box":
        """Return as much of a square as lies in a picture of the given width and height."""
        corners = np.clip([middle - side / 2, middle + side / 2], 0, size)
        return cls(*corners.round().astype(int).ravel().tolist())

    @property
    def middle(self) -> np.ndarray:
        """The point (x, y) in the middle."""
        return np.array([self.left + self.right, self.top + self.bottom]) / 2

    @property
    def side(self) -> int:
        """The length of the longer side."""
        return max(self.right - self.left, self.bottom - self.top)

    def overlaps(self, other: "Box") -> bool:
        """Say whether either box holds the middle of the other."""
        return bool(abs(self.middle - other.middle).max() < max(self.side, other.side) / 2)


@dataclass(frozen=True)
class Encoded:
    """One encoded input has the integers that a client sends, a note on any doubt, and its face's box."""

    vector: np.ndarray = field(repr=False)
    note: str = ""
    box: Box | None = None


@dataclass(frozen=True)
class Query:
    """A query is one question from an input. It has a `vector` or an `error`.

    `place` is empty for a whole image. It holds `row` (from 1) for a table, `face` (from 1) for one of all
    the faces in a picture, and for a window `frames` (the first and last, from 0) and, in a video, `time`
    (of the first, in seconds). `box` is where the face was found, or last found in a window.
    """

    name: str
    vector: np.ndarray | None = field(default=None, repr=False)
    note: str = ""
    error: str = ""
    place: dict[str, Any] = field(default_factory=dict)
    box: Box | None = None
    error_type: type[UsageError] = UsageError

    @classmethod
    def failed(cls, name: str, error: UsageError, place: dict[str, Any] | None = None) -> "Query":
        """Return the query of an input that could not be encoded."""
        return cls(name, error=str(error), place=place or {}, error_type=type(error))

    @property
    def exception(self) -> UsageError | None:
        """The error as an exception of its own type, such as NoFaceError."""
        return self.error_type(self.error) if self.error else None

    @property
    def title(self) -> str:
        """The input's name with the place in it, for messages."""
        if "frames" in self.place:
            first, last = self.place["frames"]
            return f"{self.name}, frames {first}-{last}"
        return ", ".join([self.name, *(f"{unit} {number}" for unit, number in self.place.items())])

    def named(self, error: str) -> str:
        """Return an error's text, with the title in front unless it names the input already."""
        return error if self.name in error else f"{self.title}: {error}"


def narrow(values: np.ndarray) -> np.ndarray:
    """Return the values rounded, in the smallest integer type that holds them."""
    whole = np.rint(values) if values.dtype.kind == "f" else values
    least, greatest = int(whole.min()), int(whole.max())
    if max(-least, greatest) >= 1 << 62:
        raise UsageError("the model's numbers do not fit 64 bits; lower --scale")
    if least >= 0 and greatest < 1 << 32:
        return whole.astype(np.min_scalar_type(greatest))
    # A signed type holds n exactly when it holds -n - 1, and a negative number makes numpy choose one.
    return whole.astype(np.min_scalar_type(min(least, -greatest - 1)))
