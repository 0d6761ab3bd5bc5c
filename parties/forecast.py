"""Tells which of a party's steps are too brief to be worth a trip to a thread."""

from collections import Counter
from collections.abc import Hashable

BRIEF_SECONDS = 0.015
MAX_TURNS = 1 << 12
"""Later turns of one loop share an entry, so that memory stays flat however long a role runs."""


class Forecast:
    """Predicts that a step is brief if it was brief in the run before.

    A step is known by the message that it follows, and by its turn: how often that message has come in this
    run. The prediction holds from one query to the next because sizes and work depend on no secret.
    """

    trusts_loops = False
    """Whether a step that is new is taken to be like the one before it in the same loop."""

    def __init__(self) -> None:
        self._was_brief: dict[tuple[Hashable, int], bool] = {}
        self._turns: Counter[Hashable] = Counter()
        self._after: Hashable = None

    def start_run(self) -> None:
        """Begin counting turns afresh. The first step is known by how the last run ended."""
        self._turns.clear()

    def follow(self, message: Hashable) -> None:
        """Note the message that the next step follows."""
        self._after = message
        self._turns[message] = min(MAX_TURNS, self._turns[message] + 1)

    def is_brief(self) -> bool:
        """Say whether the next step will be brief."""
        turn = self._turns[self._after]
        if turn == MAX_TURNS and not self.trusts_loops:
            return False
        known = self._was_brief.get((self._after, turn))
        if known is None and self.trusts_loops and turn > 1:
            known = self._was_brief.get((self._after, turn - 1))
        return bool(known)

    def took(self, seconds: float) -> None:
        """Note how long the step took."""
        self._was_brief[self._after, self._turns[self._after]] = seconds < BRIEF_SECONDS
