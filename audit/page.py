"""Draws a transcript as one HTML page, which has no script and loads nothing."""

import math
import reprlib
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Template
from markupsafe import escape
from rich import filesize

from .. import packing
from ..parties.costs import time_columns
from ..parties.events import Event, MessageFilter, Opened, Transfer, Worked
from ..text import printable
from .recording import SHAREABLE_DIGITS
from .summary import Summary, count_values
from .templating import templates
from .timeline import Timeline

DIAGRAM_BYTES = 3_000_000
"""With the limits on names and parties, this keeps any page under 5 MB."""
ROW_MARKUP, FIELD_MARKUP, FOLD_MARKUP = 260, 20, 380
"""The bytes of HTML around the text of a row, a field and a fold."""
MAX_FIELDS = 24
MAX_NAME, MAX_PREVIEW = 60, 600
PREVIEW_BYTES, PREVIEW_ITEMS = 24, 16
COLOURS = 10
MOST_LANES = 6
"""With more parties than this, the busiest keep their lanes and the rest share the last."""


class Row(NamedTuple):
    """One line of the diagram. It is a message or, with no `receiver`, something that the party opened."""

    title: str
    phase: str
    """The outermost subprotocol, under which the row is folded."""
    state: str
    time: float
    party: str
    receiver: str | None
    size: int
    fields: dict[str, str]


class Fold(NamedTuple):
    """A run of rows in one subprotocol."""

    name: str
    rows: list[Row]

    @property
    def messages(self) -> list[Row]:
        """The rows that are messages."""
        return [row for row in self.rows if row.receiver is not None]

    def directions(self, lanes: dict[str, int]) -> list[tuple[int, int]]:
        """Return each pair of lanes between which a message passes."""
        return list(dict.fromkeys((lanes[row.party], lanes[row.receiver or ""]) for row in self.messages))


class Page:
    """A sink of events that keeps as much of them as a page can show."""

    def __init__(self) -> None:
        self._wire, self._timeline = MessageFilter(), Timeline()
        self._rows: list[Row] = []
        self._rows_bytes = 0

    def __call__(self, event: Event) -> None:
        carried = self._wire.carried(event)
        match event:
            case Worked():
                self._timeline.add(event.party, _top_phase(event.subprotocol), event.time, event.seconds)
            case Opened() if self._rows_bytes < DIAGRAM_BYTES:
                self._add(_opening_row(event))
            case Transfer() if carried and self._rows_bytes < DIAGRAM_BYTES:
                self._add(_message_row(event))

    def render(self, summary: Summary) -> str:
        """Return the page as HTML."""
        lines, folds = summary.costs.subtotals(), self._folds()
        phases = [_top_phase(line.subprotocol) for line in lines[:-1]] + [fold.name for fold in folds]
        traffic = Counter[str]()
        for ends, size in summary.costs.links.items():
            for party in ends:
                traffic[party] += size

        shown = heads = summary.parties
        crowded = len(summary.parties) > MOST_LANES
        if crowded:
            shown = sorted(summary.parties, key=lambda party: -traffic[party])[: MOST_LANES - 1]
            heads = [*shown, f"{len(summary.parties) - len(shown):,} others"]
        lanes = {party: shown.index(party) if party in shown else len(shown) for party in summary.parties}

        span = max(summary.seconds, 10**-SHAREABLE_DIGITS)
        return _template().render(
            summary=summary,
            lines=lines,
            lanes=lanes,
            shown=shown,
            crowded=crowded,
            heads=heads,
            busiest=[summary.costs.total(party) for party, _ in traffic.most_common(2 * MOST_LANES)],
            colours=_colours(phases),
            folds=folds,
            left_out=summary.counts.total() - sum(len(fold.messages) for fold in folds),
            timeline=self._timeline,
            span=span,
            ticks=_ticks(span),
        )

    def _add(self, row: Row) -> None:
        self._rows.append(row)
        self._rows_bytes += _row_bytes(row)

    def _folds(self) -> list[Fold]:
        """Group the rows by phase, as far as they fit on the page."""
        folds: list[Fold] = []
        size = 0
        # On a simulated network, one party may be recorded far ahead of another.
        for row in sorted(self._rows, key=lambda row: round(row.time, SHAREABLE_DIGITS)):
            if not folds or folds[-1].name != row.phase:
                folds.append(Fold(row.phase, []))
                size += FOLD_MARKUP + _html_bytes(_clip(row.phase))
            folds[-1].rows.append(row)
            size += _row_bytes(row)
            if size > DIAGRAM_BYTES:
                break
        return folds


def _row_bytes(row: Row) -> int:
    texts = (
        row.title,
        row.state,
        _clip(row.party),
        _clip(row.receiver or ""),
        *row.fields,
        *row.fields.values(),
    )
    return ROW_MARKUP + FIELD_MARKUP * len(row.fields) + _html_bytes("".join(texts))


def _html_bytes(text: str) -> int:
    return len(escape(text).encode())


def _template() -> Template:
    templates().filters.update(
        size=filesize.decimal, time_columns=time_columns, duration=_duration, name=_clip, top_phase=_top_phase
    )
    return templates().get_template("transcript.html")


def _colours(phases: list[str]) -> dict[str, str]:
    """Return the CSS class of each phase. Work done ahead has a colour of its own."""
    online = dict.fromkeys(name for name in phases if name != "precompute")
    colours = {name: f"c{index % COLOURS}" for index, name in enumerate(online)}
    if "precompute" in phases:
        colours["precompute"] = "ahead"
    return colours


def _opening_row(event: Opened) -> Row:
    phase, state = _top_phase(event.subprotocol), _inner_state(event)
    fields = {"values": _preview(event.values)}
    return Row(
        _clip(event.name), phase, state, event.time, event.party, None, count_values(event.values), fields
    )


def _message_row(event: Transfer) -> Row:
    fields: dict[str, Any]
    try:
        kind, fields = event.message()
    except ValueError:
        kind, fields = f"malformed {event.kind}", {"frame": event.frame}
    if kind == "Welcome":
        with suppress(KeyError, TypeError, ValueError):
            fields["card"] = packing.unpack(fields["card"], dict)
    phase, state = _top_phase(event.subprotocol), _inner_state(event)
    shown = {_clip(str(name)): _preview(value) for name, value in list(fields.items())[:MAX_FIELDS]}
    return Row(_clip(kind), phase, state, event.time, event.sender, event.receiver, event.size, shown)


def _inner_state(event: Transfer | Opened) -> str:
    """Return the event's state without the outermost phase, which its fold names."""
    _, _, inner = event.state.partition("/")
    return _clip(inner)


class _Preview(reprlib.Repr):
    """Shortens a field's value to a line."""

    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 4
        self.maxdict = self.maxlist = PREVIEW_ITEMS
        self.maxstring = 240

    def repr_bytes(self, data: bytes, level: int) -> str:
        start = f"{len(data):,} bytes  {data[:PREVIEW_BYTES].hex(' ', -4)}"
        return f"{start} …" if len(data) > PREVIEW_BYTES else start

    def repr_int(self, x: int, level: int) -> str:
        return str(x) if x.bit_length() <= 200 else f"{hex(x)[:18]}… ({x.bit_length():,} bits)"

    def repr_ndarray(self, array: np.ndarray, level: int) -> str:
        shape = " × ".join(map(str, array.shape))
        # One item too many makes the list end in an ellipsis.
        items = array.ravel()[: PREVIEW_ITEMS + 1].tolist()
        return f"{shape}  {self.repr1(items, level)}"


def _preview(value: Any) -> str:
    return _clip(_Preview().repr(value), MAX_PREVIEW)


def _clip(text: str, limit: int = MAX_NAME) -> str:
    text = printable(text[: limit + 1])
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _top_phase(subprotocol: str) -> str:
    return subprotocol.partition("/")[0]


def _duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{1000 * seconds:.1f} ms"


def _ticks(span: float) -> list[tuple[float, str]]:
    """Return at most ten round times along the axis, each with its label."""
    unit = 10 ** math.floor(math.log10(span / 10))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if span / (unit * factor) <= 10)
    # A label at the very end would stick out of the page.
    times = [i * step for i in range(math.ceil(0.97 * span / step))]
    return [(time, f"{time:g} s" if span >= 2 else f"{1000 * time:g} ms") for time in times]
