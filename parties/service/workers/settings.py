"""What the supervisor tells each worker when it starts."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from ...events import Sink
from ..access.identity import Identity
from ..access.origin import IpNetwork
from ..limits import Limits

Recorder = Callable[[], AbstractContextManager[Sink]]
"""A function that is called for each admitted connection, and gives the sink that records it."""


@dataclass(frozen=True, repr=False)
class Settings:
    """What a worker needs besides the model."""

    identity: Identity
    limits: Limits
    memory_bytes: int
    client_ca: bytes | None
    proxies: Sequence[IpNetwork]
    recorder: Recorder | None
