"""The options that `train` and `evaluate` share. `recognition.training.options` has their bounds."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import click

from ..recognition.training.classifiers import NAMES as CLASSIFIERS
from .output import warn

F = TypeVar("F")


class _LazyChoice(click.Choice):
    """A choice whose names are looked up on first use, so that other commands start without them."""

    def __init__(self, names: Callable[[], Iterable[str]]) -> None:
        self.names, self.case_sensitive = names, False

    @cached_property
    def choices(self) -> tuple[str, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return tuple(self.names())


def _features() -> Iterable[str]:
    from ..recognition.faces.features import FEATURES

    return *FEATURES, "vectors"


def _choice(*names: str) -> click.Choice:
    return click.Choice(names, case_sensitive=False)


class _Option(NamedTuple):
    kind: Any  # a type for click, or the form of a text that `Options` parses
    help: str
    default: str = ""  # for the help alone


OPTIONS: dict[str, dict[str, _Option]] = {
    "Data": {
        "--target": _Option("NAME[,NAME]", "The CSV columns to predict.", "label"),
        "--class-level": _Option(int, "Which level of nested folders names the classes, from 1."),
        "--contact-sheet": _Option("PNG", "Write the aligned faces here."),
    },
    "Faces": {
        "--features": _Option(_LazyChoice(_features), "What is measured on each face.", "soft-pmh"),
        "--align": _Option(
            _choice("auto", "none"), "With none, images are taken as already cropped.", "auto"
        ),
        "--size": _Option("WxH", "The size of the aligned face.", "150x150; 90x90 for pixels"),
        "--grid": _Option(int, "Histogram cells a side (M).", "12 for soft-pmh"),
        "--block": _Option(int, "Pixels a side for local moments (N).", "7 for soft-pmh"),
        "--order": _Option(int, "The order of the local moments.", "2"),
        "--bins": _Option(int, "Phase bins.", "16; 18 for pmh"),
        "--window": _Option(int, "Video frames that make one example.", "25"),
    },
    "Vectors": {
        "--range": _Option("LOW:HIGH", "The public range of every value.", "three times each column's"),
        "--rescale/--no-rescale": _Option(
            bool,
            "Give every column the same range.",
            "yes, except for kNN with a threshold or without FLDA",
        ),
    },
    "Reduction": {
        "--reduce": _Option(
            _choice("flda", "pca", "none"),
            "The projection before the classifier.",
            "by classifier",
        ),
        "--components": _Option(int, "Directions that the projection keeps.", "classes less one; 50 for pca"),
        "--shrinkage": _Option("auto|0..1", "Shrinks FLDA's within-class scatter.", "auto; 0 for pixels"),
    },
    "Classifier": {
        "--classifier": _Option(
            _choice(*CLASSIFIERS),
            "What is trained.",
            "logistic or mlp, by validation; hi-svr for numeric targets",
        ),
        "-k": _Option(int, "Neighbours. Alone, it implies --classifier knn.", "5; 25 for regression"),
        "--metric": _Option(_choice("l1", "l2"), "kNN's distance.", "l2; l1 on unreduced histograms"),
        "--hidden": _Option(
            int, "The network's hidden units. Alone, it implies --classifier mlp.", "32 to 256"
        ),
        "--cost": _Option(float, "C of an SVM or of logistic regression.", "5 for logistic"),
    },
    "Doubt": {
        "--unsure": _Option("P", 'Answer "unsure" on about the least certain P of new inputs, such as 0.1.'),
        "--top": _Option("K", "Reveal the K best classes, in order.", "1"),
        "--threshold": _Option(float, 'Answer "unknown" when the nearest neighbour is further than this.'),
        "--false-accept": _Option("RATE", "Choose the threshold that accepts this share of strangers."),
    },
    "Rounding": {
        "--levels": _Option(int, "Each input value is rounded to this many levels.", "32 for soft-pmh"),
        "--scale": _Option(float, "Weights of unit length are multiplied by this and rounded.", "measured"),
    },
}
GROUPS = {heading: " ".join(options).replace("/", " ") for heading, options in OPTIONS.items()}


def training_options(command: F) -> F:
    """Add the options to a command. Each is None unless it is given."""
    flags = {flag: option for options in OPTIONS.values() for flag, option in options.items()}
    for flag, (kind, text, default) in reversed(flags.items()):
        form: dict[str, Any] = {"metavar": kind} if isinstance(kind, str) else {"type": kind}
        text = f"{text}  [default: {default}]" if default else text
        command = click.option(flag, default=None, help=text, **form)(command)  # pyright: ignore[reportArgumentType, reportAssignmentType]
    return command


def report(lines: Iterable[str], left_out: tuple[str, ...]) -> None:
    """Print how the data was understood, and a count of what was left out, on standard error."""
    from ..recognition.training.examples.encoding import left_out_line

    for line in lines:
        warn(line)
    if left_out:
        warn(left_out_line(left_out))
