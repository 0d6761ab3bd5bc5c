"""Carries roles to another process of ours, with the lambdas and message types of the user's script."""

import io
import pickle
from types import FunctionType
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
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented or not (isinstance(obj, type) and issubclass(obj, msgspec.Struct)):
            return reduced
        # cloudpickle fills in a class after making it, which is too late for a struct's fields.
        fields = [(f.name, f.type, f.default, f.default_factory) for f in msgspec.structs.fields(obj)]
        methods = {name: m for name, m in vars(obj).items() if isinstance(m, FunctionType | property)}
        return _struct, (obj.__name__, fields, obj.__bases__, methods)


def _struct(name: str, fields: list[Any], bases: tuple[type, ...], methods: dict[str, Any]) -> type:
    field: Any = msgspec.field
    declared = [(key, kind, field(default=value, default_factory=make)) for key, kind, value, make in fields]
    return msgspec.defstruct(name, declared, bases=bases, namespace=methods)
