"""`deadpan serve`: a server for one model, which runs until it is stopped."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import UsageError
from ..parties.service.access.address import PORT
from ..parties.service.limits import Limits
from .help import GroupedCommand
from .output import say, warn
from .suite_option import SuiteChoice

if TYPE_CHECKING:
    from ..parties.service.serving import Service

MOST_WORKERS = 8
FILES_WANTED = 65_536, 10_240
"""Limits on open files to try in turn. macOS calls its hard limit infinite, but may allow only the second."""


def _limit(name: str, description: str) -> Callable[[Any], Any]:
    """Return the option for a field of `Limits`."""
    kind = float if name.endswith("seconds") else int
    flag, default = f"--{name.replace('_', '-')}", getattr(Limits, name)
    return click.option(flag, type=kind, default=default, show_default=True, help=description)


def _size(text: str) -> int:
    """Read a size such as 500MB or 1.5GiB."""
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([MGT])(i?)B?", text, re.IGNORECASE)):
        raise click.BadParameter("expected a size such as 500MB or 2GB")
    number, prefix, is_binary = match.groups()
    base = 1024 if is_binary else 1000
    power = {"M": 2, "G": 3, "T": 4}[prefix.upper()]
    return int(float(number) * base**power)


@click.command(
    cls=GroupedCommand,
    groups={
        "Where it listens": "--host --port --advertise --proxy",
        "Who may ask": "--identity --tokens --cert --cert-key --client-ca",
        "Limits": "--queries-per-minute --memory --connections --connections-per-client"
        " --handshake-seconds --idle-seconds --drain-seconds",
        "Watching it": "--metrics --transcript --verbose",
    },
    examples=[
        "deadpan serve faces.model",
        "deadpan serve faces.model --host 0.0.0.0 --identity server.identity --tokens tokens/",
    ],
)
@click.argument("model")
@click.option(
    "--suite",
    "suites",
    type=SuiteChoice(),
    multiple=True,
    help="A suite to offer; may be repeated. Under any but ot, a client that cheats can copy the model."
    "  [default: ot]",
)
@click.option("--workers", type=click.IntRange(min=1), help="Processes.  [default: one a core, up to 8]")
@click.option("--host", default="127.0.0.1", show_default=True, help="0.0.0.0 lets other machines in.")
@click.option("--port", type=int, default=PORT, show_default=True, help="0 picks a free one.")
@click.option("--advertise", metavar="HOST[:PORT]", help="Where clients reach this server, for the address.")
@click.option(
    "--proxy", "proxies", metavar="IP", multiple=True, help="Trust its PROXY header; may be repeated."
)
@click.option("--identity", metavar="FILE", help="Keeps the token and certificate; made on first use.")
@click.option("--tokens", metavar="FOLDER", help="Also admit the named tokens from `deadpan tokens`.")
@click.option("--cert", metavar="FILE", help="Your own certificate chain, in PEM form.")
@click.option("--cert-key", "key", metavar="FILE", help="Its private key, unless the same file holds it.")
@click.option("--client-ca", metavar="FILE", help="Also require a client certificate from this authority.")
@_limit("queries_per_minute", "Inputs, for each client.")
@click.option(
    "--memory",
    "memory_bytes",
    type=_size,
    metavar="SIZE",
    help="For all processes, such as 1GB. Queries past it wait.  [default: half of the machine's]",
)
@_limit("connections", "From all clients together.")
@_limit("connections_per_client", "A client is a named token, or else a certificate, or else an IP address.")
@_limit("handshake_seconds", "To finish TLS and show the token.")
@_limit("idle_seconds", "Before an idle or silent client is dropped.")
@_limit("drain_seconds", "For queries to finish after SIGTERM.")
@click.option("--metrics", metavar="[HOST:]PORT", help="Serve /metrics and /health, on loopback by default.")
@click.option("--transcript", metavar="FOLDER", help="Record each connection's messages in a file there.")
@click.option("-v", "--verbose", is_flag=True, help="Log every connection, not only failures.")
def serve(model: str, transcript: str | None, verbose: bool, **options: Any) -> None:
    """Answer private queries over TLS.

    The first line printed is the address that clients need. SIGHUP loads MODEL again, and drops nobody.
    """
    import asyncio
    import dataclasses
    import logging

    from .. import cores
    from ..parties.server import DEFAULT_SUITES

    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("deadpan").setLevel(logging.INFO if verbose else logging.WARNING)
    limits = {field.name: options.pop(field.name) for field in dataclasses.fields(Limits)}
    options["limits"] = Limits(**limits)
    options["suites"] = options["suites"] or DEFAULT_SUITES
    if options["workers"] is None:
        options["workers"] = min(cores.available(), MOST_WORKERS) if os.name == "posix" else 0
    options["recorder"] = _recorder(Path(transcript)) if transcript else None
    _allow_many_files()
    asyncio.run(_until_stopped(model, options))


async def _until_stopped(path: str, options: dict[str, Any]) -> None:
    """Serve until SIGINT or SIGTERM, and load the model again at each SIGHUP."""
    import asyncio
    import signal

    from ..parties.service.serving import serve

    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    stopping, reloading = asyncio.Event(), asyncio.Event()
    service: Service | None = None

    def stop() -> None:
        # A second signal does not wait for queries, nor does one during the start.
        if task and (stopping.is_set() or service is None):
            task.cancel()
        stopping.set()

    async def reload_on_request(service: "Service") -> None:
        while True:
            await reloading.wait()
            reloading.clear()
            try:
                await service.swap(path)
            except UsageError as error:
                warn(f"still serving the old model: {error}")
            else:
                warn(f"now serving {path}")

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: loop.call_soon_threadsafe(reloading.set))
    with suppress(asyncio.CancelledError):
        async with serve(path, **options) as service:
            _announce(service, advertised=bool(options["advertise"]))
            reloader = asyncio.create_task(reload_on_request(service))
            await stopping.wait()
            reloader.cancel()
            warn("stopping once the queries under way are answered")


def _announce(service: "Service", *, advertised: bool) -> None:
    import ipaddress

    from ..transport.endpoints import format_endpoint

    say(service.address)
    warn(f"listening on {format_endpoint(service.host, service.port)}; the address above lets its holder in")
    if ipaddress.ip_address(service.host).is_loopback and not advertised:
        warn("only this machine can connect; for others, add --host 0.0.0.0")
    if service.metrics_url:
        warn(f"metrics at {service.metrics_url}")
        warn(f"health at {service.health_url}")


def _allow_many_files() -> None:
    """Raise the soft limit on open files, usually 256 or 1,024, because each connection takes one."""
    if os.name != "posix":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in FILES_WANTED:
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft == resource.RLIM_INFINITY or soft >= allowed:
            return
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
            return


def _recorder(folder: Path) -> Callable[[], Any]:
    """Return a function that starts a recording in a new file of the folder."""
    import secrets
    from datetime import UTC, datetime

    from .. import Recording
    from ..storage import make_folder

    make_folder(folder)
    return lambda: Recording(folder / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}.transcript")
