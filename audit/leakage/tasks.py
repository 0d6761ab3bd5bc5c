"""What the workers do: blocks of runs to be tested together, and the checks that make runs of their own."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from ...arithmetic import ceil_div
from ...errors import Deadlock, UsageError
from ...protocol.crypto.entropy import Seeded
from .checks.features import trimmed
from .checks.nonces import RUNS, nonces
from .checks.paired import paired
from .checks.relations import relations
from .checks.repeats import Tokens, repeats
from .findings import Evidence
from .observations import Series
from .pair import Parcel, SecretPair
from .runs import connections, runs_a_block

MOST_TASKS = 32


class Sample(NamedTuple):
    """Runs of one pair, and the evidence that the workers found themselves."""

    runs: list[Series]
    labels: list[int]
    """Which secret each run had."""
    outputs: list[bytes | None]
    """What the observers' roles returned, or None where a party aborted."""
    evidence: list[Evidence]
    failures: list[BaseException]
    """Why some of the runs aborted."""
    customised: list[bool]
    """Whether the observers were sent messages of no built-in suite."""


def tasks(pair: SecretPair, runs: int, seed: str, alpha: float) -> list[Callable[[], Sample]]:
    """Cut a pair's audit into calls that any worker can make."""
    parcel, count = Parcel(pair), ceil_div(runs, runs_a_block(pair))
    seeds, each = [f"{seed}/{i}" for i in range(count)], ceil_div(count, MOST_TASKS)
    blocks = [
        partial(_blocks, parcel, seeds[i : i + each], runs, alpha / 2 / count) for i in range(0, count, each)
    ]
    return [partial(_probes, parcel, f"{seed}/probes", runs, alpha / 2), *blocks]


def joined(pair: SecretPair, samples: Iterable[Sample]) -> Sample:
    """Join a pair's samples. Raise an error if they show that the audit's question is unfair."""
    whole = _concatenated(samples)
    outcomes = {(label, output) for label, output in zip(whole.labels, whole.outputs, strict=True) if output}
    if not outcomes:
        failure = whole.failures[0]
        raise UsageError(str(failure)) if isinstance(failure, Deadlock) else failure
    if len(outcomes) > len({label for label, _ in outcomes}):
        raise UsageError(
            f"the {pair.audience}'s result in {pair.name!r} changes from run to run;"
            " its role must return only what it is allowed to learn"
        )
    if len({output for _, output in outcomes}) > 1:
        raise UsageError(
            f"the permitted outputs differ: the {pair.audience}'s result is not the same"
            f" for the two secrets of {pair.name!r}"
        )
    return whole


def _concatenated(samples: Iterable[Sample]) -> Sample:
    return Sample(*([item for part in parts for item in part] for parts in zip(*samples, strict=True)))


def _blocks(parcel: Parcel, seeds: list[str], all_runs: int, alpha: float) -> Sample:
    pair = parcel.open()
    return _concatenated(_block(pair, seed, all_runs, alpha) for seed in seeds)


def _block(pair: SecretPair, seed: str, all_runs: int, alpha: float) -> Sample:
    labels = Seeded(f"{seed}/secrets").integers(runs_a_block(pair), 1)
    played = connections(pair, labels, seed)
    return Sample(
        [trimmed(run, all_runs) for connection in played for run in connection.runs],
        labels,
        [output for connection in played for output in connection.outputs],
        list(repeats([Tokens([connection.setup, *connection.runs]) for connection in played], alpha)),
        [connection.failure for connection in played if connection.failure][:1],
        [any(connection.customised for connection in played)],
    )


def _probes(parcel: Parcel, seed: str, runs: int, alpha: float) -> Sample:
    pair = parcel.open()
    bare = connections(pair, [i % 2 for i in range(RUNS)], seed, bare=True)
    evidence = [*paired(pair, seed), *nonces(bare, alpha / 2)]
    # A built-in suite's view is thousands of labels or ciphertexts, far more than can be solved for.
    if any(connection.customised for connection in bare):
        evidence += relations(pair, runs, f"{seed}/relations", alpha / 2)
    return Sample([], [], [], evidence, [], [])
