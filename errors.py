"""The ways a run fails. Each message is one line, names the cause and holds no secret."""


class DeadpanError(Exception):
    """Any failure that is not a bug in deadpan."""


class UsageError(DeadpanError, ValueError):
    """The caller's: a bad setting, input or file."""


class NoFaceError(UsageError):
    """The picture was read, and holds no face."""


class PeerError(DeadpanError):
    """The peer refused, or sent something that the protocol does not allow.

    The text stays with the party that raises it, unless `tell` names the peer for whom it was written.
    """

    def __init__(self, *args: object, tell: str | None = None) -> None:
        super().__init__(*args)
        self.tell = tell


class Refused(PeerError):
    """The peer sent a refusal in place of the message that was due."""


class CheatDetected(PeerError):
    """The peer failed a check that no party who follows the protocol can fail."""


class LinkError(DeadpanError):
    """The link's: it could not be made, broke, or fell silent."""


class LinkClosed(LinkError):
    """The peer hung up between two frames, which is how a finished client leaves."""
