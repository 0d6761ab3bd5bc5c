"""The `deadpan` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import FrameType

import click

from ..errors import DeadpanError
from .output import fail

COMMANDS = (
    "demo",
    "train",
    "evaluate",
    "classify",
    "serve",
    "tokens",
    "keygen",
    "roster",
    "run",
    "inspect",
    "replay",
    "audit",
)
# A file named inspect.py would hide the standard library's from a program that is run in this folder.
MODULES = {"inspect": "inspection"}


class Commands(click.Group):
    """Loads each command from the module of its name, and reports any failure in one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f".{MODULES.get(cmd_name, cmd_name)}", __name__)
        return getattr(module, cmd_name)

    def invoke(self, ctx: click.Context) -> None:
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")  # for names that the terminal cannot encode
        try:
            with _sigterm_as_interrupt():
                super().invoke(ctx)
        except click.UsageError as error:
            fail(error.format_message())
        except DeadpanError as error:
            fail(str(error))
        except KeyboardInterrupt:
            ctx.exit(130)
        except MemoryError:
            fail("there is not enough memory")
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except OSError as error:
            fail(str(error))


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """Let SIGTERM unwind the command as Ctrl-C does, so that files are finished or removed."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        on_ctrl_c = signal.getsignal(signal.SIGINT)
        if not callable(on_ctrl_c):
            raise KeyboardInterrupt
        on_ctrl_c(signal.SIGINT, frame)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="deadpan")
def main() -> None:
    """Private facial-expression classification, and tools to simulate, measure and audit it."""
