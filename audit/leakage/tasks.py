"""The workers' part of an audit: blocks of runs to be tested together, and checks that make their own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from ...arithmetic import ceil_div
from ...errors import Deadlock, UsageError
from ...protocol.crypto.entropy import Seeded
from .checks.features import trimmed
from .checks.nonces import NONCE_RUNS, check_nonces
from .checks.paired import check_paired_runs
from .checks.relations.check import check_relations
from .checks.repeats import Fingerprints, check_repeats
from .findings import Evidence
from .observations import Series
from .pair import PickledPair, SecretPair
from .runs import play_runs, runs_per_block

MOST_TASKS = 32


@dataclass
class Sample:
    """Some runs of one pair, and the evidence that the workers found themselves."""

    runs: list[Series] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    """Which secret each run had."""
    outputs: list[bytes | None] = field(default_factory=list)
    """What the observers' roles returned in each run, or None where a party aborted."""
    evidence: list[Evidence] = field(default_factory=list)
    failure: BaseException | None = None
    """Why one of the runs aborted, if any did."""
    customised: bool = False
    """Whether the observers were sent messages of no built-in suite."""

    def extend(self, other: "Sample") -> None:
        """Add another sample of the same pair."""
        self.runs += other.runs
        self.labels += other.labels
        self.outputs += other.outputs
        self.evidence += other.evidence
        self.customised |= other.customised
        if self.failure is None:
            self.failure = other.failure


def make_tasks(pair: SecretPair, runs: int, seed: str, alpha: float) -> list[Callable[[], Sample]]:
    """Cut a pair's audit into calls that any worker can make. They share the false-alarm rate `alpha`."""
    pickled = PickledPair(pair)
    blocks = ceil_div(runs, runs_per_block(pair))
    seeds = [f"{seed}/{block}" for block in range(blocks)]
    per_task = ceil_div(blocks, MOST_TASKS)
    tasks: list[Callable[[], Sample]] = [partial(_run_own_checks, pickled, f"{seed}/probes", runs, alpha / 2)]
    for start in range(0, blocks, per_task):
        tasks.append(partial(_run_blocks, pickled, seeds[start : start + per_task], runs, alpha / 2 / blocks))
    return tasks


def join_samples(pair: SecretPair, samples: Iterable[Sample]) -> Sample:
    """Join a pair's samples. Raise an error if they show that the audit's question is unfair."""
    whole = Sample()
    for sample in samples:
        whole.extend(sample)

    outputs_by_secret: list[set[bytes]] = [set(), set()]
    for label, output in zip(whole.labels, whole.outputs, strict=True):
        if output is not None:
            outputs_by_secret[label].add(output)
    first, second = outputs_by_secret
    if whole.failure is not None and not first and not second:
        if isinstance(whole.failure, Deadlock):
            raise UsageError(str(whole.failure))
        raise whole.failure
    if len(first) > 1 or len(second) > 1:
        raise UsageError(
            f"the {pair.observer_label}'s result in {pair.name!r} changes from run to run;"
            " its role must return only what it is allowed to learn"
        )
    if first and second and first != second:
        raise UsageError(
            f"the permitted outputs differ: the {pair.observer_label}'s result is not the same"
            f" for the two secrets of {pair.name!r}"
        )
    return whole


def _run_blocks(pickled: PickledPair, seeds: list[str], all_runs: int, alpha: float) -> Sample:
    """Play a block for each seed, with a coin for each run's secret, and look for repeats in it."""
    pair, sample = pickled.load(), Sample()
    for seed in seeds:
        labels = Seeded(f"{seed}/secrets").integers(runs_per_block(pair), 1)
        connections = play_runs(pair, labels, seed)
        sample.labels += labels
        for connection in connections:
            runs = [trimmed(run, all_runs) for run in connection.runs]
            sample.extend(
                Sample(
                    runs,
                    outputs=connection.outputs,
                    failure=connection.failure,
                    customised=connection.customised,
                )
            )
        fingerprints = [Fingerprints([connection.setup, *connection.runs]) for connection in connections]
        sample.evidence += check_repeats(fingerprints, alpha)
    return sample


def _run_own_checks(pickled: PickledPair, seed: str, runs: int, alpha: float) -> Sample:
    """Run the checks that need runs of a special kind."""
    pair = pickled.load()
    connections = play_runs(pair, [i % 2 for i in range(NONCE_RUNS)], seed, without_nonces=True)
    evidence = [*check_paired_runs(pair, seed), *check_nonces(connections, alpha / 2)]
    # A built-in suite's view is thousands of labels or ciphertexts, far more than can be solved for.
    if any(connection.customised for connection in connections):
        evidence += check_relations(pair, runs, f"{seed}/relations", alpha / 2)
    return Sample(evidence=evidence)
