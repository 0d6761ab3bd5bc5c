"""When each party computed, in a bounded number of slices however long the run."""

from collections import Counter, defaultdict
from itertools import groupby

SLICES = 2048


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

    def bars(self, party: str) -> dict[str, list[tuple[int, int, int]]]:
        """For each name: its first slice, how many slices, and how busy they were, in tenths."""

        def look(index: int) -> tuple[str, int] | None:
            if not (work := self._lanes[party].get(index)) or work.total() <= 0:
                return None
            return work.most_common(1)[0][0], min(10, max(1, round(10 * work.total() / self.step)))

        bars = defaultdict(list)
        for seen, run in groupby(range(SLICES), look):
            if seen:
                indices = list(run)
                bars[seen[0]].append((indices[0], len(indices), seen[1]))
        return bars

    def _widen(self) -> None:
        self.step *= 2
        for party, lane in self._lanes.items():
            self._lanes[party] = wider = defaultdict(Counter)
            for index, work in lane.items():
                wider[index // 2].update(work)
