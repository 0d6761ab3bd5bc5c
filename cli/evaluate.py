"""`deadpan evaluate`."""

import json
from contextlib import nullcontext
from typing import Any

import click

from .destinations import check_destination
from .help import GroupedCommand
from .suite_option import SuiteChoice
from .training_options import GROUPS, report, training_options

EXAMPLES = ["deadpan evaluate photos/ --folds subjects", "deadpan evaluate new-photos/ --model faces.model"]


@click.command(cls=GroupedCommand, groups=GROUPS, examples=EXAMPLES)
@click.argument("data")
@click.option("--model", metavar="MODEL", help="Score this model. An input with no answer counts as wrong.")
@click.option(
    "--folds",
    metavar="N|subjects|loo|subsets",
    help="Cross-validate, keeping copies together, and subjects if DATA names them.  [default: 10]",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Chooses the folds.")
@click.option(
    "--suite",
    type=SuiteChoice("plain"),
    default="plain",
    show_default=True,
    help="Make every test a query under this suite.",
)
@click.option("--key-bits", type=int, help="The size of the client's keys.  [default: 3072]")
@click.option("--scheduler", metavar="ADDRESS", help="Run the folds on this Dask cluster.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@training_options
def evaluate(data: str, scheduler: str | None, as_json: bool, **options: Any) -> None:
    """Score a pipeline or a saved model, in the clear or under a private suite.

    If DATA has a test split, that is scored unless --folds is given. Otherwise a pipeline is cross-validated.
    """
    from ..executors import executor
    from ..parties.evaluation import evaluate

    check_destination(options["contact_sheet"], "contact sheet", [data])
    with executor(scheduler) if scheduler else nullcontext() as pool:
        result = evaluate(data, executor=pool, **options)
    report([*result.data, *result.notes], result.left_out)
    click.echo(json.dumps(result.summary()) if as_json else str(result))
