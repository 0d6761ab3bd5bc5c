"""Examples to learn from."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...errors import UsageError


class Dataset:
    """Inputs (paths, images or vectors), each with a class label, numeric targets, or both.

    Rows that share a subject are never split between training and testing. `eyes` holds
    (left x, left y, right x, right y) for each input, or NaN where the detector should find them.
    `columns` names the values of a vector, and `notes` says what reading the data passed over.
    """

    def __init__(
        self,
        inputs: Sequence[Any] | np.ndarray,
        labels: ArrayLike | None = None,
        subjects: ArrayLike | None = None,
        *,
        targets: Mapping[str, ArrayLike] | None = None,
        eyes: ArrayLike | None = None,
        columns: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> None:
        self.inputs, self.columns, self.notes = inputs, tuple(columns), tuple(notes)
        self.labels = None if labels is None else np.asarray(labels).astype(str)
        self.subjects = None if subjects is None else np.asarray(subjects).astype(str)
        self.targets = {name: np.asarray(values) for name, values in (targets or {}).items()}
        self.eyes = np.full((len(inputs), 4), np.nan) if eyes is None else np.asarray(eyes, float)
        if not len(inputs):
            raise UsageError("the data set is empty")
        for name, column in {"labels": self.labels, "subjects": self.subjects, **self.targets}.items():
            if column is not None and column.shape != (len(inputs),):
                raise UsageError(f"there are {len(inputs)} inputs, but {name} has shape {column.shape}")
        if self.eyes.shape != (len(inputs), 4):
            raise UsageError("eyes need four numbers for each input: left x, left y, right x, right y")

    @staticmethod
    def of(inputs: Any, answers: ArrayLike, subjects: ArrayLike | None = None) -> "Dataset":
        """From scikit-learn's X, y and groups. Fractions in y, or several columns, are targets."""
        y, columns = np.asarray(answers), [str(name) for name in getattr(inputs, "columns", ())]
        inputs = inputs if isinstance(inputs, Sequence) else np.asarray(inputs)
        y = y[:, 0] if y.shape[1:] == (1,) else y
        if y.ndim == 2:
            targets = {f"target{i + 1}": values for i, values in enumerate(y.T)}
            return Dataset(inputs, None, subjects, targets=targets, columns=columns)
        if y.dtype.kind == "f" and (y % 1 != 0).any():
            return Dataset(inputs, None, subjects, targets={"target": y}, columns=columns)
        return Dataset(inputs, y, subjects, columns=columns)

    def __len__(self) -> int:
        return len(self.inputs)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)}>"

    def take(self, rows: ArrayLike) -> "Dataset":
        """The given rows, as indices or a mask."""
        rows = np.arange(len(self))[np.asarray(rows)]
        return Dataset(
            self.inputs[rows] if isinstance(self.inputs, np.ndarray) else [self.inputs[row] for row in rows],
            None if self.labels is None else self.labels[rows],
            None if self.subjects is None else self.subjects[rows],
            targets={name: values[rows] for name, values in self.targets.items()},
            eyes=self.eyes[rows],
            columns=self.columns,
        )
