"""Times deadpan, with each peer run just before it, and writes the docs' performance page and its plot.

    python benchmarks/performance.py [--faces FOLDER] [--peers FOLDER_OR_FILE] [--output FOLDER]

With no options it uses synthetic faces and leaves the peers out. Run nothing else meanwhile.
"""

import argparse
import asyncio
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import peers
import workloads
from performance_page import write
from queries import served

import deadpan
from deadpan.protocol import Party, Projection, Session, Steps

WAN = "40ms,100mbit"
Figures = dict[str, Any]


def measure(folder: Path, faces: Path | None, source: Path | None) -> Figures:
    loads = {name: workloads.faces(name, folder, faces) for name in workloads.SETTINGS}
    loads |= {f"gallery-{size}": workloads.gallery(size, folder) for size in (10_000, 100_000)}
    figures: Figures = {
        "machine": machine(),
        "real_faces": bool(faces),
        "peers_run": bool(source and source.is_dir()),
    }

    def peer(name: str, workload: str) -> None:
        figures[f"{name} {workload}"] = peers.result(source, name, workload)

    def ours(name: str, suite: str, queries: int, *options: str, tag: str = "") -> None:
        print(name, suite, tag, file=sys.stderr)
        script, load = Path(__file__).with_name("queries.py"), loads[name]
        command = [sys.executable, script, load.model, load.vectors, suite, f"--queries={queries}", *options]
        figures[f"{name} {suite} {tag}".strip()] = json.loads(subprocess.check_output(command))

    for name in ("FLDA-72", "EIGEN-320", "QLZM-327"):
        peer("spu-cheetah", name)
        ours(name, "ot", 40)
    ours("DEFAULT", "ot", 40)
    ours("FLDA-72", "ot", 8, "--network", WAN, tag="wan")
    ours("gallery-10000", "ot", 8)
    ours("gallery-100000", "ot", 3)

    peer("phe+tno", "FLDA-72")
    ours("FLDA-72", "paillier", 24, "--key-bits=2048", tag="2048")
    ours("FLDA-72", "paillier", 8, "--key-bits=2048", "--idle=1.5", tag="idle")
    for name, queries in {"EIGEN-320": 5, "QLZM-327": 3, "QLZM-MEAN": 12, "DEFAULT": 12}.items():
        ours(name, "paillier", queries, "--key-bits=2048", tag="2048")
    for name in ("FLDA-72", "DEFAULT"):
        for suite in ("paillier", "hybrid"):
            ours(name, suite, 12)
            ours(name, suite, 3, "--network", WAN, tag="wan")
    ours("DEFAULT", "ot", 8, "--network", WAN, tag="wan")

    peer("heu-OU-3072", "FLDA-72")
    figures["projection_cpu"] = projection_cpu(loads["FLDA-72"])
    peer("heu-ZPaillier-3072", "FLDA-72")
    figures["keygen"] = typical(deadpan.Keys.generate, 9)
    figures["help"] = typical(command("--help"), 9)
    figures["demo"] = typical(command("demo"), 1)
    with served(loads["DEFAULT"].model) as (address, _):
        one_off = command("classify", loads["DEFAULT"].picture, "--connect", address, "--suite=ot", "--json")
        figures["one_off"] = typical(one_off, 9)
    return figures


def projection_cpu(load: workloads.Workload) -> float:
    """Both parties' CPU seconds to encrypt, project and decrypt one input, with nothing done ahead."""
    plan, vectors, marks = deadpan.Model.load(load.model).plan, np.load(load.vectors)[:12], []
    shape, (first,) = (plan.spec.code, plan.spec.first), plan.spec.readers[0]

    def role(party: Party) -> Steps[None]:
        session = Session(party)
        projection = session.part(Projection)
        yield from session.setup()
        for x in vectors:
            if session.serving:
                yield from projection.server(*plan.affine_map(first), *shape)
            else:
                yield from projection.client(x.astype(int), *shape)
                marks.append(time.process_time())

    asyncio.run(
        deadpan.simulate({"client": role, "server": role}, network=deadpan.MemoryNetwork(inline=True))
    )
    return float(np.median(np.diff(marks)))


def command(*arguments: object) -> Callable[[], object]:
    line = [Path(sys.executable).with_name("deadpan"), *map(str, arguments)]
    return lambda: subprocess.run(line, check=True, capture_output=True)


def typical(work: Callable[[], object], times: int) -> float:
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return median(seconds)


def machine() -> str:
    names = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    processor = names[0].partition(": ")[2] if names else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, {platform.system()}, Python {platform.python_version()}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faces", type=Path, help="a folder with wild.csv, wild-72.csv and orl/")
    parser.add_argument(
        "--peers", type=Path, help="the folder of the peers' scripts, or a file of their results"
    )
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "docs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measured = measure(Path(scratch), options.faces, options.peers)
    print(json.dumps(measured))
    write(measured, options.output)
