from typing import Any

import click

from .destinations import check_destination
from .output import say
from .training_options import read_examples, training_options


@click.command()
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@training_options
def train(data: str, output: str, **options: Any) -> None:
    """Train a model on a folder for each class, or on a CSV.

    With no options, it finds and aligns the faces and builds the most accurate pipeline.
    """
    from ..recognition.model import Model
    from ..recognition.training.training import fit

    check_destination(output, "deadpan model", [data])
    examples = read_examples(data, options)
    Model(examples.card, fit(examples)).save(output)
    chosen, card = examples.options, examples.card
    steps = " + ".join(str(s) for s in (chosen.features, chosen.reduce, chosen.classifier) if s != "none")
    answers = card.classes or [target.name for target in card.targets]
    listed = ", ".join(answers) if len(answers) <= 12 else f"{len(answers)} classes"
    say(f"{output}: {steps}, trained on {len(examples.vectors):,} examples, answers {listed}")
