"""What a client gives for one input."""

import json
from collections.abc import Sequence
from dataclasses import InitVar, asdict, dataclass
from typing import Any

from ...errors import DeadpanError
from ...protocol.plan.spec import Answer
from ...recognition.card import Card
from ...recognition.data.queries import Box
from ..costs import Cost, Costs
from ..events import Event


@dataclass
class Result:
    """The answer for one input, or the reason why it has none. Its fields are plain JSON data.

    The inputs of a batch have equal shares of its time and bytes, and each has all of its flights.
    The first result of a connection also includes the set-up.
    """

    label: str | dict[str, float] | None = None
    """The class, or each target's value by name. A bare plan and a failed input have none."""
    answer: Answer = ()
    """The integers that the plan gave."""
    seconds: float = 0.0
    rounds: int = 0
    """The number of one-way flights."""
    bytes_sent: int = 0
    bytes_received: int = 0
    note: str = ""
    """What the client noticed in the input, such as that it held several faces."""
    error: str | None = None
    """Why this input of a batch has no answer."""
    top: tuple[str, ...] = ()
    """The best classes in order, if the model reveals several."""
    box: Box | None = None
    """Where the face was found, as (left, top, right, bottom) in pixels."""
    frames: tuple[int, int] | None = None
    """The first and last frame of a video's window, counted from 0."""
    query_costs: InitVar[Costs | None] = None
    cause: InitVar[DeadpanError | None] = None

    def __post_init__(self, query_costs: Costs | None, cause: DeadpanError | None) -> None:
        self._costs, self._exception = query_costs, cause

    @property
    def costs(self) -> Costs:
        """The client's costs by subprotocol, for the whole query that carried this input."""
        return self._costs or Costs()

    @property
    def exception(self) -> DeadpanError | None:
        """The error behind `error`, such as a `NoFaceError`."""
        return self._exception

    def as_dict(self) -> dict[str, Any]:
        """Return the fields by name."""
        return asdict(self)

    def json(self) -> str:
        """Return the fields as a JSON object."""
        return json.dumps(self.as_dict())


def failure(error: DeadpanError) -> Result:
    """Return the result of an input that has no answer."""
    # A traceback would keep the input's pixels alive for as long as the result.
    error.__traceback__ = error.__context__ = error.__cause__ = None
    return Result(error=str(error), cause=error)


class CostTally:
    """A sink that gathers a client's costs from one query's answers to the next's, and shares them out."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._costs = Costs()
        self._overhead = self._costs.total()
        self._overhead_seconds = 0.0

    def __call__(self, event: Event) -> None:
        self._costs(event)

    def begin_query(self) -> None:
        """Set aside what was spent so far, on set-up and failed tries, for the first input to bear."""
        self._overhead, self._overhead_seconds = self._costs.total(), self.seconds

    def share_out(self, answers: Sequence[Answer], card: Card | None) -> list[Result]:
        """Return a result for each answer of the query that has just ended, and start afresh."""
        overhead, total, count = self._overhead, self._costs.total(), len(answers)
        seconds = (self.seconds - self._overhead_seconds) / count
        rounds = _flights(total) - _flights(overhead)
        sent = (total.bytes_sent - overhead.bytes_sent) // count
        received = (total.bytes_received - overhead.bytes_received) // count
        results = []
        for answer in answers:
            result = Result(None, answer, seconds, rounds, sent, received, query_costs=self._costs)
            if card:
                result.label, result.top = card.decode(answer), card.ranking(answer)
            results.append(result)
        # The first result also takes the overhead, and the bytes that the division left over.
        first = results[0]
        first.seconds += self._overhead_seconds
        first.rounds = _flights(total)
        first.bytes_sent = total.bytes_sent - sent * (count - 1)
        first.bytes_received = total.bytes_received - received * (count - 1)
        self._costs, self.seconds = Costs(), 0.0
        return results


def _flights(cost: Cost) -> int:
    return cost.flights_sent + cost.flights_received
