"""Measures the leakage audit: how often it finds each planted flaw, its false alarms, and its time.

The first two use reduced audits of 64 runs a pair, a quarter of the default.
"""

import argparse
import subprocess
import sys
import time
from concurrent.futures import Executor

import deadpan
from deadpan.audit.leakage.report import FALSE_ALARM_RATE
from deadpan.audit.leakage.search import LEAST_RUNS
from deadpan.executors import executor

SUITES = ("paillier", "hybrid", "ot", "lattice")
# For each flaw: the one built-in pair that is run, and the subprotocol in which it must be found.
TARGETS = {
    "no-mask": ("nearest neighbour: tied", "squared-norm"),
    "short-mask": ("least score: rising", "comparison"),
    "reused-mask": ("nearest neighbour: tied", "squared-norm"),
    "unmasked-slots": ("values: extreme", "projection"),
    "no-rerandomise": ("values: extreme", "projection"),
    "split-nonce": ("values: extreme", "projection"),
    "no-shuffle": ("least score: tied", "comparison"),
    "fixed-direction": ("least score: tied", "comparison"),
    "no-equality-term": ("least score: tied", "comparison"),
    "early-exit": ("threshold: mixed", "comparison"),
    "distance-in-answer": ("nearest neighbour: tied", "answer"),
    "variable-length": ("values: black", "projection"),
    "tweak-restart": ("nearest neighbour: tied", "argmin"),
    "no-flooding": ("RLWE product: sparse", "rlwe-product"),
    "unmasked-coefficients": ("RLWE product: black", "rlwe-product"),
}
PAIRS_PER_AUDIT = 2


def is_found(flaw: str, seed: int, pool: Executor) -> bool:
    """Audit the flaw's one pair, at the threshold that it has in a full audit, which can only find more."""
    pair_name, subprotocol = TARGETS[flaw]
    pairs = deadpan.suite_pairs(deadpan.flawed(flaw))
    (pair,) = (pair for pair in pairs if pair.name.startswith(pair_name))
    rate = FALSE_ALARM_RATE / len(pairs)
    report = deadpan.find_leaks(pair, runs=LEAST_RUNS, seed=seed, false_alarm_rate=rate, executor=pool)
    return any(subprotocol in leak.subprotocol.split("/") for leak in report.leaks)


def detection(flaws: list[str], seeds: range, pool: Executor) -> None:
    """Print for how many seeds each flaw is found in its subprotocol."""
    for flaw in flaws or TARGETS:
        found = [seed for seed in seeds if is_found(flaw, seed, pool)]
        _, subprotocol = TARGETS[flaw]
        print(f"{flaw:24}found in {subprotocol} for {len(found)} of {len(seeds)} seeds", flush=True)


def false_alarms(suites: list[str], seeds: range, pool: Executor) -> None:
    """Audit sound suites. Each audit takes the next few pairs, with the whole false-alarm rate."""
    for suite in suites or SUITES:
        pairs, alarms = deadpan.suite_pairs(suite), 0
        for seed in seeds:
            some = [pairs[(PAIRS_PER_AUDIT * seed + i) % len(pairs)] for i in range(PAIRS_PER_AUDIT)]
            report = deadpan.find_leaks(some, runs=LEAST_RUNS, seed=seed, executor=pool)
            if report.leaks:
                alarms += 1
                print(report)
        print(f"{suite:10}{alarms} false alarms in {len(seeds)} audits", flush=True)


def timing(suites: list[str]) -> None:
    """Time the command that runs a default audit of each suite."""
    for suite in suites or SUITES:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "deadpan", "audit", "--suite", suite, "--seed", "0"], check=True
        )
        print(f"{suite:10}{time.perf_counter() - start:.1f} s\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["detection", "false-alarms", "time"])
    parser.add_argument("names", nargs="*", help="flaws or suites; all by default")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0, help="to measure in pieces")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    with executor() as workers:
        if arguments.measure == "detection":
            detection(arguments.names, seeds, workers)
        elif arguments.measure == "false-alarms":
            false_alarms(arguments.names, seeds, workers)
        else:
            timing(arguments.names)
