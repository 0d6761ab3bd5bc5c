"""`deadpan replay`: run a party again from its recorded view."""

import sys

import click

from .output import say, warn


@click.command()
@click.argument("transcript")
def replay(transcript: str) -> None:
    """Run a party again from its recorded view. Exit status 1 means that a message differs."""
    from ..audit.replay import replay

    result = replay(transcript)
    for label in result.results:
        say(f"answer: {label}")
    for note in result.notes:
        warn(f"note: {note}")
    if result.difference:
        say(f"the {result.party}'s replay differs at {result.difference}")
        sys.exit(1)
    say(f"the {result.party}'s replay matches all {result.messages:,} recorded messages")
