import json
from pathlib import Path

import click

from .destinations import check_destination
from .output import warn


@click.command()
@click.argument("transcript", type=click.Path(path_type=Path))
@click.option("--html", type=click.Path(path_type=Path), help="Also write a page that needs no other file.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
@click.option("--csv", "as_csv", is_flag=True, help="Print only the costs, as CSV.")
def inspect(transcript: Path, html: Path | None, as_json: bool, as_csv: bool) -> None:
    """Summarise a transcript: who said what, and what it cost."""
    from ..audit.inspection import inspect
    from ..errors import UsageError

    if as_json and as_csv:
        raise UsageError("choose one of --json and --csv")
    check_destination(html, "text/html", [transcript])
    summary = inspect(transcript, html=html)
    if as_csv:
        click.echo(summary.costs.csv(), nl=False)
    else:
        click.echo(json.dumps(summary.as_dict()) if as_json else summary)
    if summary.transcript.damage:
        warn(f"warning: {transcript} {summary.transcript.damage}")
    if html:
        warn(f"wrote {html}")
