"""A server to cheat against. It runs a suite's own code, in this process, with no transport."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from ...errors import LinkClosed, PeerError
from ...protocol import conversation
from ...protocol.classification import Classification
from ...protocol.core.deviation import substitute
from ...protocol.core.machine import Machine, Outgoing
from ...protocol.core.party import Party, Role, Steps
from ...protocol.core.session import Part
from ...protocol.core.turns import play
from ...protocol.crypto.entropy import Entropy
from ...protocol.plan.plan import Plan
from ...protocol.suite import Suite
from ..leakage.keys import toy_keys

T = TypeVar("T")
Parts = Mapping[type[Part], type[Part]]


@dataclass
class Target:
    """The server that a cheat plays against. `server` and `frames` are those of the last connection."""

    suite: Suite
    entropy: Entropy
    server: Classification = field(init=False)
    frames: list[Outgoing] = field(init=False)

    def attack(
        self,
        plan: Plan,
        queries: Callable[[Classification], Steps[T]],
        parts: Parts | None = None,
        *,
        suite: Suite | None = None,
        deviate: Callable[[Role], Role] = lambda role: role,
    ) -> T:
        """Connect with these `parts` replaced, run `queries`, and return their result.

        The client asks for the server's suite, or for `suite`. A refusal is raised as a `PeerError`.
        """

        def client(party: Party) -> Steps[T]:
            keys = toy_keys()
            classification = yield from conversation.connect(party, [suite or self.suite], keys.bits, keys)
            return (yield from queries(classification))

        def server(party: Party) -> Steps[None]:
            self.server = yield from conversation.admit(party, {self.suite.name: self.suite}, plan.spec, b"")
            while True:
                yield from conversation.answer(self.server, plan)

        def keep(sender: str, frame: Outgoing) -> bytes:
            self.frames.append(frame)
            return frame.data

        self.frames = []
        roles = {"client": deviate(substitute(client, parts or {})), "server": server}
        machines: dict[str, Machine[Any]] = {}
        for name, role in roles.items():
            party = Party(name, self.entropy.split())
            machines[name] = Machine(party, role(party))
        results: dict[str, Any] = play(machines, keep, return_errors=True)
        if isinstance(results["server"], PeerError) and not isinstance(results["client"], GaveUp):
            raise results["server"]
        for result in results.values():
            if isinstance(result, Exception) and not isinstance(result, LinkClosed | GaveUp):
                raise result
        return cast(T, results["client"])


class GaveUp(Exception):
    """Raised by a cheat that has what it came for, and cannot finish the query."""
