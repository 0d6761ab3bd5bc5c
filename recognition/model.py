"""A trained model and its file."""

from typing import Any

from numpy.typing import ArrayLike

from .. import storage
from ..protocol.plan.maps import Secret
from ..protocol.plan.plan import Plan
from .card import Card

FORMAT = 1


class Model(Secret, frozen=True):
    """The card is public, and is sent to every client. The plan is the server's secret."""

    card: Card
    plan: Plan
    agreement: float | None = None
    """The share of measured inputs on which the plan answered as the floating-point model it came from."""

    def __post_init__(self) -> None:
        self.card.check(self.plan.spec)

    def predict(self, source: Any, *, eyes: ArrayLike | None = None) -> str | dict[str, float]:
        """The answer in the clear, which every private suite equals."""
        return self.card.decode(self.plan.evaluate(self.card.encode(source, eyes=eyes).vector))

    def save(self, path: storage.PathLike) -> None:
        storage.save(path, "model", FORMAT, self)

    @staticmethod
    def load(path: storage.PathLike) -> "Model":
        return storage.load(path, "model", FORMAT, Model)
