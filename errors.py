"""The ways a run fails. Each message is one line, names the cause and holds no secret."""

from collections.abc import Sequence

MAX_NAMED = 6
"""How many parties an error names before it counts the rest."""


class DeadpanError(Exception):
    """The base of every failure that is not a bug in deadpan."""


class UsageError(DeadpanError, ValueError):
    """The caller gave a bad setting, input or file."""


class NoFaceError(UsageError):
    """The picture was read, and holds no face."""


class PeerFailure(DeadpanError):
    """Another party, or the link to it, failed. A role may catch this and go on without that party."""

    peer: str | None = None
    """The party that failed, where the error comes from sending or receiving."""


class PeerError(PeerFailure):
    """The peer refused, or sent something that the protocol does not allow.

    The text stays with the party that raises it, unless `tell` names the peer for whom it was written.
    """

    def __init__(self, *args: object, tell: str | None = None) -> None:
        super().__init__(*args)
        self.tell = tell


class Refused(PeerError):
    """The peer sent a refusal in place of the message that was due."""


class AccessDenied(Refused):
    """The server does not accept this client's token or certificate. Trying again will not help."""


class ModelChanged(PeerError):
    """The server's new model encodes its inputs differently, so a vector must be encoded again."""


class CheatDetected(PeerError):
    """The peer failed a check that no party who follows the protocol can fail."""


class LinkError(PeerFailure):
    """The link could not be made, broke, or fell silent."""


class LinkClosed(LinkError):
    """The peer hung up between two frames, which is how a finished client leaves."""


class PeerTimeout(LinkError):
    """No message came within the `timeout` that the role gave. The link stays open."""


class Deadlock(LinkError):
    """Every party that is left waits for another. The text says who waits for whom."""


def listed(parties: Sequence[str], conjunction: str = "and") -> str:
    """Name some parties in an error's text, and count the rest if they are many."""
    names = [f"the {name}" for name in parties[:MAX_NAMED]]
    if len(parties) > MAX_NAMED:
        names.append(f"{len(parties) - MAX_NAMED} more")
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"
