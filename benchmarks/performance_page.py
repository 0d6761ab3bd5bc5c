"""The performance page and its plot, from the figures that performance.py measures.

python benchmarks/performance_page.py RECORD FOLDER
"""

import sys
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path

import numpy as np
from aims import aims
from matplotlib.figure import Figure
from settings import (
    BATCHED,
    MEMORY_BATCHES,
    PROJECTIONS,
    RUN,
    SINGLE,
    SLOW_BATCHED,
    SLOW_SINGLE,
    Figures,
    Name,
    read_record,
)
from shapes import SHAPES

from deadpan import storage

Record = dict[Name, Figures]
COLOURS = {"lattice": "#1f6f8b", "ot": "#63a8bd", "SPU": "#b0b0b0"}
TITLES = {
    SINGLE: "One input",
    BATCHED: "A batch of 64",
    SLOW_SINGLE: "One input, slow link",
    SLOW_BATCHED: "A batch of 64, slow link",
}
NOT_MEASURED = "This run has no figures for them."


def write(record: Record, folder: Path) -> None:
    """Write the page and its plot into `folder`."""
    run = record[RUN]
    page = Path(__file__).with_name("performance_page.txt").read_text()
    page = page.format(
        aims=against_aims(record),
        losses=losses(record),
        single=side_by_side(record, SINGLE.name),
        first=side_by_side(record, SINGLE.name, prefix="first_"),
        batched=side_by_side(record, BATCHED.name),
        slow_single=side_by_side(record, SLOW_SINGLE.name),
        slow_batched=side_by_side(record, SLOW_BATCHED.name),
        paillier=listing(record, "2048 bits", "3072 bits"),
        memory=memory(record),
        galleries=listing(record, "gallery"),
        converted=listing(record, "converted"),
        machine=run["machine"],
        seed=run["seed"],
        faces="real" if run["real_faces"] else "synthetic",
    )
    with storage.atomic_write(folder / "performance.md") as file:
        file.write(page.encode())
    with storage.atomic_write(folder / "performance.png") as file:
        plot(record).savefig(file, format="png", dpi=110)


def against_aims(record: Record) -> str:
    """Return a table of the ratios reached, with each miss marked."""

    def cell(ratio: float | None, least: float) -> str:
        if ratio is None:
            return ""
        return f"{ratio:.3g}" if ratio >= least else f"**{ratio:.3g}, missed**"

    rows = [
        [aim.ratio, aim.least, *(cell(aim.reached.get(name), aim.least) for name in SHAPES)]
        for aim in aims(record)
        if aim.reached
    ]
    return table(["ratio", "aim", *SHAPES], rows)


def losses(record: Record) -> str:
    """Return a table of every figure in which SPU beats `lattice` or `ot`, as the factor by which it does."""
    cases = [(title.lower(), setting, "") for setting, title in TITLES.items()]
    cases.insert(1, ("first query", SINGLE, "first_"))

    def cell(setting: str, workload: str, suite: str, field: str) -> str:
        ours, theirs = record.get((setting, workload, suite)), record.get((setting, workload, "SPU"))
        if ours and theirs and ours[field] > theirs[field]:
            return f"{ours[field] / theirs[field]:.3g}"
        return ""

    rows, fields = [], {"time": "seconds", "bytes": "bytes"}
    for suite, what, (title, setting, prefix) in product(("lattice", "ot"), fields, cases):
        cells = [cell(setting.name, name, suite, prefix + fields[what]) for name in SHAPES]
        if any(cells):
            rows.append([f"`{suite}`, {what}: {title}", *cells])
    return table(["ours over SPU's", *SHAPES], rows)


def side_by_side(record: Record, setting: str, prefix: str = "") -> str:
    """Return a table of the time and bytes of `lattice`, `ot` and SPU in one setting."""

    def cell(run: Figures | None) -> str:
        if run is None:
            return "not measured"
        return f"{seconds(run[prefix + 'seconds'])}, {size(run[prefix + 'bytes'])}"

    runs = {name: [record.get((setting, name, system)) for system in COLOURS] for name in SHAPES}
    rows = [[name, *map(cell, systems)] for name, systems in runs.items() if any(systems)]
    return table(["workload", "`lattice`", "`ot`", "SPU"], rows)


def listing(record: Record, *settings: str) -> str:
    """Return a table of all the measurements in these settings."""
    rows = [
        [
            f"{name}, " + ("textbook build" if system == "textbook" else f"`{system}`"),
            seconds(run["seconds"]),
            size(run["bytes"]),
            run.get("flights", ""),
            seconds(run["first_seconds"]) if "first_seconds" in run else "",
        ]
        for (setting, name, system), run in record.items()
        if setting in settings
    ]
    return table(["", "a query", "bytes", "flights", "first query"], rows)


def memory(record: Record) -> str:
    """Return a table of each party's peak memory in long batches."""
    rows = [
        [name, f"{count:,}", seconds(run["seconds"]), f"{run['client_mb']:.0f}", f"{run['server_mb']:.0f}"]
        for name in PROJECTIONS
        for count in MEMORY_BATCHES
        if (run := record.get((f"batch of {count}", name, "lattice")))
    ]
    return table(["workload", "inputs", "an input", "client MB", "server MB"], rows)


def plot(record: Record) -> Figure:
    """Draw the time for an input, with a panel for each setting."""
    figure = Figure(figsize=(13, 4.6), layout="constrained")
    panels, positions = figure.subplots(1, len(TITLES), sharey=True), np.arange(len(SHAPES))
    for axes, setting in zip(panels, TITLES, strict=True):
        for offset, (system, colour) in zip((-0.28, 0, 0.28), COLOURS.items(), strict=True):
            times = [record.get((setting.name, name, system), {}).get("seconds", np.nan) for name in SHAPES]
            bars = axes.barh(positions + offset, times, height=0.26, color=colour, label=system)
            axes.bar_label(bars, list(map(seconds, times)), padding=3, fontsize=8)
        axes.set(xscale="log", xlabel="seconds an input", title=TITLES[setting])
        axes.margins(x=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(positions, list(SHAPES))
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure


def table(header: Sequence[str], rows: Sequence[Iterable[object]]) -> str:
    """Return a Markdown table whose first column has names and whose others have figures."""
    if not rows:
        return NOT_MEASURED
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, rule, *rows))


def seconds(value: float) -> str:
    """Format a time."""
    if value < 0.00995:
        return f"{1000 * value:.2g} ms"
    return f"{1000 * value:.0f} ms" if value < 0.9995 else f"{value:.3g} s"


def size(value: float) -> str:
    """Format a number of bytes."""
    return f"{value / 1e3:.0f} kB" if value < 999_500 else f"{value / 1e6:.3g} MB"


if __name__ == "__main__":
    write(read_record(Path(sys.argv[1])), Path(sys.argv[2]))
