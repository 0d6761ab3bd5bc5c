"""An audit from start to end: workers make the runs, and this process tests them as they come in."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import nullcontext
from itertools import islice
from typing import Any

from ... import executors, text
from ...errors import UsageError, listed
from ...protocol.crypto.entropy import Entropy
from ...protocol.suite import Suite, find_suite
from .budget import DEFAULT_RUNS, DEFAULT_SECONDS, affordable_runs
from .built_in import suite_pairs
from .checks.columns import MOST_COLUMNS
from .checks.relations import WIDEST_FOR_PRIMES, widest
from .drawing import drawn_pairs
from .pair import SecretPair
from .report import FALSE_ALARM_RATE, Leak, Report, Seen, one_a_field
from .tasks import joined, tasks

Subject = Suite | str | SecretPair | Iterable[SecretPair]

LEAST_RUNS, MOST_RUNS = 64, 1 << 16
WORKERS_SHARE = 0.1
"""Of the false-alarm rate. Their checks give a real leak a far smaller p-value than the others can."""


def find_leaks(
    subject: Subject = "paillier",
    *,
    runs: int | None = None,
    seconds: float = DEFAULT_SECONDS,
    seed: int | None = None,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    executor: Executor | None = None,
    progress: bool = False,
) -> Report:
    """Audit a suite on the built-in pairs of secrets, or any protocol on your own.

    `runs` is for each pair. By default your own pairs get as many as fit in about `seconds` altogether,
    from 256 to 8,192 each, and a suite's get 256. A seed and a number of runs give the same report on any
    executor. `false_alarm_rate` is for the audit as a whole.
    """
    _check_settings(runs, seconds, false_alarm_rate)
    seed = Entropy().integers(1, 32)[0] if seed is None else seed
    name, pairs = _pairs(subject, seed)
    if runs is None and isinstance(subject, Suite | str):
        runs = DEFAULT_RUNS
    elif runs is None:
        runs = min(affordable_runs(pair, seconds / len(pairs)) for pair in pairs)
    alpha = false_alarm_rate / len(pairs)
    work = [tasks(pair, runs, f"{seed}/{pair.audience}/{pair.name}", WORKERS_SHARE * alpha) for pair in pairs]

    leaks, seen, outcomes, notes, total, solved = [], defaultdict(dict), [], [], 0, False
    with nullcontext(executor) if executor else executors.executor() as pool:
        results = pool.map(operator.call, [task for some in work for task in some])
        # Only now, so that scipy loads while the workers are busy.
        from .checks.compare import compare

        samples = text.progress(results, f"auditing {name}", sum(map(len, work)), show=progress)
        for pair, some in zip(pairs, work, strict=True):
            sample = joined(pair, islice(samples, len(some)))
            outcomes.append(compare(pair, sample.runs, sample.labels, (1 - WORKERS_SHARE) * alpha))
            evidence = outcomes[-1].evidence + sample.evidence
            # Whatever an abort cuts off is missing too, and that is no second leak.
            evidence = [e for e in evidence if e.check == "abort"] or evidence
            leaks += [Leak.of(pair.audience, pair.name, e) for e in evidence]
            for place in dict.fromkeys(place for run in sample.runs for place in run):
                if place.aspect not in ("size", "count", "arrival"):
                    seen[pair.audience, *place[:3]][place.aspect.rpartition("-")[2]] = None
            if sample.failures:
                aborted, example = sample.outputs.count(None), sample.failures[0]
                notes.append(f"{aborted:,} runs of {pair.name} ended in an error, such as {example!r:.200}.")
            total, solved = total + len(sample.runs), solved or any(sample.customised)
        # Reaching its end takes the bar away.
        next(samples, None)
    return Report(
        subject=name,
        leaks=one_a_field(leaks),
        seen=[Seen(*where, content=", ".join(aspects)) for where, aspects in seen.items()],
        runs=total,
        seed=seed,
        pairs=[f"{pair.audience}: {pair.name}" for pair in pairs],
        tests=sum(outcome.tests for outcome in outcomes),
        false_alarm_rate=false_alarm_rate,
        sensitivity=max(outcome.sensitivity for outcome in outcomes),
        notes=notes,
        untested=_untested(pairs, runs, solved=solved),
    )


def assert_no_leak(subject: Subject, *, seed: int | None = 0, **options: Any) -> Report:
    """Run `find_leaks` in a test, and fail with the report. It is seeded, so that a failure repeats."""
    __tracebackhide__ = True
    report = find_leaks(subject, seed=seed, **options)
    if report.leaks:
        raise AssertionError(str(report))
    return report


def _check_settings(runs: int | None, seconds: float, false_alarm_rate: float) -> None:
    if runs is not None and runs < LEAST_RUNS:
        raise UsageError(f"{runs} runs are too few to conclude anything; use at least {LEAST_RUNS}")
    if runs is not None and runs > MOST_RUNS:
        raise UsageError(f"{runs:,} runs are over the limit of {MOST_RUNS:,}")
    if not 0 < seconds < math.inf:
        raise UsageError("an audit's seconds must be above 0")
    if not 1e-6 <= false_alarm_rate <= 0.1:
        raise UsageError("the false-alarm rate must be between 0.000001 and 0.1")


def _pairs(subject: Subject, seed: int) -> tuple[str, list[SecretPair]]:
    if isinstance(subject, Suite | str):
        return find_suite(subject).name, suite_pairs(subject)
    given = list(subject) if isinstance(subject, Iterable) else [subject]
    if not given or not all(isinstance(pair, SecretPair) for pair in given):
        raise UsageError("an audit takes a suite, a SecretPair or a list of them")
    pairs = [one for pair in given for one in (drawn_pairs(pair, seed) if pair.is_drawn else [pair])]
    return pairs[0].name if len(pairs) == 1 else f"{len(pairs)} pairs", pairs


def _untested(pairs: list[SecretPair], runs: int, *, solved: bool) -> list[str]:
    parties = dict.fromkeys(name for pair in pairs for name in pair.roles(pair.secrets[0]))
    alone = {pair.observers[0] for pair in pairs if len(pair.observers) == 1}
    coalitions = dict.fromkeys(pair.audience for pair in pairs if len(pair.observers) > 1)
    gaps = ["secrets other than those in the pairs"]
    if unwatched := [name for name in parties if name not in alone]:
        gaps.append(f"what {listed(unwatched, 'or')} learns alone")
    if len(parties) > 2:
        gaps.append(f"coalitions other than {', '.join(coalitions)}" if coalitions else "any coalition")
    if solved:
        gaps.append(
            f"relations of degree 3, or of degree 2 among many numbers, or"
            f" that need over {widest(runs)} numbers at once"
            f" ({min(widest(runs), WIDEST_FOR_PRIMES)} modulo a prime); in a larger view, any but pairs, the"
            f" fields' ends and the same entries of each field, among {MOST_COLUMNS:,} numbers"
        )
    else:
        gaps.append("relations between more than two numbers of a built-in suite's messages")
    return [*gaps, "parties that deviate, real timing, and the strength of keys and ciphers"]
