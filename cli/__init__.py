"""The `deadpan` command. Each command imports what it needs when it runs, so that `--help` is quick."""

from importlib import import_module

import click

from ..errors import DeadpanError
from .output import fail

COMMANDS = ("demo", "train", "evaluate", "classify", "serve", "keygen", "inspect", "replay", "audit")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f".{cmd_name}", __name__), cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except click.UsageError as error:
            fail(error.format_message())
        except DeadpanError as error:
            fail(str(error))
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="deadpan")
def main() -> None:
    """Private facial-expression classification, and tools to simulate, measure and audit it."""
