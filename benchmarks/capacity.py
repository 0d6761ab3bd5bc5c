"""What one server carries, measured through `deadpan serve` over TLS on loopback.

    python benchmarks/capacity.py suites        queries a second for each core of the server
    python benchmarks/capacity.py memory        what one more connection holds on the server
    python benchmarks/capacity.py soak          200 connected clients and 10,000 queries
    python benchmarks/capacity.py neighbours    an `ot` client beside busy `paillier` clients
    python benchmarks/capacity.py swaps         50 clients through 20 changes of model and a revocation
    python benchmarks/capacity.py budget        256 clients on a gallery of 10,000, within 1 GB
    python benchmarks/capacity.py photographs   a folder's pictures, from files to labels

Answers are checked against the `plain` suite. The default model is FLDA-72 on synthetic faces.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click
import numpy as np
import psutil
from queries import served as serve_command

import deadpan
from deadpan.executors import executor
from deadpan.protocol import Affine, Euclidean, Plan, Vote
from deadpan.text import table

Cases = list[tuple[np.ndarray, tuple[int, ...]]]
"""Input vectors, each with its right answer."""
A_MILLION_A_DAY = 1e6 / 86_400
"""That rate in queries a second."""
MEASURED = "lattice", "ot", "hybrid", "paillier"


@dataclass
class Served:
    """A running `deadpan serve`, and what to ask it."""

    address: str
    process: psutil.Process
    cases: Cases

    def family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def cpu_seconds(self) -> float:
        times = [process.cpu_times() for process in self.family()]
        return sum(spent.user + spent.system for spent in times)

    def watch_memory(self, futures: list[Future[Any]]) -> list[float]:
        """Sample the resident megabytes ten times a second, and at least once, until the work is done."""
        samples = [self.megabytes()]
        while wait(futures, timeout=0.1).not_done:
            samples.append(self.megabytes())
        return samples

    def megabytes(self) -> float:
        return sum(process.memory_info().rss for process in self.family()) / 1e6


@contextmanager
def served(path: str | None, workers: int | None, *options: str) -> Iterator[Served]:
    """Serve the model in the file, or else FLDA-72."""
    with TemporaryDirectory() as folder:
        if not path:
            path = str(Path(folder, "flda-72.model"))
            faces = deadpan.synthetic_faces(24, 3)
            deadpan.train(faces, features="pixels", reduce="flda", k=1, size=90, align="none").save(path)
        model = deadpan.Model.load(path)
        code, random = model.plan.spec.code, np.random.default_rng(1)
        vectors = list(random.integers(0, code.levels, (8, code.inputs)))
        if not getattr(model.card.inputs, "align", True):
            vectors += [model.card.encode(face).vector for face in deadpan.synthetic_faces(8, seed=1).inputs]
        # Every client here has the same IP address, so they share one allowance.
        limits = "--queries-per-minute=1000000", "--connections-per-client=512"
        with serve_command(path, *limits, *options, workers=workers) as (address, process):
            yield Served(address, process, [(x, model.plan.evaluate(x)) for x in vectors])


async def ask_and_check(client: deadpan.Client, cases: Cases, index: int) -> deadpan.Result:
    vector, expected = cases[index % len(cases)]
    result = await client.ask(vector)
    if result.answer != expected:
        raise click.ClickException(f"a wrong answer under {client.suite.name}")
    return result


async def back_to_back(client: deadpan.Client, cases: Cases, seconds: float) -> list[deadpan.Result]:
    results, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        results.append(await ask_and_check(client, cases, len(results)))
    return results


class CrowdTimes(NamedTuple):
    """When a crowd's queries began and ended, and how long each one took."""

    start: float
    end: float
    waits: list[float]


def crowd(address: str, cases: Cases, clients: int, queries: int) -> CrowdTimes:
    """Connect all the clients, and share out the queries among them, with no retries."""
    numbers = iter(range(queries))
    waits = []

    async def work(client: deadpan.Client) -> None:
        for number in numbers:
            result = await ask_and_check(client, cases, number)
            waits.append(result.seconds)

    async def run() -> CrowdTimes:
        async with AsyncExitStack() as stack:
            connecting = (deadpan.connect(address, suite="ot", retries=0) for _ in range(clients))
            connected = await asyncio.gather(*map(stack.enter_async_context, connecting))
            start = time.time()
            await asyncio.gather(*map(work, connected))
            return CrowdTimes(start, time.time(), waits)

    return asyncio.run(run())


@click.group(help=__doc__)
def main() -> None:
    pass


model_option = click.option("--model", help="A model file.")


@main.command()
@model_option
@click.option("--suite", "names", multiple=True, default=MEASURED)
@click.option("--key-bits", default=3072)
@click.option("--seconds", default=8.0)
def suites(model: str | None, names: list[str], key_bits: int, seconds: float) -> None:
    """Measure the CPU time of all the server's processes, for one client's back-to-back queries."""

    async def measure(server: Served, suite: str) -> dict[str, float]:
        server_before = server.cpu_seconds()
        async with deadpan.connect(server.address, suite=suite, key_bits=key_bits) as client:
            await ask_and_check(client, server.cases, 0)
            server_after_first, client_after_first = server.cpu_seconds(), time.process_time()
            results = await back_to_back(client, server.cases, seconds)
        server_cpu = (server.cpu_seconds() - server_after_first) / len(results)
        client_cpu = (time.process_time() - client_after_first) / len(results)
        megabytes = (results[-1].bytes_sent + results[-1].bytes_received) / 1e6
        return {
            "wait ms": 1000 * statistics.mean(result.seconds for result in results),
            "client CPU ms": 1000 * client_cpu,
            "server CPU ms": 1000 * server_cpu,
            "with connecting": 1000 * (server_after_first - server_before),
            "queries/s/core": 1 / server_cpu,
            "MB": megabytes,
            "cores for 1M/day": A_MILLION_A_DAY * server_cpu,
            "Mbit/s for 1M/day": A_MILLION_A_DAY * 8 * megabytes,
        }

    with served(model, 1, *(f"--suite={suite}" for suite in names)) as server:
        columns = [asyncio.run(measure(server, suite)) for suite in names]
    rows = [[figure, *(f"{column[figure]:,.2f}" for column in columns)] for figure in columns[0]]
    print(table(["", *names], rows))


@main.command()
@model_option
@click.option("--connections", default=3)
def memory(model: str | None, connections: int) -> None:
    """Measure the growth in resident memory for each connection after the first, once it has asked twice."""

    async def measure(server: Served, suite: str) -> float:
        sizes = []
        async with AsyncExitStack() as stack:
            for _ in range(connections + 1):
                client = await stack.enter_async_context(deadpan.connect(server.address, suite=suite))
                for index in range(2):
                    await ask_and_check(client, server.cases, index)
                sizes.append(server.megabytes())
        return (sizes[-1] - sizes[0]) / connections

    for suite in MEASURED:
        with served(model, 1, f"--suite={suite}") as server:
            print(f"{suite}: {server.megabytes():.0f} MB with one worker and no client", end=", ")
            print(f"then {asyncio.run(measure(server, suite)):.1f} MB a connection")


@main.command()
@model_option
@click.option("--clients", type=click.IntRange(1), default=200)
@click.option("--queries", type=click.IntRange(1), default=10_000)
@click.option("--processes", type=click.IntRange(1), default=2, help="That the clients are spread over.")
@click.option("--workers", type=int)
def soak(model: str | None, clients: int, queries: int, processes: int, workers: int | None) -> None:
    """Measure a crowd's throughput against one client's, and the memory of all the server's processes."""
    with served(model, workers) as server, executor() as pool:
        times = pool.submit(crowd, server.address, server.cases, 1, max(1, queries // 20)).result()
        alone = len(times.waits) / (times.end - times.start)
        together, memory = crowds(server, pool, clients, queries, processes)
    print(f"queries a second: {together:.1f}, against {alone:.1f} for one client")
    fifths = np.array_split(memory, min(5, len(memory)))
    print("server MB, the peak of each fifth:", *(f"{part.max():.0f}" for part in fifths))


def crowds(
    server: Served, pool: Executor, clients: int, queries: int, processes: int
) -> tuple[float, list[float]]:
    """Run a crowd in each process, and return the queries a second and the samples of memory."""
    processes = min(processes, clients)
    futures = []
    for process in range(processes):
        own_clients, own_queries = (len(range(process, total, processes)) for total in (clients, queries))
        futures.append(pool.submit(crowd, server.address, server.cases, own_clients, own_queries))
    memory = server.watch_memory(futures)
    starts, ends, waits = zip(*(future.result() for future in futures), strict=True)
    waits = np.concatenate(waits)
    print(f"{len(waits):,} queries from {clients} clients, all answered rightly")
    print(f"wait: median {np.median(waits):.2f} s, 99th percentile {np.percentile(waits, 99):.2f} s")
    return len(waits) / (max(ends) - min(starts)), memory


def gallery_plan(rows: int, classes: int = 3, rotation: int = 0) -> Plan:
    """Return the nearest of `rows` random points after a projection of 900 pixels, with rotated classes."""
    random = np.random.default_rng(0)
    matrix = random.integers(-20, 20, (2, 900))
    points = random.integers(256, size=(rows, 900)) @ matrix.T
    tags = (np.arange(rows) + rotation) % classes
    return Plan(256, Euclidean(points), Vote(classes), Affine(matrix, np.zeros(2, int)), tags=tags)


@main.command()
@click.option("--clients", default=256)
@click.option("--gallery", default=10_000)
@click.option("--memory", default="1GB")
def budget(clients: int, gallery: int, memory: str) -> None:
    """Measure the server's peak memory when every client asks at once."""
    card = deadpan.train(deadpan.synthetic_faces(3), features="pixels", k=1, size=30, align="none").card
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "gallery.model"))
        deadpan.Model(card, gallery_plan(gallery)).save(path)
        with served(path, None, f"--memory={memory}") as server, executor() as pool:
            rate, samples = crowds(server, pool, clients, clients, 2)
    print(
        f"{rate:.1f} queries a second; the server's peak was {max(samples):.0f} MB, with a budget of {memory}"
    )


@main.command()
@click.option("--clients", default=50)
@click.option("--swaps", "count", default=20)
@click.option("--seconds", default=1.0, help="Between two swaps.")
def swaps(clients: int, count: int, seconds: float) -> None:
    """Swap the model while clients ask without a pause or retries, and revoke the first one half-way.

    Each model gives another answer, which is right only if it was served while that query was under way.
    """
    models = [gallery_plan(72, count + 1, rotation) for rotation in range(count + 1)]
    x = np.random.default_rng(1).integers(256, size=900)
    expected, outcomes = [model.evaluate(x) for model in models], Counter[str]()
    begun = done = 0

    async def ask(address: str, name: str) -> None:
        async with deadpan.connect(address, retries=0) as client:
            while done < count:
                oldest = done
                try:
                    answer = (await client.ask(x)).answer
                except deadpan.DeadpanError as error:
                    outcomes[f"{type(error).__name__} for {name}"] += 1
                    return
                outcomes["right" if answer in expected[oldest : begun + 1] else "WRONG"] += 1

    async def run() -> None:
        nonlocal begun, done
        async with deadpan.serve(models[0], workers=2) as service, asyncio.TaskGroup() as tasks:
            for name in (f"client-{index}" for index in range(clients)):
                tasks.create_task(ask(service.add_token(name), name))
            while not outcomes:
                await asyncio.sleep(0.1)
            while done < count:
                await asyncio.sleep(seconds)
                begun += 1
                await service.swap(models[begun])
                done = begun
                if done == count // 2:
                    service.revoke_token("client-0")

    asyncio.run(run())
    print(table(["outcome", "queries"], outcomes.items()))


@main.command()
@click.argument("model")
@click.argument("folder", type=Path)
@click.option("--count", default=1000, help="The most pictures to take from the folder.")
def photographs(model: str, folder: Path, count: int) -> None:
    """Time the whole of one `deadpan classify` command, with its start-up."""
    # No picture is repeated, because the command remembers those that it has seen.
    paths = [str(path) for path in sorted(folder.rglob("*.jpg"))[:count]]
    count = len(paths)
    with served(model, None) as server:
        command = [sys.executable, "-m", "deadpan", "classify", "--json", *paths]
        environment = os.environ | {"DEADPAN_ADDRESS": server.address}
        start = time.perf_counter()
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE)
        seconds = time.perf_counter() - start
    labels = [json.loads(line).get("label") for line in done.stdout.splitlines()]
    loaded, sample = deadpan.Model.load(model), paths[:20]
    if len(labels) != count or labels[:20] != [loaded.predict(path) for path in sample]:
        raise click.ClickException("the command's answers differ from the model's")
    print(f"{sum(map(bool, labels)):,} labels in {seconds:.1f} s: {count / seconds:.1f} photographs a second")


@main.command()
@model_option
@click.option("--busy", default=4, help="Clients that send queries without a pause.")
@click.option("--suite", default="paillier", help="Theirs.")
@click.option("--seconds", default=4.0)
def neighbours(model: str | None, busy: int, suite: str, seconds: float) -> None:
    """Time an `ot` client beside busy ones. All are on one worker, which is the worst case."""
    warm_up = 4
    stored_keys = deadpan.Keys.generate().to_record()

    async def keep_busy(address: str, cases: Cases) -> None:
        keys = deadpan.Keys.from_record(stored_keys, "the benchmark's key")

        async def one_client() -> None:
            async with deadpan.connect(address, suite=suite, keys=keys) as client:
                await back_to_back(client, cases, warm_up + seconds)

        await asyncio.gather(*(one_client() for _ in range(busy)))

    async def report(server: Served, company: str) -> None:
        async with deadpan.connect(server.address, suite="ot") as client:
            first, *rest = [1000 * r.seconds for r in await back_to_back(client, server.cases, seconds)]
        print(f"{company}: first query {first:,.0f} ms, then a median of {statistics.median(rest):,.0f} ms")

    with served(model, 1, "--suite=ot", f"--suite={suite}") as server, executor() as pool:
        asyncio.run(report(server, "alone"))
        address, cases = server.address, server.cases  # `server` itself cannot be pickled
        load = pool.submit(lambda: asyncio.run(keep_busy(address, cases)))
        time.sleep(warm_up)
        asyncio.run(report(server, f"beside {busy} `{suite}` clients"))
        load.result()


if __name__ == "__main__":
    main()
