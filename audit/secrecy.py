"""Decides whether a transcript may be shared: only if all its traffic is a built-in private suite's."""

from contextlib import suppress

from ..parties.events import Customised, Event, Transfer
from ..protocol.suite import SUITES

FORMAT_1_MESSAGES = frozenset(
    """Blinded Briefing Choices ChooserPoints Corrections Decoding DgkPublicKey Entries HashKey Hello Input
    LowBits PaillierPublicKey Products Query Reencrypted Refusal Revealed SenderPoint Shot SumOfSquares
    Tables Terms TreeSums Verdicts Welcome""".split()  # noqa: SIM905
)
"""Format 1 does not say whose a message type is, so its files are judged by the names of that release."""
OPENINGS = ("Hello", "Briefing")
"""A built-in conversation starts with one of these."""


class Secrecy:
    """A sink of events. `reason` says why the traffic so far must be kept secret, or is None."""

    def __init__(self, known_messages: frozenset[str] | None = None) -> None:
        self.reason: str | None = None
        self._known_messages = known_messages
        self._links: set[tuple[str, int, str]] = set()

    def __call__(self, event: Event) -> None:
        if self.reason is None and (foreign := self._foreign_part(event)):
            self.reason = (
                f"{foreign:.200} is not from a built-in private suite, so the traffic may show secrets"
            )

    def _foreign_part(self, event: Event) -> str | None:
        """Name whatever in the event belongs to no built-in private suite, or return None."""
        if isinstance(event, Customised):
            return event.what
        if not isinstance(event, Transfer):
            return None
        if self._known_messages and event.kind not in self._known_messages:
            return f"the message type {event.kind}"
        link = event.party, event.connection, event.peer
        if link not in self._links:
            self._links.add(link)
            if event.kind not in OPENINGS:
                return f"the conversation between the {event.party} and the {event.peer}"
        suite = agreed_suite(event)
        if suite is not None and suite not in SUITES:
            return f"the suite {suite!r}"
        return None


def agreed_suite(event: Transfer) -> str | None:
    """Return the suite that the message names, if it is a server's `Welcome`."""
    if event.kind == "Welcome":
        with suppress(ValueError, KeyError):
            _, fields = event.message()
            return str(fields["suite"])
    return None
