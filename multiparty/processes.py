"""Every role in a process of its own on this machine, linked as they would be between machines."""

import asyncio
import os
import pickle
import sys
import tempfile
import time
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .. import cores, storage
from ..errors import DeadpanError, UsageError
from ..parties.costs import Costs
from ..parties.pickling import pickled
from ..parties.simulation import Run, check_roles, raise_first_cause
from ..protocol.core.party import Role
from . import child
from .identity import PartyIdentity
from .roster import Member, Roster
from .script import Script

PARTING_SECONDS = 3.0


async def run_all(
    roles: Mapping[str, Role] | Script,
    *,
    transcripts: storage.PathLike | None = None,
    return_errors: bool = False,
) -> Run:
    """Run each role in its own process, over TLS on loopback, with identities made for the occasion.

    Each party records itself as `NAME.transcript` in the folder `transcripts`, if one is given. The error
    that set off a failure is raised, unless `return_errors` makes each party's its result.
    """
    cast = roles.roles() if isinstance(roles, Script) else roles
    check_roles(cast)
    children: dict[str, Process] = {}
    with tempfile.TemporaryDirectory() as folder:
        identities = {name: PartyIdentity.kept_in(Path(folder, str(i))) for i, name in enumerate(cast)}
        try:
            for name in cast:
                part = roles if isinstance(roles, Script) else cast[name]
                transcript = None if transcripts is None else transcript_path(transcripts, name)
                task = child.Task(
                    name, part, identities[name].path, transcript, cores.available() // len(cast)
                )
                children[name] = await _spawn(pickled(task, f"the {name}'s role"))
            # Nobody starts until everyone listens, so a peer that does not answer has gone.
            ports = {name: await _hear(name, process) for name, process in children.items()}
            raise_first_cause(ports.values(), return_errors=False)
            roster = Roster({n: Member(f"127.0.0.1:{ports[n]}", identities[n].fingerprint) for n in cast})
            start = time.perf_counter()
            for process in children.values():
                _tell(process, pickle.dumps(roster))
            reports = {name: await _hear(name, process) for name, process in children.items()}
            seconds = time.perf_counter() - start
        finally:
            await asyncio.gather(*map(_end, children.values()))
    results = {name: r.result if isinstance(r, child.Report) else r for name, r in reports.items()}
    raise_first_cause(results.values(), return_errors=return_errors)
    return Run(
        results, Costs.combined(r.costs for r in reports.values() if isinstance(r, child.Report)), seconds
    )


def transcript_path(folder: storage.PathLike, name: str) -> Path:
    """Return the file in which a party records itself. The folder is made if need be."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write in {folder}: {error.strerror}") from None
    return Path(folder, f"{quote(name, safe=' ')}.transcript")


async def _spawn(task: bytes) -> Process:
    environment = (
        os.environ | cores.ONE_BLAS_THREAD | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    )
    command = f"from {child.__name__} import main; main()"
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-c", command, stdin=PIPE, stdout=PIPE, env=environment
    )
    _tell(process, task)
    return process


def _tell(process: Process, data: bytes) -> None:
    assert process.stdin
    process.stdin.write(child.framed(data))


async def _hear(name: str, process: Process) -> Any:
    """Return what the child says next, or an error if it has died."""
    assert process.stdout
    try:
        size = int.from_bytes(await process.stdout.readexactly(child.LENGTH_BYTES))
        return pickle.loads(await process.stdout.readexactly(size))
    except asyncio.IncompleteReadError:
        return DeadpanError(f"the {name}'s process ended with status {await process.wait()} and no result")


async def _end(process: Process) -> None:
    """A child leaves when its input closes, unless it is still loading its script."""
    assert process.stdin
    process.stdin.close()
    try:
        await asyncio.wait_for(process.communicate(), PARTING_SECONDS)
    except TimeoutError:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
