"""The Dataset, which holds the examples that a model is trained or scored on."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...errors import UsageError
from .splits import TEST, TRAINING, VALIDATION, split_role

_MISSING = ("", "nan", "NaN", "<NA>", "NaT")
"""A missing value becomes one of these when NumPy or pandas turns it into text."""
_UNDECODED_BYTE = re.compile("[\ud800-\udfff]")
"""Python keeps the bytes of a file name that is not UTF-8 as these characters."""


class Dataset:
    """A data set holds inputs (paths, images or vectors), each with a class label, numeric targets, or both.

    Rows that share a subject are never split between training and testing. `eyes` holds
    (left x, left y, right x, right y) for each input, or NaN where the detector should find them.
    `splits` names each row's part of the data set, such as "train" or "test". `columns` names the values of
    a vector. `layout` says how the files were understood, and `notes` what reading them passed over.
    """

    def __init__(
        self,
        inputs: Sequence[Any] | np.ndarray,
        labels: ArrayLike | None = None,
        subjects: ArrayLike | None = None,
        *,
        targets: Mapping[str, ArrayLike] | None = None,
        eyes: ArrayLike | None = None,
        splits: ArrayLike | None = None,
        columns: Sequence[str] = (),
        layout: str = "",
        notes: Sequence[str] = (),
    ) -> None:
        self.inputs = inputs if isinstance(inputs, Sequence) else dense(inputs)
        count = len(self.inputs)
        if not count:
            raise UsageError("the data set is empty")
        self.labels = _as_texts(labels, "label")
        self.subjects = _as_texts(subjects, "subject")
        self.splits = _as_texts(splits, "split")
        self.targets = {name: np.asarray(values) for name, values in (targets or {}).items()}
        self.eyes = np.full((count, 4), np.nan) if eyes is None else np.asarray(eyes, float)
        self.columns = tuple(columns) if len(columns) else column_names(inputs)
        self.layout = layout
        self.notes = tuple(notes)

        given = {"labels": self.labels, "subjects": self.subjects, "splits": self.splits, **self.targets}
        for name, column in given.items():
            if column is not None and column.shape != (count,):
                raise UsageError(f"there are {count} inputs, but {name} has shape {column.shape}")
        if self.eyes.shape != (count, 4):
            raise UsageError("eyes need four numbers for each input: left x, left y, right x, right y")

    @staticmethod
    def of(inputs: Any, answers: ArrayLike, subjects: ArrayLike | None = None) -> "Dataset":
        """Build a data set from scikit-learn's X, y and groups.

        Fractions in y, or several columns, are numeric targets. A 0/1 column for each class gives labels.
        """
        y = dense(answers)
        if y.ndim == 2 and y.shape[1] == 1:
            y = y[:, 0]
        if y.ndim == 2:
            names = column_names(answers)
            if is_one_hot(y):
                classes = np.array(names) if names else np.arange(y.shape[1])
                return Dataset(inputs, classes[y.argmax(axis=1)], subjects)
            targets = dict(zip(names or default_target_names(y.shape[1]), y.T, strict=True))
            return Dataset(inputs, subjects=subjects, targets=targets)
        has_fractions = y.dtype.kind == "f" and (y[np.isfinite(y)] % 1 != 0).any()
        if has_fractions:
            return Dataset(inputs, subjects=subjects, targets={"target": y})
        return Dataset(inputs, y, subjects)

    def __len__(self) -> int:
        return len(self.inputs)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)}>"

    def replace(self, **changes: Any) -> "Dataset":
        """Return a copy with other values for some of the constructor's arguments."""
        return Dataset(**vars(self) | changes)

    def take(self, rows: ArrayLike) -> "Dataset":
        """Return the given rows, which are indices or a mask."""
        rows = np.arange(len(self))[np.asarray(rows)]
        inputs = self.inputs[rows] if isinstance(self.inputs, np.ndarray) else [self.inputs[i] for i in rows]
        columns = {name: getattr(self, name) for name in ("labels", "subjects", "splits", "eyes")}
        return self.replace(
            inputs=inputs,
            targets={name: values[rows] for name, values in self.targets.items()},
            **{name: values[rows] for name, values in columns.items() if values is not None},
        )

    def training_split(self) -> "Dataset":
        """Return the training split, or every row if there is none."""
        training = self._split(TRAINING)
        return self if training is None else training

    def test_split(self) -> "Dataset | None":
        """Return the test split, or else the validation split, or else None."""
        test = self._split(TEST)
        return self._split(VALIDATION) if test is None else test

    def _split(self, role: str) -> "Dataset | None":
        if self.splits is None:
            return None
        names = [name for name in np.unique(self.splits) if split_role(name) == role]
        return self.take(np.isin(self.splits, names)) if names else None


def column_names(values: Any) -> tuple[str, ...]:
    """Return a DataFrame's column names. As in scikit-learn, they count only if all are text."""
    names = tuple(getattr(values, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else ()


def default_target_names(count: int) -> list[str]:
    """Name the numeric targets of data that gives them no names."""
    return ["target"] if count == 1 else [f"target{number}" for number in range(1, count + 1)]


def dense(values: Any) -> np.ndarray:
    """Convert a sparse matrix, or anything that NumPy reads, to an array."""
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values)


def is_one_hot(columns: np.ndarray) -> bool:
    """Say whether each row holds a single 1 among zeros."""
    return bool(np.isin(columns, (0, 1)).all() and (columns.sum(axis=1) == 1).all())


def unify_spellings(names: Sequence[str]) -> list[str]:
    """Give names that differ only in case or Unicode form, or as 1 and 1.0 do, their commonest spelling."""
    names = [re.sub(r"^(-?\d+)[.,]0+$", r"\1", name) for name in names]
    commonest: dict[str, str] = {}
    replacements = {}
    for name, _ in Counter(names).most_common():
        folded = unicodedata.normalize("NFKC", name).casefold()
        replacements[name] = commonest.setdefault(folded, name)
    return [replacements[name] for name in names]


def _as_texts(values: ArrayLike | None, what: str) -> np.ndarray | None:
    """Convert labels, subjects or splits to text, and refuse a missing one. `what` names one in an error."""
    if values is None:
        return None
    array = np.asarray(values)
    texts = array.astype(str)
    missing = np.isin(np.char.strip(texts), _MISSING)
    if array.dtype == object and array.ndim == 1:
        missing |= np.array([value is None for value in array])
    if missing.any():
        raise UsageError(f"the {what} of row {missing.argmax() + 1} is missing; fill it in or drop the row")
    for text in np.unique(texts).tolist():
        if _UNDECODED_BYTE.search(text):
            raise UsageError(f"the {what} {text!a} is not UTF-8 text; rename its folder")
    return texts
