"""Spreads long big-integer operations over the cores. GMP computes them without the interpreter's lock."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import gmpy2

from ... import cores
from ...arithmetic import ceil_div

T = TypeVar("T")
R = TypeVar("R")

RUNS_PER_THREAD = 4
"""Each thread gets several runs of items, so that one slow run does not leave the others idle."""


def release_the_lock() -> None:
    """Let other threads run, from now on, while this one is inside GMP."""
    gmpy2.get_context().allow_release_gil = True  # pyright: ignore[reportAttributeAccessIssue]


@cache
def _pool(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, "deadpan", release_the_lock)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def spread(function: Callable[[T], R], items: Sequence[T], *, worthwhile: bool = True) -> list[R]:
    """Return `function` of each item, computed on this process's share of the cores.

    Short operations are not `worthwhile`: they lose more in handing the lock over than they gain.
    """
    if not worthwhile or len(items) < 2 or cores.threads() == 1:
        return [function(item) for item in items]
    thread_count = cores.threads()
    length = ceil_div(len(items), RUNS_PER_THREAD * thread_count)
    runs = [items[start : start + length] for start in range(0, len(items), length)]
    results = _pool(thread_count).map(lambda run: [function(item) for item in run], runs)
    return [result for run in results for result in run]
