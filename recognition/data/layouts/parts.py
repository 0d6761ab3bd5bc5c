"""Putting a data set together from the parts that were read, with notes on the files that were not."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ....errors import UsageError
from ....text import some
from ..dataset import Dataset, unify_spellings
from ..tables import match_columns


def as_split(part: Dataset, name: str) -> Dataset:
    """Return a part with all of its rows in the split of this name."""
    return part.replace(splits=[name] * len(part))


def with_note_on_skipped(dataset: Dataset, files: list[Path], why: str = "that are in no class") -> Dataset:
    """Return the data set with a note that counts the files and names a few, if there are any."""
    if not files:
        return dataset
    note = f"passed over {len(files):,} files {why}: {some(list(map(str, files)), 3)}"
    return dataset.replace(notes=(*dataset.notes, note))


def concatenate(parts: list[Dataset]) -> Dataset:
    """Put the parts of a data set end to end. They must have the same columns and kind of answer."""
    first = parts[0]
    if not all(_same_kind(first, part) for part in parts):
        raise UsageError(f"the parts of the data set differ: {some([part.layout for part in parts])}")
    return Dataset(
        [source for part in parts for source in _inputs_in_order(part, first.columns)],
        labels=_concatenate_names([part.labels for part in parts]),
        subjects=_concatenate_names([part.subjects for part in parts]),
        targets={name: np.concatenate([part.targets[name] for part in parts]) for name in first.targets},
        eyes=np.concatenate([part.eyes for part in parts]),
        splits=_concatenate_names([part.splits for part in parts]),
        columns=first.columns,
        layout=first.layout,
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def _same_kind(first: Dataset, second: Dataset) -> bool:
    return (
        (first.labels is None) == (second.labels is None)
        and first.targets.keys() == second.targets.keys()
        and bool(first.columns) == bool(second.columns)
    )


def _inputs_in_order(part: Dataset, columns: Sequence[str]) -> Sequence[Any] | np.ndarray:
    """Return a part's inputs. If they are rows of a table, they get these columns, in this order."""
    if not columns:
        return part.inputs
    return np.asarray(part.inputs)[:, match_columns(columns, part.columns, part.layout)]


def _concatenate_names(parts: list[np.ndarray | None]) -> list[str] | None:
    """Join the parts' labels, subjects or splits. The result is None unless every part has them."""
    names = []
    for part in parts:
        if part is None:
            return None
        names += part.tolist()
    return unify_spellings(names)
