"""What every linear secret-sharing scheme has in common: dealing shares, and opening them."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from ...errors import PeerError, UsageError
from ..core.messages import Message
from ..core.party import Party, Steps
from ..crypto.entropy import Entropy


class DealtShare(Message, frozen=True):
    """A holder's share of the dealer's values."""

    values: np.ndarray


class OpenedShare(Message, frozen=True):
    """A holder's share of values that everyone is to learn."""

    values: np.ndarray


class Sharing(ABC):
    """Shares a vector of integers among `holders`, any `threshold` of whom can restore it.

    A share is an array of Python integers below `modulus`. The sum of two shares is a share of the sum.
    Holders are trusted to follow the protocol: a share that is altered gives a wrong value.
    """

    def __init__(self, holders: Iterable[str], threshold: int, modulus: int) -> None:
        self.holders, self.threshold, self.modulus = tuple(holders), threshold, operator.index(modulus)
        if len(set(self.holders)) != len(self.holders) or len(self.holders) < 2:
            raise UsageError("a sharing needs at least two holders, each named once")
        if not 2 <= threshold <= len(self.holders):
            raise UsageError(f"the threshold must be from 2 to the {len(self.holders)} holders")
        if self.modulus < 2:
            raise UsageError("the modulus must be at least 2")

    @abstractmethod
    def split(self, values: ArrayLike, entropy: Entropy) -> dict[str, np.ndarray]:
        """Return each holder's share of the values."""

    def combine(self, shares: Mapping[str, ArrayLike], *, signed: bool = False) -> np.ndarray:
        """Restore the values from shares by holder. If `signed`, the upper half of the range is negative."""
        if len(shares) < self.threshold or not shares.keys() <= set(self.holders):
            raise UsageError(f"restoring the values takes the shares of {self.threshold} of their holders")
        reduced = {holder: self._reduced(share) for holder, share in shares.items()}
        if len({len(share) for share in reduced.values()}) > 1:
            raise UsageError("the shares differ in length, so they are not shares of the same values")
        values = self._combine(reduced)
        return np.where(2 * values >= self.modulus, values - self.modulus, values) if signed else values

    def deal(self, party: Party, values: ArrayLike) -> Steps[np.ndarray | None]:
        """Send each holder its share. Return the dealer's own, if it is a holder."""
        shares = self.split(values, party.entropy)
        for holder in self._others(party):
            yield from party.send(holder, DealtShare(shares[holder]))
        return shares.get(party.name)

    def accept(self, party: Party, dealer: str, count: int) -> Steps[np.ndarray]:
        """Return this holder's share of the `count` values that `dealer` deals."""
        message = yield from party.receive(dealer, DealtShare, self._size(count))
        return self._checked(message.values, count, dealer)

    def open(
        self, party: Party, share: ArrayLike, *, signed: bool = False, timeout: float = math.inf
    ) -> Steps[np.ndarray]:
        """Swap shares with the other holders, and return the values. It takes `threshold` of them in all."""
        own, others = self._reduced(share), self._others(party)
        needed = self.threshold - 1
        yield from party.broadcast(others, OpenedShare(own), at_least=needed)
        size = self._size(len(own))
        messages = yield from party.gather(others, OpenedShare, size, timeout=timeout, at_least=needed)
        shares = {peer: self._checked(message.values, len(own), peer) for peer, message in messages.items()}
        return party.opened("values", self.combine({party.name: own, **shares}, signed=signed))

    @abstractmethod
    def _combine(self, shares: dict[str, np.ndarray]) -> np.ndarray:
        """Restore the values from enough shares, which are reduced and of one length."""

    def _reduced(self, values: ArrayLike) -> np.ndarray:
        try:
            return np.array([operator.index(x) % self.modulus for x in np.array(values, object).flat], object)
        except TypeError:
            raise UsageError("only integers can be shared; scale and round other numbers first") from None

    def _uniform(self, entropy: Entropy, *shape: int) -> np.ndarray:
        return np.array(entropy.below(math.prod(shape), self.modulus), object).reshape(shape)

    def _others(self, party: Party) -> list[str]:
        return [holder for holder in self.holders if holder != party.name]

    def _size(self, count: int) -> int:
        """Return the most bytes that a share of `count` values takes in a message."""
        return count * max(8, self.modulus.bit_length() // 8 + 1)

    def _checked(self, values: np.ndarray, count: int, sender: str) -> np.ndarray:
        if values.shape != (count,) or values.dtype != object:
            failure = PeerError(f"the {sender}'s share is not a vector of {count:,} integers", tell=sender)
            failure.peer = sender
            raise failure
        return values % self.modulus
