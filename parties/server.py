"""The server: it holds the model, and learns only how many inputs it was asked about."""

from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, nullcontext

from .. import packing
from ..errors import LinkClosed, PeerError, UsageError
from ..protocol import conversation
from ..protocol.crypto.entropy import Entropy
from ..protocol.plan.plan import Plan
from ..protocol.suite import Suite, find_suite
from ..recognition.model import Model
from ..transport.host import Host, OneThreadHost
from ..transport.link import Link
from .actor import Actor
from .events import Sink

DEFAULT_SUITES = ("ot",)
"""What a server offers unless told otherwise. A client that cheats gains nothing under these."""


class Gate:
    """A gate decides when one connection may go on. This base class lets everything through."""

    def greeted(self, suite: Suite, hello: conversation.Hello) -> int:
        """Return how many inputs one query may carry, or raise `PeerError` to refuse the client."""
        return conversation.MAX_COUNT

    def idle(self) -> AbstractAsyncContextManager[None]:
        """Surround the wait for a query. Raise `LinkClosed` to hang up."""
        return nullcontext()

    def query(self, count: int) -> AbstractAsyncContextManager[None]:
        """Surround a query of `count` inputs. Raise `PeerError` to refuse it, or `LinkClosed` to hang up."""
        return nullcontext()


class Server:
    """A server answers queries about one model, over any link.

    It offers only `ot` unless `suites` names others, under which a client that cheats can copy the model.
    """

    def __init__(self, model: Model | Plan, *, suites: Iterable[Suite | str] = DEFAULT_SUITES) -> None:
        self.plan = model.plan if isinstance(model, Model) else model
        self._plan_record = self.plan.to_record()
        self.card = packing.pack(model.card) if isinstance(model, Model) else b""
        self.suites = {suite.name: suite for suite in map(find_suite, suites)}
        if not self.suites:
            raise UsageError("a server must offer at least one suite")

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
        own_host = OneThreadHost()
        try:
            actor = Actor("server", {"client": link}, entropy=entropy, host=host or own_host, sinks=sinks)
            actor.report_input("plan", self._plan_record)
            classification = await actor.run(
                conversation.admit(actor.party, self.suites, self.plan.spec, self.card, review=gate.greeted)
            )
            while True:
                try:
                    async with gate.idle():
                        count = await actor.run(conversation.await_query(classification))
                except LinkClosed:
                    return
                try:
                    async with gate.query(count):
                        await actor.run(classification.server(self.plan, count))
                except PeerError as error:
                    # The actor is still open only if it was the gate that refused.
                    await actor.close(str(error))
                    raise
        finally:
            own_host.close()
            await link.close()
