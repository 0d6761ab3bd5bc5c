"""Eleven parties, each in a network namespace of its own: pytest -m system"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(not shutil.which("ip") or os.geteuid() != 0, reason="needs root and iproute2"),
]

LOST = ["site-2", "site-5"]
DEADPAN = [sys.executable, "-m", "deadpan"]


def ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)


def test_a_federated_model_across_namespaces_with_two_sites_killed(tmp_path):
    from deadpan.scenarios import federated

    (tmp_path / "script.py").write_text(
        f"from deadpan.scenarios.federated import make_roles\nroles = make_roles(lost={LOST})"
    )
    hosts = {name: f"10.77.0.{number}" for number, name in enumerate(federated.roles, 1)}
    entries = [f"{name}={host}:7000" for name, host in hosts.items()]
    subprocess.run([*DEADPAN, "roster", *entries, "-o", "."], cwd=tmp_path, check=True, capture_output=True)
    switch, parties = f"deadpan-{os.getpid()}", {}
    with ExitStack() as stack:
        try:
            ip(f"netns add {switch}")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot make a network namespace: {error.stderr.decode()}")
        stack.callback(ip, f"netns delete {switch}")
        ip(f"-n {switch} link add hub up type bridge")
        for number, (name, host) in enumerate(hosts.items()):
            ip(f"netns add {(space := f'{switch}-{number}')}")
            stack.callback(ip, f"netns delete {space}")
            ip(f"-n {switch} link add port{number} up master hub type veth peer name wire netns {space}")
            ip(f"-n {space} address add {host}/24 dev wire")
            ip(f"-n {space} link set wire up")
            own = f"run script.py --as {name} --roster roster.toml --identity {name}.identity --json"
            command = ["ip", "netns", "exec", space, *DEADPAN, *own.split()]
            parties[name] = stack.enter_context(
                subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE)
            )
            stack.callback(parties[name].kill)
        printed = {name: process.communicate(timeout=180)[0] for name, process in parties.items()}
    assert [name for name, process in parties.items() if process.returncode] == LOST
    result = json.loads(printed["coordinator"])["result"]
    rows, labels = federated.faces_of(None, [name for name in federated.SITES if name not in LOST])
    pooled = np.rint([rows[labels == label].mean(axis=0) for label in federated.classes(None)])
    assert result["means"] == pooled.tolist()
