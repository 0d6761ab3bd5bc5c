"""What a model is, what a client learns of it, and what it costs under each suite."""

from typing import Any

import msgspec
from rich.filesize import decimal

from ..protocol.core.keys import DEFAULT_KEY_BITS
from ..protocol.plan.plan import Plan
from ..protocol.suite import SUITES, refusals
from ..recognition.model import Model
from ..text import printable, table

LONGEST_LIST = 12
"""The text shows this many of a list's items, and the JSON all of them."""
LONGEST_TEXT = 100


class ModelSummary:
    """Reads only the model's public half, so it shows nothing that a client could not see."""

    def __init__(self, model: Model | Plan) -> None:
        self._card = model.card if isinstance(model, Model) else None
        self._spec = (model.plan if isinstance(model, Model) else model).spec
        self._refusals = refusals(self._spec)

    def as_dict(self) -> dict[str, Any]:
        """Return the card's fields, the spec as text, and each suite's estimate or refusal."""
        suites = {}
        for name, suite in SUITES.items():
            suites[name] = {"runs": name not in self._refusals, "resists_cheating": suite.resists_cheating}
            if name in self._refusals:
                suites[name]["reason"] = self._refusals[name]
            else:
                cost = suite.estimate(self._spec)
                suites[name] |= {"bytes": cost.bytes, "flights": cost.flights, "memory": cost.memory}
        card = msgspec.to_builtins(self._card or {}, enc_hook=lambda array: array.tolist())
        return {**card, "spec": str(self._spec), "suites": suites}

    def _introduction(self, summary: dict[str, Any]) -> list[str]:
        card = self._card
        if card is None:
            return ["The plan takes integers, and answers with integers.", "", "A client learns the answer,"]
        if card.classes:
            count = self._spec.answer_length
            chosen = f"the best {count}" if count > 1 else "one"
            answer = f"{chosen} of {len(card.classes):,} classes: {_brief(card.classes)}"
        else:
            answer = f"a value for {_brief([target.name for target in card.targets])}"
        inputs = dict(summary["inputs"])
        return [
            f"The model takes {inputs.pop('type')}, and answers with {answer}.",
            "",
            "A client learns the answer, how to encode its input:",
            *(f"  {name}: {_brief(value)}" for name, value in inputs.items() if value != ()),
        ]

    def __str__(self) -> str:
        summary = self.as_dict()
        lines = [
            *self._introduction(summary),
            "and the shape of the computation, but none of the model's values:",
            *(f"  {line}" for line in summary["spec"].splitlines()),
        ]
        rows = [
            [
                name,
                "learns no more" if suite["resists_cheating"] else "can copy the model",
                *(decimal(suite["bytes"]), suite["flights"], decimal(suite["memory"])),
            ]
            for name, suite in summary["suites"].items()
            if suite["runs"]
        ]
        notes = [
            f"These are estimates for one input on an open connection, with {DEFAULT_KEY_BITS}-bit keys.",
            *(f"{name} does not run it: {reason}" for name, reason in self._refusals.items()),
        ]
        costs = table(["suite", "a client that cheats", "traffic", "flights", "memory"], rows, names=2)
        return "\n".join([*map(printable, lines), "", costs, *map(printable, notes)])


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_brief(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        more = f" and {len(value) - LONGEST_LIST:,} more" if len(value) > LONGEST_LIST else ""
        return ", ".join(map(_brief, value[:LONGEST_LIST])) + more
    if isinstance(value, str) and len(value) > LONGEST_TEXT:
        return value[:LONGEST_TEXT] + "…"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
