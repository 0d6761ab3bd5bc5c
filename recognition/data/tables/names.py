"""Finding columns by name, whatever the letter case and spacing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from ....errors import UsageError
from ....storage import PathLike


def normal_name(name: str) -> str:
    """Return the form in which column names are compared: `Left X` and `left-x` both become `left_x`."""
    folded = unicodedata.normalize("NFC", name).strip().casefold()
    return re.sub(r"[\s_-]+", "_", folded)


def match_columns(wanted: Iterable[str], names: Iterable[str], owner: PathLike) -> list[int]:
    """Return the position among `names` of each wanted name, which must be there exactly once.

    An exact spelling comes before a similar one. `owner` says in an error whose columns these are.
    """
    exact, similar = defaultdict(list), defaultdict(list)
    for column, name in enumerate(names):
        exact[name].append(column)
        similar[normal_name(name)].append(column)
    columns = []
    for name in wanted:
        found = exact[name] if name in exact else similar[normal_name(name)]
        if not found:
            raise UsageError(f"{owner} has no column named {name}")
        if len(found) > 1:
            raise UsageError(f"{owner} has two columns named {name}")
        columns.append(found[0])
    return columns
