"""Help pages that list a command's options under headings, and end with an example."""

from collections.abc import Mapping, Sequence
from typing import Any

import click


class GroupedCommand(click.Command):
    """A command for `@click.command(cls=GroupedCommand, groups=..., examples=...)`.

    `groups` maps each heading to its flags, separated by spaces. Other options come first, under "Options".
    `examples` holds whole command lines.
    """

    def __init__(
        self, *args: Any, groups: Mapping[str, str] | None = None, examples: Sequence[str] = (), **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.groups, self.examples = groups or {}, examples

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write a section for each heading."""
        heading_of = {flag: heading for heading, flags in self.groups.items() for flag in flags.split()}
        sections: dict[str, list[tuple[str, str]]] = {heading: [] for heading in ("Options", *self.groups)}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                heading = next((heading_of[flag] for flag in option.opts if flag in heading_of), "Options")
                sections[heading].append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the examples, unwrapped so that they can be pasted."""
        if self.examples:
            with formatter.section("Examples"):
                for line in self.examples:
                    formatter.write(f"  {line}\n")
        super().format_epilog(ctx, formatter)
