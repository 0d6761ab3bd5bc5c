"""Runs the checks that one transcript allows, and lists what each party in it saw in the clear."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ... import storage
from ...errors import PeerError, UsageError
from ...parties.events import MessageFilter, Opened, Transfer, Worked
from ...protocol.conversation import Query
from ...protocol.core.keys import MAX_KEY_BITS, TOY_KEY_BITS
from ...protocol.core.messages import Message, decode
from ...protocol.core.party import Observer
from ...protocol.crypto.ciphertexts import Scheme
from ...protocol.crypto.dgk import Dgk
from ...protocol.crypto.entropy import Entropy
from ...protocol.crypto.paillier import Paillier
from ...protocol.paillier.key_exchange import DgkPublicKey, PaillierPublicKey
from ..transcript import Transcript
from .checks.repeats import Fingerprints, check_repeats
from .findings import Evidence, histogram, tally
from .observations import OPENED, Observations, Place, Series, ciphertext_fields, work_place
from .report import FALSE_ALARM_RATE, Leak, Report, Seen, clearest_per_field

MOST_BYTES = 1 << 26
MOST_KEYS = 4
SHOWN_NUMBERS, SHOWN_CHARACTERS = 6, 24
OUTSIDE_A_QUERY = ("handshake", "setup", "precompute")

Finding = tuple[str, Evidence]
"""The party that learns something, and the evidence."""


def audit_transcript(path: storage.PathLike) -> Report:
    """Run the checks that one transcript allows, and list what each party saw in the clear.

    A transcript with a view also has what that party opened, and its work.
    """
    transcript = Transcript(path)
    wire, ciphertexts = MessageFilter(), _ciphertext_fields(Message)
    connections: dict[int, _RecordedConnection] = defaultdict(lambda: _RecordedConnection(ciphertexts))
    contents: dict[tuple[str, Place], _Content] = defaultdict(_Content)
    too_long = False
    for offset, event in transcript.read_with_offsets():
        if offset > MOST_BYTES:
            too_long = True
            break
        carried = wire.carried(event)
        if isinstance(event, Transfer | Worked):
            connections[event.connection].count(event, carried)
        if isinstance(event, Opened) or (isinstance(event, Transfer) and carried):
            party, series = connections[event.connection].observe(event)
            for place, values in series.items():
                if place.aspect in ("value", "byte", "float"):
                    contents[party, place._replace(sender="")].add(values, place.aspect)
    if not any(connection.fingerprints for connection in connections.values()):
        raise UsageError(f"{path} holds no message, which is too little to conclude anything")

    complete = not (too_long or transcript.damage or transcript.failure)
    leaks = [
        Leak.from_evidence(party, "", evidence)
        for connection in connections.values()
        for party, evidence in connection.findings(FALSE_ALARM_RATE / len(connections), complete=complete)
    ]
    return Report(
        subject=transcript.path.name,
        leaks=clearest_per_field(leaks),
        seen=[
            Seen(party, *place.path, content.describe(place.aspect))
            for (party, place), content in contents.items()
        ],
        runs=sum(connection.runs for connection in connections.values()),
        false_alarm_rate=FALSE_ALARM_RATE,
        notes=list(_notes(transcript, too_long=too_long)),
        secret=transcript.secret is not None,
    )


def _notes(transcript: Transcript, *, too_long: bool) -> Iterator[str]:
    if too_long:
        yield f"Only the first {MOST_BYTES >> 20} MiB were examined."
    if transcript.damage:
        yield f"The transcript {transcript.damage}."
    if not transcript.view:
        yield "It holds no view, so what the parties decrypted is not listed."


@dataclass
class _RecordedQuery:
    """The sizes and the work that one party reported in one query."""

    opening: bytes
    """The frame that began the query, which says how many inputs it has."""
    peer: str
    totals: Counter[tuple[str, Place]] = field(default_factory=Counter)
    """Each total is filed under the party that could observe it."""

    @property
    def was_answered(self) -> bool:
        return any(place.subprotocol == "answer" for _, place in self.totals)


class _RecordedConnection:
    """Gathers what the checks need of one connection. `ciphertexts` is what `_ciphertext_fields` gives."""

    def __init__(self, ciphertexts: dict[str, dict[str, str]]) -> None:
        self.fingerprints: dict[str, Fingerprints] = defaultdict(Fingerprints)
        self._ciphertexts = ciphertexts
        self._queries: dict[str, list[_RecordedQuery]] = defaultdict(list)
        self._schemes: list[Scheme] = []
        self._key_owner: str | None = None
        """Who published a Paillier key with a base for its nonces."""
        self._nonces = Counter[tuple[str, Place]]()
        self._bad_nonces: dict[tuple[str, Place], Counter[str]] = defaultdict(Counter)

    @property
    def runs(self) -> int:
        """The number of queries. A protocol that has none counts as one run."""
        return max([1, *map(len, self._queries.values())])

    def count(self, event: Transfer | Worked, carried: bool) -> None:
        """Add a message's size, or some work, to the query that is under way."""
        queries = self._queries[event.party]
        if isinstance(event, Transfer) and event.kind == Query.__name__:
            queries.append(_RecordedQuery(event.frame, event.peer))
        if not queries or event.subprotocol in OUTSIDE_A_QUERY:
            return
        query = queries[-1]
        if isinstance(event, Worked):
            for operation, times in event.operations.items():
                query.totals[query.peer, work_place(event.subprotocol, event.party, operation)] += times
        elif carried:
            query.totals[event.receiver, Place(event.subprotocol, event.kind, "", "size")] += len(event.frame)

    def observe(self, event: Transfer | Opened) -> tuple[str, Series]:
        """Take in a message or an opened value. Return who saw it, and what they saw."""
        seen = Observations(self._schemes)
        party = event.party if isinstance(event, Opened) else event.receiver
        # A frame that was damaged on its way has nothing to show.
        with suppress(ValueError, PeerError, RecursionError):
            if isinstance(event, Opened):
                seen.add_plain(Place(event.subprotocol, OPENED, event.name, ""), event.values)
            else:
                kind, fields = event.message()
                message = Place(event.subprotocol, kind, "", "", event.sender)
                seen.add_fields(message, fields, self._ciphertexts.get(kind, {}))
                self._learn_key(event)
        series = seen.series()
        # The model's card, in the handshake, may repeat itself.
        self.fingerprints[party].add({} if event.subprotocol == "handshake" else series)
        self._count_nonces(party, series)
        return party, series

    def findings(self, alpha: float, *, complete: bool) -> Iterator[Finding]:
        """Run the checks. `complete` says whether the recording goes on to the end of the connection."""
        for party, fingerprints in self.fingerprints.items():
            for evidence in check_repeats([fingerprints], alpha / len(self.fingerprints)):
                yield party, evidence
        for (party, place), faults in self._bad_nonces.items():
            total = self._nonces[party, place]
            for fault, count in faults.items():
                chart = tally("ciphertexts", {"sound": total - count, "not sound": count})
                detail = f"{count:,} of {total:,} ciphertexts {fault}"
                yield party, Evidence(place, "nonces", detail, count / total, None, chart)
        for queries in self._queries.values():
            # A client may leave in the middle of its last query.
            last_is_whole = complete and queries and queries[-1].was_answered
            by_opening = defaultdict(list)
            for query in queries if last_is_whole else queries[:-1]:
                by_opening[query.opening].append(query)
            for alike in by_opening.values():
                yield from _uneven_totals(alike)

    def _count_nonces(self, party: str, series: Series) -> None:
        for place, values in series.items():
            key = party, place.with_aspect("nonce")
            if place.aspect.endswith("nonce"):
                self._nonces[key] += len(values)
                if missing := np.count_nonzero(values == 1):
                    self._bad_nonces[key]["have no nonce"] += int(missing)
            elif place.aspect == "Jacobi symbol" and place.sender == self._key_owner and values.any():
                self._bad_nonces[key]["have a nonce outside the group that the key names"] += int(
                    values.sum()
                )

    def _learn_key(self, event: Transfer) -> None:
        """If the message is a public key, keep it for reading the ciphertexts that follow."""
        if len(self._schemes) >= MOST_KEYS:
            return
        uncounted = Observer().counted
        if event.kind == PaillierPublicKey.__name__:
            paillier = decode(event.frame, PaillierPublicKey)
            n = int.from_bytes(paillier.n)
            if _is_modulus(n):
                self._schemes.append(Paillier(n, None, Entropy(), uncounted))
                self._key_owner = event.sender if paillier.nonce_base else None
        elif event.kind == DgkPublicKey.__name__:
            dgk = decode(event.frame, DgkPublicKey)
            n, g, h = map(int.from_bytes, (dgk.n, dgk.g, dgk.h))
            if _is_modulus(n):
                self._schemes.append(Dgk(n, g % n, h % n, Entropy(), uncounted))


class _Content:
    """Describes in a few words the values that were seen in one field."""

    def __init__(self) -> None:
        self._count = 0
        self._bits = 0
        self._first: list = []

    def add(self, values: np.ndarray, aspect: str) -> None:
        if aspect == "float":
            values = values.astype(np.int64).view(float)
        self._count += len(values)
        self._first += values[: SHOWN_CHARACTERS - len(self._first)].tolist()
        if values.dtype == object and len(values):
            self._bits = max(self._bits, abs(values).max().bit_length())

    def describe(self, aspect: str) -> str:
        if aspect == "byte":
            data = bytes(self._first)
            is_short = 0 < self._count <= SHOWN_CHARACTERS
            if is_short and data.isascii() and data.decode().isprintable():
                return repr(data.decode())
            return f"{self._count:,} bytes"
        if self._bits > 32:
            return f"{self._count:,} of up to {self._bits} bits"
        shown = ", ".join(map(str, self._first[:SHOWN_NUMBERS]))
        return shown if self._count <= SHOWN_NUMBERS else f"{shown}, … ({self._count:,} in all)"


def _is_modulus(n: int) -> bool:
    return TOY_KEY_BITS <= n.bit_length() <= MAX_KEY_BITS and n % 2 == 1


def _uneven_totals(queries: list[_RecordedQuery]) -> Iterator[Finding]:
    """Report sizes and work that vary. Under a built-in suite, they depend only on the number of inputs."""
    for party, place in dict.fromkeys(key for query in queries for key in query.totals):
        totals = [query.totals[party, place] for query in queries]
        if min(totals) < max(totals):
            check = "shape" if place.aspect == "size" else "work"
            detail = f"the {place.aspect} varies between queries, from {min(totals):,} to {max(totals):,}"
            share_unusual = 1 - max(Counter(totals).values()) / len(totals)
            chart = histogram(place.aspect, {"queries": totals})
            yield party, Evidence(place, check, detail, share_unusual, None, chart)


def _ciphertext_fields(kind: type[Message]) -> dict[str, dict[str, str]]:
    """Return the encrypted fields of this message type and of all its subclasses, by the type's name."""
    known = {kind.__name__: ciphertext_fields(kind)}
    for subclass in kind.__subclasses__():
        for name, fields in _ciphertext_fields(subclass).items():
            known[name] = known.get(name, {}) | fields
    return known
