"""`deadpan classify`: answers for pictures, videos and tables, from a model here or a server elsewhere."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from importlib.util import find_spec
from typing import IO, TYPE_CHECKING, Any

import click

from ..errors import UsageError
from .connection_options import CONNECTION_FLAGS, connection_options
from .destinations import check_destination
from .help import GroupedCommand
from .output import say, warn
from .suite_option import SuiteChoice

if TYPE_CHECKING:
    from ..parties.client import Client, Result
    from ..recognition.card import Card
    from ..recognition.data.queries import Query

    Answers = Iterator[tuple[Query, Result]]

Source = str | bytes | IO[bytes]


@dataclass(frozen=True)
class Route:
    """The options that say who answers, and how."""

    model: str | None
    address: str | None
    suite: str | None
    key_bits: int | None
    key: str | None
    network: str | None
    seed: int | None
    transcript: str | None
    view: str | None
    connection: dict[str, Any]

    def check(self) -> None:
        """Refuse options that do not go together."""
        if self.model and self.address:
            raise UsageError("give --model or --connect, not both")
        if not (self.model or self.address or os.environ.get("DEADPAN_ADDRESS")):
            raise UsageError("give --model or --connect, or set DEADPAN_ADDRESS")
        only_local = {
            "--network": self.network is not None,
            "--seed": self.seed is not None,
            "--suite plain": self.suite == "plain",
            "--view server": self.view == "server",
        }
        for option, given in only_local.items():
            if given and not self.model:
                raise UsageError(f"{option} works only with --model")
        if self.model and self.connection:
            raise UsageError("certificates, --timeout and --retries are for --connect")
        if self.view and not self.transcript:
            raise UsageError("--view needs --transcript")
        if self.suite == "plain" and (self.network or self.transcript):
            raise UsageError("the plain suite sends no messages to simulate or record")

    def client(self, stack: ExitStack) -> "Client":
        """Make the client. `stack` closes the transcript, if there is one."""
        from .. import Keys, Model

        keys = Keys.load(self.key) if self.key else None
        model = Model.load(self.model) if self.model else None
        options: dict[str, Any] = {"suite": self.suite, "key_bits": self.key_bits, "keys": keys}
        if self.transcript:
            from .. import Recording

            options["sinks"] = [stack.enter_context(Recording(self.transcript, view=self.view))]
        if model is None:
            from .. import connect

            return connect(self.address, **self.connection, **options)
        from .. import local

        if self.network:
            from .. import SimulatedNetwork

            options["network"] = SimulatedNetwork.parse(self.network)
        return local(model, seed=self.seed, **options)


@click.command(
    cls=GroupedCommand,
    groups={
        "Who answers": "--model --connect --suite",
        "Keys, for the suites that use Paillier": "--key-bits --key",
        "Output": "--json --all-faces --window --plot",
        "Simulating and recording": "--network --seed --transcript --view",
        "Reaching a server": CONNECTION_FLAGS,
    },
    examples=[
        "deadpan classify face.jpg --model faces.model",
        "deadpan classify photos/ --json    # asks the server in DEADPAN_ADDRESS",
        "cat group.jpg | deadpan classify - --all-faces",
    ],
)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--model", metavar="MODEL", help="Run both parties on this machine.")
@click.option(
    "--connect",
    "address",
    metavar="ADDRESS",
    help="What `serve` printed. Set DEADPAN_ADDRESS instead to keep its token out of `ps`.",
)
@click.option(
    "--suite",
    type=SuiteChoice("plain"),
    help="[default: ot, or the fastest that the server offers; paillier if there is a key or key size]",
)
@click.option("--key-bits", type=int, help="The size of the keys made for this run.  [default: 3072]")
@click.option("--key", metavar="FILE", help="Keys from `keygen` or `pheutil genpkey`.")
@click.option("--network", metavar="LINK", help="Simulate lan, wan, mobile or, say, 40ms,100mbit.")
@click.option("--seed", type=int, help="Repeat a simulation exactly. Nothing in it is then secret.")
@click.option("--transcript", metavar="FILE", help="Record what crosses the wire.")
@click.option("--view", type=click.Choice(["client", "server"]), help="Also record that party's secrets.")
@click.option(
    "--window", type=int, help="Frames to an answer. It makes a folder a video.  [default: the model's]"
)
@click.option(
    "--all-faces", is_flag=True, help="Answer for every face in a picture, and not only the largest."
)
@click.option("--plot", metavar="FILE", help="Draw the answers for videos and tables, as a PNG.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line for each answer, with its costs.")
@connection_options
def classify(
    inputs: tuple[str, ...],
    window: int | None,
    all_faces: bool,
    plot: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Classify pictures, folders, videos or tables of vectors, privately.

    An INPUT of - is a picture or a video on standard input. If it is the only one, a Matroska, MPEG-TS or FLV
    video is answered as it comes.
    """
    route = Route(**options)
    route.check()
    reading = [*inputs, route.model, route.key, *route.connection.values()]
    check_destination(route.transcript, "deadpan transcript", reading)
    check_destination(plot, "plot", reading)
    if plot and not find_spec("matplotlib"):
        raise UsageError("a plot needs deadpan's `plot` extra")

    plotted, failed = [], False
    with ExitStack() as stack:
        card, answers = _begin(stack, route, _sources(inputs, all_faces), window, all_faces)
        start = time.perf_counter()
        for query, result in answers:
            line = _json_line(query, result)
            if result.error:
                failed = True
            elif route.network:
                # The result's time is on the simulation's clock, so the real time is taken here.
                now = time.perf_counter()
                line["simulated_seconds"] = line["seconds"]
                line["seconds"] = round(now - start, 6)
                start = now
            if as_json:
                click.echo(json.dumps(line))
            else:
                _show(query, line)
            if plot:
                plotted.append((query, result.label))
    if plot:
        from ..recognition.training.plots import plot_answers

        plot_answers(card, plotted, plot)
    sys.exit(1 if failed else 0)


def _sources(inputs: tuple[str, ...], all_faces: bool) -> list[Source]:
    """Return the paths. For `-`, return the contents of standard input or, for a live video, its pipe."""
    from ..parties.client.streams import is_live_video
    from ..recognition.data.sources import read_pipe

    if inputs.count("-") > 1:
        raise UsageError("standard input can be read only once")
    if "-" in inputs and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("nothing is piped to standard input")
    if inputs == ("-",) and not all_faces and is_live_video(sys.stdin.buffer):
        return [sys.stdin.buffer]
    return [read_pipe(sys.stdin.buffer) if name == "-" else name for name in inputs]


def _begin(
    stack: ExitStack, route: Route, sources: list[Source], window: int | None, all_faces: bool
) -> "tuple[Card, Answers]":
    """Return the model's card, and the answers as they come."""
    from ..recognition.faces.look_ahead import look_ahead

    if route.model and route.suite == "plain":
        return _in_the_clear(route.model, sources, window, all_faces)
    unconnected = route.client(stack)
    if not route.model:
        # The server can time the wait for the first query, so the search for its faces must be over by then.
        look_ahead([source for source in sources if isinstance(source, str | bytes)], all_faces=all_faces)
    client = stack.enter_context(unconnected)
    if client.card is None:
        raise UsageError("the server has a bare plan, which takes only integer vectors")
    answers = client.classify_files(sources, window=window, all_faces=all_faces)
    return client.card, stack.enter_context(closing(answers))


def _in_the_clear(
    model_path: str, sources: list[Source], window: int | None, all_faces: bool
) -> "tuple[Card, Answers]":
    from ..parties.client import Result
    from ..recognition.model import Model

    model = Model.load(model_path)

    def evaluate(query: "Query") -> Result:
        if query.vector is None:
            return Result(error=query.error)
        start = time.perf_counter()
        answer = model.plan.evaluate(query.vector)
        seconds = time.perf_counter() - start
        return Result(model.card.decode(answer), answer, seconds, top=model.card.ranking(answer))

    queries = (
        query for source in sources for query in model.card.queries(source, window, all_faces=all_faces)
    )
    return model.card, ((query, evaluate(query)) for query in queries)


def _json_line(query: "Query", result: "Result") -> dict[str, Any]:
    line = {"input": query.name, **query.place}
    if result.error:
        line["error"] = result.error
    else:
        line["value" if isinstance(result.label, dict) else "label"] = result.label
        if result.top:
            line["top"] = list(result.top)
        line["seconds"], line["rounds"] = round(result.seconds, 6), result.rounds
        line["bytes_sent"], line["bytes_received"] = result.bytes_sent, result.bytes_received
    if query.box:
        line["box"] = query.box
    if query.note:
        line["note"] = query.note
    return line


def _show(query: "Query", line: dict[str, Any]) -> None:
    """Print an answer's JSON line for people to read."""
    if "error" in line:
        warn(f"error: {query.named(line['error'])}")
        return
    if "value" in line:
        answer = ", ".join(f"{name} {value:.4g}" for name, value in line["value"].items())
    else:
        answer = ", ".join(line.get("top", [line["label"]]))
    notes = [query.note] if query.note else []
    if "face" in line and query.box:
        notes.insert(0, "box {}, {} to {}, {}".format(*query.box))
    if "simulated_seconds" in line:
        notes.append(f"{line['simulated_seconds']:.3f} s simulated")
    if notes:
        answer += f" ({'; '.join(notes)})"
    say(f"{query.title}: {answer}")
