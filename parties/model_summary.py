"""What a model is, what a client learns of it, and what it costs under each suite."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from rich.filesize import decimal

from ..protocol.core.keys import DEFAULT_KEY_BITS
from ..protocol.plan.plan import Plan
from ..protocol.suite import SUITES, refusals
from ..recognition.data.coding import Coding
from ..recognition.data.vectors import Vectors
from ..recognition.faces.faces import Faces
from ..recognition.model import Model
from ..text import printable, some, table

LONGEST_LIST = 12
"""The text shows this many of a list's items, and the JSON all of them."""


class ModelSummary:
    """A summary of a model's public half, which shows nothing that a client could not see."""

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

    def __str__(self) -> str:
        lines = [
            *self._card_lines(),
            "A client learns the answer and the shape of the computation, but none of the model's values:",
            *(f"  {line}" for line in str(self._spec).splitlines()),
        ]
        notes = [
            f"These are estimates for one input on an open connection, with {DEFAULT_KEY_BITS}-bit keys.",
            *(f"{name} does not run it: {reason}" for name, reason in self._refusals.items()),
        ]
        return "\n".join([*map(printable, lines), "", self._cost_table(), *map(printable, notes)])

    def _card_lines(self) -> list[str]:
        card = self._card
        if card is None:
            return ["The plan takes integers, and answers with integers.", ""]
        if card.classes:
            count = self._spec.answer_length
            chosen = f"the best {count}" if count > 1 else "one"
            answer = f"{chosen} of {len(card.classes):,} classes: {_listed(card.classes)}"
        else:
            answer = f"a value for {_listed([target.name for target in card.targets])}"
        if isinstance(card.inputs, Faces):
            kind, settings = "faces", _face_lines(card.inputs)
        else:
            kind, settings = "vectors", _vector_lines(card.inputs)
        return [
            f"The model takes {kind}, and answers with {answer}.",
            "",
            "Its card tells every client how to encode an input (--json has all the numbers):",
            *(f"  {line}" for line in settings),
            "",
        ]

    def _cost_table(self) -> str:
        rows = []
        for name, suite in SUITES.items():
            if name not in self._refusals:
                cost = suite.estimate(self._spec)
                cheat = "learns no more" if suite.resists_cheating else "can copy the model"
                rows.append([name, cheat, decimal(cost.bytes), cost.flights, decimal(cost.memory)])
        return table(["suite", "a client that cheats", "traffic", "flights", "memory"], rows, names=2)


def _face_lines(faces: Faces) -> Iterator[str]:
    settings = msgspec.to_builtins(faces.features)
    kind = settings.pop("type")
    yield "features: " + ", ".join([kind, *(f"{name} {value}" for name, value in settings.items())])
    width, height = faces.size
    yield f"size: {width}×{height} pixels"
    yield f"alignment: by the eyes, after a {faces.search} search" if faces.align else "alignment: none"
    yield f"levels: {faces.levels:,}"
    yield f"window: {faces.window:,} frames of a video"
    if faces.crops:
        yield (
            "tight crops: the usual eyes and the texture statistics of training pictures "
            f"up to {faces.crops.widest:g} pixels wide"
        )
    if faces.eye_regressor:
        weights = sum(map(len, faces.eye_regressor.stages))
        yield f"eye regressor: {weights:,} weights that were fitted to the training pictures"


def _vector_lines(vectors: Vectors) -> Iterator[str]:
    if vectors.columns:
        yield f"columns: {_listed(vectors.columns)}"
    if vectors.coding:
        yield from _coding_lines(vectors.coding, vectors.columns)
    yield f"levels: {vectors.levels:,}"
    yield f"lowest values: {_numbers(vectors.low)}"
    yield f"steps: {_numbers(vectors.step)}"
    if vectors.taper:
        yield f"steps widen away from the middle level, with tapers of {_numbers(vectors.taper)}"
    if vectors.clipped:
        names = [vectors.column_name(place) for place in vectors.clipped]
        yield f"far values are clipped in {_listed(names)}"


def _coding_lines(coding: Coding, columns: tuple[str, ...]) -> Iterator[str]:
    titles = columns or [f"column {number}" for number in range(1, coding.width + 1)]
    for categories in coding.categories[:LONGEST_LIST]:
        names = _listed([name or "(missing)" for name in categories.names])
        others = ", or any other" if categories.others else ""
        yield f"categories of {titles[categories.column]}: {names}{others}"
    if len(coding.categories) > LONGEST_LIST:
        yield f"categories of {len(coding.categories) - LONGEST_LIST:,} more columns"
    if coding.gaps:
        fills = [f"{gap.fill:.4g} for {titles[gap.column]}" for gap in coding.gaps]
        yield f"missing values become {_listed(fills)}"
    if coding.norm:
        yield f"each row is scaled so that its {coding.norm} norm is 1"


def _listed(names: Sequence[str]) -> str:
    return some(names, LONGEST_LIST)


def _numbers(values: Sequence[float]) -> str:
    return _listed([f"{value:.4g}" for value in values])
