"""Any number of parties in one process."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from ..errors import DeadpanError, LinkError, Refused, UsageError
from ..protocol.core.party import Role
from ..protocol.crypto.entropy import Entropy, Seeded
from ..transport.link import Link, Network
from ..transport.memory import MemoryNetwork
from .actor import Actor
from .costs import Costs
from .events import Sink


@dataclass(frozen=True, repr=False)
class Run:
    results: dict[str, Any]
    costs: Costs
    seconds: float
    """From start to end, on the virtual clock if the network is simulated."""


def entropy_for(name: str, seed: int | None) -> Entropy:
    return Entropy() if seed is None else Seeded(f"{seed}/{name}")


async def simulate(
    roles: Mapping[str, Role],
    *,
    network: Network | None = None,
    seed: int | None = None,
    sinks: Iterable[Sink] = (),
    return_errors: bool = False,
) -> Run:
    """Run each role as its own actor, with a link between every two.

    The error that set off a failure is raised, unless `return_errors` makes each party's its result.
    """
    if not roles:
        raise UsageError("a simulation needs at least one role")
    network, costs = network or MemoryNetwork(), Costs()
    links: dict[str, dict[str, Link]] = {name: {} for name in roles}
    try:
        for first, second in combinations(roles, 2):
            links[first][second], links[second][first] = await network.connect(first, second)
        sinks = [costs, *sinks]
        actors = [
            Actor(name, links[name], entropy=entropy_for(name, seed), host=network.host(name), sinks=sinks)
            for name in roles
        ]
        start = max(actor.host.now() for actor in actors)
        plays = (_play(actor, roles[actor.party.name]) for actor in actors)
        results = await asyncio.gather(*plays, return_exceptions=True)
    finally:
        await asyncio.gather(*(link.close() for ends in links.values() for link in ends.values()))
    returned = DeadpanError if return_errors else ()
    if failures := [r for r in results if isinstance(r, BaseException) and not isinstance(r, returned)]:
        raise min(failures, key=_consequence)
    seconds = max(actor.host.now() for actor in actors) - start
    return Run(dict(zip(roles, results, strict=True)), costs, seconds)


async def _play(actor: Actor, role: Role) -> Any:
    """A party that is done hangs up, so that a peer who expects more gets an error and not a wait."""
    try:
        return await actor.run(role(actor.party))
    finally:
        await actor.close()


def _consequence(error: BaseException) -> int:
    """One party's failure breaks the others' links, so a link's error is the least likely cause."""
    return (
        isinstance(error, DeadpanError)
        + isinstance(error, Refused)
        + 2 * isinstance(error, LinkError)
        + str(error).endswith(" was closed")
    )
