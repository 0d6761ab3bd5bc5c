"""`deadpan run`: the roles of a user's script, each in a process of its own."""

import json
import sys
from collections.abc import Mapping
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import DeadpanError, UsageError
from .destinations import check_destination
from .output import say, warn

if TYPE_CHECKING:
    from ..multiparty.script import Script
    from ..parties.simulation import Run

FILE = click.Path(path_type=Path)


@click.command()
@click.argument("script", type=FILE)
@click.argument("arguments", nargs=-1)
@click.option("--as", "name", metavar="NAME", help="Play this party.")
@click.option("--roster", type=FILE, help="The roster.toml that `deadpan roster` wrote.")
@click.option("--identity", type=FILE, help="This party's NAME.identity.")
@click.option("--listen", metavar="HOST:PORT", help="Listen here, not at this party's address in the roster.")
@click.option("--wait", type=float, metavar="SECONDS", help="How much later a peer may start.  [default: 60]")
@click.option("--view", is_flag=True, help="Also record this party's inputs and randomness, for a replay.")
@click.option(
    "--all", "everyone", is_flag=True, help="Play every party, each in its own process on loopback."
)
@click.option("--transcript", type=FILE, help="Record to this file or, with --all, into this folder.")
@click.option("--json", "as_json", is_flag=True, help="Print the result and the costs as one JSON object.")
def run(
    script: Path,
    arguments: tuple[str, ...],
    everyone: bool,
    transcript: Path | None,
    as_json: bool,
    **one_party: Any,
) -> None:
    """Run a protocol of your own, one process a party, over mutually authenticated TLS.

    SCRIPT is a Python file whose `roles` maps each party's name to its role. Every party runs the same
    script, so it should read a party's secrets from a file. ARGUMENTS, after --, become its sys.argv.
    """
    from ..multiparty.script import Script

    if everyone:
        if any(value is not None and value is not False for value in one_party.values()):
            raise UsageError("--all plays every party here, so it takes only --transcript and --json")
        _run_everyone(Script(script, arguments), transcript, as_json)
    elif None in (one_party["name"], one_party["roster"], one_party["identity"]):
        raise UsageError("give --as, --roster and --identity to play one party, or --all to play them all")
    else:
        _run_one(Script(script, arguments), transcript, as_json, **one_party)


def _run_one(
    script: "Script",
    transcript: Path | None,
    as_json: bool,
    name: str,
    view: bool,
    wait: float | None,
    roster: Path,
    identity: Path,
    listen: str | None,
) -> None:
    import asyncio

    from ..multiparty.running import WAIT_SECONDS, run_party

    if view and not transcript:
        raise UsageError("--view needs --transcript")
    check_destination(transcript, "deadpan transcript", [script.path, roster, identity])
    with ExitStack() as stack:
        if as_json:
            stack.enter_context(redirect_stdout(sys.stderr))  # what the script prints must not spoil the JSON
        roles, sinks = script.roles(), []
        if transcript:
            from ..audit.recording import Recording

            sinks.append(stack.enter_context(Recording(transcript, name if view else None)))
        playing = run_party(
            roles,
            name,
            roster=roster,
            identity=identity,
            protocol=script.text(),
            wait=WAIT_SECONDS if wait is None else wait,
            listen=listen,
            sinks=sinks,
        )
        done = asyncio.run(playing)
    if as_json:
        _print_json({"result": done.results[name]}, done)
    else:
        say(str(done.results[name]))
        _print_costs(done)


def _run_everyone(script: "Script", folder: Path | None, as_json: bool) -> None:
    import asyncio

    from ..multiparty.processes import run_all, transcript_path
    from ..protocol.core.runner import first_cause

    with redirect_stdout(sys.stderr):
        if folder:
            for name in script.roles():
                check_destination(transcript_path(folder, name), "deadpan transcript", [script.path])
        done = asyncio.run(run_all(script, transcripts=folder, return_errors=True))
    errors = {name: result for name, result in done.results.items() if isinstance(result, DeadpanError)}
    if len(errors) == len(done.results):
        raise first_cause(errors.values())
    results = {name: result for name, result in done.results.items() if name not in errors}
    if as_json:
        _print_json({"results": results, "errors": {name: str(e) for name, e in errors.items()}}, done)
    else:
        for name, result in results.items():
            say(f"{name}: {result}")
    if errors:
        warn(f"error: {len(errors)} of {len(done.results)} parties failed: {first_cause(errors.values())}")
        sys.exit(1)
    if not as_json:
        _print_costs(done)


def _print_costs(done: "Run") -> None:
    click.echo(f"{done.costs.table()}\n{done.costs.rounds:,} rounds, {done.seconds:,.3f} s", err=True)


def _print_json(fields: dict[str, Any], done: "Run") -> None:
    total = done.costs.total()
    fields |= {
        "rounds": done.costs.rounds,
        "bytes_sent": total.bytes_sent,
        "bytes_received": total.bytes_received,
        "seconds": done.seconds,
        "costs": [vars(row) for row in done.costs.rows],
    }
    click.echo(json.dumps(_plain(fields)))


def _plain(value: Any) -> Any:
    """Return what JSON can hold of a role's result. Bytes become hexadecimal, and the rest a repr."""
    match value:
        case None | bool() | int() | float() | str():
            return value
        case bytes() | bytearray():
            return value.hex()
        case Mapping():
            return {str(_plain(key)): _plain(item) for key, item in value.items()}
        case list() | tuple() | set() | frozenset():
            return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if hasattr(value, "__index__"):
        return int(value)
    if names := getattr(value, "__struct_fields__", None) or getattr(value, "__dataclass_fields__", None):
        return {name: _plain(getattr(value, name)) for name in names}
    return repr(value)
