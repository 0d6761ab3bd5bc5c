"""`deadpan inspect`: what a model or a transcript holds."""

import json
from pathlib import Path

import click

from ..errors import UsageError
from .destinations import check_destination
from .help import GroupedCommand
from .output import warn


@click.command(
    cls=GroupedCommand,
    groups={"For transcripts": "--html --csv"},
    examples=["deadpan inspect faces.model", "deadpan inspect run.transcript --html run.html"],
)
@click.argument("files", metavar="MODEL | TRANSCRIPT...", nargs=-1, required=True, type=Path)
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
@click.option("--html", metavar="FILE", type=Path, help="Also write a page that needs no other file.")
@click.option("--csv", "as_csv", is_flag=True, help="Print only the costs, as CSV.")
def inspect(files: tuple[Path, ...], html: Path | None, as_json: bool, as_csv: bool) -> None:
    """Summarise a model or a transcript.

    For a model: what it is, what a client learns of it, and which suites run it at what cost. For a
    transcript, or one from each party of a run: who said what, and what it cost.
    """
    if as_json and as_csv:
        raise UsageError("choose one of --json and --csv")
    check_destination(html, "transcript page", files)
    if not any(map(_is_model, files)):
        _inspect_transcripts(files, html, as_json=as_json, as_csv=as_csv)
    elif len(files) == 1 and not html and not as_csv:
        _inspect_model(files[0], as_json=as_json)
    else:
        raise UsageError("a model is inspected alone, and without --html or --csv")


def _inspect_model(path: Path, *, as_json: bool) -> None:
    from ..parties.model_summary import ModelSummary
    from ..recognition.model import load_model_or_plan

    summary = ModelSummary(load_model_or_plan(path))
    click.echo(json.dumps(summary.as_dict()) if as_json else summary)


def _is_model(path: Path) -> bool:
    """Say whether the file is a model. Every stored file names its kind in its first bytes."""
    from .. import storage

    with storage.reading(path), path.open("rb") as file:
        return b"deadpan model" in file.read(16)


def _inspect_transcripts(files: tuple[Path, ...], html: Path | None, *, as_json: bool, as_csv: bool) -> None:
    from ..audit.inspection import inspect

    summary = inspect(files, html=html)
    if as_csv:
        click.echo(summary.costs.csv(), nl=False)
    else:
        click.echo(json.dumps(summary.as_dict()) if as_json else summary)
    if summary.transcript.damage:
        warn(f"warning: {summary.transcript.path} {summary.transcript.damage}")
    if html:
        warn(f"wrote {html}")
