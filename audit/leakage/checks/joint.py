"""Leaks that no one field shows: two fields together, and whatever a classifier can find in them all."""

from collections.abc import Mapping

import numpy as np
from scipy import stats

from ..findings import Evidence, histogram
from ..observations import Place
from .features import Feature, floats, low_bytes
from .two_sample import Groups, Tests

MOST_ITEMS = 64
ITEMS_A_SERIES = 8
OPERATIONS = {"plus": np.add, "minus": np.subtract, "XOR": np.bitwise_xor}

Item = tuple[Place, int, np.ndarray]


def items(matrices: Mapping[Place, np.ndarray]) -> list[Item]:
    """Pick the two ends of each series, the shortest series first: those are least often noise."""
    chosen = []
    for place, x in sorted(matrices.items(), key=lambda entry: entry[1].shape[1]):
        if not place.aspect.endswith(("nonce", "ciphertext", "arrival")):
            ends = dict.fromkeys(np.arange(-ITEMS_A_SERIES // 2, ITEMS_A_SERIES // 2) % x.shape[1])
            chosen += [(place, int(i), x[:, i]) for i in sorted(ends) if (x[:, i] != x[0, i]).any()]
    return chosen[:MOST_ITEMS]


def combine(chosen: list[Item], tests: Tests, groups: Groups) -> None:
    """Test pairs: shares of a secret add up to it, and two values under one mask differ by it."""
    low = np.array([low_bytes(values) for _, _, values in chosen]).T
    for later, (place, index, _) in enumerate(chosen[1:], 1):
        names = [_name(item) for item in chosen[:later]]
        features = (
            Feature(
                f"{place.aspect} {index} {word} {{}}, mod 256,",
                operation(low[:, [later]], low[:, :later]),
                names,
            )
            for word, operation in OPERATIONS.items()
        )
        tests.run(place, "joint", features, groups)


def classify(chosen: list[Item], groups: Groups, alpha: float) -> list[Evidence]:
    """A classifier two-sample test (Lopez-Paz and Oquab, ICLR 2017): learn on half, guess the other half."""
    from sklearn.ensemble import ExtraTreesClassifier

    if not chosen:
        return []
    x = np.array([f for _, _, v in chosen for f in (stats.rankdata(floats(v)), low_bytes(v) & 1)]).T
    half, truth = len(x) // 2, groups.member
    forest = ExtraTreesClassifier(24, max_features=0.5, min_samples_leaf=2, random_state=0)  # pyright: ignore[reportArgumentType]
    forest.fit(x[:half], truth[:half])
    belief, truth = np.asarray(forest.predict_proba(x[half:]))[:, -1], truth[half:]
    right = int(((belief > 0.5) == truth).sum())
    p_value = stats.binomtest(right, len(truth), alternative="greater").pvalue
    if p_value > alpha:
        return []
    first, *others = np.argsort(-forest.feature_importances_.reshape(-1, 2).sum(axis=1))[:2]
    used = " and ".join(_name(chosen[i]) for i in (first, *others))
    beliefs = dict(zip(groups.names, (belief[~truth], belief[truth]), strict=True))
    return [
        Evidence(
            chosen[first][0],
            "classifier",
            f"a classifier names the secret in {right} of {len(truth)} new runs, mostly from {used}",
            2 * right / len(truth) - 1,
            float(p_value),
            histogram("the classifier's belief in the second secret", beliefs),
        )
    ]


def _name(item: Item) -> str:
    place, index, _ = item
    return f"{place.aspect} {index} of {place.title}"
