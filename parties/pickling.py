"""Carries roles to another process of ours, with the lambdas and message types of the user's script."""

import io
import pickle
import sys
from importlib import import_module
from pkgutil import resolve_name
from types import FunctionType, MethodDescriptorType, ModuleType
from typing import Any

import cloudpickle
import msgspec

from ..errors import UsageError


def pickled(value: object, what: str) -> bytes:
    """Return bytes for `pickle.loads`. `what` names the value, should it be one that cannot travel."""
    file = io.BytesIO()
    try:
        _Pickler(file).dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise UsageError(f"{what} cannot be sent to a worker: {error}") from None
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        # Some libraries wrap their modules in a subclass, which cloudpickle does not know for a module.
        if isinstance(obj, ModuleType) and type(obj) is not ModuleType:
            return import_module, (obj.__name__,)
        reduced = super().reducer_override(obj)
        # Only a class that cloudpickle would send by value needs more help.
        if reduced is NotImplemented or not isinstance(obj, type):
            return reduced
        if module := _module_of_compiled(obj):
            return resolve_name, (f"{module}:{obj.__name__}",)
        if not issubclass(obj, msgspec.Struct):
            return reduced
        # cloudpickle fills in a class after making it, which is too late for a struct's fields.
        fields = [(f.name, f.type, f.default, f.default_factory) for f in msgspec.structs.fields(obj)]
        methods = {name: m for name, m in vars(obj).items() if isinstance(m, FunctionType | property)}
        return _rebuild_struct, (obj.__name__, fields, obj.__bases__, methods)


def _module_of_compiled(kind: type) -> str | None:
    """Name a module that exports a compiled class, for one whose own `__module__` cannot be imported."""
    if not any(isinstance(member, MethodDescriptorType) for member in vars(kind).values()):
        return None
    package = kind.__module__.partition(".")[0]
    for name, module in list(sys.modules.items()):
        if name.startswith(package) and getattr(module, kind.__name__, None) is kind:
            return name
    return None


def _rebuild_struct(name: str, fields: list[Any], bases: tuple[type, ...], methods: dict[str, Any]) -> type:
    field: Any = msgspec.field
    declared = [(key, kind, field(default=value, default_factory=make)) for key, kind, value, make in fields]
    return msgspec.defstruct(name, declared, bases=bases, namespace=methods)
