"""A transcript's summary, and its page."""

from pathlib import Path

from .. import storage
from ..errors import UsageError
from .summary import Summary
from .transcript import Transcript


def inspect(path: storage.PathLike, *, html: storage.PathLike | None = None) -> Summary:
    """With `html`, also write the page, which is as secret as the transcript."""
    transcript = Transcript(path)
    if html is None:
        return Summary(transcript)
    from .page import Page

    if Path(html).exists() and Path(html).samefile(path):
        raise UsageError(f"the page would replace the transcript {path}; give it another name")
    page = Page()
    with storage.atomic_write(html, private=transcript.view is not None) as file:
        summary = Summary(transcript, page)
        file.write(page.render(summary).encode())
    return summary
