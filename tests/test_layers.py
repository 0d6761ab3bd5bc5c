"""Imports only point down, between folders and inside them, and the protocols do no I/O."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
COMMON = ("arithmetic", "errors", "storage", "text", "executors", "cores", "packing")
CORE = ("protocol.crypto", "protocol.core", "protocol.plan")
RECOGNITION = (
    "protocol.plan",
    "recognition.data",
    "recognition.faces",
    "recognition.card",
    "recognition.model",
)
ALLOWED = {
    "protocol.crypto": (),
    "protocol.plan": (),
    "protocol.core": ("protocol.crypto",),
    "protocol.selection": CORE,
    "protocol.paillier": (*CORE, "protocol.selection"),
    "protocol.garbled": (*CORE, "protocol.selection"),
    "protocol.lattice": (*CORE, "protocol.selection", "protocol.garbled"),
    "protocol.sharing": CORE,
    "protocol": (),
    "transport": (),
    "recognition.data": ("protocol.plan",),
    "recognition.faces": ("protocol.plan", "recognition.data"),
    "recognition.training": RECOGNITION,
    "recognition.scikit": (*RECOGNITION, "recognition.training"),
    "recognition": ("protocol.plan",),
    "parties": ("transport", "recognition", "protocol"),
    "multiparty": ("audit", "parties", "transport", "protocol"),
    "audit": ("parties", "transport", "recognition", "protocol"),
}
NOT_IN_A_PROTOCOL = ("asyncio", "socket", "ssl", "pickle", "random", "numpy.random", "time", "pathlib", "io")


def sources(folder):
    return sorted(ROOT.joinpath(*folder.split(".")).rglob("*.py"))


def imports(path, source=None):
    """Each import in the file, as (dotted name, whether it is the project's own)."""
    for node in ast.walk(ast.parse(source or path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, within(alias.name, ["deadpan"])) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = path.relative_to(ROOT).parts[: -node.level] if node.level else ()
            module = [*package, *filter(None, [node.module])]
            for name in (".".join([*module, alias.name]) for alias in node.names):
                yield name, node.level > 0 or within(name, ["deadpan"])


def within(name, packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def impurities(path, source):
    """The file's I/O and insecure randomness, whether imported, reached as an attribute or built in."""
    found = [name for name, own in imports(path, source) if not own and within(name, NOT_IN_A_PROTOCOL)]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Name) and node.id in ("open", "print", "__import__"):
            found.append(node.id)
        if isinstance(node, ast.Attribute) and node.attr in ("random", "random_state", "tofile", "fromfile"):
            found.append(node.attr)
    return found


@pytest.mark.parametrize("folder", ALLOWED)
def test_a_folder_imports_only_from_below(folder):
    allowed = (folder, *COMMON, *ALLOWED[folder])
    own = [(path.name, name) for path in sources(folder) for name, own in imports(path) if own]
    assert [(file, name) for file, name in own if not within(name, allowed)] == []


def test_no_import_goes_round_in_a_circle():
    paths = [path for folder in ALLOWED for path in sources(folder) if path.stem != "__init__"]
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in paths}
    graph = {
        module: {other for name, own in imports(path) if own for other in (name, name.rpartition(".")[0])}
        for module, path in modules.items()
    }
    assert set(TopologicalSorter(graph).static_order()) >= set(modules)


def test_the_protocols_use_no_io_and_no_insecure_randomness():
    found = {path.name: impurities(path, path.read_text(encoding="utf-8")) for path in sources("protocol")}
    assert {name: uses for name, uses in found.items() if uses} == {}


@pytest.mark.parametrize(
    "source", ["open('log')", "np.random.default_rng()", "from numpy import random", "import time"]
)
def test_the_search_for_io_and_insecure_randomness_can_fail(source):
    assert impurities(ROOT / "protocol" / "part.py", source)
