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


def random_plan(inputs: int, gallery: int) -> Plan:
    """Costs follow a model's shape alone. This one has that of three Fisher classes with 1-NN."""
    random = np.random.default_rng(0)
    projection = Affine(random.integers(-20, 20, (2, inputs)), np.zeros(2, int))
    points = random.integers(256, size=(gallery, inputs)) @ projection.matrix.T
    return Plan(256, Euclidean(points), Vote(3), projection, tags=np.arange(gallery) % 3)


async def queries(plan: Plan, suite: str, networks: list[str], keys: deadpan.Keys) -> list[deadpan.Result]:
    """One on each network, over a connection that has already answered one."""
    x, network = (
        np.random.default_rng(1).integers(256, size=plan.spec.code.inputs),
        deadpan.SimulatedNetwork(),
    )
    results = []
    async with deadpan.local(plan, suite=suite, keys=keys, network=network) as client:
        for profile in ["lan", *networks]:
            network.profile = deadpan.Profile.parse(profile)
            results.append(await client.ask(x))
    return results[1:]


def plot(seconds: dict[tuple[str, str, int], float], networks: list[str], galleries: list[int]) -> None:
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
    keys, seconds = deadpan.Keys.generate(key_bits), {}
    print(f"{inputs:,} inputs, {key_bits}-bit keys\n\nsuite     gallery   flights       MB", end="")
    print(*(f"{network + ' s':>10}" for network in networks))
    cases = list(product(SUITES, galleries))
    runs = executor.map(
        lambda case: asyncio.run(queries(random_plan(inputs, case[1]), case[0], networks, keys)), cases
    )
    for (suite, size), results in zip(cases, runs, strict=True):
        seconds |= {(name, suite, size): r.seconds for name, r in zip(networks, results, strict=True)}
        megabytes = (results[0].bytes_sent + results[0].bytes_received) / 1e6
        print(f"{suite:10}{size:7}{results[0].rounds:10}{megabytes:9.2f}", end="")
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
