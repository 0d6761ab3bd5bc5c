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
from ..errors import DeadpanError
from ..parties.costs import Costs
from ..parties.pickling import pickled
from ..parties.simulation import Run, check_roles, raise_first_cause
from ..protocol.core.party import Role
from . import child
from .identity import PartyIdentity
from .roster import Member, Roster
from .script import Script

EXIT_SECONDS = 3.0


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
    by_name = roles.roles() if isinstance(roles, Script) else roles
    check_roles(by_name)
    cores_each = cores.available() // len(by_name)
    children: dict[str, Process] = {}
    fingerprints = {}
    with tempfile.TemporaryDirectory() as folder:
        try:
            for number, name in enumerate(by_name):
                identity = PartyIdentity.kept_in(Path(folder, str(number)))
                fingerprints[name] = identity.fingerprint
                role = roles if isinstance(roles, Script) else by_name[name]
                transcript = None if transcripts is None else transcript_path(transcripts, name)
                task = child.Task(name, role, identity.path, transcript, cores_each)
                children[name] = await _spawn(pickled(task, f"the {name}'s role"))
            run = await _play(children, fingerprints)
        finally:
            await asyncio.gather(*map(_end, children.values()))
    raise_first_cause(run.results.values(), return_errors=return_errors)
    return run


def transcript_path(folder: storage.PathLike, name: str) -> Path:
    """Return the file in which a party records itself. The folder is made if need be."""
    storage.make_folder(folder)
    return Path(folder, f"{quote(name, safe=' ')}.transcript")


async def _play(children: Mapping[str, Process], fingerprints: Mapping[str, str]) -> Run:
    """Give the children their roster, and collect each one's result or error."""
    # Nobody starts until everyone listens, so a peer that does not answer has gone.
    ports = {name: await _receive(name, process) for name, process in children.items()}
    raise_first_cause(ports.values(), return_errors=False)
    roster = Roster({name: Member(f"127.0.0.1:{port}", fingerprints[name]) for name, port in ports.items()})
    start = time.perf_counter()
    for process in children.values():
        _send(process, pickle.dumps(roster))
    results, costs = {}, []
    for name, process in children.items():
        outcome = await _receive(name, process)
        if isinstance(outcome, child.Completion):
            results[name] = outcome.result
            costs.append(outcome.costs)
        else:
            results[name] = outcome
    return Run(results, Costs.combined(costs), time.perf_counter() - start)


async def _spawn(task: bytes) -> Process:
    python_path = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = {**os.environ, **cores.ONE_BLAS_THREAD, "PYTHONPATH": python_path}
    command = f"from {child.__name__} import main; main()"
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-c", command, stdin=PIPE, stdout=PIPE, env=environment
    )
    _send(process, task)
    return process


def _send(process: Process, data: bytes) -> None:
    assert process.stdin
    process.stdin.write(child.framed(data))


async def _receive(name: str, process: Process) -> Any:
    """Return what the child sends next, or an error if it has died."""
    assert process.stdout
    try:
        size = int.from_bytes(await process.stdout.readexactly(child.LENGTH_BYTES))
        return pickle.loads(await process.stdout.readexactly(size))
    except asyncio.IncompleteReadError:
        return DeadpanError(f"the {name}'s process ended with status {await process.wait()} and no result")


async def _end(process: Process) -> None:
    """Close a child's input, which ends it. Kill it if it is still loading its script."""
    assert process.stdin
    process.stdin.close()
    try:
        await asyncio.wait_for(process.communicate(), EXIT_SECONDS)
    except TimeoutError:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
