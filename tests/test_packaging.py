"""The repository's root is the package, so what ships is chosen in setup.py. `.ci/wheel` tries the result."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
NOT_SHIPPED = ("benchmarks", "docs", "tests", "setup.py")


@pytest.fixture(scope="module")
def tracked():
    """The Python files that git knows, so that a contributor's own scripts fail no test."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    listing = subprocess.check_output(["git", "ls-files", "*.py"], cwd=ROOT, text=True)
    return [Path(line) for line in listing.splitlines()]


@pytest.fixture(scope="module")
def shipped(tracked):
    return [path for path in tracked if path.parts[0] not in NOT_SHIPPED]


def test_setup_lists_exactly_the_modules_of_the_root(shipped):
    [listed] = [
        ast.literal_eval(node.value)
        for node in ast.parse((ROOT / "setup.py").read_text("utf-8")).body
        if isinstance(node, ast.Assign) and node.targets[0].id == "ROOT_MODULES"
    ]
    assert listed == {path.stem for path in shipped if len(path.parts) == 1}


def test_every_source_folder_is_a_package_that_setuptools_finds(shipped):
    folders = {folder for path in shipped for folder in path.parents}
    assert [folder for folder in folders if folder / "__init__.py" not in shipped] == []


def test_no_module_hides_the_standard_library_from_a_program_run_in_its_folder(tracked):
    names = {path: path.parent.name if path.stem == "__init__" else path.stem for path in tracked}
    assert [path for path, name in names.items() if name in sys.stdlib_module_names] == []
