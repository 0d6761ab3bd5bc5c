"""`deadpan keygen`: a client's keys, in a file."""

from pathlib import Path

import click

from .help import GroupedCommand
from .output import say


@click.command(cls=GroupedCommand, examples=["deadpan keygen -o my.key"])
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True, help="The key file to write.")
@click.option("--key-bits", type=int, default=3072, show_default=True, help="2048 is faster and weaker.")
def keygen(output: Path, key_bits: int) -> None:
    """Make a client's Paillier and DGK keys, to use again with `classify --key`."""
    from ..errors import UsageError
    from ..protocol.core.keys import Keys, check_key_bits

    check_key_bits(key_bits, exposed=True)
    if output.exists():
        raise UsageError(f"{output} exists; remove it first if its key is no longer needed")
    Keys.generate(key_bits).save(output)
    say(f"wrote {key_bits}-bit keys to {output}")
