"""One party of a run whose other parties are in other processes."""

import math
import socket
import time
from collections.abc import Iterable, Mapping

from .. import storage
from ..errors import UsageError
from ..parties.actor import MeshActor
from ..parties.costs import Costs
from ..parties.events import Sink
from ..parties.simulation import Run, check_roles
from ..protocol.core.party import Role
from ..transport.endpoints import explain
from .identity import PartyIdentity
from .links import RosterMesh
from .roster import Roster, parse_address

WAIT_SECONDS = 60.0


async def run_party(
    roles: Mapping[str, Role],
    name: str,
    *,
    roster: Roster | storage.PathLike,
    identity: storage.PathLike,
    protocol: str = "",
    wait: float = WAIT_SECONDS,
    listen: str | socket.socket | None = None,
    sinks: Iterable[Sink] = (),
) -> Run:
    """Play the role `name`, while the other parties of the roster play theirs elsewhere.

    `roles` is what `simulate` takes. The result and the costs are this party's alone. A peer must give the
    same text as `protocol`, and must have started `wait` seconds after this party at the latest. The party
    listens at its address in the roster, unless `listen` gives another `HOST:PORT` or a listening socket.
    """
    check_roles(roles)
    if not 0 <= wait < math.inf:
        raise UsageError("the wait must be a number of seconds from 0 up")
    if not isinstance(roster, Roster):
        roster = Roster.load(roster)
    own_identity = PartyIdentity(identity)
    _check_roster(roles, name, roster, own_identity)
    costs = Costs()
    start = time.perf_counter()
    mesh = RosterMesh(name, roster, own_identity, protocol, wait)
    actor = MeshActor(mesh, sinks=[costs, *sinks])
    with _listener(name, roster, listen) as listener:
        await mesh.listen(listener)
        result = await actor.play(roles[name])
    return Run({name: result}, costs, time.perf_counter() - start)


def _check_roster(roles: Mapping[str, Role], name: str, roster: Roster, identity: PartyIdentity) -> None:
    if name not in roles:
        raise UsageError(f"there is no role for {name!r}; the roles are {', '.join(roles):.200}")
    if missing := roles.keys() - roster.parties.keys():
        raise UsageError(f"the {min(missing)} has a role, but is not in the roster")
    if idle := roster.parties.keys() - roles.keys():
        raise UsageError(f"the {min(idle)} is in the roster, but has no role")
    if identity.fingerprint != roster.parties[name].fingerprint:
        raise UsageError(f"the certificate in {identity.path} is not the {name}'s in the roster")


def _listener(name: str, roster: Roster, listen: str | socket.socket | None) -> socket.socket:
    if isinstance(listen, socket.socket):
        return listen
    host, port = parse_address(listen, "the address to listen at") if listen else roster.endpoint(name)
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        failure = f"the {name} cannot listen at {host} port {port}: {explain(error)}"
        raise UsageError(f"{failure}; --listen sets another address") from None
