"""A Python file whose `roles` is the mapping that `simulate` takes."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from .. import storage
from ..errors import UsageError
from ..parties.simulation import check_roles
from ..protocol.core.party import Role

MODULE = "deadpan_script"
MAX_FILE_BYTES = 1 << 26


@dataclass(frozen=True)
class Script:
    """The script at `path`, which finds `arguments` in its `sys.argv`."""

    path: Path
    arguments: Sequence[str] = ()

    def text(self) -> str:
        """Return the source as Python reads it, which is the same whatever its line endings."""
        with storage.reading(self.path):
            return decode_source(storage.read_bytes(self.path, MAX_FILE_BYTES))

    def roles(self) -> Mapping[str, Role]:
        """Run the script as a module, so not its `__main__` block, and return its roles."""
        try:
            code = compile(self.text(), self.path, "exec", dont_inherit=True)
        except SyntaxError as error:
            raise UsageError(f"{self.path} is not valid Python: {error}") from None
        module = sys.modules[MODULE] = ModuleType(MODULE)
        module.__file__ = str(self.path)
        sys.argv = [str(self.path), *self.arguments]
        sys.path.insert(0, str(self.path.resolve().parent))
        exec(code, vars(module))
        roles = getattr(module, "roles", None)
        if not isinstance(roles, Mapping):
            raise UsageError(f"{self.path} must set `roles` to a mapping from each party's name to its role")
        check_roles(roles)
        return roles
