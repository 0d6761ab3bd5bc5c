"""Times recording a transcript, and each thing that reads one.

    python benchmarks/transcripts.py queries 10 100
    python benchmarks/transcripts.py messages 5000 50000

`queries` asks a nearest-neighbour model of 8,100 pixels under `ot`, which makes a few large messages.
`messages` has two parties pass a number back and forth, which makes many small ones.
"""

import argparse
import asyncio
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import deadpan
from deadpan.protocol import Message, Party, Role, Steps

REPEATS = 3


class Number(Message, frozen=True):
    """One step of the exchange."""

    value: int


def exchange(party: Party, messages: int) -> Steps[None]:
    """Take turns with the other party to send a random number."""
    (peer,) = party.peers
    for turn in range(messages):
        sender = "client" if turn % 2 == 0 else "server"
        if party.name == sender:
            (value,) = party.entropy.integers(1, 62)
            yield from party.send(peer, Number(value))
        else:
            yield from party.receive(peer, Number)


async def run_messages(count: int, sinks: Sequence[Any]) -> None:
    """Run the exchange."""
    role = partial(exchange, messages=count)
    await deadpan.simulate({"client": role, "server": role}, sinks=sinks)


@cache
def model_and_face() -> tuple[deadpan.Model, Any]:
    """Return a model with a gallery of 72 synthetic faces, and a face to ask it about."""
    faces = deadpan.synthetic_faces(24, 3, size=90)
    return deadpan.train(faces, features="pixels", size=90, k=1, align="none"), faces.inputs[0]


async def run_queries(count: int, sinks: Sequence[Any]) -> None:
    """Open a connection, and make the queries one after another."""
    model, face = model_and_face()
    async with deadpan.local(model, suite="ot", sinks=sinks) as client:
        for _ in range(count):
            await client.classify(face)


def best_seconds(job: Callable[[], object]) -> float:
    """Return the shortest time of a few tries."""
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(workload: str, count: int, folder: Path) -> None:
    """Print the time of each job."""
    path = folder / "run.transcript"
    run = run_queries if workload == "queries" else run_messages
    role: Role | None = None if workload == "queries" else partial(exchange, messages=count)

    def record(view: str | None) -> None:
        with deadpan.Recording(path, view) as recording:
            asyncio.run(run(count, [recording]))

    def replay() -> None:
        if difference := deadpan.replay(path, role).difference:
            raise SystemExit(f"the replay differs at {difference}")

    jobs = {
        "run": lambda: asyncio.run(run(count, [])),
        "run and record": lambda: record(None),
        "run and record a view": lambda: record("client"),
        "inspect": lambda: deadpan.inspect(path),
        "inspect --html": lambda: deadpan.inspect(path, html=folder / "page.html"),
        "replay": replay,
        "audit": lambda: deadpan.audit_transcript(path),
    }
    print(f"{count:,} {workload}")
    for name, job in jobs.items():
        print(f"  {name:24}{best_seconds(job):8.3f} s", flush=True)
    print(f"  {'the view takes':24}{path.stat().st_size / 1e6:8.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["queries", "messages"])
    parser.add_argument("counts", nargs="+", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for count in arguments.counts:
            measure(arguments.workload, count, Path(temporary))
