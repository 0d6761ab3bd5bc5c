"""What a transcript holds, gathered in one pass and in bounded memory."""

from bisect import insort
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np

from .. import text
from ..errors import PeerError, UsageError
from ..parties.costs import Costs
from ..parties.events import Digest, Event, Opened, Sink, Started, Transfer, Wire, Worked
from ..protocol.conversation import Hello
from ..protocol.core.messages import decode
from .transcript import Transcript

MAX_PARTIES = 32
MAX_NAMES = 1000
MAX_REFUSALS = 5


class Summary:
    """`sinks` hear the events in the same pass."""

    def __init__(self, transcript: Transcript, *sinks: Sink) -> None:
        self.transcript, self.costs = transcript, Costs()
        self.parties: list[str] = []
        self.seeded, self.seconds = False, 0.0
        self.hello: Hello | None = None
        self.refusals: list[str] = []
        self.counts, self.sizes = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        """Of messages, by type and sender."""
        self.opened = Counter[tuple[str, str]]()
        """How many values the view's party opened, by subprotocol and name."""
        self._wire, self._names, digest = Wire(), set[str](), Digest()
        for _, event in transcript.located():
            for sink in (self._add, self.costs, digest, *sinks):
                sink(event)
        self.digest, self.flights = digest.hex(), self.costs.lines()[-1].flights

    @property
    def secrecy(self) -> str:
        if self.transcript.view is not None:
            return (
                f"SECRET: holds the {self.transcript.view}'s inputs, keys and randomness, and all it opened"
            )
        if self.seeded:
            return "seeded: whoever guesses the seed can decrypt it"
        return "wire only: safe to share"

    @property
    def problems(self) -> list[str]:
        damage, failure = self.transcript.damage, self.transcript.failure
        ending = [damage and f"the file {damage}", failure and f"the run ended in {failure}"]
        return [*self.refusals, *filter(None, ending)]

    @property
    def setting(self) -> str:
        suite = f"; suite {self.hello.suite}" if self.hello else ""
        has_keys = any(kind == "PaillierPublicKey" for kind, _ in self.counts)
        keys = f", {self.hello.key_bits}-bit keys" if self.hello and has_keys else ""
        return (", ".join(self.parties) or "no parties") + suite + keys + "; seeded" * self.seeded

    def as_dict(self) -> dict[str, Any]:
        return {
            "view": self.transcript.view,
            "secret": self.transcript.view is not None,
            "seeded": self.seeded,
            "parties": self.parties,
            "suite": self.hello and self.hello.suite,
            "seconds": self.seconds,
            "messages": self.counts.total(),
            "bytes": self.sizes.total(),
            "flights": self.flights,
            "digest": self.digest,
            "refusals": self.refusals,
            "failure": self.transcript.failure,
            "damage": self.transcript.damage,
            "costs": [vars(row) for row in self.costs.rows],
            "message_types": [
                {"kind": kind, "sender": sender, "count": count, "bytes": self.sizes[kind, sender]}
                for (kind, sender), count in self.counts.items()
            ],
            "opened": [{"subprotocol": s, "name": n, "values": c} for (s, n), c in self.opened.items()],
        }

    def __str__(self) -> str:
        head = [
            f"{self.transcript.path} ({self.secrecy})",
            self.setting,
            f"{self.counts.total():,} messages, {self.sizes.total():,} bytes, {self.flights:,} flights,"
            f" {self.seconds:,.3f} s",
            *self.problems,
        ]
        kinds = [[*key, f"{count:,}", f"{self.sizes[key]:,}"] for key, count in self.counts.items()]
        parts = [
            "\n".join(map(text.printable, head)),
            self.costs.table(),
            text.table(["message", "from", "count", "bytes"], kinds, names=2),
        ]
        if self.costs.total().operations:
            parts.append(self.costs.operations_table())
        if self.opened:
            opened = [[*key, f"{count:,}"] for key, count in self.opened.items()]
            parts.append(text.table(["subprotocol", "opened", "values"], opened, names=2))
        return "\n\n".join(parts)

    def _add(self, event: Event) -> None:
        self._meet(event.party)
        self._names.add(event.subprotocol)
        self.seconds = max(self.seconds, event.time + getattr(event, "seconds", 0))
        carried = self._wire.carried(event)
        match event:
            case Started():
                self.seeded |= event.seeded
            case Worked():
                self._names.update(event.operations)
            case Opened():
                self._names.add(event.name)
                self.opened[event.subprotocol, event.name] += count_values(event.values)
            case Transfer():
                self._meet(event.peer)
                if carried:
                    self._add_message(event)
        if len(self.parties) > MAX_PARTIES or len(self._names) > MAX_NAMES:
            raise UsageError(
                f"{self.transcript.path} is past the limit of {MAX_PARTIES} parties or {MAX_NAMES:,} names;"
                " number a repeated phase as name-1, name-2, and so on"
            )

    def _meet(self, party: str) -> None:
        if party not in self.parties:
            insort(self.parties, party)

    def _add_message(self, event: Transfer) -> None:
        kind = "Refusal" if (refusal := event.refusal) else event.kind
        self._names.add(kind)
        self.counts[kind, event.sender] += 1
        self.sizes[kind, event.sender] += event.size
        if refusal and len(self.refusals) < MAX_REFUSALS:
            self.refusals.append(refusal)
        if kind == Hello.__name__ and not self.hello:
            with suppress(PeerError):
                self.hello = decode(event.frame, Hello)


def count_values(values: Any) -> int:
    return values.size if isinstance(values, np.ndarray) else len(values) if isinstance(values, list) else 1
