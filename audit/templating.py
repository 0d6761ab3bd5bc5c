"""Loads the templates of the HTML pages."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..text import printable


@cache
def templates() -> Environment:
    """Return the templates. They escape markup and control characters in all the text that they show."""
    return Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable_text,
    )


def _printable_text(value: Any) -> Any:
    # Markup that a template made is a subclass of str, and must stay as it is.
    return printable(value) if type(value) is str else value
