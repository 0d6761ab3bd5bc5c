"""The question that an audit asks: can this party tell these two secrets apart?"""

import pickle
import sys
from collections.abc import Callable, Mapping, Sized
from dataclasses import KW_ONLY, dataclass
from typing import Any

from ...errors import UsageError
from ...parties.pickling import pickled
from ...protocol.core.party import Steps

Roles = Mapping[str, Callable[[Any], Steps[Any]]]


@dataclass(frozen=True, repr=False)
class SecretPair:
    """Two secrets that the `observer` must not tell apart. A tuple of names is a coalition.

    `roles(secret)` is what `simulate` takes. An observer's result is what it is allowed to learn.

    `secrets` may be a hypothesis strategy for one secret. The audit then pairs up drawn secrets that give
    the same result, or pairs each with `alike(secret)`.

    With `setup`, a connection runs that once and then many runs, whose roles are each called with their
    party's result from the set-up in place of the party.
    """

    observer: str | tuple[str, ...]
    secrets: Any
    roles: Callable[[Any], Roles]
    _: KW_ONLY
    name: str = "two secrets"
    setup: Roles | None = None
    # Not the protocols' own κ, which is on trial too.
    spare_bits: int = 40
    """How much wider than its value a mask under Paillier must be."""
    modulus: int | None = None
    """A prime under which to look for relations, besides any that the audit works out itself."""
    alike: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        if not callable(self.roles):
            raise UsageError("`roles` must be a function from a secret to each party's role")
        if not self.observers:
            raise UsageError("a pair needs at least one observer")
        if self.is_drawn:
            return
        if not isinstance(self.secrets, Sized):
            raise UsageError("`secrets` must be two secrets, or a hypothesis strategy for one")
        if len(self.secrets) != 2:
            raise UsageError(f"a pair has two secrets, not {len(self.secrets)}")
        for names in map(self.roles, list(self.secrets)):  # pyright: ignore[reportArgumentType]
            for observer in self.observers:
                if observer not in names:
                    raise UsageError(f"the observer {observer!r} is not one of {', '.join(names)}")
            if self.setup and set(self.setup) != set(names):
                raise UsageError("`setup` and `roles` must name the same parties")

    @property
    def observers(self) -> tuple[str, ...]:
        """The name of each party that observes."""
        return (self.observer,) if isinstance(self.observer, str) else tuple(dict.fromkeys(self.observer))

    @property
    def audience(self) -> str:
        """The observers as a report names them, such as `alice+bob`."""
        return "+".join(self.observers)

    @property
    def is_drawn(self) -> bool:
        """Whether `secrets` is a hypothesis strategy."""
        strategies = sys.modules.get("hypothesis.strategies")
        return strategies is not None and isinstance(self.secrets, strategies.SearchStrategy)


class Parcel:
    """Carries a pair through any executor, with the lambdas and message types of the user's script."""

    def __init__(self, pair: SecretPair) -> None:
        self._data = pickled(pair, f"the pair {pair.name!r}")

    def open(self) -> SecretPair:
        """Return the pair."""
        return pickle.loads(self._data)
