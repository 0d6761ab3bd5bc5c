"""Roles that deviate from their protocol, to see in a simulation what a cheating party can do."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import msgspec

from ...errors import UsageError
from .actions import Send
from .messages import M, Message
from .party import Party, Role, Steps
from .session import Part


def rewrite(
    role: Role,
    kind: type[M],
    change: Callable[[M], Message] | None = None,
    /,
    **fields: Callable[[Any], Any],
) -> Role:
    """Return a role that follows `role`, but alters each message of type `kind` as it is sent.

    Each keyword names a field, and gives a function from its honest value to the value to send:
    `rewrite(role, Share, value=lambda value: value + 1)`. The function `change` takes the whole message
    and returns the one to send in its place.
    """
    if unknown := fields.keys() - set(kind.__struct_fields__):
        raise UsageError(
            f"{kind.__name__} has no field {min(unknown)!r}; it has {', '.join(kind.__struct_fields__)}"
        )

    def altered(message: M) -> Message:
        values = {name: alter(getattr(message, name)) for name, alter in fields.items()}
        message = msgspec.structs.replace(message, **values)
        return change(message) if change else message

    def deviant(party: Party) -> Steps[Any]:
        _begin_deviating(party)
        steps = role(party)
        resume = partial(next, steps)
        while True:
            try:
                action = resume()
            except StopIteration as done:
                return done.value
            if isinstance(action, Send) and isinstance(action.message, kind):
                action = Send(action.peer, altered(action.message), checked=False)
            try:
                resume = partial(steps.send, (yield action))
            except BaseException as error:
                resume = partial(steps.throw, error)

    return deviant


def substitute(role: Role, parts: Mapping[type[Part], type[Part]]) -> Role:
    """Return a role that follows `role`, but uses a subclass of your own in place of each of `parts`.

    Only this party is changed, whereas a suite's `substitutes` change both ends.
    """

    def deviant(party: Party) -> Steps[Any]:
        _begin_deviating(party)
        party.substitutes.update(parts)
        return (yield from role(party))

    return deviant


def _begin_deviating(party: Party) -> None:
    if party.exposed:
        raise UsageError(f"the {party.name} may deviate only in a simulation, not over TCP")
    party.observer.customised("a deviation")
