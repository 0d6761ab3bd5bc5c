"""A server's address, deadpan://TOKEN@HOST:PORT/FINGERPRINT, which needs no quoting in a shell."""

import re
from dataclasses import dataclass, field

from ....errors import UsageError

PORT = 7733
TOKEN_BYTES = 16
ENDPOINT = re.compile(
    r"(?:\[(?P<ipv6>[0-9a-f]*:[\w:.%-]+)\]|(?P<host>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?", re.I
)
ADDRESS = re.compile(r"(?:deadpan://)?([0-9a-f]{32})@([^/]+)(?:/([0-9a-f]{64})?)?", re.I)


@dataclass(frozen=True)
class Address:
    """Where a server is, what lets a client in, and how the client recognises the server."""

    host: str
    port: int
    token: bytes = field(repr=False)
    fingerprint: str = ""
    """SHA-256 of the server's certificate. Without it, an authority must vouch for the host's name."""

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Read an address, without the quotes and line breaks that a chat adds. Errors never quote it."""
        if not (match := ADDRESS.fullmatch("".join(text.split()).strip("\"'`<>"))):
            raise UsageError(
                "the address is not deadpan://TOKEN@HOST:PORT/FINGERPRINT; "
                "paste the whole line that `deadpan serve` printed"
            )
        token, place, fingerprint = match.groups("")
        host, port = parse_endpoint(place, PORT)
        return cls(host, port, bytes.fromhex(token), fingerprint.lower())

    def reveal(self) -> str:
        """Return the address as text, which holds the token."""
        return f"deadpan://{self.token.hex()}@{endpoint(self.host, self.port)}/{self.fingerprint}"


def parse_endpoint(text: str, port: int) -> tuple[str, int]:
    """Read HOST or HOST:PORT, with an IPv6 host in brackets. `port` is the default."""
    match = ENDPOINT.fullmatch(text)
    if not match or int(match["port"] or 0) >= 1 << 16:
        raise UsageError("expected HOST or HOST:PORT, with a port below 65536 and an IPv6 host in brackets")
    return match["ipv6"] or match["host"], int(match["port"] or port)


def endpoint(host: str, port: int) -> str:
    """Write a host and a port as `parse_endpoint` reads them."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
