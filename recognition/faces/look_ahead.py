"""Searching pictures before a client dials, so that the server cannot time the search."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ... import cores
from ...errors import UsageError
from ..data.files import walk
from ..data.images import begins_as_image, is_image, read_image
from ..data.sources import is_path

MOST_PICTURES = 64


def look_ahead(sources: Iterable[Any], *, all_faces: bool = False) -> None:
    """Find the faces in the first pictures among some paths, folders and bytes, before any card is known.

    Encoding them later then takes a time that does not depend on the search. Other inputs are passed over.
    """
    pictures = islice(_pictures(sources), MOST_PICTURES)
    list(cores.map_ahead(partial(_search, all_faces=all_faces), pictures))


def _pictures(sources: Iterable[Any]) -> Iterator[Any]:
    for source in sources:
        with suppress(UsageError, OSError):  # the error is reported when the source is encoded
            if is_path(source):
                files = walk(Path(source)) if Path(source).is_dir() else [Path(source)]
                yield from (file for file in files if file.is_file() and is_image(file))
            elif begins_as_image(source):
                yield source


def _search(picture: Any, all_faces: bool) -> None:
    from .detector import search_and_cache

    with suppress(UsageError):
        search_and_cache(read_image(picture), all_faces=all_faces)
