"""`deadpan train`."""

from pathlib import Path
from typing import Any

import click

from ..errors import UsageError
from ..text import some
from .destinations import check_destination
from .help import GroupedCommand
from .output import say, warn
from .training_options import GROUPS, report, training_options

EXAMPLES = [
    "deadpan train photos/ -o faces.model",
    "deadpan train table.csv --target grade -k 3 -o grades.model",
]


@click.command(cls=GroupedCommand, groups=GROUPS, examples=EXAMPLES)
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@training_options
def train(data: str, output: str, **options: Any) -> None:
    """Train a model on a folder for each class, or on a CSV.

    With no options, it finds and aligns the faces and chooses a classifier by validation. If DATA has
    splits, only the training split is used.
    """
    from ..parties.training import SMALLER_MODEL
    from ..protocol.suite import SUITES, refusals
    from ..recognition.training.examples import prepare
    from ..recognition.training.training import train_measured

    sheet = options["contact_sheet"]
    check_destination(output, "deadpan model", [data])
    check_destination(sheet, "contact sheet", [data])
    if sheet and Path(sheet).resolve() == Path(output).resolve():
        raise UsageError("the model and the contact sheet need different names")
    prepared = prepare(data, **options)
    report([*prepared.description, *prepared.notes], prepared.left_out)
    model, examples = train_measured(prepared)
    report(examples.notes[len(prepared.notes) :], ())

    refused = refusals(model.plan.spec)
    for suite, reason in refused.items():
        warn(f"{suite} clients will refuse this model: {reason}")
    if len(refused) == len(SUITES):
        raise UsageError(f"no suite runs this model, so it was not written; {SMALLER_MODEL}")
    model.save(output)

    chosen, card = examples.options, model.card
    pipeline = chosen.features, chosen.reduce, chosen.classifier
    steps = " + ".join(str(step) for step in pipeline if step != "none")
    answers = some(card.classes or [target.name for target in card.targets], 12)
    say(f"{output}: {steps}, trained on {len(examples.vectors):,} examples, answers {answers}")
