"""Ways to split examples into training and test rows."""

from typing import NamedTuple

import numpy as np

from ...errors import UsageError
from .examples import Examples

USUAL_FOLDS = 10
MANY_SUBJECTS = 2000
SUBSETS = 10
SUBSET_CLASS_SIZE = 24


class Fold(NamedTuple):
    """It trains on the `pool` less the `test` rows. The standard error is taken over the `unit`s."""

    pool: np.ndarray
    test: np.ndarray
    unit: int


def split(examples: Examples, folds: int | str | None, seed: int) -> list[Fold]:
    """`folds` is a number, "subjects", "loo", "subsets", or None for ten or as many as the classes allow."""
    everything, random = np.arange(len(examples.vectors)), np.random.default_rng(seed)
    labels = np.zeros_like(everything) if examples.options.regression else examples.answers
    if folds == "loo":
        owners = everything if examples.subjects_known else examples.copies
    else:
        owners = examples.subjects
    owners = np.unique(owners, return_inverse=True)[1]
    available = np.bincount(np.unique([labels, owners], axis=1)[0])

    if folds is None:
        folds = int(np.clip(available.min(), 2, USUAL_FOLDS))
    named = folds in ("subjects", "loo", "subsets")
    if not named and not (str(folds).isdecimal() and int(folds) >= 2):
        raise UsageError(f"folds must be a number from 2 up, subjects, loo or subsets, not {folds!r}")
    needed = 2 if named else int(folds)
    if available.min() < needed:
        classes = examples.card.classes
        who = f"the class {classes[available.argmin()]}" if classes else "the data set"
        raise UsageError(
            f"{who} is too small for the folds: it needs {needed} subjects and has {available.min()}"
        )
    if folds == "subsets":
        # Subsets overlap, so the independent units are the subjects.
        pools = [_subset(labels, owners, random) for _ in range(SUBSETS)]
        return [Fold(pool, row, owners[row].item()) for pool in pools for row in pool[:, None]]
    if not named:
        owners = _stratified(labels, random.permutation(owners.max() + 1)[owners], needed)
    return [Fold(everything, np.flatnonzero(owners == unit), unit) for unit in np.unique(owners).tolist()]


def _stratified(labels: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """Return each row's fold, so that no owner is split and the folds have like shares of each class."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    firsts = np.unique(owners, return_index=True)[1]
    if len(firsts) > MANY_SUBJECTS and np.bincount(labels[firsts]).min() >= count:
        # Placing subjects one by one is slow, and so many even out by themselves.
        splits, places = StratifiedKFold(count).split(firsts, labels[firsts]), owners
    else:
        splits, places = StratifiedGroupKFold(count).split(labels, labels, owners), np.arange(len(labels))
    folds = np.zeros(places.max() + 1, int)
    for fold, (_, test) in enumerate(splits):
        folds[test] = fold
    return folds[places]


def _subset(labels: np.ndarray, owners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The first paper's: as many rows of each class, 24 if there are enough, and no subject twice."""
    queues = [iter(random.permutation(np.flatnonzero(labels == label))) for label in np.unique(labels)]
    rows, used = [], set()
    for _ in range(SUBSET_CLASS_SIZE):
        for queue in queues:
            row = next((row for row in queue if owners[row] not in used), None)
            if row is None:
                if len(rows) < 2 * len(queues):
                    raise UsageError("subsets need two subjects for each class, with none in two classes")
                return np.array(rows[: len(rows) - len(rows) % len(queues)])
            rows.append(row)
            used.add(owners[row])
    return np.array(rows)
