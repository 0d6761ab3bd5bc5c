"""Time, bytes, flights, rounds and cryptographic operations, by party and subprotocol."""

import csv
import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from .. import text
from .events import BaseEvent, Event, MessageFilter, Sent, Transfer, Worked, subprotocol_of

FIGURES = ("seconds", "bytes_sent", "bytes_received", "flights_sent", "flights_received")
MOST_COLUMNS, MOST_ROWS = 4, 12
"""With more parties than this, a table sums them up or shows only the busiest."""


@dataclass
class Cost:
    """What one party spent in one subprotocol.

    `seconds` is time spent computing. A flight is a run of messages in one direction on one link.
    """

    party: str
    subprotocol: str
    seconds: float = 0.0
    bytes_sent: int = 0
    bytes_received: int = 0
    flights_sent: int = 0
    flights_received: int = 0
    operations: Counter[str] = field(default_factory=Counter)


class Subtotal(NamedTuple):
    """What all parties spent in one subprotocol, with each message counted once."""

    subprotocol: str
    seconds: dict[str, float]
    size: int
    flights: int
    operations: Counter[str]


class Costs:
    """A sink of events that adds up what a run costs."""

    rounds: int
    """The length of the longest chain of messages in which each was sent after the last had been read."""
    links: Counter[tuple[str, str]]
    """The bytes carried, by sender and receiver."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.rounds, self.links = 0, Counter()
        self._rows: dict[tuple[str, str], Cost] = {}
        self._messages = MessageFilter()
        self._bytes: Counter[str] = Counter()
        self._flights: Counter[str] = Counter()
        # The next three are kept by party and connection, and the last two also by peer.
        self._round_received: Counter[tuple[str, int]] = Counter()
        self._round_sent: Counter[tuple[str, int, str]] = Counter()
        self._last_direction: dict[tuple[str, int, str], type[Transfer]] = {}
        for event in events:
            self(event)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Worked):
            cost = self._row(event)
            cost.seconds += event.seconds
            for operation, times in event.operations.items():
                cost.operations[operation] += times
            return
        carried = self._messages.carried(event)
        if isinstance(event, Transfer):
            self._add_transfer(event, carried)

    def _add_transfer(self, event: Transfer, carried: bool) -> None:
        cost, size = self._row(event), event.size
        link = event.party, event.connection, event.peer
        new_flights = 0 if self._last_direction.get(link) is type(event) else 1
        self._last_direction[link] = type(event)
        self.rounds = max(self.rounds, event.round or self._presumed_round(event))
        if carried:
            self._bytes[cost.subprotocol] += size
            self._flights[cost.subprotocol] += new_flights
            self.links[event.sender, event.receiver] += size
        if isinstance(event, Sent):
            cost.bytes_sent += size
            cost.flights_sent += new_flights
        else:
            cost.bytes_received += size
            cost.flights_received += new_flights

    @classmethod
    def combined(cls, parts: Iterable["Costs"]) -> "Costs":
        """Join the costs that several parties each kept of themselves."""
        whole = cls()
        for part in parts:
            whole._rows |= part._rows
            whole.rounds = max(whole.rounds, part.rounds)
            whole.links |= part.links
        for row in whole.rows:
            whole._bytes[row.subprotocol] += row.bytes_sent
            whole._flights[row.subprotocol] += row.flights_sent
        return whole

    def _row(self, event: BaseEvent) -> Cost:
        key = event.party, subprotocol_of(event.state)
        if key not in self._rows:
            self._rows[key] = Cost(*key)
        return self._rows[key]

    def _presumed_round(self, event: Transfer) -> int:
        """Work out a round where links do not tell it, by taking each message for a reply to the last."""
        party = event.party, event.connection
        link = *party, event.peer
        if isinstance(event, Sent):
            self._round_sent[link] = self._round_received[party] + 1
            return self._round_sent[link]
        self._round_received[party] = max(self._round_received[party], self._round_sent[link] + 1)
        return self._round_received[party]

    @property
    def rows(self) -> list[Cost]:
        """A row for each party and subprotocol."""
        return list(self._rows.values())

    def total(self, party: str | None = None, subprotocol: str | None = None) -> Cost:
        """Add up the rows of one party, of one subprotocol, or all of them."""
        rows = [r for r in self.rows if party in (None, r.party) and subprotocol in (None, r.subprotocol)]
        return _sum(rows, party or "all", subprotocol or "total")

    @property
    def parties(self) -> list[str]:
        """The names of those who reported a cost, in alphabetical order."""
        return sorted({row.party for row in self.rows})

    def subtotals(self) -> list[Subtotal]:
        """Return what all parties spent in each subprotocol, and then the total."""
        parties = self.parties
        groups = defaultdict(list)
        for row in self.rows:
            groups[row.subprotocol].append(row)

        def add_up(name: str, rows: list[Cost], size: int, flights: int) -> Subtotal:
            seconds = dict.fromkeys(parties, 0.0)
            for row in rows:
                seconds[row.party] += row.seconds
            return Subtotal(name, seconds, size, flights, _operations(rows))

        parts = [add_up(name, rows, self._bytes[name], self._flights[name]) for name, rows in groups.items()]
        return [*parts, add_up("total", self.rows, self._bytes.total(), self._flights.total())]

    def table(self) -> str:
        """Return a table with each subprotocol's compute time, bytes and flights."""
        subtotals = self.subtotals()
        time_titles = [f"{name} ms" for name in time_columns(subtotals[-1].seconds)]
        rows = []
        for subtotal in subtotals:
            times = [f"{1000 * seconds:,.1f}" for seconds in time_columns(subtotal.seconds).values()]
            rows.append([subtotal.subprotocol, *times, f"{subtotal.size:,}", f"{subtotal.flights:,}"])
        return text.table(["subprotocol", *time_titles, "bytes", "flights"], rows)

    def parties_table(self) -> str:
        """Return a table with the traffic and compute time of each party, or of the busiest."""
        by_party = defaultdict(list)
        for row in self.rows:
            by_party[row.party].append(row)
        rows = []
        for party in self.parties:
            total = _sum(by_party[party], party, "total")
            sent, received = total.bytes_sent, total.bytes_received
            rows.append(_TableRow([total.party], [sent + received, sent, received, 1000 * total.seconds]))
        return text.table(["party", "bytes", "sent", "received", "ms"], _busiest(rows, "parties"))

    def links_table(self) -> str:
        """Return a table with the bytes on each link, or on the busiest."""
        rows = [_TableRow(list(ends), [size]) for ends, size in self.links.items()]
        return text.table(["from", "to", "bytes"], _busiest(rows, "links"), names=2)

    def operations_table(self) -> str:
        """Return a table of the operations counted: by party or, if the parties are many, by all together."""
        counts = Counter[tuple[str, str, str]]()
        many = len(self.parties) > MOST_COLUMNS
        for row in self.rows:
            for operation, count in sorted(row.operations.items()):
                counts[row.subprotocol, "all" if many else row.party, operation] += count
        rows = ([*names, f"{count:,}"] for names, count in counts.items())
        return text.table(["subprotocol", "party", "operation", "count"], rows, names=3)

    def json(self) -> str:
        """Return the rows as a JSON array."""
        return json.dumps([vars(row) for row in self.rows])

    def csv(self) -> str:
        """Return a line for each row, with a column for each operation."""
        columns = ["party", "subprotocol", *FIGURES]
        operations = sorted(self.total().operations)
        lines: list[list[object]] = [[*columns, *operations]]
        for row in self.rows:
            counts = [row.operations[name] for name in operations]
            lines.append([*(getattr(row, name) for name in columns), *counts])
        return csv_text(lines)


def time_columns(seconds: dict[str, float]) -> dict[str, float]:
    """Return each party's seconds or, if the parties are many, the mean and the greatest."""
    if len(seconds) <= MOST_COLUMNS:
        return seconds
    return {"mean": fmean(seconds.values()), "greatest": max(seconds.values())}


def csv_text(lines: Iterable[Iterable[object]]) -> str:
    """Return the lines as CSV, in which a name stays text."""
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(map(_cell, line) for line in lines)
    return file.getvalue()


class _TableRow(NamedTuple):
    names: list[str]
    figures: list[float]


def _busiest(rows: list[_TableRow], noun: str) -> list[list[str]]:
    """Format the rows, by their first figure from the greatest. Past `MOST_ROWS`, one has the rest's mean."""
    rows = sorted(rows, key=lambda row: row.figures[0], reverse=True)
    if len(rows) > MOST_ROWS:
        shown, rest = rows[: MOST_ROWS - 1], rows[MOST_ROWS - 1 :]
        blanks = [""] * (len(rest[0].names) - 1)
        means = [fmean(column) for column in zip(*(row.figures for row in rest), strict=True)]
        rows = [*shown, _TableRow([f"mean of {len(rest):,} other {noun}", *blanks], means)]
    return [[*row.names, *(f"{figure:,.0f}" for figure in row.figures)] for row in rows]


def _sum(rows: list[Cost], party: str, subprotocol: str) -> Cost:
    sums = {name: sum(getattr(row, name) for row in rows) for name in FIGURES}
    return Cost(party, subprotocol, **sums, operations=_operations(rows))


def _operations(rows: list[Cost]) -> Counter[str]:
    total = Counter[str]()
    for row in rows:
        if row.operations:
            total.update(row.operations)
    return total


def _cell(value: object) -> object:
    """Escape a name that starts like a formula, which a spreadsheet would run."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(("=", "+", "-", "@")):
        value = f"'{value}"
    return text.printable(value)
