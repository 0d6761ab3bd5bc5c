"""`deadpan audit`: look for leaks, or play clients that cheat."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import UsageError
from .destinations import check_destination
from .help import GroupedCommand
from .output import warn

if TYPE_CHECKING:
    from ..audit.leakage.report import Report


@click.command(
    cls=GroupedCommand,
    groups={
        "What to audit": "--suite --cheating --flaw",
        "How": "--runs --seed --scheduler",
        "Output": "--html --json",
    },
    examples=["deadpan audit --suite ot", "deadpan audit --cheating", "deadpan audit run.transcript"],
)
@click.argument("transcript", type=click.Path(path_type=Path), required=False)
@click.option(
    "--suite", metavar="NAME", help="Any private suite.  [default: paillier, or ot with --cheating]"
)
@click.option("--cheating", is_flag=True, help="Play clients that cheat against the suite's server code.")
@click.option("--flaw", metavar="NAME", help="Plant a flaw first, such as no-mask, to see it found.")
@click.option("--runs", type=int, help="Runs for each pair of secrets.  [default: 256]")
@click.option("--seed", type=int, help="Repeat an earlier audit.")
@click.option("--scheduler", metavar="ADDRESS", help="Make the runs on this Dask cluster.")
@click.option("--html", type=click.Path(path_type=Path), help="Also write a page with a plot of each leak.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as one JSON object.")
def audit(
    transcript: Path | None,
    suite: str | None,
    cheating: bool,
    flaw: str | None,
    runs: int | None,
    seed: int | None,
    scheduler: str | None,
    html: Path | None,
    as_json: bool,
) -> None:
    """Look for leaks in a suite, or in one recorded TRANSCRIPT.

    The status is 1 if a leak is found, or if a cheat succeeds.
    """
    if cheating:
        from ..audit.cheating.trial import try_cheats

        if _any_given(transcript, flaw, runs, scheduler, html):
            raise UsageError("--cheating takes only --suite, --seed and --json")
        cheats = try_cheats(suite or "ot", seed=seed)
        click.echo(json.dumps(cheats.as_dict()) if as_json else cheats)
        sys.exit(1 if cheats.succeeded else 0)

    check_destination(html, "audit page", [transcript])
    if transcript is None:
        report = _audit_suite(suite, flaw, runs, seed, scheduler)
    else:
        from ..audit.leakage.recorded import audit_transcript

        if _any_given(suite, flaw, runs, seed, scheduler):
            raise UsageError("a transcript is audited as it was recorded, so it takes only --html and --json")
        report = audit_transcript(transcript)
    click.echo(json.dumps(report.as_dict()) if as_json else report)
    if html:
        report.save_html(html)
        warn(f"wrote {html}")
    sys.exit(1 if report.leaks else 0)


def _audit_suite(
    suite: str | None, flaw: str | None, runs: int | None, seed: int | None, scheduler: str | None
) -> "Report":
    from ..audit.flaws import flawed
    from ..audit.leakage.search import find_leaks
    from ..executors import executor

    subject = (suite or "paillier") if flaw is None else flawed(flaw, suite)
    with executor(scheduler) as pool:
        return find_leaks(subject, runs=runs, seed=seed, executor=pool, progress=True)


def _any_given(*options: object) -> bool:
    return any(option is not None for option in options)
