"""A trained model and its file."""

from typing import Any

from numpy.typing import ArrayLike

from .. import packing, storage
from ..errors import UsageError
from ..protocol.plan.maps import Secret
from ..protocol.plan.plan import ModelFile, Plan
from .card import Card


class Model(Secret, frozen=True):
    """A plan with its card. The card is sent to every client, and the plan is the server's secret."""

    card: Card
    plan: Plan
    agreement: float | None = None
    """The share of measured inputs on which the plan answered as the floating-point model it came from."""

    def __post_init__(self) -> None:
        self.card.check(self.plan.spec)

    def predict(self, source: Any, *, eyes: ArrayLike | None = None) -> str | dict[str, float]:
        """Return the answer for one input, computed in the clear. Every private suite gives the same."""
        return self.card.decode(self.plan.evaluate(self.card.encode(source, eyes=eyes).vector))

    def save(self, path: storage.PathLike) -> None:
        """Write the model to a file that only its owner can read."""
        ModelFile(self.card, self.plan.to_record(), agreement=self.agreement).save(path)

    @staticmethod
    def load(path: storage.PathLike) -> "Model":
        """Read a model that this release or an earlier one saved."""
        model = load_model_or_plan(path)
        if isinstance(model, Plan):
            raise UsageError(
                f"{path} is a bare plan, which takes only integer arrays; use Plan.load and `ask`"
            )
        return model


def load_model_or_plan(path: storage.PathLike) -> Model | Plan:
    """Read a model file, which gives a plan alone if it has no card."""
    stored, plan = ModelFile.load(path)
    if stored.card is None:
        return plan
    try:
        return Model(packing.convert(stored.card, Card), plan, stored.agreement)
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}") from None
