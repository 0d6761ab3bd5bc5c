"""Results go to standard output, everything else to standard error, and users' text stays text."""

import sys
from typing import NoReturn

import click

from ..text import printable


def say(line: str) -> None:
    """Print one line of results."""
    click.echo(printable(line))


def warn(line: str) -> None:
    """Print one line on standard error."""
    click.echo(printable(line), err=True)


def fail(message: str) -> NoReturn:
    """Print the error and exit with status 2. Status 1 means a failed input, or a leak found."""
    warn(f"error: {message}")
    sys.exit(2)
