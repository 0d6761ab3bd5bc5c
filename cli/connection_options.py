"""The options of a command that connects to a server."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

OPTIONS = {
    "cert": ("--cert", {"metavar": "FILE", "help": "Your certificate, for a server that asks for one."}),
    "key": ("--cert-key", {"metavar": "FILE", "help": "Its private key, unless the same file holds it."}),
    "ca": ("--ca", {"metavar": "FILE", "help": "The authority that signed the server's certificate."}),
    "timeout": ("--timeout", {"type": float, "help": "Seconds to wait for a silent server.  [default: 60]"}),
    "retries": ("--retries", {"type": int, "help": "New tries after a broken link.  [default: 4]"}),
}
CONNECTION_FLAGS = " ".join(flag for flag, _ in OPTIONS.values())


def connection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options. The command gets those that the user gave in `connection`, ready for `connect`."""

    @wraps(command)
    def gathered(**arguments: Any) -> Any:
        values = {name: arguments.pop(f"connection_{name}") for name in OPTIONS}
        given = {name: value for name, value in values.items() if value is not None}
        return command(connection=given, **arguments)

    for name, (flag, settings) in reversed(OPTIONS.items()):
        gathered = click.option(flag, f"connection_{name}", **settings)(gathered)
    return gathered
