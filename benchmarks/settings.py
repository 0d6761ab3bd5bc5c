"""The settings in which deadpan and its peers are timed, and the file that keeps a run's figures."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LINK, LINK_BITS_PER_SECOND = "40ms,100mbit", 100e6
BATCH = 64
MEMORY_BATCHES = 1_000, 10_000
PROJECTIONS = "LINEAR-3456", "FLDA-72"
GALLERIES = 10_000, 100_000

Figures = dict[str, Any]
# A measurement's name is its setting, its workload and the suite or peer that ran it.
Name = tuple[str, str, str]
RUN: Name = "run", "", ""
TEXTBOOK: Name = "2048 bits", "FLDA-72", "textbook"


@dataclass(frozen=True)
class Setting:
    """How inputs travel, and how many queries are timed after a connection's first."""

    name: str
    queries: int
    batch: int = 1
    link: str | None = None


SINGLE = Setting("single", queries=40)
BATCHED = Setting("batch", queries=3, batch=BATCH)
SLOW_SINGLE = Setting("single, slow link", queries=2, link=LINK)
SLOW_BATCHED = Setting("batch, slow link", queries=2, batch=BATCH, link=LINK)


def read_record(path: Path) -> dict[Name, Figures]:
    """Return the measurements in a record, which has a line of JSON for each."""
    return {tuple(name): figures for name, figures in map(json.loads, path.read_text().splitlines())}


def add_to_record(path: Path, name: Name, figures: Figures) -> None:
    """Append one measurement, so that an interrupted run keeps those before it."""
    with path.open("a") as file:
        print(json.dumps([name, figures]), file=file)
