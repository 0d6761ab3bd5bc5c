"""Rewrites reference.md from the docstrings of the public names: python docs/reference.py

Signatures are read from the source, so that the page is the same under every version of Python and numpy.
"""

import ast
import copy
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.util import resolve_name
from itertools import pairwise
from pathlib import Path
from types import ModuleType

import deadpan
from deadpan import protocol, strategies, testing
from deadpan.protocol.crypto import entropy

PAGE = Path(__file__).with_suffix(".md")
INTRODUCTION = """\
# Reference

This page lists every public name. `python docs/reference.py` writes it from the docstrings.
A method that overrides another is described once, under the base class.
"""
TOPICS = {
    "recognition": "Data, features and models",
    "parties": "Classifying, serving and simulating",
    "protocol": "Plans, suites and keys",
    "transport": "Networks",
    "multiparty": "Many parties",
    "audit": "Transcripts and audits",
    "errors": "Errors",
}
"""The section of each folder's names in `deadpan`. Any other name goes with those of `parties`."""

Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass
class Entry:
    """A function, class, method, attribute or constant, as the page shows it."""

    name: str
    signature: str
    doc: str
    needs_doc: bool = True
    untyped: list[str] = field(default_factory=list)
    """The arguments that have no annotation."""
    members: list["Entry"] = field(default_factory=list)


@cache
def statements(module: ModuleType) -> list[ast.stmt]:
    """Return the module's top-level statements, from its stub if it has one."""
    path = Path(inspect.getfile(module))
    stub = path.with_suffix(".pyi")
    return ast.parse((stub if stub.exists() else path).read_text("utf-8")).body


def definitions(body: list[ast.stmt]) -> dict[str, tuple[ast.stmt, str]]:
    """Return the statement that defines each name, and its docstring, which may follow an assignment."""
    found = {}
    for node, following in pairwise([*body, ast.Pass()]):
        match following:
            case ast.Expr(ast.Constant(str(text))):
                doc_below = inspect.cleandoc(text)
            case _:
                doc_below = ""
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                found[node.name] = node, ast.get_docstring(node) or ""
            case ast.AnnAssign(ast.Name(name)) | ast.Assign([ast.Name(name)]):
                found[name] = node, doc_below
            case ast.AnnAssign(ast.Attribute(attr=name)) | ast.Assign([ast.Attribute(attr=name)]):
                found[name] = node, doc_below
    return found


def home(module: ModuleType, name: str) -> tuple[ModuleType, str]:
    """Follow imports to the module that defines a name. Return that module, and the name there."""
    for node in statements(module):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    source = resolve_name("." * node.level + (node.module or ""), module.__package__)
                    return home(import_module(source), alias.name)
    return module, name


def unquoted(annotation: ast.expr) -> ast.expr:
    """Return an annotation without the quotes of a forward reference."""
    match annotation:
        case ast.Constant(str(text)):
            return ast.parse(text, mode="eval").body
    return annotation


def function_entry(name: str, node: Function, doc: str, *, is_method: bool = False) -> Entry:
    decorators = [ast.unparse(decorator) for decorator in node.decorator_list]
    returns = ast.unparse(unquoted(node.returns)) if node.returns else "Any"
    if any(decorator.endswith("property") for decorator in decorators):
        return Entry(name, f"{name}: {returns}", doc)
    arguments = copy.deepcopy(node.args)
    # The caller passes neither `self` nor the `draw` of a composite strategy.
    if (is_method and "staticmethod" not in decorators) or "st.composite" in decorators:
        del (arguments.posonlyargs or arguments.args)[0]
    untyped = []
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            if argument.annotation:
                argument.annotation = unquoted(argument.annotation)
            else:
                untyped.append(argument.arg)
    signature = f"{name}({ast.unparse(arguments).replace('=', ' = ')})"
    if node.name != "__init__":
        signature += f" -> {returns}"
    if isinstance(node, ast.AsyncFunctionDef):
        signature = f"async with {signature}" if "asynccontextmanager" in decorators else f"await {signature}"
    elif "contextmanager" in decorators:
        signature = f"with {signature}"
    return Entry(name, signature, doc, untyped=untyped)


def member_entry(name: str, node: ast.stmt, doc: str) -> Entry:
    if isinstance(node, Function):
        return function_entry(name, node, doc, is_method=True)
    signature = ast.unparse(node).removeprefix("self.") if isinstance(node, ast.AnnAssign) else name
    return Entry(name, signature, doc, needs_doc=False)


def class_body(kind: type) -> dict[str, tuple[ast.stmt, str]]:
    """Return what one class defines, with the documented attributes that its constructor sets."""
    node, _ = definitions(statements(sys.modules[kind.__module__]))[kind.__name__]
    assert isinstance(node, ast.ClassDef)
    body = definitions(node.body)
    for method in node.body:
        if isinstance(method, Function) and method.name == "__init__":
            for name, (statement, doc) in definitions(method.body).items():
                if doc:
                    body.setdefault(name, (statement, doc))
    return body


def class_entry(name: str, kind: type, doc: str) -> Entry:
    """Describe a class, with the members that it inherits from classes that have no entry of their own."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("deadpan.")]
    listed = [base for base in kind.__mro__[1:] if base in public_classes()]
    members: dict[str, tuple[ast.stmt, str]] = {}
    for base in reversed(ours):
        if not any(issubclass(other, base) for other in listed):
            for member, (node, text) in class_body(base).items():
                members[member] = node, text or members.get(member, (node, ""))[1]
    entry = Entry(name, name, doc)
    if "__init__" in members and isinstance(constructor := members["__init__"][0], Function):
        entry = function_entry(name, constructor, doc, is_method=True)
    entry.signature = f"class {entry.signature}"
    if listed and doc:
        entry.doc += f"\n\nIt is a kind of `{listed[0].__name__}`."
    described_elsewhere = [*listed, *(base for base in kind.__mro__ if base not in ours)]
    for member, (node, text) in members.items():
        overrides = any(hasattr(base, member) for base in described_elsewhere)
        is_bare = not text and (overrides or isinstance(node, ast.Assign))
        if not member.startswith("_") and not is_bare:
            entry.members.append(member_entry(member, node, text))
    return entry


def entry_of(module: ModuleType, name: str) -> Entry:
    source, own_name = home(module, name)
    node, doc = definitions(statements(source))[own_name]
    if isinstance(node, ast.ClassDef):
        return class_entry(name, getattr(source, own_name), doc)
    if isinstance(node, Function):
        return function_entry(name, node, doc)
    return Entry(name, ast.unparse(node), doc)


def public_names(module: ModuleType) -> list[str]:
    """Return the names in `__all__`, or else the functions that the module defines. Modules are left out."""
    functions = [node.name for node in statements(module) if isinstance(node, Function)]
    names = getattr(module, "__all__", [name for name in functions if not name.startswith("_")])
    return sorted((name for name in names if not inspect.ismodule(getattr(module, name))), key=str.lower)


@cache
def public_classes() -> list[type]:
    values = [getattr(module, name) for module in (deadpan, protocol) for name in public_names(module)]
    return [value for value in values if isinstance(value, type)]


def sections() -> dict[str, list[Entry]]:
    """Return the entries under each heading of the page."""
    by_topic = defaultdict(list)
    for name in public_names(deadpan):
        folder = home(deadpan, name)[0].__name__.split(".")[1]
        by_topic[folder if folder in TOPICS else "parties"].append(entry_of(deadpan, name))
    found = {f"`deadpan`: {topic.lower()}": by_topic[folder] for folder, topic in TOPICS.items()}
    for module in (protocol, protocol.camera, testing, strategies):
        found[f"`{module.__name__}`"] = [entry_of(module, name) for name in public_names(module)]
    found["`party.entropy`"] = [entry_of(entropy, "Entropy")]
    return found


def lines_of(entry: Entry) -> Iterator[str]:
    yield f"### {entry.name}\n\n`{entry.signature}`\n\n{entry.doc}\n"
    for member in entry.members:
        text = member.doc.replace("\n", "\n  ").replace("\n  \n", "\n\n")
        yield f"- `{member.signature}`" + (f"\\\n  {text}" if text else "")
    if entry.members:
        yield ""


def page() -> str:
    lines = [INTRODUCTION]
    for heading, entries in sections().items():
        lines.append(f"## {heading}\n")
        for entry in entries:
            lines.extend(lines_of(entry))
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
