"""The server: it holds the model, and learns only that a query happened."""

from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, nullcontext

from .. import storage
from ..errors import LinkClosed, PeerError
from ..protocol import conversation
from ..protocol.crypto.entropy import Entropy
from ..protocol.plan.plan import Plan
from ..protocol.suite import SUITES, Suite, find_suite
from ..recognition.model import Model
from ..transport.host import Host
from ..transport.link import Link
from .actor import Actor
from .events import Sink


class Gate:
    """Stands around each wait and each query of a connection. This one lets everything through."""

    def idle(self) -> AbstractAsyncContextManager[None]:
        """Raises `LinkClosed` to hang up."""
        return nullcontext()

    def query(self, suite: str) -> AbstractAsyncContextManager[None]:
        """Raises `PeerError` to refuse."""
        return nullcontext()


class Server:
    def __init__(self, model: Model | Plan, *, suites: Iterable[Suite | str] = tuple(SUITES)) -> None:
        self.plan = model.plan if isinstance(model, Model) else model
        self.card = storage.pack(model.card) if isinstance(model, Model) else b""
        self.suites = {suite.name: suite for suite in map(find_suite, suites)}

    async def serve(
        self,
        link: Link,
        *,
        entropy: Entropy | None = None,
        host: Host | None = None,
        sinks: Iterable[Sink] = (),
        gate: Gate | None = None,
    ) -> None:
        """Answer one client until it hangs up."""
        gate = gate or Gate()
        try:
            actor = Actor("server", {"client": link}, entropy=entropy, host=host, sinks=sinks)
            actor.given("plan", self.plan)
            classification = await actor.run(
                conversation.admit(actor.party, self.suites, self.plan.spec, self.card)
            )
            while True:
                try:
                    async with gate.idle():
                        await actor.run(conversation.await_query(classification))
                except LinkClosed:
                    return
                try:
                    async with gate.query(classification.suite.name):
                        await actor.run(classification.server(self.plan))
                except PeerError as error:
                    await actor.close(str(error))
                    raise
        finally:
            await link.close()
