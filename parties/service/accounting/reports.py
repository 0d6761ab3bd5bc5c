"""What a worker tells the ledger. Each report is answered with a verdict.

`connection` is a number that the worker gave to one of its connections.
"""

from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct

MAX_REPORT_BYTES = 1 << 16

Outcome = Literal["finished", "abandoned", "refused", "cheated", "broken", "failed"]


class Entered(Struct, tag=True):
    """A client asks to be admitted."""

    connection: int
    origin: str
    """Its IP address, or its certificate."""
    token_digest: str


class Asked(Struct, tag=True):
    """A client asks to begin a query. The verdict comes when the rate and the memory budget allow it."""

    connection: int
    count: int = 1
    """The number of inputs."""
    memory: int = 0
    """The bytes that the query needs."""
    connection_bytes: int | None = None
    """The bytes that the connection keeps between queries, now that its suite is known."""


class Answered(Struct, tag=True):
    """A query has ended well."""

    connection: int
    suite: str
    count: int
    seconds: float
    resident: int
    """The bytes of memory that the worker holds now."""


class Left(Struct, tag=True):
    """A connection has ended. There is one of these for every connection, admitted or not."""

    connection: int
    origin: str = "unknown"
    outcome: Outcome = "finished"
    reason: str = ""
    bytes_sent: int = 0
    bytes_received: int = 0


class Heartbeat(Struct, tag=True):
    """A worker process sends this every second, and whenever one of its first two fields changes."""

    available: bool
    """Whether it takes new connections."""
    generation: int
    """How many times the model had been swapped when the one that it serves was loaded."""
    resident: int


class Verdict(Struct):
    """The ledger's answer, which is a yes unless it has a `refusal`."""

    refusal: str = ""
    denied: bool = False
    """Whether the refusal is for a token that is wrong or revoked."""
    cores: int | None = None
    """The worker's share of the cores for a query."""


Report = Entered | Asked | Answered | Left | Heartbeat
Reporter = Callable[[Report], Awaitable[Verdict]]
