"""Seeded runs of a pair's protocol, watched from its observers.

An observer gets the same randomness in every connection of a block. What it could learn by combining a
message with its own randomness then shows in the message alone.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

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

RUNS_A_CONNECTION = 16


def runs_a_connection(pair: SecretPair) -> int:
    """Return how many runs share one set-up."""
    return RUNS_A_CONNECTION if pair.setup else 1


def runs_a_block(pair: SecretPair) -> int:
    """Return how many runs share the observers' randomness."""
    return max(16, 4 * runs_a_connection(pair))


def connections(
    pair: SecretPair, labels: Sequence[int], seed: str, *, bare: bool = False
) -> list["Connection"]:
    """Make a run with secret 0 or 1 for each label. With `bare`, an observer encrypts with no nonce."""
    each, played = runs_a_connection(pair), []
    for start in range(0, len(labels), each):
        played.append(connection := Connection(pair, seed, start, bare=bare))
        for label in labels[start : start + each]:
            series, output = connection.run(label)
            connection.runs.append(series)
            connection.outputs.append(output)
    return played


class Connection:
    """The parties of a pair, who keep their set-up from run to run, until one aborts.

    With `same_randomness`, the observers start each run with the randomness of the first.
    """

    def __init__(
        self, pair: SecretPair, seed: str, number: int, *, bare: bool = False, same_randomness: bool = False
    ) -> None:
        self._pair, self._seed, self._number = pair, seed, number
        self._bare, self._same_randomness = bare, same_randomness
        self._names = list(pair.roles(pair.secrets[0]))
        self._states: Mapping[str, Any] | None = None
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
        self.schemes, self._parties, self._witnesses = [], {}, {}
        for name in self._names:
            observes = name in self._pair.observers
            repeats = observes and (self._same_randomness or not self._starts)
            seed = f"{self._seed}/{name}" if repeats else f"{self._seed}/{self._number}/{self._starts}/{name}"
            witness = self._witnesses[name] = _Witness(self.schemes if observes else None, self._bare)
            peers = [other for other in self._names if other != name]
            self._parties[name] = Party(name, Seeded(seed), witness, peers=peers)
        self._starts += 1
        self._states = self._parties
        if self._pair.setup:
            self.setup, self._states = self._play(self._pair.setup, self._parties)
            if self._states is None and self.failure:
                raise self.failure

    def _play(self, roles: Roles, states: Mapping[str, Any]) -> tuple[Series, dict[str, Any] | None]:
        observers, many = self._pair.observers, len(self._names) > 2
        # With one observer, or one other party, it goes without saying who received or sent a message.
        receivers = {name: name if len(observers) > 1 else "" for name in observers}
        seen, arrivals = Observations(self.schemes), []
        for name in observers:
            self._witnesses[name].watch(seen, receivers[name])

        def tap(sender: str, frame: Outgoing) -> bytes:
            # Taken as it is sent, because a party also sees a message that it never reads.
            if frame.peer in observers:
                arrivals.append((self._witnesses[sender].subprotocol, sender, frame))
            return frame.data

        machines = {name: Machine(self._parties[name], role(states[name])) for name, role in roles.items()}
        results = play(machines, tap, return_errors=True)
        positions = Counter[str]()
        for subprotocol, sender, frame in arrivals:
            self.customised |= not is_built_in(frame.kind)
            channel = sender if many else "", receivers[frame.peer]
            seen.arrived(
                subprotocol, frame, channel, positions[frame.peer] if many or self.customised else None
            )
            positions[frame.peer] += 1
        for name, witness in self._witnesses.items():
            if name not in observers:
                for (subprotocol, operation), times in witness.work.items():
                    seen.worked(subprotocol, name, operation, times)
            witness.work.clear()

        errors = {name: result for name, result in results.items() if isinstance(result, Exception)}
        if not errors:
            return seen.series(), results
        self.failure = first_cause(errors.values())
        if isinstance(self.failure, UsageError):
            raise self.failure
        if errors.keys() & observers or any(frame.kind is Refusal for _, _, frame in arrivals):
            culprit = next(name for name, error in errors.items() if error is self.failure)
            seen.aborted(self._witnesses[culprit].where(self.failure), culprit)
        return seen.series(), None


class _Witness(Observer):
    """Watches one party. `schemes` is given only for an observer, and collects its keys."""

    def __init__(self, schemes: list[Scheme] | None, bare: bool) -> None:
        self.subprotocol, self._schemes, self._bare = "main", schemes, bare
        self.work: dict[tuple[str, str], int] = defaultdict(int)
        self._seen: Observations | None = None
        self._name = ""
        self._interruption: tuple[BaseException, str] | None = None

    def watch(self, seen: Observations, name: str) -> None:
        self._seen, self._name = seen, name

    def where(self, error: BaseException) -> str:
        """Return the subprotocol in which the error was raised."""
        return (
            self._interruption[1]
            if self._interruption and self._interruption[0] is error
            else self.subprotocol
        )

    def interrupted(self, error: Exception) -> None:
        self._interruption = error, self.where(error)

    def entered(self, state: str) -> None:
        self.subprotocol = subprotocol_of(state)

    def counted(self, operation: str, times: int) -> None:
        self.work[self.subprotocol, operation] += times

    def opened(self, name: str, values: Any) -> None:
        if self._seen:
            self._seen.clear(Place(self.subprotocol, OPENED, name, "", receiver=self._name), values)

    def keyed(self, scheme: Scheme) -> None:
        if self._schemes is None:
            return
        holds = isinstance(scheme, PaillierHolder | DgkHolder)
        # In a coalition, one member may hold the key of which another has only the public part.
        same = [known for known in self._schemes if (known.name, known.n) == (scheme.name, scheme.n)]
        if holds or not same:
            self._schemes[:] = [*(known for known in self._schemes if known not in same), scheme]
        if holds and self._bare:
            scheme.randomisers = RandomnessPool(lambda count: [1] * count, step=1, guess=0, most=0)
