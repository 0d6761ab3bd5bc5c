"""The evidence that the checks return, and its charts."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from .observations import Place

SECRET_NAMES = ("first secret", "second secret")
BARS = 24


class Chart(Struct, frozen=True):
    """A bar chart. `counts` gives each group of runs a count for each of the `labels`."""

    axis: str
    labels: list[str]
    counts: dict[str, list[int]]


class Evidence(Struct, frozen=True):
    """A sign of a leak.

    `effect` runs from 0 to 1. `p_value` is before any correction, and None where chance plays no part.
    """

    place: Place
    check: str
    detail: str
    effect: float
    p_value: float | None
    chart: Chart


def histogram(axis: str, groups: Mapping[str, Sequence[float] | np.ndarray]) -> Chart:
    """Chart each group's values in shared bins."""
    samples = {name: np.asarray(values, float) for name, values in groups.items()}
    edges = np.unique(np.concatenate(list(samples.values())))
    if len(edges) > BARS:
        edges = np.linspace(edges[0], edges[-1], BARS, endpoint=False)
    counts = {
        name: np.bincount(np.searchsorted(edges, values, "right") - 1, minlength=len(edges)).tolist()
        for name, values in samples.items()
    }
    return Chart(axis, [f"{edge:.4g}" for edge in edges], counts)


def tally(axis: str, counts: Mapping[str, int]) -> Chart:
    """Chart some counts, with one bar for each."""
    return Chart(axis, list(counts), {"count": list(counts.values())})
