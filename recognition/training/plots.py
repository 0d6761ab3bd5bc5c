"""Pictures of results. Each names its kind in a Software tag, by which a later run may replace it."""

from collections.abc import Sequence
from math import ceil, sqrt
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ...arithmetic import ceil_div
from ...errors import UsageError
from ...storage import PathLike, atomic_write
from ...text import printable
from ..card import Card
from ..data.queries import Query

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHEET_FACES = 2500
THUMBNAIL = (72, 72)
MOST_PANELS = 20
MOST_CLASSES_SHOWN = 12
"""With more classes than this, a panel shows only those that were answered."""
AXIS_TITLES = {"time": "seconds", "frames": "frame", "row": "row"}
"""A panel's x axis is the first of these that its queries have in their `place`."""

Label = str | dict[str, float] | None


def write_contact_sheet(thumbnails: Sequence[np.ndarray], path: PathLike) -> None:
    """Write a PNG of the faces in rows, in the data set's order."""
    across = ceil(sqrt(len(thumbnails)))
    width, height = THUMBNAIL
    sheet = Image.new("L", (across * width, ceil_div(len(thumbnails), across) * height), "white")
    for i, face in enumerate(thumbnails):
        row, column = divmod(i, across)
        sheet.paste(Image.fromarray(face), (column * width, row * height))
    signature = PngInfo()
    signature.add_text("Software", "deadpan contact sheet")
    with atomic_write(path) as file:
        sheet.save(file, "PNG", pnginfo=signature)


def plot_answers(card: Card, answers: Sequence[tuple[Query, Label]], path: PathLike) -> None:
    """Write a PNG of each window's label or values over time, a panel for each input. None leaves a gap."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    by_input: dict[str, list[tuple[Query, Label]]] = {}
    for query, label in answers:
        if query.place.keys() & AXIS_TITLES:
            by_input.setdefault(query.name, []).append((query, label))
    if not 1 <= len(by_input) <= MOST_PANELS:
        raise UsageError(
            f"a plot needs from 1 to {MOST_PANELS} videos, frame folders or tables among the inputs"
        )
    with rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(9, 3 * len(by_input)), layout="constrained")
        panels = figure.subplots(len(by_input), squeeze=False).flat
        for axes, pairs in zip(panels, by_input.values(), strict=True):
            queries, labels = zip(*pairs, strict=True)
            _draw_panel(axes, card, queries, labels)
        with atomic_write(path) as file:
            figure.savefig(file, format="png", metadata={"Software": "deadpan plot"})


def _draw_panel(axes: "Axes", card: Card, queries: Sequence[Query], labels: Sequence[Label]) -> None:
    unit = next(unit for unit in AXIS_TITLES if unit in queries[0].place)
    # A window's `frames` are its first and last, and it is drawn at the first.
    places = [np.min(query.place.get(unit, np.nan)) for query in queries]
    for target in card.targets:
        values = [label[target.name] if isinstance(label, dict) else np.nan for label in labels]
        axes.plot(places, values, ".-", label=printable(target.name))
        axes.legend()
    if card.classes:
        shown = card.classes
        if len(shown) > MOST_CLASSES_SHOWN:
            shown = sorted({label for label in labels if isinstance(label, str)})
        heights = [shown.index(label) if isinstance(label, str) else np.nan for label in labels]
        axes.step(places, heights, "o-", where="post")
        axes.set_yticks(range(len(shown)), map(printable, shown))
    axes.set(title=printable(queries[0].name), xlabel=AXIS_TITLES[unit])
