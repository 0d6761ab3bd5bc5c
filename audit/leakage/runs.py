"""Makes seeded runs of a pair's protocol, and notes what its observers see.

A run is one execution with one of the two secrets, which its label, 0 or 1, picks. A connection is a set-up
and the runs that share it. A block is a few connections in which an observer gets the same randomness. What
it could learn by combining a message with its own randomness then shows in the message alone.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...errors import UsageError
from ...parties.events import subprotocol_of
from ...protocol.core.machine import Machine, Outgoing
from ...protocol.core.messages import Refusal, is_built_in
from ...protocol.core.party import Observer, Party
from ...protocol.core.runner import first_cause
from ...protocol.core.turns import play
from ...protocol.crypto.ciphertexts import Scheme
from ...protocol.crypto.dgk import DgkHolder
from ...protocol.crypto.entropy import Seeded
from ...protocol.crypto.paillier import PaillierHolder
from ...protocol.crypto.randomness_pool import RandomnessPool
from ..records import pack_value
from .observations import OPENED, Observations, Place, Series
from .pair import Roles, SecretPair

RUNS_PER_CONNECTION = 16


def runs_per_connection(pair: SecretPair) -> int:
    """Return how many runs share one set-up."""
    return RUNS_PER_CONNECTION if pair.setup else 1


def runs_per_block(pair: SecretPair) -> int:
    """Return how many runs share the observers' randomness."""
    return max(16, 4 * runs_per_connection(pair))


def play_runs(
    pair: SecretPair, labels: Sequence[int], seed: str, *, without_nonces: bool = False
) -> list["Connection"]:
    """Make a run for each label, and return the connections that hold them.

    With `without_nonces`, an observer that holds a key encrypts with the nonce 1.
    """
    per_connection = runs_per_connection(pair)
    connections = []
    for start in range(0, len(labels), per_connection):
        connection = Connection(pair, seed, start, without_nonces=without_nonces)
        for label in labels[start : start + per_connection]:
            series, output = connection.run(label)
            connection.runs.append(series)
            connection.outputs.append(output)
        connections.append(connection)
    return connections


class _Arrival(NamedTuple):
    subprotocol: str
    sender: str
    frame: Outgoing


class Connection:
    """The parties of a pair, who keep their set-up from run to run, until one aborts.

    With `same_randomness`, the observers start each run with the randomness of the first.
    """

    def __init__(
        self,
        pair: SecretPair,
        seed: str,
        number: int,
        *,
        without_nonces: bool = False,
        same_randomness: bool = False,
    ) -> None:
        self._pair, self._seed, self._number = pair, seed, number
        self._without_nonces, self._same_randomness = without_nonces, same_randomness
        self._names = list(pair.roles(pair.secrets[0]))
        self._states: Mapping[str, Any] | None = None
        """What each party's role is called with. It is None before the set-up, and after an abort."""
        self._starts = 0
        self.setup: Series = {}
        self.runs: list[Series] = []
        self.outputs: list[bytes | None] = []
        self.schemes: list[Scheme] = []
        """The observers' keys."""
        self.customised = False
        """Whether an observer has been sent a message of no built-in suite."""
        self.failure: BaseException | None = None
        """The cause of the last run that aborted."""

    def run(self, label: int) -> tuple[Series, bytes | None]:
        """Return what the observers saw with that secret, and their results, or None if a party aborted."""
        if self._states is None or not self._pair.setup:
            self._start()
        assert self._states is not None
        if self._same_randomness:
            for name in self._pair.observers:
                self._parties[name].entropy = Seeded(f"{self._seed}/{name}/run")
        series, results = self._play(self._pair.roles(self._pair.secrets[label]), self._states)
        if results is None:
            self._states = None
            return series, None
        return series, pack_value([results[name] for name in self._pair.observers])

    def _start(self) -> None:
        """Make new parties, and run the set-up if the pair has one."""
        self.schemes, self._parties, self._witnesses = [], {}, {}
        for name in self._names:
            schemes = self.schemes if name in self._pair.observers else None
            self._witnesses[name] = _Witness(schemes, self._without_nonces)
            peers = [other for other in self._names if other != name]
            self._parties[name] = Party(name, self._entropy(name), self._witnesses[name], peers=peers)
        self._starts += 1
        self._states = self._parties
        if self._pair.setup:
            self.setup, self._states = self._play(self._pair.setup, self._parties)
            if self._states is None and self.failure:
                raise self.failure

    def _entropy(self, name: str) -> Seeded:
        """Return a party's randomness. An observer's is the same in each connection with this seed."""
        # After an abort, the same randomness again would look like reuse within the connection.
        is_restart = self._starts > 0
        if name in self._pair.observers and (self._same_randomness or not is_restart):
            return Seeded(f"{self._seed}/{name}")
        return Seeded(f"{self._seed}/{self._number}/{self._starts}/{name}")

    def _play(self, roles: Roles, states: Mapping[str, Any]) -> tuple[Series, dict[str, Any] | None]:
        """Return what the observers saw, and every party's result, or None if a party aborted."""
        observers = self._pair.observers
        seen = Observations(self.schemes)
        for name in observers:
            self._witnesses[name].watch(seen, self._receiver_label(name))
        arrivals: list[_Arrival] = []

        def tap(sender: str, frame: Outgoing) -> bytes:
            # A frame is noted as it is sent, because a party also sees a message that it never reads.
            if frame.peer in observers:
                arrivals.append(_Arrival(self._witnesses[sender].subprotocol, sender, frame))
            return frame.data

        machines = {name: Machine(self._parties[name], role(states[name])) for name, role in roles.items()}
        results = play(machines, tap, return_errors=True)
        self._add_arrivals(seen, arrivals)
        self._add_work(seen)

        errors = {name: result for name, result in results.items() if isinstance(result, Exception)}
        if not errors:
            return seen.series(), results
        self.failure = first_cause(errors.values())
        if isinstance(self.failure, UsageError):
            raise self.failure
        was_refused = any(arrival.frame.kind is Refusal for arrival in arrivals)
        if was_refused or any(name in errors for name in observers):
            culprit = next(name for name, error in errors.items() if error is self.failure)
            seen.add_abort(self._witnesses[culprit].where(self.failure), culprit)
        return seen.series(), None

    def _add_arrivals(self, seen: Observations, arrivals: list[_Arrival]) -> None:
        # Between two parties the sender goes without saying, and a built-in suite fixes the order.
        many_parties = len(self._names) > 2
        arrived = Counter[str]()
        for subprotocol, sender, frame in arrivals:
            if not is_built_in(frame.kind):
                self.customised = True
            position = arrived[frame.peer] if many_parties or self.customised else None
            sender_label = sender if many_parties else ""
            seen.add_frame(subprotocol, frame, sender_label, self._receiver_label(frame.peer), position)
            arrived[frame.peer] += 1

    def _add_work(self, seen: Observations) -> None:
        for name, witness in self._witnesses.items():
            if name not in self._pair.observers:
                for (subprotocol, operation), times in witness.work.items():
                    seen.add_work(subprotocol, name, operation, times)
            witness.work.clear()

    def _receiver_label(self, observer: str) -> str:
        """Return the name under which a place lists this observer. Only a coalition needs one."""
        return observer if len(self._pair.observers) > 1 else ""


class _Witness(Observer):
    """Watches one party. `schemes` is given only for an observer, and collects its keys."""

    def __init__(self, schemes: list[Scheme] | None, without_nonces: bool) -> None:
        self.subprotocol, self._schemes, self._without_nonces = "main", schemes, without_nonces
        self.work: dict[tuple[str, str], int] = defaultdict(int)
        self._seen: Observations | None = None
        self._name = ""
        self._error: BaseException | None = None
        self._error_subprotocol = ""

    def watch(self, seen: Observations, name: str) -> None:
        self._seen, self._name = seen, name

    def where(self, error: BaseException) -> str:
        """Return the subprotocol in which the error was raised."""
        return self._error_subprotocol if error is self._error else self.subprotocol

    def interrupted(self, error: Exception) -> None:
        # This is called for each phase that the error leaves, and the innermost comes first.
        if error is not self._error:
            self._error, self._error_subprotocol = error, self.subprotocol

    def entered(self, state: str) -> None:
        self.subprotocol = subprotocol_of(state)

    def counted(self, operation: str, times: int) -> None:
        self.work[self.subprotocol, operation] += times

    def opened(self, name: str, values: Any) -> None:
        if self._seen:
            self._seen.add_plain(Place(self.subprotocol, OPENED, name, "", receiver=self._name), values)

    def keyed(self, scheme: Scheme) -> None:
        if self._schemes is None:
            return
        holds = isinstance(scheme, PaillierHolder | DgkHolder)
        # In a coalition, one member may hold the key of which another has only the public part.
        same = [known for known in self._schemes if (known.name, known.n) == (scheme.name, scheme.n)]
        if holds or not same:
            for known in same:
                self._schemes.remove(known)
            self._schemes.append(scheme)
        if holds and self._without_nonces:
            scheme.randomisers = RandomnessPool(lambda count: [1] * count, step=1, guess=0, most=0)
