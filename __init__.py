"""Private facial-expression classification, and a framework to simulate, measure and audit such protocols.

__init__.pyi lists the public API. Each name is imported on first use, to keep start-up quick.
"""

import lazy_loader

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)

# `import *` and `help` leave out the modules, because `strategies` needs the `testing` extra.
_MODULES = ("protocol", "strategies", "testing")
__all__ = [name for name in _names if name not in _MODULES]  # pyright: ignore[reportUnsupportedDunderAll]


def __dir__() -> list[str]:
    return list(__all__)
