"""Plays every built-in cheat against one suite, and says how each fared."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from inspect import getdoc
from typing import Any, Literal

from ... import text
from ...errors import PeerError
from ...protocol.crypto.entropy import Entropy, Seeded
from ...protocol.suite import Suite, find_suite
from . import on_keys, on_values
from .target import Target

CHEATS: dict[str, Callable[[Target], bool]] = {
    "inconsistent-columns": on_keys.inconsistent_columns,
    "bad-tree": on_keys.bad_tree,
    "shifted-first-share": on_values.shifted_first_share,
    "shifted-second-share": on_values.shifted_second_share,
    "invalid-thermometer": on_values.invalid_thermometer,
    "out-of-range-input": on_values.out_of_range_input,
    "false-norm": on_values.false_norm,
    "altered-lookup-entry": on_values.altered_entry,
    "bad-modulus": on_keys.bad_modulus,
}
"""Each cheat returns whether it learned a secret that no honest client could."""


@dataclass(frozen=True)
class Attempt:
    """Says how one cheat fared. `reason` is the server's, if it refused."""

    name: str
    outcome: Literal["refused", "noise", "succeeded"]
    description: str
    reason: str = ""


@dataclass(frozen=True)
class CheatingReport:
    """Says how each cheat fared against a suite. Print it for a table."""

    suite: str
    cheats: list[Attempt]

    @property
    def succeeded(self) -> list[str]:
        """The names of the cheats that learned something."""
        return [attempt.name for attempt in self.cheats if attempt.outcome == "succeeded"]

    def as_dict(self) -> dict[str, Any]:
        """Return what `deadpan audit --cheating --json` prints."""
        return asdict(self)

    def __str__(self) -> str:
        rows = [(attempt.name, attempt.outcome, attempt.reason) for attempt in self.cheats]
        table = text.table(["cheat", "outcome", "the server said"], rows, names=3)
        count = len(self.succeeded) if self.succeeded else "none"
        return f"{table}\n\n{count} of {len(self.cheats)} cheats succeeded against {self.suite}"


def try_cheats(suite: Suite | str = "ot", *, seed: int | None = None) -> CheatingReport:
    """Play the built-in cheating clients against a suite's server code, inside this process.

    A cheat is refused, gets noise, or succeeds in learning a secret. A `seed` repeats the trial.
    """
    target = Target(find_suite(suite), Entropy() if seed is None else Seeded(seed))
    return CheatingReport(target.suite.name, [attempt(name, target) for name in CHEATS])


def attempt(name: str, target: Target) -> Attempt:
    """Play one of `CHEATS`."""
    description = " ".join((getdoc(CHEATS[name]) or "").split())
    try:
        succeeded = CHEATS[name](target)
    except PeerError as refusal:
        return Attempt(name, "refused", description, str(refusal))
    return Attempt(name, "succeeded" if succeeded else "noise", description)
