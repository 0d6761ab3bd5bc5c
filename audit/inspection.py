"""Summarises transcripts, and writes their page."""

import os
from collections.abc import Iterable
from pathlib import Path

from .. import storage
from ..errors import UsageError
from .merging import Merged
from .summary import Summary
from .transcript import Transcript


def inspect(
    path: storage.PathLike | Iterable[storage.PathLike], *, html: storage.PathLike | None = None
) -> Summary:
    """Summarise a transcript, or merge those that the parties of one run each wrote.

    With `html`, also write the page, which is as secret as the transcripts.
    """
    paths = [path] if isinstance(path, str | os.PathLike) else path
    transcripts = [Transcript(each) for each in paths]
    if not transcripts:
        raise UsageError("name at least one transcript")
    source = transcripts[0] if len(transcripts) == 1 else Merged(transcripts)
    if html is None:
        return Summary(source)
    from .page import Page

    for transcript in transcripts:
        if Path(html).exists() and Path(html).samefile(transcript.path):
            raise UsageError(f"the page would replace the transcript {transcript.path}; give it another name")
    page = Page()
    summary = Summary(source, page)
    with storage.atomic_write(html, private=summary.is_secret) as file:
        file.write(page.render(summary).encode())
    return summary
