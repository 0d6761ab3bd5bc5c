"""Keeps track of when each party computed, in a bounded number of slices however long the run is."""

from collections import Counter, defaultdict
from itertools import groupby
from typing import NamedTuple

SLICES = 2048


class Bar(NamedTuple):
    """A run of slices that look alike. `height` says how busy the party was, from 1 to 10."""

    start: int
    width: int
    height: int


class Timeline:
    """Each party's compute time, by slice of the run and by name."""

    def __init__(self) -> None:
        self.step = 1e-6
        """The seconds in a slice, doubled whenever the run outgrows them."""
        self._lanes: dict[str, dict[int, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))

    def add(self, party: str, name: str, start: float, seconds: float) -> None:
        """Spread a spell of work over the slices that it covers."""
        start, end = max(start, 0.0), start + seconds
        while end > SLICES * self.step:
            self._widen()
        lane, step = self._lanes[party], self.step
        for index in range(int(start / step), int(end / step) + 1):
            overlap = min(end, (index + 1) * step) - max(start, index * step)
            lane[index][name] += overlap  # pyright: ignore[reportArgumentType]

    def bars(self, party: str) -> dict[str, list[Bar]]:
        """Return the bars to draw for a party, under the name that took most of their time."""

        def name_and_height(index: int) -> tuple[str, int] | None:
            work = self._lanes[party].get(index)
            if work is None or work.total() <= 0:
                return None
            name = max(work, key=work.__getitem__)
            tenths = round(10 * work.total() / self.step)
            return name, min(10, max(1, tenths))

        bars = defaultdict(list)
        for look, run in groupby(range(SLICES), name_and_height):
            if look is not None:
                name, height = look
                indices = list(run)
                bars[name].append(Bar(indices[0], len(indices), height))
        return bars

    def _widen(self) -> None:
        self.step *= 2
        for party, lane in self._lanes.items():
            self._lanes[party] = wider = defaultdict(Counter)
            for index, work in lane.items():
                wider[index // 2].update(work)
