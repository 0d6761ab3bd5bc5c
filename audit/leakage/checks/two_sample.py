"""Runs two-sample tests. A coin chose each run's secret, so without a leak no feature can follow it.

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

LEAST_Z, LEAST_END_COUNT = 4.0, 12
"""Below these scores in a screen, no test comes near any corrected threshold."""
TESTS_PER_NUMBER = 6
"""A number gets the Kolmogorov–Smirnov test, the Mann–Whitney test, and four end counts. A bit gets one."""
CLEARLY_BETTER = 1.05


class Groups(NamedTuple):
    """Splits the rows of a feature in two. `member` is true for the rows of the second group."""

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
            if len(varying) == 0:
                continue
            self.count += len(varying) if columns.dtype == bool else TESTS_PER_NUMBER * len(varying)
            if len(varying) < columns.shape[1]:
                columns = columns[:, varying]
            for screen, scores, least in _screens(columns, groups.member):
                # A later feature is harder to explain, so it must be clearly better.
                to_beat = CLEARLY_BETTER * suspects[screen].score if screen in suspects else least
                if scores.max() > to_beat:
                    suspects[screen] = _Suspect(scores.max(), feature, int(varying[scores.argmax()]))
        for suspect in suspects.values():
            self.evidence.append(_test(place, check, suspect.feature.column(suspect.column), groups))

    def significant(self, alpha: float) -> list[Evidence]:
        """Return what stands after Bonferroni's correction, which holds however features are related."""
        return [e for e in self.evidence if (e.p_value or 0) * self.count <= alpha]


def sensitivity(runs: int, alpha: float, tests: int) -> float:
    """Return the gap between two secrets in how often one bit is set that is found 19 times in 20."""
    z_threshold = stats.norm.isf(alpha / max(tests, 1) / 2)
    z_power = stats.norm.isf(0.05)
    return min(1.0, float(z_threshold + z_power) / runs**0.5)


def _screens(columns: np.ndarray, member: np.ndarray) -> Iterator[tuple[str, np.ndarray, float]]:
    """Yield each screen's name, its score for each column, and the least score that is worth a test."""
    first, second = columns[~member], columns[member]
    # A gap between the groups' means, in standard deviations, times this is a z-score.
    scale = (len(first) * len(second) / len(member)) ** 0.5
    if columns.dtype == bool:
        first_ones = first.view(np.uint8).sum(axis=0, dtype=np.int32)
        second_ones = second.view(np.uint8).sum(axis=0, dtype=np.int32)
        rate = (first_ones + second_ones) / len(member)
        gap = abs(first_ones / len(first) - second_ones / len(second))
        yield "location", scale * gap / np.sqrt(rate * (1 - rate)), LEAST_Z
        return
    contrast = np.where(member, 1 / len(second), -1 / len(first))
    centred = columns - columns.mean(axis=0)
    for screen, values in (("location", centred), ("spread", abs(centred))):
        gap = abs(contrast @ values)
        yield screen, scale * gap / np.maximum(values.std(axis=0), 1e-9), LEAST_Z
    yield "end count", np.max([count for count, _ in _end_counts(first, second)], axis=0), LEAST_END_COUNT


def _end_counts(first: np.ndarray, second: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Yield how many of a group lie beyond all of the other, as in Tukey's quick test, and that group's size.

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
        ends = [stats.hypergeom.pmf(k, len(values), size, k) for k, size in _end_counts(first, second)]
        p_values = [distance.pvalue, stats.mannwhitneyu(first, second).pvalue, *ends]  # pyright: ignore[reportAttributeAccessIssue]
    return Evidence(
        place,
        check,
        f"{feature.name} depends on the secret",
        float(distance.statistic),  # pyright: ignore[reportAttributeAccessIssue]
        float(min(p_values)),
        histogram(feature.name, dict(zip(groups.names, (first, second), strict=True))),
    )
