"""`deadpan tokens`: the named tokens of a server, which it reads while it runs."""

import os
from dataclasses import replace

import click

from .help import GroupedCommand
from .output import say, warn


@click.group()
def tokens() -> None:
    """Add, list and revoke the named tokens of `serve --tokens FOLDER`, with no restart."""


@tokens.command(cls=GroupedCommand, examples=["deadpan tokens add tokens/ shop --queries-per-minute 600"])
@click.argument("folder")
@click.argument("name")
@click.option("--queries-per-minute", type=int, help="This token's allowance.  [default: the server's]")
def add(folder: str, name: str, queries_per_minute: int | None) -> None:
    """Make a token and print it, this once.

    If DEADPAN_ADDRESS holds the server's address, the whole address for the token's holder is printed.
    """
    from ..parties.service.access.address import Address
    from ..parties.service.access.tokens import Tokens

    server = Address.parse(text) if (text := os.environ.get("DEADPAN_ADDRESS")) else None
    token = Tokens(folder).add(name, queries_per_minute)
    if server:
        say(replace(server, token=token).reveal())
    else:
        say(token.hex())
        warn("put this in the server's address, between deadpan:// and @")


@tokens.command()
@click.argument("folder")
@click.argument("name")
def revoke(folder: str, name: str) -> None:
    """Refuse a token from its next query on."""
    from ..parties.service.access.tokens import Tokens

    Tokens(folder).revoke(name)
    say(f"revoked {name}")


@tokens.command("list")
@click.argument("folder")
def list_tokens(folder: str) -> None:
    """Print each token's name and allowance."""
    from ..parties.service.access.tokens import Tokens

    for grant in Tokens(folder).grants():
        rate = grant.queries_per_minute
        say(f"{grant.name}: " + (f"{rate:,} queries a minute" if rate else "the server's allowance"))
