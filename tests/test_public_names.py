"""Every public name can be reached, is documented and typed, and is on the reference page."""

import ast
import pkgutil
import re
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
# The changelog also names what has been removed.
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
DOTTED_NAME = re.compile(r"(?<![\w./-])deadpan(?:\.[A-Za-z_]\w*)+")
IMPORT = re.compile(r"from deadpan[\w.]* import (?:\([^)]*\)|[\w, ]+)")
NOT_PYTHON = {"deadpan.service", "deadpan.scenarios.NAME", "deadpan.git"}
"""A logger, a placeholder and the end of a URL."""


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(str(ROOT / "docs" / "reference.py"))


@pytest.fixture(scope="module")
def entries(reference):
    """Every entry of the reference, by its dotted name."""
    found = {}
    for heading, section in reference["sections"]().items():
        for entry in section:
            name = f"{heading.split('`')[1]}.{entry.name}"
            found |= {name: entry} | {f"{name}.{member.name}": member for member in entry.members}
    return found


def unreachable(text):
    """The names under `deadpan` that the text mentions and that do not exist."""
    names = set(DOTTED_NAME.findall(text)) - NOT_PYTHON
    for statement in IMPORT.findall(text):
        [node] = ast.parse(textwrap.dedent(statement)).body
        names |= {f"{node.module}.{alias.name}" for alias in node.names}
    missing = []
    for name in sorted(names):
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            missing.append(name)
    return missing


def test_the_public_modules_are_attributes_and_only_strategies_needs_hypothesis():
    script = """
        import sys, deadpan
        deadpan.protocol.Session, deadpan.testing.run
        assert "hypothesis" not in sys.modules and "strategies" not in [*deadpan.__all__, *dir(deadpan)]
        deadpan.strategies.plans
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_all_that_a_page_mentions_can_be_imported(page):
    assert unreachable(page.read_text("utf-8")) == []


def test_the_search_for_missing_names_can_fail():
    text = "Call `deadpan.Model.gone`, after `from deadpan.protocol import Party, Lost`."
    assert unreachable(text) == ["deadpan.Model.gone", "deadpan.protocol.Lost"]


def test_every_public_name_has_a_docstring(entries):
    assert [name for name, entry in entries.items() if entry.needs_doc and not entry.doc] == []


def test_every_public_argument_has_a_type(entries):
    assert {name: entry.untyped for name, entry in entries.items() if entry.untyped} == {}


def test_the_reference_has_what_a_protocols_author_needs(entries):
    assert {"deadpan.protocol.Party.together", "deadpan.protocol.Machine.feed"} <= set(entries)
    assert "substitutes" in entries["deadpan.protocol.Session"].signature
    assert entries["party.entropy.Entropy"].members


def test_the_reference_is_current(reference):
    page = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert page == reference["page"](), "run python docs/reference.py"
