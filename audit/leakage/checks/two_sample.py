"""Two-sample tests. Each run's secret was chosen by a coin, so without a leak no feature can follow it.

Every column counts towards the correction for multiple tests, but scipy is asked only about those that a
quick screen picks out. That can lose a finding, and cannot add one.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from ..findings import Evidence, histogram
from ..observations import Place
from .features import Feature

# Below these, no test comes near any corrected threshold.
LEAST_Z, LEAST_OVERHANG = 4.0, 12


class Groups(NamedTuple):
    """`member` says, for each row of a feature, whether it is in the second group."""

    member: np.ndarray
    names: Sequence[str]


class _Suspect(NamedTuple):
    score: float
    feature: Feature
    column: int


class Tests:
    """Runs many tests, and counts them for the correction."""

    def __init__(self) -> None:
        self.count = 0
        self.evidence: list[Evidence] = []

    def run(self, place: Place, check: str, features: Iterable[Feature], groups: Groups) -> None:
        """Screen every column of the features, and test the likeliest under each screen."""
        suspects: dict[str, _Suspect] = {}
        for feature in features:
            columns = feature.values.reshape(len(groups.member), -1)
            varying = np.flatnonzero((columns != columns[0]).any(axis=0))
            self.count += len(varying) * (1 if columns.dtype == bool else 6)
            if not len(varying):
                continue
            columns = columns if len(varying) == columns.shape[1] else columns[:, varying]
            for screen, scores, least in _screens(columns, groups.member):
                # A later feature is harder to explain, so it must be clearly better.
                if scores.max() > (1.05 * suspects[screen].score if screen in suspects else least):
                    suspects[screen] = _Suspect(scores.max(), feature, int(varying[scores.argmax()]))
        self.evidence += [_test(place, check, s.feature.column(s.column), groups) for s in suspects.values()]

    def significant(self, alpha: float) -> list[Evidence]:
        """Return what stands after Bonferroni's correction, which holds however features are related."""
        return [e for e in self.evidence if (e.p_value or 0) * self.count <= alpha]


def sensitivity(runs: int, alpha: float, tests: int) -> float:
    """Return the gap between two secrets in how often one bit is set that is found 19 times in 20."""
    return min(1.0, float(stats.norm.isf(alpha / max(tests, 1) / 2) + stats.norm.isf(0.05)) / runs**0.5)


def _screens(columns: np.ndarray, member: np.ndarray) -> Iterator[tuple[str, np.ndarray, float]]:
    first, second = columns[~member], columns[member]
    scale = (len(first) * len(second) / len(member)) ** 0.5
    if columns.dtype == bool:
        ones = [group.view(np.uint8).sum(axis=0, dtype=np.int32) for group in (first, second)]
        rate = (ones[0] + ones[1]) / len(member)
        gap = abs(ones[0] / len(first) - ones[1] / len(second))
        yield "place", scale * gap / np.sqrt(rate * (1 - rate)), LEAST_Z
        return
    contrast, centred = np.where(member, 1 / len(second), -1 / len(first)), columns - columns.mean(axis=0)
    for screen, values in (("place", centred), ("spread", abs(centred))):
        yield screen, scale * abs(contrast @ values) / np.maximum(values.std(axis=0), 1e-9), LEAST_Z
    yield "overhang", np.max([count for count, _ in _overhangs(first, second)], axis=0), LEAST_OVERHANG


def _overhangs(first: np.ndarray, second: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """How many of a group lie beyond all of the other, as in Tukey's quick test, and that group's size.

    A mask that is too short shifts a range by so little that only its ends show it.
    """
    for group, other in ((first, second), (second, first)):
        yield (group < other.min(axis=0)).sum(axis=0), len(group)
        yield (group > other.max(axis=0)).sum(axis=0), len(group)


def _test(place: Place, check: str, feature: Feature, groups: Groups) -> Evidence:
    values = feature.values.astype(float)
    first, second = values[~groups.member], values[groups.member]
    distance = stats.ks_2samp(first, second)
    if feature.values.dtype == bool:
        table = [[group.sum(), len(group) - group.sum()] for group in (first, second)]
        p_values = [stats.fisher_exact(table).pvalue]  # pyright: ignore[reportAttributeAccessIssue]
    else:
        ends = [stats.hypergeom.pmf(k, len(values), size, k) for k, size in _overhangs(first, second)]
        p_values = [distance.pvalue, stats.mannwhitneyu(first, second).pvalue, *ends]  # pyright: ignore[reportAttributeAccessIssue]
    return Evidence(
        place,
        check,
        f"{feature.name} depends on the secret",
        float(distance.statistic),  # pyright: ignore[reportAttributeAccessIssue]
        float(min(p_values)),
        histogram(feature.name, dict(zip(groups.names, (first, second), strict=True))),
    )
