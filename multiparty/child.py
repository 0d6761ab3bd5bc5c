"""The process of one party under `run_all`. It talks to its parent through its standard streams."""

import asyncio
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from .. import cores
from ..errors import DeadpanError
from ..parties.costs import Costs
from ..parties.events import Sink
from ..parties.pickling import pickled
from ..protocol.core.party import Role
from .links import MAX_CALLERS
from .roster import Roster
from .running import run_party
from .script import Script

LENGTH_BYTES = 8


@dataclass(frozen=True)
class Task:
    """What a child is to do. It loads a script for itself, as a party on another machine would."""

    name: str
    role: Role | Script
    identity: Path
    transcript: Path | None
    cores: int


@dataclass(frozen=True)
class Completion:
    """What a child reports at its end: the role's result or its error, and the party's costs."""

    result: Any
    costs: Costs


def framed(data: bytes) -> bytes:
    """Put the length before the data."""
    return len(data).to_bytes(LENGTH_BYTES) + data


def main() -> None:
    """Receive the task, send the port at which this party listens, receive the roster, play, and report."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What a role prints goes to standard error, which leaves standard output to the reports.
    parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    costs = Costs()
    try:
        task: Task = _receive()
        cores.use(task.cores)
        role = task.role.roles()[task.name] if isinstance(task.role, Script) else task.role
        listener = socket.create_server(("127.0.0.1", 0), backlog=MAX_CALLERS)
    except Exception as error:
        _send(parent, _explained(error))
        return
    _send(parent, listener.getsockname()[1])
    roster: Roster = _receive()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        _send(parent, Completion(_play(task, role, roster, listener, costs), costs))
    except Exception as error:
        _send(parent, Completion(_explained(error), costs))


def _play(task: Task, role: Role, roster: Roster, listener: socket.socket, costs: Costs) -> Any:
    with ExitStack() as stack:
        sinks: list[Sink] = [costs]
        if task.transcript:
            from ..audit.recording import Recording

            sinks.append(stack.enter_context(Recording(task.transcript)))
        roles = dict.fromkeys(roster.parties, role)
        playing = run_party(
            roles, task.name, roster=roster, identity=task.identity, wait=0, listen=listener, sinks=sinks
        )
        return asyncio.run(playing).results[task.name]


def _explained(error: Exception) -> Exception:
    """Attach the traceback of a bug in a role as a note, because a traceback does not survive pickling."""
    if not isinstance(error, DeadpanError):
        error.add_note("".join(traceback.format_exception(error)))
    return error


def _receive() -> Any:
    size = int.from_bytes(sys.stdin.buffer.read(LENGTH_BYTES))
    if not size:  # the parent has gone
        sys.exit(1)
    return pickle.loads(sys.stdin.buffer.read(size))


def _send(parent: IO[bytes], value: object) -> None:
    sys.stdout.flush()
    parent.write(framed(pickled(value, "a role's result")))
    parent.flush()


def _end_with_parent() -> None:
    os.read(0, 1)  # The parent sends nothing more, so this returns when it closes the pipe or dies.
    os._exit(1)
