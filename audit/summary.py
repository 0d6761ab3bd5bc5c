"""Gathers what a transcript holds, in one pass and in bounded memory."""

from collections import Counter
from typing import Any

import numpy as np

from .. import text
from ..errors import UsageError
from ..parties.costs import MOST_COLUMNS, Costs
from ..parties.events import Digest, Event, MessageFilter, Opened, Sink, Started, Transfer, Worked
from .merging import Merged
from .secrecy import agreed_suite
from .transcript import Transcript

MAX_PARTIES = 1000
MAX_NAMES = 1000
MAX_REFUSALS = 5


class Summary:
    """Says who sent what in a transcript, and what it cost. `sinks` get the events in the same pass."""

    def __init__(self, transcript: Transcript | Merged, *sinks: Sink) -> None:
        self.transcript, self.costs = transcript, Costs()
        self._parties: set[str] = set()
        self.seeded, self.seconds = False, 0.0
        self.suite: str | None = None
        self._key_bits: object = None
        self.refusals: list[str] = []
        self.counts = Counter[tuple[str, str]]()
        """How many messages there were, by type and sender."""
        self.sizes = Counter[tuple[str, str]]()
        """How many bytes they took, by type and sender."""
        self.opened = Counter[tuple[str, str]]()
        """How many values the view's party opened, by subprotocol and name."""
        self._wire = MessageFilter()
        self._names: set[str] = set()
        digest = Digest()
        for event in transcript.read():
            for sink in (self._add, self.costs, digest, *sinks):
                sink(event)
        self.digest = digest.hex()
        *_, total = self.costs.subtotals()
        self.flights = total.flights
        self.parties = sorted(self._parties)

    @property
    def is_secret(self) -> bool:
        """Whether the transcript may not be shared."""
        return self.transcript.secret is not None

    @property
    def secrecy(self) -> str:
        """A phrase that says whether the transcript may be shared, and why."""
        if self.is_secret:
            return f"SECRET: {self.transcript.secret}"
        if self.seeded:
            return "seeded: whoever guesses the seed can decrypt it"
        return "wire only: safe to share"

    @property
    def problems(self) -> list[str]:
        """The refusals, the damage and the failure, as far as there were any."""
        problems = list(self.refusals)
        if self.transcript.damage:
            problems.append(f"the file {self.transcript.damage}")
        if self.transcript.failure:
            problems.append(f"the run ended in {self.transcript.failure}")
        return problems

    @property
    def setting(self) -> str:
        """A line with the parties, the suite and the size of the keys."""
        few = 0 < len(self.parties) <= 2 * MOST_COLUMNS
        setting = ", ".join(self.parties) if few else f"{len(self.parties):,} parties"
        if self.suite:
            setting += f"; suite {self.suite}"
            if any(kind == "PaillierPublicKey" for kind, _ in self.counts):
                setting += f", {self._key_bits}-bit keys"
        return f"{setting}; seeded" if self.seeded else setting

    def message_types(self) -> list[tuple[str, str, int, int]]:
        """Return each type's name, sender, count and bytes. A type's senders are merged if they are many."""
        senders = Counter(kind for kind, _ in self.counts)
        counts, sizes = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        for (kind, sender), count in self.counts.items():
            shown = sender if senders[kind] <= MOST_COLUMNS else f"{senders[kind]:,} parties"
            counts[kind, shown] += count
            sizes[kind, shown] += self.sizes[kind, sender]
        return [(*key, count, sizes[key]) for key, count in counts.items()]

    def as_dict(self) -> dict[str, Any]:
        """Return what `deadpan inspect --json` prints."""
        return {
            "view": self.transcript.view,
            "secret": self.is_secret,
            "why_secret": self.transcript.secret,
            "seeded": self.seeded,
            "parties": self.parties,
            "suite": self.suite,
            "seconds": self.seconds,
            "messages": self.counts.total(),
            "bytes": self.sizes.total(),
            "flights": self.flights,
            "rounds": self.costs.rounds,
            "digest": self.digest,
            "refusals": self.refusals,
            "failure": self.transcript.failure,
            "damage": self.transcript.damage,
            "costs": [vars(row) for row in self.costs.rows],
            "message_types": [
                {"kind": kind, "sender": sender, "count": count, "bytes": self.sizes[kind, sender]}
                for (kind, sender), count in self.counts.items()
            ],
            "opened": [
                {"subprotocol": subprotocol, "name": name, "values": count}
                for (subprotocol, name), count in self.opened.items()
            ],
        }

    def __str__(self) -> str:
        head = [
            f"{self.transcript.path.with_name(self.transcript.title)} ({self.secrecy})",
            self.setting,
            f"{self.counts.total():,} messages, {self.sizes.total():,} bytes, {self.flights:,} flights,"
            f" {self.costs.rounds:,} rounds, {self.seconds:,.3f} s",
            *self.problems,
        ]
        kinds = [
            [kind, sender, f"{count:,}", f"{size:,}"] for kind, sender, count, size in self.message_types()
        ]
        parts = [
            "\n".join(map(text.printable, head)),
            self.costs.table(),
            text.table(["message", "from", "count", "bytes"], kinds, names=2),
        ]
        if len(self.parties) > 2:
            parts += [self.costs.parties_table(), self.costs.links_table()]
        if self.costs.total().operations:
            parts.append(self.costs.operations_table())
        if self.opened:
            opened = [[*key, f"{count:,}"] for key, count in self.opened.items()]
            parts.append(text.table(["subprotocol", "opened", "values"], opened, names=2))
        return "\n\n".join(parts)

    def _add(self, event: Event) -> None:
        self._parties.add(event.party)
        self._names.add(event.subprotocol)
        self.seconds = max(self.seconds, event.time)
        carried = self._wire.carried(event)
        match event:
            case Started():
                self.seeded |= event.seeded
            case Worked():
                self._names.update(event.operations)
                self.seconds = max(self.seconds, event.time + event.seconds)
            case Opened():
                self._names.add(event.name)
                self.opened[event.subprotocol, event.name] += count_values(event.values)
            case Transfer():
                self._parties.add(event.peer)
                if carried:
                    self._add_message(event)
        if len(self._parties) > MAX_PARTIES or len(self._names) > MAX_NAMES:
            raise UsageError(
                f"{self.transcript.path} is past the limit of {MAX_PARTIES:,} parties or {MAX_NAMES:,} names;"
                " number a repeated phase as name-1, name-2, and so on"
            )

    def _add_message(self, event: Transfer) -> None:
        refusal = event.refusal
        kind = "Refusal" if refusal else event.kind
        self._names.add(kind)
        self.counts[kind, event.sender] += 1
        self.sizes[kind, event.sender] += event.size
        if refusal and len(self.refusals) < MAX_REFUSALS:
            self.refusals.append(refusal)
        if self.suite is None and (suite := agreed_suite(event)):
            _, welcome = event.message()
            self.suite, self._key_bits = suite, welcome.get("key_bits")


def count_values(values: Any) -> int:
    """Count the items in something that a party opened."""
    if isinstance(values, np.ndarray):
        return values.size
    return len(values) if isinstance(values, list) else 1
