"""A model's public half: how an input becomes a vector, and what an answer means.

A client gets its card from a server that it does not trust, so every field is bounded.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta
from numpy.typing import ArrayLike

from ..errors import UsageError
from ..protocol.plan.node import MAX_BITS, Public
from ..protocol.plan.operations.selections import MAX_CLASSES, MAX_TARGETS
from ..protocol.plan.spec import Answer, Spec
from .data.queries import Encoded, Name, Query, Real, Step
from .data.sources import is_path, name_of
from .data.vectors import Vectors
from .faces.faces import Faces
from .faces.queries import face_queries

UNKNOWN = "unknown"
"""The last class of a model with a distance threshold, which it gives when no example is near enough."""
UNSURE = "unsure"
"""The last class of a model trained with `unsure`, which it gives when its two best scores are close."""


class Target(Public, frozen=True):
    """A number that a regressor predicts. The integer n in an answer means low + n·step."""

    name: Name
    low: Real
    step: Step


class Card(Public, frozen=True):
    """A card says how to encode an input, and names the `classes` or else the `targets` in an answer."""

    inputs: Faces | Vectors
    classes: Annotated[tuple[Name, ...], Meta(max_length=MAX_CLASSES)] = ()
    targets: Annotated[tuple[Target, ...], Meta(max_length=MAX_TARGETS)] = ()

    def check(self, spec: Spec) -> None:
        """Raise UsageError unless the card belongs with a plan of this spec."""
        if (self.inputs.length, self.inputs.levels) != (spec.code.inputs, spec.code.levels):
            raise UsageError("the model's card and its plan take different inputs")
        if not spec.gives(classes=len(self.classes), values=len(self.targets)):
            raise UsageError("the model's card and its plan give different answers")

    @property
    def faces(self) -> Faces:
        """The settings for pictures. A model of vectors has none, and raises UsageError."""
        if not isinstance(self.inputs, Faces):
            raise UsageError("the model takes rows of numbers, not pictures or videos")
        return self.inputs

    def encode(self, source: Any, *, eyes: ArrayLike | None = None) -> Encoded:
        """Encode a path, a file's bytes, an open file, a Pillow image or an array.

        `eyes` is (left x, left y, right x, right y).
        """
        return self.inputs.encode(source, eyes)

    def queries(self, source: Any, window: int | None = None, *, all_faces: bool = False) -> Iterator[Query]:
        """Yield a query for a picture, each file in a folder, each window of a video or each row of a table.

        A picture or a video may also be bytes or an open file. With a `window`, a folder holds the frames of
        one video. With `all_faces`, a picture gives a query for each face. What cannot be read is a query
        with an error.
        """
        if window is not None and window < 1:
            raise UsageError("a window holds at least one frame")
        name = name_of(source)
        try:
            if isinstance(self.inputs, Vectors) and is_path(source) and not all_faces:
                yield from self.inputs.queries(Path(source), name)
            else:
                yield from face_queries(self.faces, source, window, all_faces=all_faces)
        except UsageError as error:
            yield Query.failed(name, error)
        except OSError as error:
            yield Query(name, error=f"cannot read {name}: {error.strerror}")
        except MemoryError:
            yield Query(name, error=f"there is not enough memory for {name}")

    def decode(self, answer: Answer) -> str | dict[str, float]:
        """Return the best class, or each target's value.

        Any integers decode, because a failure here would tell a cheating server about them.
        """
        if self.classes:
            return self.classes[answer[0] % len(self.classes)]
        limit = 1 << MAX_BITS
        steps = [max(-limit, min(int(value), limit)) for value in answer]
        return {
            target.name: target.low + target.step * count
            for target, count in zip(self.targets, steps, strict=False)
        }

    def ranking(self, answer: Answer) -> tuple[str, ...]:
        """Return the classes in an answer that reveals several, best first, and otherwise nothing.

        A model that is unsure reveals no class, so its ranking is that one word.
        """
        if not self.classes or len(answer) < 2:
            return ()
        return tuple(dict.fromkeys(self.classes[index % len(self.classes)] for index in answer))
