"""What two parties check once TLS has shown who they are, before any role's message passes."""

import hashlib
from collections.abc import Mapping

from .. import packing
from ..errors import PeerError
from ..protocol.core.messages import Message

VERSION = 1
MAX_BYTES = 1 << 20


class Introduction(Message, frozen=True, forbid_unknown_fields=False):
    """Each end's first frame. It is open to unknown fields, so that a later version can be named."""

    version: int
    name: str = ""
    protocol: bytes = b""
    """A hash of the script, or of whatever else stands for the protocol."""
    fingerprints: dict[str, str] = {}  # noqa: RUF012
    """The sender's roster without its addresses, which may differ behind a router."""

    @classmethod
    def of(cls, name: str, protocol: str, fingerprints: Mapping[str, str]) -> "Introduction":
        """Return the introduction of the party `name`."""
        return cls(VERSION, name, hashlib.sha256(packing.pack(protocol)).digest(), dict(fingerprints))

    def check(self, theirs: "Introduction", peer: str) -> None:
        """Raise `PeerError` unless the peer's introduction agrees with this one."""
        if theirs.version != self.version:
            raise PeerError(f"the {peer} runs a release of deadpan that cannot talk to the {self.name}'s")
        if differing := self.fingerprints.items() ^ theirs.fingerprints.items():
            party, _ = min(differing)
            raise PeerError(f"the {peer}'s roster differs from the {self.name}'s about the {party}")
        if theirs.protocol != self.protocol:
            raise PeerError(f"the {peer} runs a script that differs from the {self.name}'s")


class Chosen(Message, frozen=True):
    """Marks the connection that becomes the link, as both ends may dial at once.

    The party whose name sorts first sends it.
    """
