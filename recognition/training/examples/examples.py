"""The integer vectors that a client would send, each with its right answer."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from ....protocol.plan.operations.maps import MAX_LEVELS
from ...card import Card
from ...data.vectors import Vectors
from ..options import Options

MOST_THERMOMETER_BITS = 1 << 15


@dataclass(frozen=True, repr=False)
class Examples:
    """Vectors with their answers: a class index for each, or a row of targets in the card's steps.

    Rows with the same number in `copies` are the same input, and those in `subjects` the same person or
    input. `samples` holds a table's numbers before rounding, and `variants` a few misaligned vectors for each
    face. With `classifier_is_open`, validation may replace the classifier in `options`.
    `description` says how the data was understood.
    """

    card: Card
    options: Options
    vectors: np.ndarray
    answers: np.ndarray
    subjects: np.ndarray
    copies: np.ndarray
    samples: np.ndarray | None = None
    variants: np.ndarray | None = None
    subjects_known: bool = False
    levels_given: bool = False
    classifier_is_open: bool = False
    fineness: int = 1
    description: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def take(self, rows: np.ndarray) -> "Examples":
        """Return the given rows, which are indices or a mask."""
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **{name: value[rows] for name, value in arrays.items()})

    def classes_missing_from(self, part: "Examples") -> list[str]:
        """Return the classes that have examples here, and none in a part of these examples."""
        if not self.card.classes:
            return []
        return [self.card.classes[label] for label in np.setdiff1d(self.answers, part.answers)]

    def with_note(self, note: str) -> "Examples":
        """Return the examples with one more remark for the user."""
        return replace(self, notes=(*self.notes, note))

    def with_options(self, **changes: object) -> "Examples":
        """Return the examples with other training options, which must not bear on the vectors."""
        return replace(self, options=structs.replace(self.options, **changes))

    @property
    def is_table(self) -> bool:
        """Whether the inputs are rows of numbers, and not pictures."""
        return isinstance(self.card.inputs, Vectors)

    @property
    def threshold_unit(self) -> float:
        """The size of one level in the units of `--threshold`, which for a table are its own."""
        inputs = self.card.inputs
        return inputs.step[0] if isinstance(inputs, Vectors) and not self.options.rescale else 1

    @property
    def unrounded(self) -> np.ndarray:
        """The vectors measured in levels, with the fractions that a table's numbers have."""
        inputs = self.card.inputs
        if self.samples is None or not isinstance(inputs, Vectors):
            return self.vectors
        return inputs.unrounded(self.samples).clip(0, inputs.levels - 1)

    def with_more_levels(self) -> "Examples | None":
        """Return a table's examples on four times the levels, or None if they cannot have more."""
        inputs, options = self.card.inputs, self.options
        # Between rescaled columns a threshold counts levels, so more of them would change its meaning.
        if self.samples is None or self.levels_given or (options.rejects and options.rescale):
            return None
        assert isinstance(inputs, Vectors)
        levels = 4 * inputs.levels
        if levels > MAX_LEVELS or (options.thermometer and levels * inputs.length > MOST_THERMOMETER_BITS):
            return None
        options = structs.replace(options, levels=levels)
        inputs = table_rounding(self.samples, inputs.columns, options)
        card = structs.replace(self.card, inputs=inputs)
        return replace(self, card=card, options=options, vectors=inputs.rounded(self.samples))


def table_rounding(samples: np.ndarray, columns: tuple[str, ...], options: Options) -> Vectors:
    """Choose how a table's numbers become levels."""
    assert options.levels
    return Vectors.covering(
        samples,
        options.levels,
        columns,
        limits=options.range,
        one_step=not options.rescale,
        round_steps=not options.rescale,
    )
