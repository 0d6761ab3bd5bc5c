"""Seeded runs of a pair's protocol, watched from one party.

The observer gets the same randomness in every connection of a block. What it could learn by combining a
message with its own randomness then shows in the message alone.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import Deadlock, UsageError
from ...parties.events import subprotocol_of
from ...protocol.core.machine import Machine, Outgoing
from ...protocol.core.party import Observer, Party, Steps
from ...protocol.core.turns import play
from ...protocol.crypto.ciphertexts import Scheme
from ...protocol.crypto.dgk import DgkHolder
from ...protocol.crypto.entropy import Seeded
from ...protocol.crypto.paillier import PaillierHolder
from ...protocol.crypto.randomness_pool import RandomnessPool
from ..records import pack_value
from .pair import SecretPair
from .view import OPENED, Series, View

RUNS_A_CONNECTION = 16


@dataclass
class Connection:
    setup: Series
    runs: list[Series]
    outputs: list[bytes]
    schemes: list[Scheme]
    """The observer's."""


def runs_a_connection(pair: SecretPair) -> int:
    return RUNS_A_CONNECTION if pair.setup else 1


def runs_a_block(pair: SecretPair) -> int:
    return max(16, 4 * runs_a_connection(pair))


def connections(
    pair: SecretPair, labels: Sequence[int], seed: str, *, bare: bool = False
) -> list[Connection]:
    """A run with secret 0 or 1 for each label. With `bare`, the observer encrypts with no nonce."""
    each = runs_a_connection(pair)
    return [
        _connection(pair, labels[start : start + each], seed, start, bare)
        for start in range(0, len(labels), each)
    ]


def _connection(pair: SecretPair, labels: Sequence[int], seed: str, number: int, bare: bool) -> Connection:
    witnesses = {name: _Witness(bare and name == pair.observer) for name in pair.roles(pair.secrets[0])}
    parties = {
        name: Party(name, Seeded(seed if name == pair.observer else f"{seed}/{number}/{name}"), witness)
        for name, witness in witnesses.items()
    }
    table = _Table(parties, witnesses, pair.observer)
    states, setup = parties, {}
    if pair.setup:
        states, setup = table.play({name: role(parties[name]) for name, role in pair.setup.items()})
    connection = Connection(setup, [], [], witnesses[pair.observer].schemes)
    for label in labels:
        roles = pair.roles(pair.secrets[label])
        results, series = table.play({name: role(states[name]) for name, role in roles.items()})
        connection.runs.append(series)
        connection.outputs.append(pack_value(results[pair.observer]))
    return connection


class _Witness(Observer):
    def __init__(self, bare: bool) -> None:
        self.subprotocol, self._bare = "main", bare
        self.schemes: list[Scheme] = []
        self.view: View | None = None
        self.work: dict[tuple[str, str], int] = defaultdict(int)

    def entered(self, state: str) -> None:
        self.subprotocol = subprotocol_of(state)

    def counted(self, operation: str, times: int) -> None:
        self.work[self.subprotocol, operation] += times

    def opened(self, name: str, values: Any) -> None:
        if self.view:
            self.view.clear(self.subprotocol, OPENED, name, values)

    def keyed(self, scheme: Scheme) -> None:
        self.schemes.append(scheme)
        if self._bare and isinstance(scheme, PaillierHolder | DgkHolder):
            scheme.randomisers = RandomnessPool(lambda count: [1] * count, step=1, guess=0, most=0)


class _Table:
    """The parties of one connection take turns, with no event loop, and pass each other real frames."""

    def __init__(self, parties: dict[str, Party], witnesses: dict[str, _Witness], observer: str) -> None:
        self._parties, self._witnesses, self._observer = parties, witnesses, observer

    def play(self, steps: dict[str, Steps[Any]]) -> tuple[dict[str, Any], Series]:
        own = self._witnesses[self._observer]
        own.view = view = View(own.schemes)
        machines = {name: Machine(self._parties[name], role) for name, role in steps.items()}
        arrivals = []

        def tap(sender: str, frame: Outgoing) -> bytes:
            # Taken as it is sent, because a party also sees a message that it never reads.
            if frame.peer == self._observer:
                arrivals.append((self._witnesses[sender].subprotocol, frame))
            return frame.data

        try:
            results = play(machines, tap)
        except Deadlock as error:
            raise UsageError(str(error)) from None
        for subprotocol, frame in arrivals:
            view.arrived(subprotocol, frame)
        for name, witness in self._witnesses.items():
            for (subprotocol, operation), times in witness.work.items():
                if witness is not own:
                    view.worked(subprotocol, name, operation, times)
            witness.work.clear()
        return results, view.series()
