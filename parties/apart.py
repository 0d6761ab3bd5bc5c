"""A client here and its server in a second process, so that each has a core and an interpreter."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ..protocol.core.keys import Keys
from ..protocol.suite import Suite, find_suite
from ..recognition.model import Model
from .client import Client
from .service.dialling import connect
from .service.limits import Limits
from .service.serving import serve

NO_WAITING = Limits(queries_per_minute=1 << 30, drain_seconds=1)


@asynccontextmanager
async def apart(
    model: Model, *, suite: Suite | str, key_bits: int | None = None, keys: Keys | None = None
) -> AsyncIterator[Client]:
    """They talk over TLS on loopback, with a token that nobody else is shown."""
    find_suite(suite).check(model.plan.spec)
    async with (
        serve(model, suites=[suite], limits=NO_WAITING, workers=1) as service,
        connect(service.address, suite=suite, key_bits=key_bits, keys=keys) as client,
    ):
        yield client
