"""The question that an audit asks: can this party tell these two secrets apart?"""

import io
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from types import FunctionType
from typing import Any

import cloudpickle
import msgspec

from ...errors import UsageError
from ...protocol.core.party import Steps

Roles = Mapping[str, Callable[[Any], Steps[Any]]]


@dataclass(frozen=True, repr=False)
class SecretPair:
    """`roles(secret)` is what `simulate` takes. The `observer`'s result is what it is allowed to learn.

    With `setup`, a connection runs that once and then many runs, whose roles are each called with their
    party's result from the set-up in place of the party.
    """

    observer: str
    secrets: Sequence[Any]
    roles: Callable[[Any], Roles]
    _: KW_ONLY
    name: str = "two secrets"
    setup: Roles | None = None
    # Not the protocols' own κ, which is on trial too.
    spare_bits: int = 40
    """How much wider than its value a mask under Paillier must be."""

    def __post_init__(self) -> None:
        if len(self.secrets) != 2:
            raise UsageError(f"a pair has two secrets, not {len(self.secrets)}")
        if not callable(self.roles):
            raise UsageError("`roles` must be a function from a secret to each party's role")
        for secret in self.secrets:
            if self.observer not in (names := self.roles(secret)):
                raise UsageError(f"the observer {self.observer!r} is not one of {', '.join(names)}")
            if self.setup and set(self.setup) != set(names):
                raise UsageError("`setup` and `roles` must name the same parties")


class Parcel:
    """Carries a pair through any executor, with the lambdas and message types of the user's script."""

    def __init__(self, pair: SecretPair) -> None:
        file = io.BytesIO()
        try:
            _Pickler(file).dump(pair)
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(f"the pair {pair.name!r} cannot be sent to a worker: {error}") from None
        self._data = file.getvalue()

    def open(self) -> SecretPair:
        return pickle.loads(self._data)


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
