"""Ways to split examples into training and test rows."""

from typing import NamedTuple

import numpy as np

from ....errors import UsageError
from .examples import Examples

USUAL_FOLDS = 10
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
        owners = balanced_folds(labels, owners, needed, random)
    return [Fold(everything, np.flatnonzero(owners == unit), unit) for unit in np.unique(owners).tolist()]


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
    held, chosen = np.zeros((count, counts.shape[1])), np.zeros(len(counts), int)
    order = random.permutation(len(counts))
    for subject in order[np.argsort(-shares[order].max(axis=1), kind="stable")]:
        chosen[subject] = np.lexsort((held.sum(axis=1), held @ shares[subject]))[0]
        held[chosen[subject]] += shares[subject]
    return chosen[subjects]


def _subset(labels: np.ndarray, owners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw a subset as Aina et al. do: up to 24 rows of each class, equally many, and no subject twice."""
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
