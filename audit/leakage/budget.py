"""Estimates how many runs of a pair fit in a given time."""

import math
import time

from .checks.features import FULL_RUNS, most_items
from .observations import Series
from .pair import SecretPair
from .runs import Connection

DEFAULT_RUNS = 256
MOST_BY_DEFAULT = 1 << 13
DEFAULT_SECONDS = 8.0
TRIAL_RUNS = 3
SECONDS_PER_SERIES, SECONDS_PER_NUMBER, SECONDS_PER_BYTE = 2e-5, 3e-6, 1e-7
"""Roughly how long the statistical tests take over what one run showed."""


def affordable_runs(pair: SecretPair, seconds: float) -> int:
    """Time a few runs, and return how many to make: a power of two, so that it seldom changes by chance."""
    connection = Connection(pair, "trial", 0)
    seen: Series = {}
    seconds_per_run = math.inf
    for _ in range(TRIAL_RUNS):
        start = time.perf_counter()
        seen, _ = connection.run(0)
        elapsed = time.perf_counter() - start
        if elapsed > seconds:
            return DEFAULT_RUNS
        seconds_per_run = min(seconds_per_run, elapsed)

    most_runs = MOST_BY_DEFAULT
    for values in seen.values():
        tested = min(len(values), most_items(values))
        seconds_per_item = SECONDS_PER_NUMBER if values.dtype == object else SECONDS_PER_BYTE
        seconds_per_run += SECONDS_PER_SERIES + tested * seconds_per_item
        # Past this many runs, fewer of a long series's items would be tested.
        most_runs = min(most_runs, FULL_RUNS * most_items(values) // max(1, tested))
    runs = max(DEFAULT_RUNS, min(most_runs, int(seconds / seconds_per_run)))
    return 2 ** math.floor(math.log2(runs))
