"""Runs an audit from start to end. Workers make the runs, and this process tests them as they come in."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import nullcontext
from itertools import chain, islice
from typing import Any

from ... import executors, text
from ...errors import UsageError, listed
from ...protocol.crypto.entropy import Entropy
from ...protocol.suite import Suite, find_suite
from .budget import DEFAULT_RUNS, DEFAULT_SECONDS, affordable_runs
from .built_in import suite_pairs
from .checks.relations.check import most_terms
from .checks.relations.columns import MOST_COLUMNS
from .checks.relations.linear import MOST_TERMS_MODULO_A_PRIME
from .drawing import drawn_pairs
from .findings import Evidence
from .observations import all_places
from .pair import SecretPair
from .report import FALSE_ALARM_RATE, Leak, Report, Seen, clearest_per_field
from .tasks import Sample, join_samples, make_tasks

Subject = Suite | str | SecretPair | Iterable[SecretPair]

LEAST_RUNS, MOST_RUNS = 64, 1 << 16
WORKERS_SHARE = 0.1
"""The workers' checks get this much of the false-alarm rate. They give a real leak a tiny p-value."""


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
    name, pairs = _name_and_pairs(subject, seed)
    if runs is None and isinstance(subject, Suite | str):
        runs = DEFAULT_RUNS
    elif runs is None:
        runs = min(affordable_runs(pair, seconds / len(pairs)) for pair in pairs)
    alpha = false_alarm_rate / len(pairs)
    tasks_by_pair = [
        make_tasks(pair, runs, f"{seed}/{pair.observer_label}/{pair.name}", WORKERS_SHARE * alpha)
        for pair in pairs
    ]
    all_tasks = list(chain.from_iterable(tasks_by_pair))

    totals, outcomes = _Totals(), []
    with nullcontext(executor) if executor else executors.executor() as pool:
        results = pool.map(operator.call, all_tasks)
        # This is imported only now, so that scipy loads while the workers are busy.
        from .checks.compare import compare

        samples = text.progress(results, f"auditing {name}", len(all_tasks), show=progress)
        for pair, tasks in zip(pairs, tasks_by_pair, strict=True):
            sample = join_samples(pair, islice(samples, len(tasks)))
            outcome = compare(pair, sample.runs, sample.labels, (1 - WORKERS_SHARE) * alpha)
            outcomes.append(outcome)
            totals.add(pair, sample, outcome.evidence + sample.evidence)
        next(samples, None)  # reaching the end takes the progress bar away
    return Report(
        subject=name,
        leaks=clearest_per_field(totals.leaks),
        seen=totals.seen(),
        runs=totals.runs,
        seed=seed,
        pairs=[f"{pair.observer_label}: {pair.name}" for pair in pairs],
        tests=sum(outcome.tests for outcome in outcomes),
        false_alarm_rate=false_alarm_rate,
        sensitivity=max(outcome.sensitivity for outcome in outcomes),
        notes=totals.notes,
        untested=_untested(pairs, runs, solved=totals.customised),
    )


def assert_no_leak(subject: Subject, *, seed: int | None = 0, **options: Any) -> Report:
    """Run `find_leaks` in a test, and fail with the report. It is seeded, so that a failure repeats."""
    __tracebackhide__ = True
    report = find_leaks(subject, seed=seed, **options)
    if report.leaks:
        raise AssertionError(str(report))
    return report


class _Totals:
    """Gathers what the report says of the pairs, so that each pair's runs can be dropped once tested."""

    def __init__(self) -> None:
        self.leaks: list[Leak] = []
        self.notes: list[str] = []
        self.runs = 0
        self.customised = False
        self._aspects: dict[tuple[str, str, str, str], list[str]] = defaultdict(list)

    def add(self, pair: SecretPair, sample: Sample, evidence: list[Evidence]) -> None:
        # Whatever an abort cuts off is missing too, and that is no second leak.
        if aborts := [item for item in evidence if item.check == "abort"]:
            evidence = aborts
        self.leaks += [Leak.from_evidence(pair.observer_label, pair.name, item) for item in evidence]
        for place in all_places(sample.runs):
            if place.aspect not in ("size", "count", "arrival"):
                aspect = "column total" if place.aspect.endswith("column total") else place.aspect
                self._aspects[pair.observer_label, *place.path].append(aspect)
        if sample.failure is not None:
            aborted = sample.outputs.count(None)
            self.notes.append(
                f"{aborted:,} runs of {pair.name} ended in an error, such as {sample.failure!r:.200}."
            )
        self.runs += len(sample.runs)
        self.customised |= sample.customised

    def seen(self) -> list[Seen]:
        return [
            Seen(*where, content=", ".join(dict.fromkeys(aspects)))
            for where, aspects in self._aspects.items()
        ]


def _check_settings(runs: int | None, seconds: float, false_alarm_rate: float) -> None:
    if runs is not None and runs < LEAST_RUNS:
        raise UsageError(f"{runs} runs are too few to conclude anything; use at least {LEAST_RUNS}")
    if runs is not None and runs > MOST_RUNS:
        raise UsageError(f"{runs:,} runs are over the limit of {MOST_RUNS:,}")
    if not 0 < seconds < math.inf:
        raise UsageError("an audit's seconds must be above 0")
    if not 1e-6 <= false_alarm_rate <= 0.1:
        raise UsageError("the false-alarm rate must be between 0.000001 and 0.1")


def _name_and_pairs(subject: Subject, seed: int) -> tuple[str, list[SecretPair]]:
    if isinstance(subject, Suite | str):
        return find_suite(subject).name, suite_pairs(subject)
    given = list(subject) if isinstance(subject, Iterable) else [subject]
    if not given or not all(isinstance(pair, SecretPair) for pair in given):
        raise UsageError("an audit takes a suite, a SecretPair or a list of them")
    pairs = []
    for pair in given:
        pairs += drawn_pairs(pair, seed) if pair.is_drawn else [pair]
    name = pairs[0].name if len(pairs) == 1 else f"{len(pairs)} pairs"
    return name, pairs


def _untested(pairs: list[SecretPair], runs: int, *, solved: bool) -> list[str]:
    """List what the audit did not test. `solved` says whether it solved for relations between numbers."""
    parties = dict.fromkeys(name for pair in pairs for name in pair.roles(pair.secrets[0]))
    alone = {pair.observers[0] for pair in pairs if len(pair.observers) == 1}
    coalitions = dict.fromkeys(pair.observer_label for pair in pairs if len(pair.observers) > 1)
    gaps = ["secrets other than those in the pairs"]
    if unwatched := [name for name in parties if name not in alone]:
        gaps.append(f"what {listed(unwatched, 'or')} learns alone")
    if len(parties) > 2:
        gaps.append(f"coalitions other than {', '.join(coalitions)}" if coalitions else "any coalition")
    if solved:
        terms = most_terms(runs)
        gaps.append(
            f"relations of degree 3, or of degree 2 among many numbers, or that need over {terms} numbers"
            f" at once ({min(terms, MOST_TERMS_MODULO_A_PRIME)} modulo a prime); in a larger view, any but"
            f" pairs, the fields' ends and the same entries of each field, among {MOST_COLUMNS:,} numbers"
        )
    else:
        gaps.append("relations between more than two numbers of a built-in suite's messages")
    return [*gaps, "parties that deviate, real timing, and the strength of keys and ciphers"]
