"""What a server allows. A client is its named token, or else its certificate, or else its IP address."""

from dataclasses import dataclass, fields

from ...errors import UsageError


@dataclass(frozen=True)
class Limits:
    """The limits of `deadpan.serve`. They hold across all of its workers."""

    connections: int = 512
    """The open connections of all clients together."""
    connections_per_client: int = 256
    """The open connections of one client: a named token, or else a certificate, or else an IP address."""
    queries_per_minute: int = 3000
    """The inputs that each client may ask about. A minute's worth may come at once."""
    handshake_seconds: float = 10
    """The time from the first packet to the token."""
    idle_seconds: float = 300
    """The time allowed with no query, or with no sign of life during one."""
    drain_seconds: float = 25
    """The time for queries under way to finish when the server stops."""
    memory_bytes: int | None = None
    """The memory of all the server's processes. The default is half of the machine's or container's."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None and not value > 0:
                raise UsageError(f"the limit on {field.name.replace('_', ' ')} must be above 0")
