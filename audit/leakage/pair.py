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

    `roles(secret)` returns the roles that `simulate` takes. An observer's role returns what it is allowed
    to learn.

    `secrets` may be a hypothesis strategy for one secret. The audit then pairs up drawn secrets that give
    the same result, or pairs each with `alike(secret)`.

    `setup` holds roles that run once for each connection, before several runs. In those runs, each role is
    called with its party's result from the set-up in place of the party.
    """

    observer: str | tuple[str, ...]
    secrets: Any
    roles: Callable[[Any], Roles]
    _: KW_ONLY
    name: str = "two secrets"
    setup: Roles | None = None
    # This does not import the protocols' own κ, because the audit must notice if that is lowered.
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
        for secret in self.secrets:  # pyright: ignore[reportGeneralTypeIssues]
            self._check_parties(list(self.roles(secret)))

    def _check_parties(self, names: list[str]) -> None:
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
    def observer_label(self) -> str:
        """The observers as a report names them, such as `alice+bob`."""
        return "+".join(self.observers)

    @property
    def is_drawn(self) -> bool:
        """Whether `secrets` is a hypothesis strategy."""
        # Hypothesis is optional, and whoever made a strategy has imported it.
        strategies = sys.modules.get("hypothesis.strategies")
        return strategies is not None and isinstance(self.secrets, strategies.SearchStrategy)


class PickledPair:
    """Carries a pair through any executor, with the lambdas and message types of the user's script."""

    def __init__(self, pair: SecretPair) -> None:
        self._data = pickled(pair, f"the pair {pair.name!r}")

    def load(self) -> SecretPair:
        """Return the pair."""
        return pickle.loads(self._data)
