"""Times queries between a client in this process and `deadpan serve` in another, over TLS on loopback.

    python benchmarks/queries.py MODEL VECTORS.npy SUITE [OPTIONS]

Prints one JSON object. Every answer is checked against the plain suite.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import psutil
from proxy import proxy

import deadpan

NO_RATE_LIMIT = "--queries-per-minute=1000000000"


@contextmanager
def served(model: Path | str, *options: str, workers: int | None = 1) -> Iterator[tuple[str, psutil.Process]]:
    """Run `deadpan serve`, and give its address and its process."""
    command = [sys.executable, "-m", "deadpan", "serve", str(model), "--port=0", *options]
    command += [f"--workers={workers}"] if workers else []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip(), psutil.Process(server.pid)
        finally:
            server.terminate()


def peak_megabytes(*processes: psutil.Process) -> float:
    """Return the sum of the processes' peak resident sizes. This works on Linux only."""
    statuses = [Path(f"/proc/{p.pid}/status").read_text() for p in processes]
    return sum(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) for status in statuses) / 1000


async def timed(
    address: str, batches: list[list[np.ndarray]], options: argparse.Namespace
) -> list[tuple[float, Any]]:
    """Return each query's seconds and results. The clock never stops, so work done ahead is counted too."""
    runs, client = [], deadpan.connect(address, suite=options.suite, key_bits=options.key_bits)
    start = time.perf_counter()
    async with client:
        for batch in batches:
            if options.idle and runs:
                await asyncio.sleep(options.idle)
                start = time.perf_counter()
            results = [await client.ask(batch[0])] if len(batch) == 1 else await client.ask_many(batch)
            runs.append((time.perf_counter() - start, results))
            start += runs[-1][0]
    return runs


def main(options: argparse.Namespace) -> dict[str, Any]:
    """Return the figures. Times and bytes are for one input."""
    vectors, size = np.load(options.vectors), options.batch
    picks = np.arange((options.queries + 1) * size).reshape(-1, size) % len(vectors)
    with served(options.model, f"--suite={options.suite}", NO_RATE_LIMIT) as (address, server):
        port = re.findall(r":(\d+)/", address)[0]
        with proxy(int(port), options.network) if options.network else nullcontext(port) as through:
            batches = [[vectors[i] for i in batch] for batch in picks]
            runs = asyncio.run(timed(address.replace(f":{port}/", f":{through}/"), batches, options))
        memory = {
            "client_mb": peak_megabytes(psutil.Process()),
            "server_mb": peak_megabytes(server, *server.children()),
        }
    expected = deadpan.Model.load(options.model).plan.evaluate_many(vectors)
    if [result.answer for _, results in runs for result in results] != [expected[i] for i in picks.ravel()]:
        raise SystemExit("a private answer differs from the plain one")
    (first_seconds, first), warm = runs[0], runs[1:] or runs
    seconds = [elapsed / size for elapsed, _ in warm]
    return memory | {
        "seconds": median(seconds),
        "mean_seconds": fmean(seconds),
        "bytes": round(fmean(traffic(results) for _, results in warm) / size),
        "flights": warm[-1][1][0].rounds,
        "first_seconds": first_seconds,
        "first_bytes": traffic(first),
        "first_flights": first[0].rounds,
    }


def traffic(results: list[deadpan.Result]) -> int:
    return sum(result.bytes_sent + result.bytes_received for result in results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("vectors", type=Path)
    parser.add_argument("suite")
    parser.add_argument("--key-bits", type=int, default=3072)
    parser.add_argument("--queries", type=int, default=8, help="after the connection's first")
    parser.add_argument("--batch", type=int, default=1, help="inputs to a query")
    parser.add_argument("--idle", type=float, default=0, help="seconds to wait before each")
    parser.add_argument("--network", help="a profile for the delaying proxy, such as 40ms,100mbit")
    print(json.dumps(main(parser.parse_args())))
