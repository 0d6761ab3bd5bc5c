"""A client and a server together in this process."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any

from numpy.typing import ArrayLike

from ..errors import DeadpanError
from ..protocol.core.keys import Keys
from ..protocol.plan.plan import Plan
from ..protocol.plan.spec import Answer
from ..protocol.suite import Suite, find_suite
from ..recognition.model import Model
from ..transport.link import Link, Network
from ..transport.memory import MemoryNetwork
from .client import Client
from .events import Sink
from .server import Server
from .simulation import entropy_for


@asynccontextmanager
async def local(
    model: Model | Plan,
    *,
    suite: Suite | str = "paillier",
    key_bits: int | None = None,
    keys: Keys | None = None,
    network: Network | None = None,
    seed: int | None = None,
    sinks: Iterable[Sink] = (),
) -> AsyncIterator[Client]:
    """A connected client. `sinks` hear from both parties."""
    suite, network, sinks = find_suite(suite), network or MemoryNetwork(), list(sinks)
    server = Server(model, suites=[suite])
    suite.check(server.plan.spec)
    entropy, host, serving = entropy_for("server", seed), network.host("server"), []

    async def serve(link: Link) -> None:
        # The client is told of such a failure, and reports it.
        with suppress(DeadpanError):
            await server.serve(link, entropy=entropy, host=host, sinks=sinks)

    async def dial() -> Link:
        near, far = await network.connect("client", "server")
        serving.append(asyncio.create_task(serve(far)))
        return near

    client = Client(
        dial,
        suite=suite,
        key_bits=key_bits,
        keys=keys,
        entropy=entropy_for("client", seed),
        host=network.host("client"),
        sinks=sinks,
    )
    try:
        async with client:
            yield client
    finally:
        await asyncio.gather(*serving)


def answers(plan: Plan, vectors: Iterable[ArrayLike], *, suite: Suite | str, **keying: Any) -> list[Answer]:
    """Over one connection, with `key_bits` or `keys`; or in the clear under `plain`."""
    if suite == "plain":
        return [plan.evaluate(vector) for vector in vectors]

    async def ask_each() -> list[Answer]:
        async with local(plan, suite=suite, **keying) as client:
            return [(await client.ask(vector)).answer for vector in vectors]

    # On its own thread, so that it also works inside a notebook's running loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, ask_each()).result()
