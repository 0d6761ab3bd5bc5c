"""Ways to split examples into training and test rows."""

from typing import NamedTuple

import numpy as np

from ....errors import UsageError
from ..reduction.fisher import groups_in_each_class
from .examples import Examples

USUAL_FOLDS = 10
NAMED_FOLDS = ("subjects", "loo", "subsets")
SUBSETS = 10
SUBSET_CLASS_SIZE = 24


class Fold(NamedTuple):
    """One test: a model is trained on the `pool` less the `test` rows.

    Folds with different numbers in `unit` count as independent when the standard error is worked out.
    """

    pool: np.ndarray
    test: np.ndarray
    unit: int


def split(examples: Examples, folds: int | str | None, seed: int) -> list[Fold]:
    """Return the folds of a cross-validation.

    `folds` is a number, "subjects", "loo", "subsets", or None for ten or as many as the classes allow.
    """
    everything, random = np.arange(len(examples.vectors)), np.random.default_rng(seed)
    labels = np.zeros_like(everything) if examples.options.regression else examples.answers
    groups = _groups(examples, leave_one_out=folds == "loo")
    available = groups_in_each_class(labels, groups)
    needed = _groups_needed(folds, available.min())
    if available.min() < needed:
        classes = examples.card.classes
        who = f"the class {classes[available.argmin()]}" if classes else "the data set"
        raise UsageError(
            f"{who} is too small for the folds: it needs {needed} subjects and has {available.min()}"
        )
    if folds == "subsets":
        # Subsets overlap, so the independent units are the subjects.
        pools = [_subset(labels, groups, random) for _ in range(SUBSETS)]
        return [Fold(pool, np.array([row]), int(groups[row])) for pool in pools for row in pool]
    units = groups if folds in NAMED_FOLDS else balanced_folds(labels, groups, needed, random)
    return [Fold(everything, np.flatnonzero(units == unit), unit) for unit in np.unique(units).tolist()]


def _groups(examples: Examples, *, leave_one_out: bool) -> np.ndarray:
    """Number the rows from 0, so that those which must be tested together share a number."""
    groups = examples.subjects
    if leave_one_out:
        groups = np.arange(len(groups)) if examples.subjects_known else examples.copies
    return np.unique(groups, return_inverse=True)[1]


def _groups_needed(folds: int | str | None, available: int) -> int:
    """Return how many groups each class needs, which is the number of folds unless those are named."""
    if folds is None:
        return int(np.clip(available, 2, USUAL_FOLDS))
    if folds in NAMED_FOLDS:
        return 2
    if not str(folds).isdecimal() or int(folds) < 2:
        raise UsageError(f"folds must be a number from 2 up, subjects, loo or subsets, not {folds!r}")
    return int(folds)


def balanced_folds(
    labels: np.ndarray, subjects: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Return each row's fold, so that no subject is split and the folds have like shares of each class.

    The largest subject goes first, and each goes to the fold that so far has least of its classes.
    scikit-learn's StratifiedGroupKFold does the like, but is slow on thousands of subjects, and its draws
    differ between its versions, so a published figure would not repeat.
    """
    subjects = np.unique(subjects, return_inverse=True)[1]
    counts = np.zeros((subjects.max() + 1, labels.max() + 1))
    np.add.at(counts, (subjects, labels), 1)
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    fold_shares = np.zeros((count, shares.shape[1]))
    fold_of_subject = np.zeros(len(shares), int)
    shuffled = random.permutation(len(shares))
    largest_first = shuffled[np.argsort(-shares[shuffled].max(axis=1), kind="stable")]
    for subject in largest_first:
        overlaps, sizes = fold_shares @ shares[subject], fold_shares.sum(axis=1)
        fold = np.lexsort((sizes, overlaps))[0]  # the least overlap, and then the least size
        fold_of_subject[subject] = fold
        fold_shares[fold] += shares[subject]
    return fold_of_subject[subjects]


def _subset(labels: np.ndarray, subjects: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw a subset as Aina et al. do: up to 24 rows of each class, equally many, and no subject twice."""
    queues = [iter(random.permutation(np.flatnonzero(labels == label))) for label in np.unique(labels)]
    rows, used = [], set()
    for _ in range(SUBSET_CLASS_SIZE):
        for queue in queues:
            row = next((row for row in queue if subjects[row] not in used), None)
            if row is None:
                if len(rows) < 2 * len(queues):
                    raise UsageError("subsets need two subjects for each class, with none in two classes")
                whole_rounds = len(rows) // len(queues)
                return np.array(rows[: whole_rounds * len(queues)])
            rows.append(row)
            used.add(subjects[row])
    return np.array(rows)
