import json
import os
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import click

from ..errors import DeadpanError, UsageError
from .connection_options import connection_options
from .destinations import check_destination
from .output import say, warn

if TYPE_CHECKING:
    from ..parties.client import Client
    from ..recognition.card import Card
    from ..recognition.data.queries import Query
    from ..recognition.model import Model

Line = dict[str, Any]
Ask = Callable[[Any], Awaitable[Line]]


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--model", metavar="MODEL", help="Run both parties on this machine.")
@click.option("--connect", "address", metavar="ADDRESS", help="From `serve`; or set DEADPAN_ADDRESS.")
@click.option("--suite", default="paillier", show_default=True, help="paillier, hybrid, ot or plain.")
@click.option("--key-bits", type=int, help="Size of the keys made for this run.  [default: 3072]")
@click.option("--key", metavar="FILE", help="Keys from `keygen` or `pheutil genpkey`.")
@click.option("--network", help="Simulate lan, wan, mobile or, say, 40ms,100mbit.")
@click.option("--seed", type=int, help="Repeat a simulation exactly. Nothing in it is then secret.")
@click.option("--transcript", metavar="FILE", help="Record what crosses the wire.")
@click.option("--view", type=click.Choice(["client", "server"]), help="Also record that party's secrets.")
@click.option("--window", type=int, help="Frames to an answer, for videos.  [default: the model's]")
@click.option("--plot", metavar="FILE", help="Draw the answers for videos and tables, as a PNG.")
@click.option("--json", "as_json", is_flag=True, help="A JSON line an answer, with its costs.")
@connection_options
def classify(
    inputs: tuple[str, ...], window: int | None, plot: str | None, as_json: bool, **how: Any
) -> None:
    """Classify images, videos, frame folders or tables of vectors, privately."""
    import asyncio

    async def run() -> bool:
        answers, failed = [], False
        async with AsyncExitStack() as stack:
            card, ask = await begin(stack, **how)
            queries: Iterator[Query] = (query for path in inputs for query in card.queries(path, window))
            while query := await asyncio.to_thread(next, queries, None):
                line = await answered(query, ask)
                show(query, line, as_json=as_json)
                failed |= "error" in line
                if plot:
                    answers.append((query, line.get("label", line.get("value"))))
        if plot:
            from ..recognition.training.plots import plot_answers

            plot_answers(card, answers, plot)
        return failed

    check(**how)
    reading = [*inputs, how["model"], how["key"], *how["connection"].values()]
    check_destination(how["transcript"], "deadpan transcript", reading)
    check_destination(plot, "image/png", reading)
    if plot and not find_spec("matplotlib"):
        raise UsageError("a plot needs deadpan's `plot` extra")
    sys.exit(int(asyncio.run(run())))


def check(model: str | None, address: str | None, suite: str, **given: Any) -> None:
    only_local = [f"--{name}" for name in ("network", "seed") if given[name] is not None]
    only_local += ["--suite plain"] * (suite == "plain") + ["--view server"] * (given["view"] == "server")
    for wrong, message in (
        (model and address, "give --model or --connect, not both"),
        (not (model or address or os.environ.get("DEADPAN_ADDRESS")), "give --model or --connect"),
        (not model and only_local, f"{' '.join(only_local[:1])} works only with --model"),
        (model and given["connection"], "certificates, --timeout and --retries are for --connect"),
        (given["view"] and not given["transcript"], "--view needs --transcript"),
        (
            suite == "plain" and (given["network"] or given["transcript"]),
            "the plain suite sends no messages to simulate or record",
        ),
    ):
        if wrong:
            raise UsageError(message)


async def begin(stack: AsyncExitStack, *, model: str | None, suite: str, **given: Any) -> tuple["Card", Ask]:
    """The model's public half, and a way to ask it. The first answer's time includes the set-up."""
    from ..recognition.model import Model

    loaded = Model.load(model) if model else None
    if loaded and suite == "plain":

        async def evaluate(vector: Any) -> Line:
            start, label = time.perf_counter(), loaded.card.decode(loaded.plan.evaluate(vector))
            return figures(label, time.perf_counter() - start, 0, 0, 0)

        return loaded.card, evaluate

    opened = time.perf_counter()
    client = await connected(stack, loaded, suite=suite, **given)
    setup = time.perf_counter() - opened
    if not client.card:
        raise UsageError("the server has a bare plan, which takes only integer vectors")

    async def ask(vector: Any) -> Line:
        nonlocal setup
        start, setup = time.perf_counter() - setup, 0
        result = await client.ask(vector)
        seconds = time.perf_counter() - start
        line = figures(result.label, seconds, result.rounds, result.bytes_sent, result.bytes_received)
        return line | {"simulated_seconds": round(result.seconds, 6)} if given["network"] else line

    return client.card, ask


async def connected(stack: AsyncExitStack, model: "Model | None", *, suite: str, **given: Any) -> "Client":
    from .. import Keys, connect, local
    from ..protocol.core.keys import SAFE_KEY_BITS

    keys = Keys.load(given["key"]) if given["key"] else None
    options: dict[str, Any] = {"suite": suite, "key_bits": given["key_bits"], "keys": keys}
    if given["transcript"]:
        from .. import Recording

        options["sinks"] = [stack.enter_context(Recording(given["transcript"], view=given["view"]))]
    if not model:
        return await stack.enter_async_context(connect(given["address"], **given["connection"], **options))
    if given["network"]:
        from .. import SimulatedNetwork

        options["network"] = SimulatedNetwork.parse(given["network"])
    # A second process doubles Paillier's speed, but `ot` would be done before one had started.
    watched = given["network"] or given["transcript"] or given["seed"] is not None
    toy = (keys.bits if keys else given["key_bits"] or SAFE_KEY_BITS) < SAFE_KEY_BITS
    if watched or toy or suite == "ot":
        return await stack.enter_async_context(local(model, seed=given["seed"], **options))
    from ..parties.apart import apart

    return await stack.enter_async_context(apart(model, **options))


def figures(label: Any, seconds: float, rounds: int, sent: int, received: int) -> Line:
    answer = {"value" if isinstance(label, dict) else "label": label}
    return answer | {
        "seconds": round(seconds, 6),
        "rounds": rounds,
        "bytes_sent": sent,
        "bytes_received": received,
    }


async def answered(query: "Query", ask: Ask) -> Line:
    try:
        line = {"error": query.error} if query.error else await ask(query.vector)
    except DeadpanError as error:
        line = {"error": str(error)}
    return {"input": query.name, **query.place, **line} | ({"note": query.note} if query.note else {})


def show(query: "Query", line: Line, *, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(line))
    elif "error" in line:
        warn(f"error: {query.named(line['error'])}")
    else:
        answer = line.get("label") or ", ".join(
            f"{name} {value:.4g}" for name, value in line["value"].items()
        )
        notes = [query.note] * bool(query.note)
        if "simulated_seconds" in line:
            notes.append(f"{line['simulated_seconds']:.3f} s simulated")
        say(f"{query.title}: {answer}" + (f" ({'; '.join(notes)})" if notes else ""))
