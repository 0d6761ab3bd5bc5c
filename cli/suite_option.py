"""The `--suite` option, whose choices come from the registry of suites."""

from typing import Any

import click


class SuiteChoice(click.ParamType):
    """A built-in suite's name, or one of `extras`.

    The registry imports all the cryptography, so it is read only when a value or this option's help needs it.
    """

    name = "suite"

    def __init__(self, *extras: str) -> None:
        self._extras = extras

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        """Return the name, or raise `UsageError` with the choices."""
        if value in self._extras:
            return value
        from ..protocol.suite import find_suite

        return find_suite(value).name

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        """List the choices, for the help page."""
        from ..protocol.suite import SUITES

        return f"[{'|'.join([*SUITES, *self._extras])}]"
