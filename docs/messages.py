"""Rewrites messages.md from real runs of every subprotocol on toy models."""

import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

import msgspec
import numpy as np

from deadpan import Keys, Opened, Received, Sent, protocol, testing, trace
from deadpan.protocol import (
    Affine,
    Euclidean,
    Message,
    Pairwise,
    Plan,
    Table,
    Values,
    Vote,
    WeightedMean,
    camera,
)
from deadpan.protocol.core.stream import Chunk

PAGE = Path(__file__).with_suffix(".md")
INPUTS = 60
INTRODUCTION = """\
# Messages

Each diagram is drawn from a real run: `python docs/messages.py` rewrites this page, and a test fails when it
is out of date. A long vector travels as several messages of one type, drawn here as one. A note marks what a
party decrypts or opens. On the wire a message is the msgpack array `[type name, {field: value}]`, after a
4-byte length.
"""


def runs() -> Iterator[tuple[str, Plan]]:
    def ones(rows: int, columns: int) -> Affine:
        return Affine(np.ones((rows, columns), int), np.zeros(rows, int))

    gallery, tags = Euclidean(np.arange(8).reshape(4, 2)), np.arange(4) % 2
    plan = partial(Plan, 4, gallery, projection=ones(2, INPUTS))
    for suite in ("paillier", "paillier-unpacked", "hybrid", "ot"):
        yield suite, plan(Vote(3, rejects=True), tags=tags)
        yield suite, plan(Vote(2, k=3), tags=tags)
    yield "paillier", trace(lambda x: np.ones((2, INPUTS), int) @ x * x[:2], shape=INPUTS, range=(0, 3))
    # The server encrypts a small model, and the client its input to a large one.
    for rows, columns in (8, 4000), (300, 9000):
        yield "lattice", Plan(4, ones(rows, columns), Values())
    # Only a large gallery is searched on shares.
    large = np.arange(6000).reshape(-1, 2)
    yield "lattice", Plan(4, Euclidean(large), Vote(2), tags=large[:, 0] % 2)
    for suite in ("hybrid", "ot"):
        yield suite, plan(Pairwise(2), table=Table(0, np.arange(32)[None], ones(1, 4)))
        yield suite, plan(WeightedMean(2, 1, 1), tags=tags[:, None])


def watch(roles: testing.Roles, party: str) -> list[Sent | Received | Opened]:
    events = []
    testing.run(roles, sinks=[events.append])
    return [event for event in events if event.party == party and isinstance(event, Sent | Received | Opened)]


def diagram(events: list[Sent | Received | Opened], parties: list[str]) -> str:
    lines = [
        f"Note over {e.party}: opens {e.name}"
        if isinstance(e, Opened)
        else f"{e.sender}->>{e.receiver}: {e.kind}"
        for e in events
    ]
    lines = [line for line, _ in groupby(lines)]
    once = next(lines[:n] for n in range(1, len(lines) + 1) if lines[:n] * (len(lines) // n) == lines)
    lines = [*(f"participant {party}" for party in parties), *once]
    return "```mermaid\nsequenceDiagram\n" + "".join(f"    {line}\n" for line in lines) + "```\n"


def subprotocols() -> Iterator[str]:
    found: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for suite, plan in runs():
        events = watch(testing.classification(plan, [[0] * plan.spec.code.inputs], suite=suite), "client")
        # The query's first message is part of the handshake, though set-up comes between.
        stretches = [[event for event in events if event.state == "handshake"]]
        stretches += [list(run) for state, run in groupby(events, lambda e: e.state) if state != "handshake"]
        for stretch in stretches:
            name = stretch[0].subprotocol.replace("rlwe-product/", "rlwe-product, ").rpartition("/")[2]
            found[name][diagram(stretch, ["client", "server"])][f"`{suite}`"] = None
    for name, diagrams in found.items():
        yield f"## {name}\n"
        yield from (f"Under {', '.join(suites)}:\n\n{drawn}" for drawn, suites in diagrams.items())


def three_parties() -> Iterator[str]:
    keys, (_, plan) = Keys.generate(512), next(runs())
    roles = {
        "camera": partial(camera.camera, pinned=camera.public_key(keys), vectors=[[0] * INPUTS]),
        "server": partial(camera.server, plan=plan),
        "analyst": partial(camera.analyst, keys=keys),
    }
    events = [e for e in watch(roles, "server") if e.state in ("handshake", "setup", "projection", "answer")]
    yield "## Three parties\n"
    yield "Between the projection and the answer, the analyst takes the client's part in the steps above.\n"
    yield diagram(events, list(roles))


def message_types() -> Iterator[type[Message]]:
    """Every message of the suites. What else has been imported makes no difference."""
    for found in pkgutil.walk_packages(protocol.__path__, "deadpan.protocol."):
        if not found.name.startswith("deadpan.protocol.sharing"):
            for kind in vars(importlib.import_module(found.name)).values():
                is_message = (
                    isinstance(kind, type) and issubclass(kind, Message) and kind not in (Message, Chunk)
                )
                if is_message and kind.__module__ == found.name:
                    yield kind


def table() -> str:
    rows = ["| message | file | fields |", "|---|---|---|"]
    for kind in sorted(message_types(), key=lambda kind: kind.__name__):
        fields = ", ".join(f"`{field.name}`" for field in msgspec.structs.fields(kind))
        rows.append(f"| {kind.__name__} | `{kind.__module__.rpartition('.')[2]}.py` | {fields} |")
    return "\n".join(rows) + "\n"


def page() -> str:
    return "\n".join([INTRODUCTION, *subprotocols(), *three_parties(), "## Fields\n", table()])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
