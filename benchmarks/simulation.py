"""Measures the framework itself: simulated against real time, recording, inspecting, and faults.

The model has the first paper's shape: 90×90 synthetic faces, three Fisher classes, a gallery of 72.
"""

import argparse
import asyncio
import multiprocessing
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from itertools import product
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from msgspec.structs import replace
from proxy import proxy

import deadpan
from deadpan import cores, testing
from deadpan.protocol import Affine, Euclidean, Plan, Vote
from deadpan.transport.profiles import FAULTS

SUITES = ["paillier", "hybrid", "ot", "lattice"]
PROFILES = ["40ms,100mbit", "80ms,10mbit"]
KEY_BITS = 2048


async def ask(connection: AbstractAsyncContextManager[deadpan.Client], plan: Plan, count: int) -> list[float]:
    """Ask about random inputs, check the answers, and return each query's seconds."""
    code = plan.spec.code
    seconds = []
    async with connection as client:
        for x in np.random.default_rng(0).integers(code.levels, size=(count, code.inputs)):
            result = await client.ask(x)
            assert result.answer == plan.evaluate(x)
            seconds.append(result.seconds)
    return seconds


def serve(model: Path, parent: Connection) -> None:
    """Serve on one thread, send the parent the address, and stop when the parent closes its end."""

    async def until_told() -> None:
        async with deadpan.serve(model, suites=SUITES) as service:
            parent.send((service.address, service.port))
            with suppress(EOFError):
                await asyncio.to_thread(parent.recv)

    cores.use(1)
    asyncio.run(until_told())


def accuracy(model: deadpan.Model, suites: list[str], folder: Path) -> None:
    """Compare simulated time with real time. Each party gets one thread, and so a core to itself."""
    cores.use(1)
    model.save(folder / "model")
    plan, keys = model.plan, deadpan.Keys.generate(KEY_BITS)
    near, far = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=serve, args=(folder / "model", far)).start()
    print("suite     network        query     real s  simulated s   error")
    with near:
        address, server_port = near.recv()
        for suite, profile in product(suites, PROFILES):
            with proxy(server_port, profile) as port:
                delayed = re.sub(r":\d+/", f":{port}/", address)
                real = asyncio.run(ask(deadpan.connect(delayed, suite=suite, keys=keys), plan, 4))
            client = deadpan.local(plan, suite=suite, keys=keys, network=deadpan.SimulatedNetwork(profile))
            simulated = asyncio.run(ask(client, plan, 4))
            for name, queries in ("first", slice(1)), ("later", slice(1, None)):
                actual, predicted = median(real[queries]), median(simulated[queries])
                figures = f"{actual:8.3f}{predicted:13.3f}{predicted / actual - 1:+8.1%}"
                print(f"{suite:10}{profile:15}{name:8}{figures}", flush=True)


def recording(model: deadpan.Model, suites: list[str], folder: Path) -> None:
    """Time whole connections in memory with and without recording, file handling included."""
    keys = deadpan.Keys.generate(KEY_BITS)
    print("suite     queries   seconds      wire   client's view   server's view")
    for suite in suites:
        queries, turns = {"paillier": (1, 5), "hybrid": (2, 7)}.get(suite, (20, 15))
        seconds: dict[str | None, list[float]] = {"off": [], None: [], "client": [], "server": []}
        for view in [*seconds] * turns:
            (folder / "run").unlink(missing_ok=True)
            start = time.perf_counter()
            with nullcontext() if view == "off" else deadpan.Recording(folder / "run", view) as sink:
                connection = deadpan.local(model.plan, suite=suite, keys=keys, sinks=[sink] if sink else [])
                asyncio.run(ask(connection, model.plan, queries))
            seconds[view].append(time.perf_counter() - start)
        off, *on = map(median, seconds.values())
        extra = "".join(f"{s / off - 1:+{width}.1%}" for s, width in zip(on, (10, 16, 16), strict=True))
        print(f"{suite:10}{queries:7}{off:10.3f}{extra}", flush=True)


def inspecting(model: deadpan.Model, suites: list[str], folder: Path) -> None:
    """Time `inspect` on a gigabyte, which is made by recording one real connection's events many times."""
    print("suite     file MB   messages   seconds   peak MB   page MB")
    transcript, page = folder / "large", folder / "large.html"
    for suite in suites:
        events = []
        asyncio.run(
            ask(deadpan.local(model, suite=suite, key_bits=KEY_BITS, sinks=[events.append]), model.plan, 1)
        )
        frames = [event.size for event in events if isinstance(event, deadpan.Sent)]
        repeats, period = 10**9 // sum(frames) + 1, max(event.time for event in events)
        with deadpan.Recording(transcript) as sink:
            for repeat in range(repeats):
                for event in events:
                    sink(replace(event, time=event.time + repeat * period, connection=repeat))

        start, peak = time.perf_counter(), 0
        command = [sys.executable, "-m", "deadpan", "inspect", transcript, "--html", page]
        with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.005)
        seconds, megabytes = time.perf_counter() - start, transcript.stat().st_size / 1e6
        print(f"{suite:10}{megabytes:7,.0f}{repeats * len(frames):11,}{seconds:10.1f}", end="")
        print(f"{peak / 1e6:10.0f}{page.stat().st_size / 1e6:10.1f}", flush=True)


def faults(_: deadpan.Model, suites: list[str], __: Path) -> None:
    """Try every fault at every message of a connection with one query, on a toy model and toy keys."""
    gallery = Euclidean(np.array([[9, 9], [0, 0], [5, 1]]))
    plan = Plan(4, gallery, Vote(3), Affine(np.eye(2, 60, dtype=int), np.zeros(2, int)), tags=np.arange(3))
    x = np.ones(60, int)
    print("suite     link              fault       error   right   wrong")
    for suite, authenticated, kind in product(suites, (True, False), FAULTS):
        outcomes = Counter[str]()
        roles = testing.classification(plan, [x], suite=suite)
        for _fault, results in testing.under_faults(roles, [kind], authenticated=authenticated):
            if isinstance(results["client"], deadpan.DeadpanError):
                outcomes["error"] += 1
            elif results["client"] == [plan.evaluate(x)]:
                outcomes["right"] += 1
            else:
                outcomes["wrong"] += 1
        link = "authenticated" if authenticated else "bare"
        print(f"{suite:10}{link:18}{kind:9}", *(f"{outcomes[o]:7}" for o in ("error", "right", "wrong")))


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (accuracy, recording, inspecting, faults)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=measures)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    arguments = parser.parse_args()
    model = deadpan.train(deadpan.synthetic_faces(), features="pixels", k=1, align="none")
    for name in [arguments.only] if arguments.only else measures:
        with tempfile.TemporaryDirectory() as folder:
            measures[name](model, arguments.suites, Path(folder))
        print()
