"""A trained model and its file."""

from typing import Any

from msgspec import structs
from numpy.typing import ArrayLike

from .. import storage
from ..errors import UsageError
from ..protocol.plan.maps import Secret
from ..protocol.plan.pipeline import Pipeline
from ..protocol.plan.plan import Plan, PlanRecord
from .card import Card

FORMAT = 2


class Model(Secret, frozen=True):
    """A plan with its card. The card is sent to every client, and the plan is the server's secret."""

    card: Card
    plan: Plan
    agreement: float | None = None
    """The share of measured inputs on which the plan answered as the floating-point model it came from."""

    def __post_init__(self) -> None:
        self.card.check(self.plan.spec)

    def predict(self, source: Any, *, eyes: ArrayLike | None = None) -> str | dict[str, float]:
        """Give the answer in the clear, which every private suite equals."""
        return self.card.decode(self.plan.evaluate(self.card.encode(source, eyes=eyes).vector))

    def save(self, path: storage.PathLike) -> None:
        """Write the model to a file that only its owner can read."""
        storage.save(
            path, "model", FORMAT, _Stored(self.card, self.plan.to_record(), agreement=self.agreement)
        )

    @staticmethod
    def load(path: storage.PathLike) -> "Model":
        """Read a model that this release or an earlier one saved."""
        stored = storage.load(path, "model", FORMAT, _Stored)
        try:
            if stored.graph:
                plan = Plan.from_record(stored.graph)
            elif stored.plan:
                plan = Plan(**structs.asdict(stored.plan))
            else:
                raise UsageError("it has no plan")
            return Model(stored.card, plan, stored.agreement)
        except UsageError as error:
            raise UsageError(f"{path} is damaged: {error}") from None


class _Stored(Secret, frozen=True, omit_defaults=True):
    """Format 2 has a `graph`. Format 1 has a `plan`, which is the arguments of `Plan(...)`."""

    card: Card
    graph: PlanRecord | None = None
    plan: Pipeline | None = None
    agreement: float | None = None
