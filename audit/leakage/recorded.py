"""The checks that one recorded transcript allows, and what each party in it saw in the clear."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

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
from .checks.repeats import Tokens, repeats
from .findings import Evidence, histogram, tally
from .observations import OPENED, Observations, Place, Series, ciphertext_fields, work_place
from .report import FALSE_ALARM_RATE, Leak, Report, Seen, one_a_field

MOST_BYTES = 1 << 26
SHOWN = 6
OUTSIDE_A_QUERY = ("handshake", "setup", "precompute")


def audit_transcript(path: storage.PathLike) -> Report:
    """Run the checks that one transcript allows, and list what each party saw in the clear.

    A transcript with a view also has what that party opened, and its work.
    """
    transcript, wire, ciphertexts = Transcript(path), MessageFilter(), _ciphertext_fields(Message)
    connections: dict[int, _Connection] = defaultdict(lambda: _Connection(ciphertexts))
    seen: dict[tuple[str, Place], _Content] = defaultdict(_Content)
    notes, cut = [], False
    for offset, event in transcript.located():
        if cut := offset > MOST_BYTES:
            notes.append(f"Only the first {MOST_BYTES >> 20} MiB were examined.")
            break
        carried = wire.carried(event)
        if isinstance(event, Transfer | Worked):
            connections[event.connection].count(event, carried)
        if isinstance(event, Opened) or (isinstance(event, Transfer) and carried):
            party, series = connections[event.connection].read(event)
            for place, values in series.items():
                if place.aspect in ("value", "byte", "float"):
                    seen[party, place._replace(sender="")].add(
                        values.astype(np.int64).view(float) if place.aspect == "float" else values
                    )
    if not any(connection.tokens for connection in connections.values()):
        raise UsageError(f"{path} holds no message, which is too little to conclude anything")
    if transcript.damage:
        notes.append(f"The transcript {transcript.damage}.")
    if not transcript.view:
        notes.append("It holds no view, so what the parties decrypted is not listed.")

    whole = not (cut or transcript.damage or transcript.failure)
    leaks = [
        Leak.of(party, "", evidence)
        for connection in connections.values()
        for party, evidence in connection.examine(FALSE_ALARM_RATE / len(connections), whole)
    ]
    return Report(
        subject=transcript.path.name,
        leaks=one_a_field(leaks),
        seen=[Seen(party, *place[:3], content.describe(place)) for (party, place), content in seen.items()],
        runs=sum(max([1, *map(len, c.queries.values())]) for c in connections.values()),
        false_alarm_rate=FALSE_ALARM_RATE,
        notes=notes,
        secret=transcript.secret is not None,
    )


class _Connection:
    def __init__(self, ciphertexts: dict[str, dict[str, str]]) -> None:
        self.tokens: dict[str, Tokens] = defaultdict(Tokens)
        self.queries: dict[str, list[Counter[tuple[str, Place]]]] = defaultdict(list)
        self._batches: dict[str, list[bytes]] = defaultdict(list)
        """The frame that began each query, which says how many inputs it has."""
        self._ciphertexts, self._peers = ciphertexts, {}
        self._schemes: list[Scheme] = []
        self._owner: str | None = None
        """Who published a Paillier key with a base for its nonces."""
        self._nonces: dict[tuple[str, Place], Counter[str]] = defaultdict(Counter)

    def count(self, event: Transfer | Worked, carried: bool) -> None:
        """Every query of one of deadpan's suites with as many inputs has the same sizes and work."""
        queries = self.queries[event.party]
        if isinstance(event, Transfer) and event.kind == Query.__name__:
            queries.append(Counter())
            self._batches[event.party].append(event.frame)
            self._peers[event.party] = event.peer
        if not queries or event.subprotocol in OUTSIDE_A_QUERY:
            return
        if isinstance(event, Worked):
            for operation, times in event.operations.items():
                queries[-1][
                    self._peers[event.party], work_place(event.subprotocol, event.party, operation)
                ] += times
        elif carried:
            queries[-1][event.receiver, Place(event.subprotocol, event.kind, "", "size")] += len(event.frame)

    def read(self, event: Transfer | Opened) -> tuple[str, Series]:
        """Who saw it, and what they saw."""
        view = Observations(self._schemes)
        party = event.party if isinstance(event, Opened) else event.receiver
        # A frame that was damaged on its way has nothing to show.
        with suppress(ValueError, PeerError, RecursionError):
            if isinstance(event, Opened):
                view.clear(Place(event.subprotocol, OPENED, event.name, ""), event.values)
            else:
                kind, fields = event.message()
                view.received(
                    Place(event.subprotocol, kind, "", "", event.sender),
                    fields,
                    self._ciphertexts.get(kind, {}),
                )
                self._learn_key(event)
        series = view.series()
        # The model's card may repeat itself.
        self.tokens[party].add({} if event.subprotocol == "handshake" else series)
        for place, values in series.items():
            faults = self._nonces[party, place._replace(aspect="nonce")]
            if place.aspect.endswith("nonce"):
                faults.update({"all": len(values), "have no nonce": int((values == 1).sum())})
            elif (
                place.aspect == "Jacobi symbol"
                and isinstance(event, Transfer)
                and event.sender == self._owner
            ):
                faults["have a nonce outside the group that the key names"] += int(values.sum())
        return party, series

    def examine(self, alpha: float, whole: bool) -> Iterator[tuple[str, Evidence]]:
        for party, tokens in self.tokens.items():
            yield from ((party, evidence) for evidence in repeats([tokens], alpha / len(self.tokens)))
        for (party, place), faults in self._nonces.items():
            total = faults.pop("all", 0)
            for fault, count in (+faults).items():
                chart = tally("ciphertexts", {"sound": total - count, "not sound": count})
                detail = f"{count:,} of {total:,} ciphertexts {fault}"
                yield party, Evidence(place, "nonces", detail, count / total, None, chart)
        for party, queries in self.queries.items():
            # A client may leave in the middle of its last query.
            answered = queries and any(place.subprotocol == "answer" for _, place in queries[-1])
            alike = defaultdict(list)
            for batch, query in zip(
                self._batches[party], queries if whole and answered else queries[:-1], strict=False
            ):
                alike[batch].append(query)
            for some in alike.values():
                yield from _uneven(some)

    def _learn_key(self, event: Transfer) -> None:
        for kind in (PaillierPublicKey, DgkPublicKey):
            if event.kind == kind.__name__ and len(self._schemes) < 4:
                key = decode(event.frame, kind)
                n, unwatched = int.from_bytes(key.n), Observer().counted
                if not (TOY_KEY_BITS <= n.bit_length() <= MAX_KEY_BITS and n % 2):
                    return
                if isinstance(key, PaillierPublicKey):
                    self._schemes.append(Paillier(n, None, Entropy(), unwatched))
                    self._owner = event.sender if key.nonce_base else None
                elif isinstance(key, DgkPublicKey):
                    g, h = (int.from_bytes(x) % n for x in (key.g, key.h))
                    self._schemes.append(Dgk(n, g, h, Entropy(), unwatched))


class _Content:
    def __init__(self) -> None:
        self._count, self._width, self._first = 0, 0, []

    def add(self, values: np.ndarray) -> None:
        self._count += len(values)
        self._first += values[: 4 * SHOWN - len(self._first)].tolist()
        if values.dtype == object and len(values):
            self._width = max(self._width, abs(values).max().bit_length())

    def describe(self, place: Place) -> str:
        if place.aspect == "byte":
            data = bytes(self._first)
            is_text = 0 < self._count == len(data) and data.isascii() and data.decode().isprintable()
            return repr(data.decode()) if is_text else f"{self._count:,} bytes"
        if self._width > 32:
            return f"{self._count:,} of up to {self._width} bits"
        shown = ", ".join(map(str, self._first[:SHOWN]))
        return shown if self._count <= SHOWN else f"{shown}, … ({self._count:,} in all)"


def _uneven(queries: list[Counter[tuple[str, Place]]]) -> Iterator[tuple[str, Evidence]]:
    for party, place in dict.fromkeys(key for query in queries for key in query):
        totals = [query[party, place] for query in queries]
        if min(totals) < max(totals):
            check = "shape" if place.aspect == "size" else "work"
            detail = f"the {place.aspect} varies between queries, from {min(totals):,} to {max(totals):,}"
            unusual = 1 - max(Counter(totals).values()) / len(totals)
            yield (
                party,
                Evidence(place, check, detail, unusual, None, histogram(place.aspect, {"queries": totals})),
            )


def _ciphertext_fields(kind: type[Message]) -> dict[str, dict[str, str]]:
    """By name, for every message type that this process knows."""
    known = {kind.__name__: ciphertext_fields(kind)}
    for subclass in kind.__subclasses__():
        for name, fields in _ciphertext_fields(subclass).items():
            known[name] = known.get(name, {}) | fields
    return known
