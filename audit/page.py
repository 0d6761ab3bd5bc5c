"""One HTML page for a transcript. It has no script and loads nothing."""

import math
import reprlib
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import escape
from rich import filesize

from .. import packing
from ..parties.costs import time_columns
from ..parties.events import Event, MessageFilter, Opened, Transfer, Worked
from ..text import printable
from .recording import SHAREABLE_DIGITS
from .summary import Summary, count_values
from .timeline import Timeline

DIAGRAM_BYTES = 3_000_000
"""With the limits on names and parties, this keeps any page under 5 MB."""
ROW_MARKUP, FIELD_MARKUP, FOLD_MARKUP = 260, 20, 380
MAX_FIELDS = 24
MAX_NAME, MAX_PREVIEW = 60, 600
COLOURS = 10
MOST_LANES = 6
"""With more parties than this, the busiest keep their lanes and the rest share the last."""


class Row(NamedTuple):
    """A message, or with no `receiver` something that the party opened."""

    title: str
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
        self._rows: list[tuple[str, Row]] = []
        self._spent = 0

    def __call__(self, event: Event) -> None:
        shown = self._wire.carried(event) or isinstance(event, Opened)
        if isinstance(event, Worked):
            self._timeline.add(event.party, _family(event.subprotocol), event.time, event.seconds)
        elif shown and isinstance(event, Transfer | Opened) and self._spent < DIAGRAM_BYTES:
            self._rows.append((_family(event.subprotocol), row := _row(event)))
            self._spent += _weight(row)

    def render(self, summary: Summary) -> str:
        """Return the page as HTML."""
        lines, folds = summary.costs.subtotals(), self._folds()
        families = dict.fromkeys(_family(line.subprotocol) for line in lines[:-1])
        families |= dict.fromkeys(fold.name for fold in folds)
        working = [name for name in families if name != "precompute"]
        traffic = Counter[str]()
        for ends, size in summary.costs.links.items():
            traffic.update(dict.fromkeys(ends, size))
        shown = summary.parties
        if crowded := len(shown) > MOST_LANES:
            shown = sorted(shown, key=lambda party: -traffic[party])[: MOST_LANES - 1]
        return _template().render(
            summary=summary,
            lines=lines,
            lanes=dict.fromkeys(summary.parties, len(shown)) | {party: i for i, party in enumerate(shown)},
            shown=shown,
            crowded=crowded,
            heads=[*shown, f"{len(summary.parties) - len(shown):,} others"] if crowded else shown,
            busiest=[summary.costs.total(party) for party, _ in traffic.most_common(2 * MOST_LANES)],
            colours={name: f"c{i % COLOURS}" for i, name in enumerate(working)}
            | {name: "ahead" for name in families if name not in working},
            folds=folds,
            left_out=summary.counts.total() - sum(len(fold.messages) for fold in folds),
            timeline=self._timeline,
            span=(span := max(summary.seconds, 1e-4)),
            ticks=_ticks(span),
        )

    def _folds(self) -> list[Fold]:
        """In order of time, since on a simulated network one party may be recorded far ahead of another."""
        folds: list[Fold] = []
        spent = 0
        for name, row in sorted(self._rows, key=lambda named: round(named[1].time, SHAREABLE_DIGITS)):
            if not folds or folds[-1].name != name:
                folds.append(Fold(name, []))
                spent += FOLD_MARKUP + _bytes(_clip(name))
            folds[-1].rows.append(row)
            if (spent := spent + _weight(row)) > DIAGRAM_BYTES:
                break
        return folds


def _weight(row: Row) -> int:
    texts = (
        row.title,
        row.state,
        _clip(row.party),
        _clip(row.receiver or ""),
        *row.fields,
        *row.fields.values(),
    )
    return ROW_MARKUP + FIELD_MARKUP * len(row.fields) + _bytes("".join(texts))


def _bytes(text: str) -> int:
    return len(escape(text).encode())


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "size": filesize.decimal,
        "time_columns": time_columns,
        "duration": _duration,
        "name": _clip,
        "family": _family,
    }
    return environment.get_template("transcript.html")


def _row(event: Transfer | Opened) -> Row:
    state = _clip(event.state.partition("/")[2])
    if isinstance(event, Opened):
        values = {"values": _preview(event.values)}
        return Row(
            _clip(event.name), state, event.time, event.party, None, count_values(event.values), values
        )
    fields: dict[str, Any]
    try:
        kind, fields = event.message()
    except ValueError:
        kind, fields = f"malformed {event.kind}", {"frame": event.frame}
    if kind == "Welcome":
        with suppress(KeyError, TypeError, ValueError):
            fields["card"] = packing.unpack(fields["card"], dict)
    shown = {_clip(str(name)): _preview(value) for name, value in list(fields.items())[:MAX_FIELDS]}
    return Row(_clip(kind), state, event.time, event.sender, event.receiver, event.size, shown)


class _Preview(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxdict, self.maxlist, self.maxstring = 4, 16, 16, 240

    def repr_bytes(self, data: bytes, level: int) -> str:
        start = f"{len(data):,} bytes  {data[:24].hex(' ', -4)}"
        return f"{start} …" if len(data) > 24 else start

    def repr_int(self, x: int, level: int) -> str:
        return str(x) if x.bit_length() <= 200 else f"{hex(x)[:18]}… ({x.bit_length():,} bits)"

    def repr_ndarray(self, array: np.ndarray, level: int) -> str:
        return f"{' × '.join(map(str, array.shape))}  {self.repr1(array.ravel()[:17].tolist(), level)}"


def _preview(value: Any) -> str:
    return _clip(_Preview().repr(value), MAX_PREVIEW)


def _clip(text: str, limit: int = MAX_NAME) -> str:
    text = printable(text[: limit + 1])
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _family(subprotocol: str) -> str:
    return subprotocol.partition("/")[0]


def _duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{1000 * seconds:.1f} ms"


def _ticks(span: float) -> list[tuple[float, str]]:
    """Round times along the axis."""
    unit = 10 ** math.floor(math.log10(span / 10))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if span / (unit * factor) <= 10)
    times = [i * step for i in range(math.ceil(0.97 * span / step))]
    return [(time, f"{time:g} s" if span >= 2 else f"{1000 * time:g} ms") for time in times]
