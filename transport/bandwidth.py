"""A simulated line that carries one frame at a time."""

import math

MOST_GAPS = 1024


class Line:
    """Frames may be booked out of the order of their times, so it remembers when it was idle."""

    def __init__(self, bandwidth: float) -> None:
        self._bandwidth = bandwidth
        self._gaps = [(0.0, math.inf)]

    def carry(self, size: int, start: float) -> float:
        """Book the first idle time from `start` on for `size` bytes, and return when the last is through."""
        needed = 8 * size / self._bandwidth
        if not needed:
            return start
        gaps, end = [], start
        for opens, closes in self._gaps:
            begin = max(opens, start)
            if needed <= 0 or closes <= begin:
                gaps.append((opens, closes))
                continue
            end = min(closes, begin + needed)
            needed -= closes - begin
            gaps += [gap for gap in ((opens, begin), (end, closes)) if gap[0] < gap[1]]
        self._gaps = gaps[-MOST_GAPS:]
        return end
