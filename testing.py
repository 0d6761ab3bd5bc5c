"""Checks for a protocol of your own, to call from plain tests. See also `deadpan.strategies`."""

import asyncio
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from numpy.testing import assert_equal
from numpy.typing import ArrayLike

from .audit.recording import Recording
from .audit.replay import replay
from .errors import DeadpanError
from .parties.events import Sent
from .parties.roles import client_role, server_role
from .parties.simulation import Run, simulate
from .protocol.core.deviation import rewrite, substitute
from .protocol.core.party import Role
from .protocol.plan.plan import Plan
from .protocol.suite import Suite, find_suite
from .transport.memory import MemoryNetwork
from .transport.profiles import FAULTS, Fault
from .transport.simulated import SimulatedNetwork

__all__ = [
    "assert_replays",
    "assert_survives_faults",
    "classification",
    "rewrite",
    "run",
    "substitute",
    "under_faults",
]

Roles = Mapping[str, Role]
"""A role for each party, by the party's name."""


def run(roles: Roles, *, seed: int = 0, **options: Any) -> Run:
    """Run `simulate`, with its `options`, and no `await`. The run is seeded, so that a failure repeats."""
    options.setdefault("network", MemoryNetwork(inline=True))
    return asyncio.run(simulate(roles, seed=seed, **options))


def classification(
    plan: Plan, vectors: Sequence[ArrayLike], *, suite: Suite | str = "paillier", key_bits: int = 512
) -> dict[str, Role]:
    """Return the built-in client and server as roles, with toy keys. The client's result is its answers."""
    suite = find_suite(suite)
    return {
        "client": partial(client_role, vectors=vectors, suite=suite, key_bits=key_bits),
        "server": partial(server_role, plan=plan, suites=[suite], queries=len(vectors)),
    }


def under_faults(
    roles: Roles, kinds: Iterable[str] = FAULTS, *, authenticated: bool = True
) -> Iterator[tuple[Fault, dict[str, Any]]]:
    """Yield each fault at each message in turn, with every party's result or `DeadpanError`.

    `kinds` names the faults to try, and `authenticated` is as for `SimulatedNetwork`.
    """
    events = []
    run(roles, sinks=[events.append])
    sent = Counter(event.party for event in events if isinstance(event, Sent))
    for kind in kinds:
        for sender, count in sent.items():
            for number in range(1, count + 1):
                fault = Fault(kind, sender, number)
                network = SimulatedNetwork(faults=[fault], authenticated=authenticated)
                yield fault, run(roles, network=network, return_errors=True).results


def assert_survives_faults(
    roles: Roles, kinds: Iterable[str] = FAULTS, *, authenticated: bool = True
) -> None:
    """Check that under any one fault, each party gets its usual result or a `DeadpanError`."""
    usual = run(roles).results
    for fault, results in under_faults(roles, kinds, authenticated=authenticated):
        for party, result in results.items():
            if not isinstance(result, DeadpanError):
                assert_equal(result, usual[party], f"{fault} gives the {party} a wrong result and no error")


def assert_replays(roles: Roles) -> None:
    """Check that each party's messages follow from its inputs, what it received and `party.entropy`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "view")
        for party, role in roles.items():
            with Recording(path, view=party) as recording:
                run(roles, sinks=[recording])
            difference = replay(path, role).difference
            if difference is not None:
                raise AssertionError(f"the {party}'s replay differs at {difference}")
