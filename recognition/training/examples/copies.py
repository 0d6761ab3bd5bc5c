"""Finding inputs that stand in a data set more than once, so that none is tested on its own copy."""

from hashlib import blake2b

import numpy as np


def copy_groups(vectors: np.ndarray, *, are_pictures: bool) -> np.ndarray:
    """Return, for each vector, the row of the first that is a copy of it, which may be itself.

    In a table of a few coarse columns different records are equal by chance, so none counts as a copy.
    """
    digests = [blake2b(np.ascontiguousarray(vector).data, digest_size=16).hexdigest() for vector in vectors]
    _, firsts, groups = np.unique(digests, return_index=True, return_inverse=True)
    if len(firsts) == len(vectors) or (not are_pictures and _repeats_by_chance(vectors[firsts])):
        return np.arange(len(vectors))
    return firsts[groups]


def merge_subjects(subjects: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Number the rows so that those with the same subject, or that are copies, share a number."""
    if (copies == np.arange(len(copies))).all():
        return subjects
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Each row links its own subject to that of its first copy.
    count = subjects.max() + 1
    links = coo_array((np.ones(len(copies)), (subjects, subjects[copies])), shape=(count, count))
    _, merged = connected_components(links, directed=False)
    return merged[subjects]


def _repeats_by_chance(distinct: np.ndarray) -> bool:
    """Say whether, were the columns independent, more than one row in twenty would have a twin."""
    chance = 1.0
    for column in distinct.T:
        _, counts = np.unique(column, return_counts=True)
        chance *= np.square(counts / len(column)).sum()  # that two rows are equal in this column
    return chance * len(distinct) > 0.05
