"""A simulated line that carries one frame at a time."""

import math

MAX_GAPS = 1024


class SharedLine:
    """The bandwidth that all of a party's links share in one direction.

    Frames may be booked out of the order of their times, so it remembers the gaps in which it is idle.
    """

    def __init__(self, bandwidth: float) -> None:
        self._bandwidth = bandwidth
        self._gaps = [(0.0, math.inf)]

    def carry(self, size: int, start: float) -> float:
        """Book the first idle time from `start` on for `size` bytes, and return when the last is through."""
        seconds_left = 8 * size / self._bandwidth
        if not seconds_left:
            return start
        gaps, end = [], start
        for opens, closes in self._gaps:
            begin = max(opens, start)
            if seconds_left <= 0 or closes <= begin:
                gaps.append((opens, closes))
                continue
            end = min(closes, begin + seconds_left)
            seconds_left -= closes - begin
            if opens < begin:
                gaps.append((opens, begin))
            if end < closes:
                gaps.append((end, closes))
        self._gaps = gaps[-MAX_GAPS:]
        return end
