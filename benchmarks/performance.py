"""Times deadpan, with each peer run just before it, and writes the docs' performance page and its plot.

    python benchmarks/performance.py RECORD [--faces FOLDER] [--peers FOLDER] [--output FOLDER]

Each measurement goes into the file RECORD as it arrives, and one that is already there is not repeated.
With no options it uses synthetic faces and leaves the peers out. Run nothing else meanwhile.
"""

import argparse
import json
import os
import platform
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path

import peers
import settings
import workloads
from performance_page import write
from settings import PROJECTIONS, Figures, Name, Setting, add_to_record, read_record
from shapes import SHAPES

Measurements = Iterator[tuple[Name, Callable[[], Figures]]]


def measurements(folder: Path, seed: int, faces: Path | None, scripts: Path | None) -> Measurements:
    """Yield each measurement's name and a function that takes it, the most important first."""

    @cache
    def load(name: str) -> workloads.Workload:
        if name in SHAPES:
            return workloads.shape(name, folder, seed)
        if name in workloads.ESTIMATORS:
            return workloads.converted(name, folder, seed)
        if name == "trained FLDA-72":
            return workloads.trained_flda(folder, faces)
        return workloads.gallery(int(name.removeprefix("gallery-")), folder)

    def ours(name: str, suite: str, setting: Setting, *options: str) -> Figures:
        line = [sys.executable, Path(__file__).with_name("queries.py"), load(name).model, load(name).vectors]
        line += [suite, f"--queries={setting.queries}", f"--batch={setting.batch}", *options]
        if setting.link:
            line.append(f"--network={setting.link}")
        return json.loads(subprocess.check_output(line))

    def alone(name: str, suite: str, setting: Setting, *options: str) -> Measurements:
        yield (setting.name, name, suite), partial(ours, name, suite, setting, *options)

    def beside_spu(setting: Setting, names: Iterable[str]) -> Measurements:
        for name in names:
            if scripts:
                yield (setting.name, name, "SPU"), partial(peers.spu, scripts, name, setting)
            for suite in ("lattice", "ot"):
                yield from alone(name, suite, setting)

    yield from beside_spu(settings.SINGLE, SHAPES)
    if scripts:
        yield settings.TEXTBOOK, partial(peers.textbook, scripts)
    for name in ("trained FLDA-72", "FLDA-72"):
        yield from alone(name, "paillier", Setting("2048 bits", queries=15), "--key-bits=2048")
        yield from alone(name, "hybrid", Setting("3072 bits", queries=7))
    yield from beside_spu(settings.BATCHED, SHAPES)
    yield from beside_spu(settings.SLOW_SINGLE, SHAPES)
    yield from beside_spu(settings.SLOW_BATCHED, SHAPES)
    for name in PROJECTIONS:
        for size in settings.MEMORY_BATCHES:
            yield from alone(name, "lattice", Setting(f"batch of {size}", queries=0, batch=size))
    for name in workloads.ESTIMATORS:
        yield from alone(name, "ot", Setting("converted", queries=7))
    for size in settings.GALLERIES:
        for suite in ("lattice", "ot"):
            yield from alone(f"gallery-{size}", suite, Setting("gallery", queries=3))


def machine() -> str:
    """Describe this machine. Linux only."""
    names = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    processor = names[0].partition(": ")[2] if names else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, {platform.system()}, Python {platform.python_version()}"


def main(options: argparse.Namespace) -> None:
    """Take the measurements that the record lacks, and write the page."""
    if not options.record.exists():
        # A fresh seed gives models that nothing was tuned to.
        run = {"machine": machine(), "seed": secrets.randbits(32), "real_faces": bool(options.faces)}
        add_to_record(options.record, settings.RUN, run)
    done = read_record(options.record)
    seed, failures = done[settings.RUN]["seed"], []
    with tempfile.TemporaryDirectory() as scratch:
        for name, measure in measurements(Path(scratch), seed, options.faces, options.peers):
            if name not in done:
                print(time.strftime("%X"), *name, file=sys.stderr)
                try:
                    add_to_record(options.record, name, measure())
                except subprocess.CalledProcessError as error:
                    # SPU sometimes crashes on a batch, which should not cost the measurements after it.
                    failures.append(str(error))
    write(read_record(options.record), options.output)
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path)
    parser.add_argument("--faces", type=Path, help="a folder with wild.csv and wild-72.csv")
    parser.add_argument("--peers", type=Path, help="the folder of the peers' scripts")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "docs")
    main(parser.parse_args())
