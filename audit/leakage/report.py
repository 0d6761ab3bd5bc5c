"""Presents what an audit found as objects, text, JSON and a page."""

from collections.abc import Iterable
from typing import Any

import msgspec

from ... import storage
from ...text import printable, table
from .findings import Chart, Evidence

FALSE_ALARM_RATE = 1e-3
CHECKS = (
    "abort",
    "shape",
    "order",
    "work",
    "nonces",
    "two-sample",
    "repeats",
    "mask",
    "joint",
    "linear",
    "factors",
    "classifier",
)
"""Of several findings in one field, the one whose check comes first says most about the cause."""


class Leak(msgspec.Struct, frozen=True):
    """One finding. `party` is who learns something. docs/audit.md says what `effect` is for each check."""

    party: str
    subprotocol: str
    message: str
    field: str
    check: str
    detail: str
    effect: float
    p_value: float | None
    pair: str
    chart: Chart
    sender: str = ""
    """Who sent the message, where more than two parties take part."""

    @classmethod
    def from_evidence(cls, party: str, pair: str, evidence: Evidence) -> "Leak":
        """Return the finding that `party` learns something in the named pair."""
        return cls(
            party,
            *evidence.place.path,
            check=evidence.check,
            detail=evidence.detail,
            effect=evidence.effect,
            p_value=evidence.p_value,
            pair=pair,
            chart=evidence.chart,
            sender=evidence.place.sender,
        )

    def __str__(self) -> str:
        where = f"{self.party}, {self.subprotocol}, {self.message} {self.field}".strip()
        if self.sender:
            where += f" from the {self.sender}"
        return printable(f"{where}: {self.detail} ({self.check}, {self.strength})")

    @property
    def strength(self) -> str:
        """The effect and the p-value, in words."""
        chance = "" if self.p_value is None else f", p ≤ {max(self.p_value, 1e-300):.1e}"
        return f"effect {self.effect:.2g}{chance}"


class Seen(msgspec.Struct, frozen=True):
    """A field or an opened value that was examined."""

    party: str
    subprotocol: str
    message: str
    field: str
    content: str


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """What an audit found. It is clean if `leaks` is empty."""

    subject: str
    leaks: list[Leak]
    seen: list[Seen]
    runs: int
    seed: int | None = None
    pairs: list[str] = []
    tests: int = 0
    false_alarm_rate: float
    sensitivity: float | None = None
    """The gap in how often one bit is set that each pair would show 19 times in 20. A transcript has none."""
    notes: list[str] = []
    untested: list[str] = []
    """What this audit did not test, and a clean report therefore says nothing of."""
    secret: bool = False
    """Whether it shows values from a recorded view."""

    @property
    def verdict(self) -> str:
        """One line: how many leaks were found, and in how many runs."""
        found = _counted(len(self.leaks), "leak") if self.leaks else "no leak"
        return f"{found} found in {_counted(self.runs, 'run')} of {self.subject}"

    @property
    def reach(self) -> str:
        """How small a leak the audit would have caught, in words."""
        if self.sensitivity is None:
            return (
                "A transcript shows reused randomness and uneven sizes or work. Whether a value depends on"
                " a secret takes an audit of many runs."
            )
        return (
            f"{self.tests:,} tests on {_counted(len(self.pairs), 'pair')} of secrets. They"
            f" would catch, 19 times in 20, one bit that is set {100 * self.sensitivity:.0f} percentage"
            " points more often under one secret than under the other; a smaller leak may remain."
        )

    def __str__(self) -> str:
        lines = [printable(self.verdict), *(f"  {leak}" for leak in self.leaks)]
        lines += map(printable, [self.reach, *self.notes])
        if self.seed is not None:
            lines.append(f"The seed was {self.seed}.")
        if self.untested and not self.leaks:
            lines += ["Not tested:", *(f"  {printable(gap)}" for gap in self.untested)]
        if not self.pairs:
            header = ["seen in the clear by", "subprotocol", "message", "field", "content"]
            lines += ["", table(header, map(msgspec.structs.astuple, self.seen), names=5)]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Report: {printable(self.verdict)}>"

    def as_dict(self) -> dict[str, Any]:
        """Return what `deadpan audit --json` prints."""
        return {"verdict": self.verdict, **msgspec.to_builtins(self)}

    def save_html(self, path: storage.PathLike) -> None:
        """Write the report as one page, which has no script and loads nothing."""
        from ..templating import templates

        page = templates().get_template("audit.html").render(report=self)
        with storage.atomic_write(path, private=self.secret) as file:
            file.write(page.encode())


def clearest_per_field(leaks: Iterable[Leak]) -> list[Leak]:
    """Return the clearest finding in each field, the greatest effect first."""

    def greatest_effect_first(leak: Leak) -> float:
        return -round(leak.effect, 2)

    def clearest_first(leak: Leak) -> tuple[int, bool, float]:
        is_statistical = leak.p_value is not None
        return CHECKS.index(leak.check), is_statistical, greatest_effect_first(leak)

    clearest: dict[tuple[str, ...], Leak] = {}
    for leak in sorted(leaks, key=clearest_first):
        clearest.setdefault((leak.party, leak.subprotocol, leak.message, leak.field), leak)
    return sorted(clearest.values(), key=greatest_effect_first)


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
