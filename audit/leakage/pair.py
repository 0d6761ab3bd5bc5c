"""The question that an audit asks: can this party tell these two secrets apart?"""

import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from ...errors import UsageError
from ...parties.pickling import pickled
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
        self._data = pickled(pair, f"the pair {pair.name!r}")

    def open(self) -> SecretPair:
        return pickle.loads(self._data)
