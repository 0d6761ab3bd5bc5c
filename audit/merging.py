"""The transcripts that the parties of one run each wrote, read as one."""

import hashlib
import heapq
from collections.abc import Iterator, Sequence
from itertools import chain

import msgspec

from ..errors import UsageError
from ..parties.events import Event, Received, Sent, Started, Transfer
from .transcript import Transcript


class Merged:
    """Each file has its own clock. They are set so that no message arrives before it is sent."""

    def __init__(self, transcripts: Sequence[Transcript]) -> None:
        self._transcripts, self.path = transcripts, transcripts[0].path
        self.title = f"{self.path.name} and {len(transcripts) - 1} more"
        self._starts: list[Event] = []
        self._files: dict[str, int] = {}
        self._firsts: dict[tuple[type, str, str], tuple[float, bytes]] = {}
        """The time and the hash of each link's first message, as sent and as received."""
        for number, transcript in enumerate(transcripts):
            for _, event in transcript.located():
                self._index(number, event)
        self._shifts = _shifts(len(transcripts), self._lags())
        views = [transcript.view for transcript in transcripts if transcript.view is not None]
        self.view = " and ".join(views) or None
        self.secret = next((t.secret for t in transcripts if t.secret), None)
        self.failure = next((t.failure for t in transcripts if t.failure), None)
        self.damage = next((f"{t.damage}, in {t.path.name}" for t in transcripts if t.damage), None)

    def located(self) -> Iterator[tuple[int, Event]]:
        """Yield every event in order of time, after the number of its file. Every party starts first."""
        later = heapq.merge(*map(self._shifted, range(len(self._transcripts))), key=lambda pair: pair[1].time)
        return chain(((self._files[event.party], event) for event in self._starts), later)

    def _shifted(self, number: int) -> Iterator[tuple[int, Event]]:
        for _, event in self._transcripts[number].located():
            if not isinstance(event, Started):
                yield number, msgspec.structs.replace(event, time=event.time + self._shifts[number])

    def _index(self, number: int, event: Event) -> None:
        if isinstance(event, Started):
            if (other := self._files.setdefault(event.party, number)) != number:
                raise UsageError(
                    f"{self._both(other, number)} both record the {event.party}; give one a party"
                )
            self._starts.append(event)
        elif (
            isinstance(event, Transfer)
            and (key := (type(event), event.sender, event.receiver)) not in self._firsts
        ):
            self._firsts[key] = event.time, hashlib.sha256(event.frame).digest()

    def _lags(self) -> list[tuple[int, int, float]]:
        """For each link: the sender's file, the receiver's, and how far the latter's clock must move on."""
        lags = []
        for (direction, sender, receiver), (sent_at, digest) in self._firsts.items():
            received = self._firsts.get((Received, sender, receiver))
            if direction is Sent and received and {sender, receiver} <= self._files.keys():
                files = self._files[sender], self._files[receiver]
                if received[1] != digest:
                    raise UsageError(f"{self._both(*files)} are not from the same run")
                lags.append((*files, sent_at - received[0]))
        return lags

    def _both(self, first: int, second: int) -> str:
        return f"{self._transcripts[first].path} and {self._transcripts[second].path}"


def _shifts(count: int, lags: list[tuple[int, int, float]]) -> list[float]:
    """Return the least shifts that meet every lag, by Bellman and Ford's relaxation."""
    shifts = [0.0] * count
    for _ in range(count):
        late = [(s, r, lag) for s, r, lag in lags if shifts[r] < shifts[s] + lag]
        if not late:
            break
        for sender, receiver, lag in late:
            shifts[receiver] = max(shifts[receiver], shifts[sender] + lag)
    return shifts
