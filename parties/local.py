"""A client with a server of its own on this machine. It opens no port."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from numpy.typing import ArrayLike

from .. import cores
from ..errors import DeadpanError
from ..protocol.core.keys import SAFE_KEY_BITS, Keys
from ..protocol.plan.plan import Plan
from ..protocol.plan.spec import Answer
from ..protocol.suite import SUITES, Suite, find_suite
from ..recognition.model import Model
from ..transport.link import Link, Network
from ..transport.memory import MemoryNetwork
from .client import Client
from .events import Sink
from .server import Server
from .server_process import ServerProcess
from .simulation import entropy_for


def local(
    model: Model | Plan,
    *,
    suite: Suite | str | None = None,
    key_bits: int | None = None,
    keys: Keys | None = None,
    network: Network | None = None,
    seed: int | None = None,
    sinks: Iterable[Sink] = (),
) -> Client:
    """Return a client whose server runs on this machine. Use it in a `with` or `async with` block.

    The suite is `ot` by default, or `paillier` if `keys` or `key_bits` is given. `network` simulates the
    link, `seed` makes a run repeat exactly, and `sinks` hear from both parties.
    """
    if suite is None:
        suite = "ot" if keys is None and key_bits is None else "paillier"
    return _LocalClient(model, find_suite(suite), key_bits, keys, network, seed, list(sinks))


class _LocalClient(Client):
    def __init__(
        self,
        model: Model | Plan,
        suite: Suite,
        key_bits: int | None,
        keys: Keys | None,
        network: Network | None,
        seed: int | None,
        sinks: list[Sink],
    ) -> None:
        self._server = Server(model, suites=[suite])
        suite.check(self._server.plan.spec)
        self._network, self._sinks = network or MemoryNetwork(), sinks
        self._server_entropy = entropy_for("server", seed)
        self._server_host = None if network is None else network.host("server")
        self._tasks: list[asyncio.Task[None]] = []
        self._process: ServerProcess | None = None
        super().__init__(
            self._dial,
            suite=suite,
            key_bits=key_bits,
            keys=keys,
            entropy=entropy_for("client", seed),
            host=None if network is None else network.host("client"),
            sinks=sinks,
        )
        # Paillier's arithmetic holds the interpreter's lock, so a second process doubles its speed. The
        # other suites, and toy keys, would be done before one had started.
        is_slow = suite.uses_paillier and self.key_bits >= SAFE_KEY_BITS
        is_built_in = SUITES.get(suite.name) is suite
        is_observed = network is not None or seed is not None or bool(sinks)
        self._wants_process = is_slow and is_built_in and not is_observed and cores.threads() > 1

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            self._stop_process()
            tasks, self._tasks = self._tasks, []
            await asyncio.gather(*tasks)

    async def _dial(self) -> Link:
        if self._wants_process:
            self._stop_process()
            self._process = ServerProcess(self._server)
            return await self._process.link()
        near, far = await self._network.connect("client", "server")
        self._tasks.append(asyncio.create_task(self._serve(far)))
        return near

    async def _serve(self, link: Link) -> None:
        # The client is told of such a failure, and reports it.
        with suppress(DeadpanError):
            await self._server.serve(
                link, entropy=self._server_entropy, host=self._server_host, sinks=self._sinks
            )

    def _stop_process(self) -> None:
        if self._process:
            self._process.stop()
            self._process = None


def answers(
    plan: Plan,
    vectors: Iterable[ArrayLike],
    *,
    suite: Suite | str | None,
    key_bits: int | None = None,
    keys: Keys | None = None,
) -> list[Answer]:
    """Return the plan's answers, asked in batches over one connection, or in the clear under `plain`."""
    if suite == "plain":
        return [plan.evaluate(vector) for vector in vectors]
    with local(plan, suite=suite, key_bits=key_bits, keys=keys) as client:
        results = client.ask_many(vectors)
    for result in results:
        if result.exception:
            raise result.exception
    return [result.answer for result in results]
