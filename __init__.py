"""Private facial-expression classification, and a framework to simulate, measure and audit such protocols.

__init__.pyi lists the public API. Each name is imported on first use, to keep start-up quick.
"""

import importlib

import lazy_loader

_PUBLIC_MODULES = ("protocol", "strategies", "testing")
_load, _, _names = lazy_loader.attach_stub(__name__, __file__)

# `import *` and `help` leave out the modules, because `strategies` needs the `testing` extra.
__all__ = [name for name in _names if name not in _PUBLIC_MODULES]  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> object:
    if name in _PUBLIC_MODULES:
        return importlib.import_module(f".{name}", __name__)
    return _load(name)


def __dir__() -> list[str]:
    return list(__all__)
