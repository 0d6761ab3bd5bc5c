"""Turns a NumPy function into a plan."""

import operator
import traceback
from collections.abc import Callable
from typing import Any

from ...errors import UsageError
from .folding import folded
from .integers import TooWide
from .node import MAX_BITS, Input, require
from .plan import Plan
from .value import Value, as_value


def trace(function: Callable[[Any], Any], *, shape: int | tuple[int, ...], range: tuple[int, int]) -> Plan:
    """Make a plan from a NumPy function of one integer array, the client's input.

    The input has this `shape`, and its elements lie in `range`, both ends included. The function
    returns an array or a tuple of arrays, which is all that the client will learn. Every array and
    number that it closes over is the server's secret, unless it is wrapped in `deadpan.public`.
    Shapes, axes, slices, shift counts, exponents and k are always public. Print `plan.spec` to see all
    that a client is shown. Arithmetic is that of Python's integers, whatever the arrays' types.

    >>> weights = np.array([[1, -1], [-1, 1]])
    >>> trace(lambda x: np.argmax(weights @ x), shape=2, range=(0, 255)).evaluate([3, 9])
    (1,)

    Raises `UsageError`, with the line at fault, if the function branches on a secret, uses floats or a
    missing operation, or could make a value too wide.
    """
    try:
        lengths = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else [shape]))
        low, high = map(operator.index, range)
    except (TypeError, ValueError):
        raise UsageError(
            "shape is a whole number or a tuple of them, and range is two whole numbers"
        ) from None
    require(all(length > 0 for length in lengths), "an input cannot be empty")
    require(max(-low, high) < 1 << MAX_BITS, f"an input may have at most {MAX_BITS} bits")
    x = Value(Input(lengths, low, high))
    try:
        returned = function(x)
    except TooWide as error:
        advice = "use smaller numbers, or narrow the values before it with >> or np.clip"
        raise TooWide(f"{_users_line(error)}{error}; {advice}") from None
    except UsageError as error:
        raise UsageError(f"{_users_line(error)}{error}") from None
    results = returned if isinstance(returned, tuple | list) else [returned]
    require(returned is not None and results, "the function must return an array, or a tuple of arrays")
    return Plan.from_values(x, folded([as_value(result) for result in results]))


def _users_line(error: BaseException) -> str:
    """Return the last line that ran outside the tracer and NumPy, as a prefix for the error's message."""
    frames = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith((f"{__package__}.", "numpy."))
    ]
    if not frames:
        return ""
    (last,) = traceback.StackSummary.extract(frames[-1:])
    source = f" ({last.line})" if last.line else ""
    return f"{last.filename}, line {last.lineno}{source}: "
