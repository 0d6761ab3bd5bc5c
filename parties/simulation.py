"""Any number of parties in one process."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import DeadpanError, UsageError
from ..protocol.core.party import Role
from ..protocol.core.runner import first_cause
from ..protocol.crypto.entropy import Entropy, Seeded
from ..transport.link import Network
from ..transport.local_mesh import MeshGroup
from ..transport.memory import MemoryNetwork
from .actor import MeshActor
from .costs import Costs
from .events import Sink


@dataclass(frozen=True, repr=False)
class Run:
    """The results and the costs of one run of some roles."""

    results: dict[str, Any]
    """What each party's role returned, by name."""
    costs: Costs
    seconds: float
    """The time from start to end, on the virtual clock if the network is simulated."""


def entropy_for(name: str, seed: int | None) -> Entropy:
    """Return the party's source of randomness: the system's, or one that follows from the seed."""
    return Entropy() if seed is None else Seeded(f"{seed}/{name}")


def check_roles(roles: Mapping[str, Role]) -> None:
    """Raise `UsageError` unless this maps at least one name to a function."""
    if not isinstance(roles, Mapping) or not roles:
        raise UsageError("a run needs at least one role, in a mapping from each party's name to its role")
    for name, role in roles.items():
        if not isinstance(name, str) or not callable(role):
            raise UsageError(f"{name!r} must be text, and its role a function that takes the party")


async def simulate(
    roles: Mapping[str, Role],
    *,
    network: Network | None = None,
    seed: int | None = None,
    sinks: Iterable[Sink] = (),
    return_errors: bool = False,
) -> Run:
    """Run each role as a party of its own. A link between two of them opens when it is first used.

    The error that set off a failure is raised, unless `return_errors` makes each party's its result.
    """
    check_roles(roles)
    meshes = MeshGroup(roles, network or MemoryNetwork()).meshes.values()
    costs = Costs()
    sinks = [costs, *sinks]
    start = max(mesh.host.now() for mesh in meshes)
    for mesh in meshes:
        mesh.host.reach(start)
    actors = [MeshActor(mesh, entropy=entropy_for(mesh.name, seed), sinks=sinks) for mesh in meshes]
    plays = (actor.play(roles[actor.party.name]) for actor in actors)
    results = await asyncio.gather(*plays, return_exceptions=True)
    raise_first_cause(results, return_errors=return_errors)
    seconds = max(mesh.host.now() for mesh in meshes) - start
    return Run(dict(zip(roles, results, strict=True)), costs, seconds)


def raise_first_cause(outcomes: Iterable[object], *, return_errors: bool) -> None:
    """Raise the error that set off any others among the outcomes. `return_errors` spares deadpan's own."""
    failures = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
    if return_errors:
        failures = [failure for failure in failures if not isinstance(failure, DeadpanError)]
    if failures:
        raise first_cause(failures)
