"""Reads the transcripts that the parties of one run each wrote as if they were one."""

import hashlib
import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from ..errors import UsageError
from ..parties.events import Event, Sent, Started, Transfer
from .transcript import Transcript


class _FirstMessage(NamedTuple):
    """The first message on a link, as one of its ends recorded it."""

    file: int
    time: float
    digest: bytes


class _Lag(NamedTuple):
    """The receiver's clock must be moved on by at least `seconds` more than the sender's."""

    sender_file: int
    receiver_file: int
    seconds: float


class Merged:
    """Several transcripts of one run, with clocks shifted so that no link's first message arrives early."""

    def __init__(self, transcripts: Sequence[Transcript]) -> None:
        self._transcripts = transcripts
        self.path = transcripts[0].path
        self.title = f"{self.path.name} and {len(transcripts) - 1} more"
        self._starts: list[Started] = []
        self._file_of_party: dict[str, int] = {}
        self._first_sent: dict[tuple[str, str], _FirstMessage] = {}
        self._first_received: dict[tuple[str, str], _FirstMessage] = {}
        for file, transcript in enumerate(transcripts):
            for event in transcript.read():
                if isinstance(event, Started):
                    self._note_start(file, event)
                elif isinstance(event, Transfer):
                    self._note_message(file, event)
        self._shifts = _least_shifts(len(transcripts), list(self._lags()))
        views = [transcript.view for transcript in transcripts if transcript.view is not None]
        self.view = " and ".join(views) if views else None
        self.secret = next((t.secret for t in transcripts if t.secret), None)
        self.failure = next((t.failure for t in transcripts if t.failure), None)
        self.damage = next((f"{t.damage}, in {t.path.name}" for t in transcripts if t.damage), None)

    def read(self) -> Iterator[Event]:
        """Yield every party's start, and then all the other events in order of time."""
        yield from self._starts
        streams = map(_shifted, self._transcripts, self._shifts)
        yield from heapq.merge(*streams, key=lambda event: event.time)

    def _note_start(self, file: int, event: Started) -> None:
        first_file = self._file_of_party.setdefault(event.party, file)
        if first_file != file:
            raise UsageError(
                f"{self._paths(first_file, file)} both record the {event.party}; give one a party"
            )
        self._starts.append(event)

    def _note_message(self, file: int, event: Transfer) -> None:
        firsts = self._first_sent if isinstance(event, Sent) else self._first_received
        link = event.sender, event.receiver
        if link not in firsts:
            firsts[link] = _FirstMessage(file, event.time, hashlib.sha256(event.frame).digest())

    def _lags(self) -> Iterator[_Lag]:
        for link, sent in self._first_sent.items():
            received = self._first_received.get(link)
            if received is None:
                continue
            if received.digest != sent.digest:
                raise UsageError(f"{self._paths(sent.file, received.file)} are not from the same run")
            yield _Lag(sent.file, received.file, sent.time - received.time)

    def _paths(self, first: int, second: int) -> str:
        return f"{self._transcripts[first].path} and {self._transcripts[second].path}"


def _shifted(transcript: Transcript, seconds: float) -> Iterator[Event]:
    for event in transcript.read():
        if not isinstance(event, Started):
            yield msgspec.structs.replace(event, time=event.time + seconds)


def _least_shifts(files: int, lags: list[_Lag]) -> list[float]:
    """Return the least shift of each file's clock that meets every lag, by Bellman and Ford's relaxation."""
    shifts = [0.0] * files
    for _ in range(files):
        before = shifts.copy()
        for sender, receiver, seconds in lags:
            shifts[receiver] = max(shifts[receiver], shifts[sender] + seconds)
        if shifts == before:
            break
    return shifts
