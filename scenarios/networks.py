"""Times a query for each suite, network and gallery size, and plots the result.

Every figure is simulated time, with each party on a machine of its own. It leaves out a connection's
set-up. The defaults are small, to finish in seconds; try `--galleries 10 100 1000`.
"""

import argparse
import asyncio
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import product

import numpy as np

import deadpan
from deadpan.protocol import Affine, Euclidean, Plan, Vote

SUITES = ("paillier", "hybrid", "ot", "lattice")
FIGURE = "networks.png"


Seconds = dict[tuple[str, str, int], float]
"""The time of a query, by network, suite and gallery size."""


def random_plan(inputs: int, gallery: int) -> Plan:
    """Return a plan shaped like 1-NN on three Fisher classes. Costs depend on a model's shape alone."""
    random = np.random.default_rng(0)
    projection = Affine(matrix=random.integers(-20, 20, (2, inputs)), offsets=np.zeros(2, int))
    points = random.integers(256, size=(gallery, inputs)) @ projection.matrix.T
    labels = np.arange(gallery) % 3
    return Plan(levels=256, projection=projection, scores=Euclidean(points), selection=Vote(3), tags=labels)


async def time_queries(
    suite: str, gallery: int, inputs: int, networks: list[str], keys: deadpan.Keys
) -> list[deadpan.Result]:
    """Make one query on each network, over a connection that is already set up."""
    plan = random_plan(inputs, gallery)
    x = np.random.default_rng(1).integers(256, size=inputs)
    network = deadpan.SimulatedNetwork("lan")
    results = []
    async with deadpan.local(plan, suite=suite, keys=keys, network=network) as client:
        await client.ask(x)  # The first query is slower than the rest, so it is not timed.
        for name in networks:
            network.profile = deadpan.Profile.parse(name)
            results.append(await client.ask(x))
    return results


def plot(seconds: Seconds, networks: list[str], galleries: list[int]) -> None:
    """Draw a panel for each network, with a line for each suite."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(0.6 + 3.2 * len(networks), 3.4), layout="constrained")
    panels = figure.subplots(1, len(networks), sharey=True, squeeze=False)[0]
    for panel, network in zip(panels, networks, strict=True):
        for suite in SUITES:
            panel.loglog(galleries, [seconds[network, suite, size] for size in galleries], "o-", label=suite)
        panel.set(title=network, xlabel="gallery size")
        panel.set_xticks(galleries, map(str, galleries))
        panel.set_xticks([], minor=True)
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("simulated seconds a query")
    panels[0].legend()
    figure.savefig(FIGURE, dpi=130)


def main(networks: list[str], galleries: list[int], inputs: int, key_bits: int, executor: Executor) -> None:
    """Time each suite at each gallery size, print a table, and plot it."""
    keys = deadpan.Keys.generate(key_bits)
    cases = list(product(SUITES, galleries))

    def run(case: tuple[str, int]) -> list[deadpan.Result]:
        suite, gallery = case
        return asyncio.run(time_queries(suite, gallery, inputs, networks, keys))

    print(f"{inputs:,} inputs, {key_bits}-bit keys\n\nsuite     gallery   flights       MB", end="")
    print(*(f"{network + ' s':>10}" for network in networks))
    seconds: Seconds = {}
    for (suite, gallery), results in zip(cases, executor.map(run, cases), strict=True):
        for network, result in zip(networks, results, strict=True):
            seconds[network, suite, gallery] = result.seconds
        first = results[0]  # The traffic is the same on every network.
        megabytes = (first.bytes_sent + first.bytes_received) / 1e6
        print(f"{suite:10}{gallery:7}{first.rounds:10}{megabytes:9.2f}", end="")
        print(*(f"{result.seconds:10.3f}" for result in results))
    plot(seconds, networks, galleries)
    print(f"\nwrote {FIGURE}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", default=["lan", "wan", "mobile"], help="or 40ms,100mbit")
    parser.add_argument("--galleries", nargs="+", type=int, default=[3, 8, 20])
    parser.add_argument("--inputs", type=int, default=256, help="pixels in a picture")
    parser.add_argument("--key-bits", type=int, default=2048)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the cases on this Dask cluster")
    arguments = parser.parse_args()
    if min(arguments.inputs, *arguments.galleries) < 1:
        parser.error("--inputs and --galleries must be at least 1")
    try:
        # On one machine the cases take turns, because each measures its own compute.
        with deadpan.executor(arguments.scheduler) if arguments.scheduler else ThreadPoolExecutor(1) as pool:
            main(arguments.networks, sorted(arguments.galleries), arguments.inputs, arguments.key_bits, pool)
    except deadpan.DeadpanError as error:
        parser.exit(2, f"error: {error}\n")
    except ModuleNotFoundError as error:
        parser.exit(2, f"error: the plot needs {error.name}; install deadpan's `plot` extra\n")
