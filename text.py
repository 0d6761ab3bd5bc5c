"""Text for terminals, in which a name from a file or a peer stays text."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def printable(text: str) -> str:
    """Return the text as one line, with control characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def some(names: Sequence[str], most: int = 8) -> str:
    """Join the first few names with commas, and count the rest."""
    if len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most:,} more"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], *, names: int = 1) -> str:
    """Lay out a table. Its first `names` columns are aligned left, and the figures after them right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    layout = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, safe_box=True)
    for column, title in enumerate(header):
        layout.add_column(Text(printable(title)), justify="left" if column < names else "right")
    for row in rows:
        layout.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console(width=10_000, color_system=None)
    with console.capture() as captured:
        console.print(layout)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def progress(items: Iterable[T], description: str, total: int, *, show: bool = True) -> Iterator[T]:
    """Yield the items, with a bar on standard error if that is a terminal."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    if show and console.is_terminal:
        yield from track(items, description, total, console=console, transient=True)
    else:
        # Before rich 14.3, a disabled bar still printed an empty line.
        yield from items
