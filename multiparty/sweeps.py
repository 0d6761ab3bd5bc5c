"""Measures a function over a grid of settings, for a table or a plot."""

import asyncio
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from numbers import Real
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from .. import storage
from ..errors import UsageError
from ..parties.costs import Costs, csv_text

PLOT_FORMATS = ("svg", "pdf", "png")


@dataclass(frozen=True)
class Sweep:
    """The result of a sweep, with a row for each combination of settings.

    A row holds the settings, each figure's mean, and its standard deviation as `FIGURE_sd`.
    """

    settings: list[str]
    figures: list[str]
    rows: list[dict[str, Any]]

    def csv(self) -> str:
        """Return the rows as CSV."""
        columns = list(self.rows[0])
        return csv_text([columns, *([row[column] for column in columns] for row in self.rows)])

    def plot(
        self, path: storage.PathLike, x: str | None = None, y: str | None = None, *, log: bool = False
    ) -> None:
        """Draw the figure `y` against the setting `x`, as SVG, PDF or PNG. Each defaults to the first.

        There is a line for each combination of the other settings, with bars of one standard deviation.
        """
        x = x or self.settings[0]
        y = y or self.figures[0]
        suffix = Path(path).suffix.lower().removeprefix(".")
        for name, choices in (x, self.settings), (y, self.figures), (suffix, PLOT_FORMATS):
            if name not in choices:
                raise UsageError(f"cannot plot {name!r}; choose from {', '.join(choices)}")
        try:
            from matplotlib.figure import Figure
        except ImportError:
            raise UsageError("a plot needs Matplotlib: install deadpan with its `plot` extra") from None
        lines = defaultdict(list)
        for row in self.rows:
            label = ", ".join(f"{name} {row[name]}" for name in self.settings if name != x)
            lines[label].append(row)
        figure = Figure(figsize=(6, 4), layout="constrained")
        axes = figure.subplots()
        for label, rows in lines.items():
            places = [row[x] if isinstance(row[x], Real) else str(row[x]) for row in rows]
            means = [row[y] for row in rows]
            deviations = [row[f"{y}_sd"] for row in rows]
            axes.errorbar(places, means, deviations, label=label, marker="o", capsize=3)
        axes.set(xlabel=x, ylabel=y)
        if log:
            axes.set(xscale="log", yscale="log")
        if len(self.settings) > 1:
            axes.legend()
        with storage.atomic_write(path) as file:
            figure.savefig(file, format=suffix)


def sweep(measure: Callable[..., Any], settings: Mapping[str, Iterable[Any]], *, repeats: int = 5) -> Sweep:
    """Call `measure` with each combination of `settings` as its keywords, `repeats` times.

    It may be `async`. It returns a mapping of figures by name, or a run or a client's result, whose
    figures are `seconds`, `rounds`, `flights` and `bytes`.
    """
    values = {name: list(choices) for name, choices in settings.items()}
    if repeats < 1 or not values or not all(values.values()):
        raise UsageError("a sweep needs at least one setting, a value for each, and one repeat")
    grid = [dict(zip(values, point, strict=True)) for point in product(*values.values())]
    # Each pass covers the whole grid, so that a slow spell of the machine does not fall on one setting.
    passes = [[_figures(measure(**point)) for point in grid] for _ in range(repeats)]
    figures, rows = list(passes[0][0]), []
    if clash := values.keys() & figures:
        raise UsageError(f"{min(clash)!r} is both a setting and a figure; rename the setting")
    for point, samples in zip(grid, zip(*passes, strict=True), strict=True):
        row = {**point, "repeats": repeats}
        for name in figures:
            numbers = [float(sample[name]) for sample in samples]
            row[name] = fmean(numbers)
            row[f"{name}_sd"] = stdev(numbers) if repeats > 1 else 0.0
        rows.append(row)
    return Sweep(list(values), figures, rows)


def _figures(outcome: Any) -> Mapping[str, float]:
    if inspect.iscoroutine(outcome):
        outcome = asyncio.run(outcome)
    if isinstance(outcome, Mapping):
        return outcome
    if not isinstance(costs := getattr(outcome, "costs", None), Costs):
        raise UsageError("a sweep's function must return a run, a client's result, or a mapping of figures")
    total = costs.subtotals()[-1]
    return {"seconds": outcome.seconds, "rounds": costs.rounds, "flights": total.flights, "bytes": total.size}
