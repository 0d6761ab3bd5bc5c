"""The options that `train` and `evaluate` share. `recognition.options` holds their bounds and defaults."""

from typing import TYPE_CHECKING, Any, TypeVar

import click

from .destinations import check_destination
from .output import warn

if TYPE_CHECKING:
    from ..recognition.training.examples import Examples

F = TypeVar("F")


def _choice(names: str) -> click.Choice[str]:
    return click.Choice(names.split(), case_sensitive=False)


OPTIONS: dict[str, tuple[Any, str]] = {
    "--features": (_choice("soft-pmh pixels qlzm qlzm-no pmh lbp vectors"), "What is measured on each face."),
    "--reduce": (_choice("flda pca none"), "The projection before the classifier."),
    "--classifier": (
        _choice("logistic knn nearest-mean linear-svm rbf-svm knn-regression hi-svr"),
        "The last two predict numbers.",
    ),
    "-k": (int, "Neighbours. Alone, it implies --classifier knn."),
    "--metric": (_choice("l1 l2"), "kNN's distance: by default L1 on unreduced histograms."),
    "--threshold": (float, 'Answer "unknown" when the nearest neighbour is further than this.'),
    "--cost": (float, "C of an SVM or of logistic regression."),
    "--components": (int, "Directions that the projection keeps."),
    "--shrinkage": ("auto|0..1", "Of FLDA's within-class scatter."),
    "--scale": (float, "Weights of unit length are multiplied by this and rounded."),
    "--levels": (int, "Each input value is rounded to this many levels."),
    "--size": ("WxH", "Of the aligned face."),
    "--align": (_choice("auto none"), "With none, images are taken as already cropped."),
    "--grid": (int, "Histogram cells a side (M)."),
    "--block": (int, "Pixels a side for local moments (N)."),
    "--order": (int, "Of the local moments."),
    "--bins": (int, "Phase bins."),
    "--window": (int, "Video frames that make one example."),
    "--range": ("LOW:HIGH", "The public range of every value in a vector."),
    "--rescale/--no-rescale": (bool, "Give every column of a vector the same range."),
    "--target": ("NAME[,NAME]", "The CSV columns to predict."),
    "--contact-sheet": ("PNG", "Write the aligned faces here."),
}


def training_options(command: F) -> F:
    for flag, (kind, text) in reversed(OPTIONS.items()):
        form: dict[str, Any] = {"metavar": kind} if isinstance(kind, str) else {"type": kind}
        command = click.option(flag, default=None, help=text, **form)(command)  # pyright: ignore[reportArgumentType, reportAssignmentType]
    return command


def read_examples(data: str, options: dict[str, Any]) -> "Examples":
    from ..recognition.training.examples import prepare

    check_destination(options["contact_sheet"], "contact sheet", [data])
    examples = prepare(data, **options)
    for note in examples.notes:
        warn(note)
    for reason in examples.left_out:
        warn(f"left out: {reason}")
    return examples
