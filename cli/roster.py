"""`deadpan roster`: the list of a run's parties, and an identity for each."""

from pathlib import Path

import click

from ..errors import UsageError
from .output import say, warn


@click.command()
@click.argument("parties", nargs=-1, required=True, metavar="NAME=HOST:PORT...")
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(path_type=Path),
    required=True,
    metavar="FOLDER",
    help="Where to write.",
)
def roster(parties: tuple[str, ...], folder: Path) -> None:
    """List the parties of a `deadpan run`, and make their identities.

    Writes roster.toml, which is public, and NAME.identity, which is for that party alone. Each party is
    printed as NAME=HOST:PORT/FINGERPRINT. A party given in that form has made its own identity.
    """
    from ..multiparty.roster import FILE_NAME, Roster

    addresses: dict[str, str] = {}
    for entry in parties:
        name, equals, address = entry.partition("=")
        if not equals:
            raise UsageError(f"{entry!r} must be NAME=HOST:PORT")
        if name in addresses:
            raise UsageError(f"the {name} is named twice")
        addresses[name] = address
    for name, member in Roster.create(addresses, folder).parties.items():
        say(f"{name}={member.address}/{member.fingerprint}")
    warn(f"wrote {folder / FILE_NAME}; give it to every party, and each identity to its own party alone")
