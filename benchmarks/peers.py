"""Runs other systems' scripts through `uv`. Each prints its figures as a line of JSON."""

import json
import os
import subprocess
from pathlib import Path

from settings import Figures, Setting

NEED_64_BITS = "FLDA-72", "EIGEN-320"


def spu(scripts: Path, workload: str, setting: Setting) -> Figures:
    """Time SecretFlow SPU with the options that are fastest for this workload and setting."""
    slow_batch = setting.batch > 1 and workload == "QLZM-327"
    transfer = "YACL_Softspoken" if setting.batch == 1 or slow_batch else "YACL_Ferret"
    ring = 64 if workload in NEED_64_BITS else 32
    queries = 1 if slow_batch else setting.queries
    options = [f"--ot={transfer}", f"--ring={ring}", f"--batch={setting.batch}", f"--queries={queries + 1}"]
    if setting.link:
        options.append(f"--link={setting.link}")
    result = _run(scripts, "peer_spu.py", workload, *options)
    return {
        "seconds": result["wall_s"] / setting.batch,
        "bytes": result["bytes"] // setting.batch,
        "first_seconds": result["first_query_s"],
        "first_bytes": result["first_query_bytes"],
    }


def textbook(scripts: Path) -> Figures:
    """Time one FLDA-72 query on phe and TNO's secure comparison, with 2048-bit keys."""
    result = _run(scripts, "peer_tno.py", "FLDA-72")
    return {"seconds": result["wall_s"], "bytes": result["bytes"]}


def _run(scripts: Path, *arguments: str) -> Figures:
    # A peer has an environment of its own, which our import path must not reach into.
    environment = os.environ | {"PYTHONPATH": ""}
    output = subprocess.check_output(["uv", "run", "--quiet", *arguments], cwd=scripts, env=environment)
    result = next(json.loads(line) for line in output.splitlines() if line.startswith(b"{"))
    if not result["correct"]:
        raise SystemExit(f"a wrong answer from {' '.join(arguments)}")
    return result
