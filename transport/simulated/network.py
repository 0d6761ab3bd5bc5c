"""The settings of a simulated network, and the hosts and links that it makes from them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Self
from weakref import WeakKeyDictionary

from ...errors import UsageError
from ..link import MeshLink, Network
from ..profiles import Fault, Profile, parse_bandwidth
from .hosts import InstantHost, ProcessorLocks, SimulatedHost
from .links import Pipe, SimulatedLink, Waits

OPENING_ROUND_TRIPS = 2
"""The round trips that an authenticated link takes to open: the TLS handshake, then the token."""


class SimulatedNetwork(Network):
    """A network on a virtual clock, which carries one run at a time.

    Every link has `profile`, which may be changed, but for those in `links`. A pair in `links` sets both
    directions, unless the reverse pair is there too. `parties` gives the bandwidth that all of a party's
    links share, each way: one for every party, or some by name. Without `compute`, work takes no time, so
    that a run's seconds repeat exactly. An `authenticated` link breaks at a frame that is altered or out
    of turn, as TLS does; any other hands it to the protocol.
    """

    def __init__(
        self,
        profile: Profile | str = "lan",
        *,
        links: Mapping[tuple[str, str], Profile | str] | None = None,
        parties: Mapping[str, float | str] | float | str = math.inf,
        compute: bool = True,
        faults: Iterable[Fault] = (),
        authenticated: bool = True,
        seed: int = 0,
    ) -> None:
        self.profile, self.authenticated, self._seed = Profile.parse(profile), authenticated, seed
        given = {ends: Profile.parse(setting) for ends, setting in (links or {}).items()}
        reverse = {(receiver, sender): setting for (sender, receiver), setting in given.items()}
        self._profiles = reverse | given
        if isinstance(parties, Mapping):
            self._bandwidths = {name: parse_bandwidth(setting) for name, setting in parties.items()}
            self._default_bandwidth = math.inf
        else:
            self._bandwidths = {}
            self._default_bandwidth = parse_bandwidth(parties)
        self._host_type = SimulatedHost if compute else InstantHost
        self.faults = list(faults)
        """The faults that have yet to strike."""
        self._waits: Waits = {}
        self._sent: Counter[str] = Counter()
        self._hosts: dict[str, SimulatedHost] = {}
        self._links: dict[frozenset[str], SimulatedLink] = {}
        self._processors: ProcessorLocks = WeakKeyDictionary()

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return a network whose links all have the profile that `text` describes."""
        return cls(text)

    def host(self, name: str) -> SimulatedHost:
        if name not in self._hosts:
            bandwidth = self._bandwidths.get(name, self._default_bandwidth)
            self._hosts[name] = self._host_type(name, self._processors, bandwidth)
        return self._hosts[name]

    async def connect(self, first: str, second: str) -> tuple[MeshLink, MeshLink]:
        ends = self._ends(first, second, self._waits)
        opened = max(host.clock for host in self._hosts.values())
        if self.authenticated:
            round_trips = [self._profile(*pair).round_trip for pair in ((first, second), (second, first))]
            opened += OPENING_ROUND_TRIPS * sum(round_trips) / 2
        for host in self._hosts.values():
            host.reach(opened)
        return ends

    async def join(self, first: str, second: str) -> tuple[MeshLink, MeshLink]:
        return self._ends(first, second, None)

    def _next_fault(self, sender: str) -> Fault | None:
        """Count one more message from the sender, and return the fault that strikes it, if any."""
        self._sent[sender] += 1
        for fault in self.faults:
            if (fault.sender, fault.message) == (sender, self._sent[sender]):
                self.faults.remove(fault)
                return fault
        return None

    def _ends(self, first: str, second: str, waits: Waits | None) -> tuple[MeshLink, MeshLink]:
        pair = frozenset((first, second))
        if pair in self._links and self._links[pair].open:
            raise UsageError(
                f"the {first} and the {second} are already joined; give each run its own network"
            )
        there, back = self._pipe(first, second), self._pipe(second, first)
        near, far = self._link(there, back, waits), self._link(back, there, waits)
        self._links[pair] = near
        return near, far

    def _link(self, outgoing: Pipe, incoming: Pipe, waits: Waits | None) -> SimulatedLink:
        next_fault = partial(self._next_fault, outgoing.sender.name)
        return SimulatedLink(outgoing, incoming, waits, next_fault, authenticated=self.authenticated)

    def _pipe(self, sender: str, receiver: str) -> Pipe:
        return Pipe(
            self.host(sender), partial(self._profile, sender, receiver), f"{self._seed}/{sender}/{receiver}"
        )

    def _profile(self, sender: str, receiver: str) -> Profile:
        return self._profiles.get((sender, receiver), self.profile)
