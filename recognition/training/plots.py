"""Pictures of results. Each names its kind in a Software tag, by which a later run may replace it."""

from collections.abc import Sequence
from math import isqrt

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ...arithmetic import ceil_div
from ...errors import UsageError
from ...storage import PathLike, atomic_write
from ...text import printable
from ..card import Card
from ..data.queries import Query

SHEET_FACES = 2500
THUMBNAIL = (72, 72)


def write_contact_sheet(thumbnails: Sequence[np.ndarray], path: PathLike) -> None:
    """A PNG of the faces in rows, in the data set's order."""
    across = isqrt(len(thumbnails) - 1) + 1
    width, height = THUMBNAIL
    sheet = Image.new("L", (across * width, ceil_div(len(thumbnails), across) * height), "white")
    for i, face in enumerate(thumbnails):
        sheet.paste(Image.fromarray(face), (i % across * width, i // across * height))
    signature = PngInfo()
    signature.add_text("Software", "deadpan contact sheet")
    with atomic_write(path) as file:
        sheet.save(file, "PNG", pnginfo=signature)


def plot_answers(
    card: Card, answers: Sequence[tuple[Query, str | dict[str, float] | None]], path: PathLike
) -> None:
    """A PNG of each window's label or values over time, a panel for each input. None leaves a gap."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    inputs: dict[str, list[tuple[Query, str | dict[str, float] | None]]] = {}
    for query, answer in answers:
        if query.place:
            inputs.setdefault(query.name, []).append((query, answer))
    if not 1 <= len(inputs) <= 20:
        raise UsageError("a plot needs from 1 to 20 videos, frame folders or tables among the inputs")
    with rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(9, 3 * len(inputs)), layout="constrained")
        for axes, (name, run) in zip(
            figure.subplots(len(inputs), squeeze=False).flat, inputs.items(), strict=True
        ):
            unit = next(unit for unit in ("time", "frames", "row") if unit in run[0][0].place)
            places = [np.ravel(query.place.get(unit, np.nan))[0] for query, _ in run]
            given = [answer for _, answer in run]
            for target in card.targets:
                values = [a[target.name] if isinstance(a, dict) else np.nan for a in given]
                axes.plot(places, values, ".-", label=printable(target.name))
                axes.legend()
            if card.classes:
                shown = (
                    card.classes
                    if len(card.classes) <= 12
                    else sorted({a for a in given if isinstance(a, str)})
                )
                heights = [shown.index(a) if isinstance(a, str) else np.nan for a in given]
                axes.step(places, heights, "o-", where="post")
                axes.set_yticks(range(len(shown)), map(printable, shown))
            axes.set(title=printable(name), xlabel={"time": "seconds", "frames": "frame", "row": "row"}[unit])
        with atomic_write(path) as file:
            figure.savefig(file, format="png", metadata={"Software": "deadpan plot"})
