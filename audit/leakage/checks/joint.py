"""Finds leaks that no one field shows: in two numbers together, or by a classifier that sees many."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import stats

from ..findings import Evidence, histogram
from ..observations import Place
from .features import Feature, floats, low_bytes
from .two_sample import Groups, Tests

MOST_ITEMS = 64
ITEMS_PER_END = 4
TREES = 24
OPERATIONS = {"plus": np.add, "minus": np.subtract, "XOR": np.bitwise_xor}


class _Item(NamedTuple):
    """One entry of a series, with its value in each run."""

    place: Place
    entry: int
    values: np.ndarray

    @property
    def name(self) -> str:
        return f"{self.place.aspect} {self.entry} of {self.place.title}"


def check_jointly(
    matrices: Mapping[Place, np.ndarray], groups: Groups, alpha: float
) -> tuple[list[Evidence], int]:
    """Return the evidence, and the number of tests. Each matrix has a row for each run."""
    items = _pick_items(matrices)
    tests = _test_pairs(items, groups)
    evidence = tests.significant(alpha / 2)
    if items and not evidence:
        evidence = _test_with_classifier(items, groups, alpha / 2)
    return evidence, tests.count + 1


def _pick_items(matrices: Mapping[Place, np.ndarray]) -> list[_Item]:
    """Pick the two ends of each series. The shortest series come first, being least often noise."""
    items = []
    for place in sorted(matrices, key=lambda place: matrices[place].shape[1]):
        if place.aspect.endswith(("nonce", "ciphertext", "arrival")):
            continue
        entries = range(matrices[place].shape[1])
        for entry in sorted({*entries[:ITEMS_PER_END], *entries[-ITEMS_PER_END:]}):
            values = matrices[place][:, entry]
            if (values != values[0]).any():
                items.append(_Item(place, entry, values))
    return items[:MOST_ITEMS]


def _test_pairs(items: list[_Item], groups: Groups) -> Tests:
    """Test every two items. Shares add up to their secret, and two values under one mask differ by it."""
    tests = Tests()
    low = np.array([low_bytes(item.values) for item in items]).T
    names = [item.name for item in items]
    for index, item in enumerate(items[1:], start=1):
        own, earlier = low[:, [index]], low[:, :index]
        features = [
            Feature(f"{item.place.aspect} {item.entry} {word} {{}}, mod 256,", operation(own, earlier), names)
            for word, operation in OPERATIONS.items()
        ]
        tests.run(item.place, "joint", features, groups)
    return tests


def _test_with_classifier(items: list[_Item], groups: Groups, alpha: float) -> list[Evidence]:
    """Learn the secret on half the runs, and guess it in the rest (Lopez-Paz and Oquab, ICLR 2017)."""
    from sklearn.ensemble import ExtraTreesClassifier

    # The forest gets two inputs for each item: its rank among the runs, and its parity.
    inputs = []
    for item in items:
        inputs += [stats.rankdata(floats(item.values)), low_bytes(item.values) & 1]
    x = np.column_stack(inputs)
    half = len(x) // 2
    forest = ExtraTreesClassifier(TREES, max_features=0.5, min_samples_leaf=2, random_state=0)  # pyright: ignore[reportArgumentType]
    forest.fit(x[:half], groups.member[:half])

    truth = groups.member[half:]
    belief = np.asarray(forest.predict_proba(x[half:]))[:, -1]
    right = int(np.count_nonzero((belief > 0.5) == truth))
    p_value = float(stats.binomtest(right, len(truth), alternative="greater").pvalue)
    if p_value > alpha:
        return []

    importances = forest.feature_importances_.reshape(len(items), 2).sum(axis=1)
    most_used = [items[index] for index in np.argsort(-importances)[:2]]
    names = " and ".join(item.name for item in most_used)
    detail = f"a classifier names the secret in {right} of {len(truth)} new runs, mostly from {names}"
    beliefs = dict(zip(groups.names, (belief[~truth], belief[truth]), strict=True))
    chart = histogram("the classifier's belief in the second secret", beliefs)
    return [Evidence(most_used[0].place, "classifier", detail, 2 * right / len(truth) - 1, p_value, chart)]
