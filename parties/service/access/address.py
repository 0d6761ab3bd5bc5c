"""A server's address, deadpan://TOKEN@HOST:PORT/FINGERPRINT, which needs no quoting in a shell."""

import re
from dataclasses import dataclass, field

from ....errors import UsageError
from ....transport.endpoints import format_endpoint, parse_endpoint

PORT = 7733
TOKEN_BYTES = 16
ADDRESS = re.compile(r"(?:deadpan://)?([0-9a-f]{32})@([^/]+)(?:/([0-9a-f]{64})?)?", re.I)


@dataclass(frozen=True)
class Address:
    """Where a server is, what lets a client in, and how the client recognises the server."""

    host: str
    port: int
    token: bytes = field(repr=False)
    fingerprint: str = ""
    """The SHA-256 of the server's certificate. Without it, an authority must vouch for the host's name."""

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Read an address, without the quotes and line breaks that a chat adds. Errors never quote it."""
        tidied = "".join(text.split()).strip("\"'`<>")
        if not (match := ADDRESS.fullmatch(tidied)):
            raise UsageError(
                "the address is not deadpan://TOKEN@HOST:PORT/FINGERPRINT; "
                "paste the whole line that `deadpan serve` printed"
            )
        token, place, fingerprint = match.groups("")
        host, port = parse_endpoint(place, PORT)
        return cls(host, port, bytes.fromhex(token), fingerprint.lower())

    def reveal(self) -> str:
        """Return the address as text, which holds the token."""
        return f"deadpan://{self.token.hex()}@{format_endpoint(self.host, self.port)}/{self.fingerprint}"
