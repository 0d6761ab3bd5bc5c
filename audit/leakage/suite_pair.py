"""Makes pairs of secrets for a suite: two inputs that the server must not tell apart, or two models."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...errors import UsageError
from ...protocol import conversation
from ...protocol.classification import Classification
from ...protocol.core.party import Party, Steps
from ...protocol.lattice.product import RlweProduct
from ...protocol.plan.plan import Plan
from ...protocol.plan.spec import Spec
from ...protocol.suite import Suite, find_suite
from ..lattice import AuditedRlweProduct
from .keys import toy_keys
from .pair import Roles, SecretPair


def two_inputs(
    model: Any, first: Any, second: Any, *, suite: Suite | str = "paillier", name: str = "two inputs"
) -> SecretPair:
    """Make a pair of inputs that the server must not tell apart.

    A `Model` takes pictures or whatever else it classifies, and a `Plan` takes integer vectors.
    """
    secrets = [(_vector(model, source), _plan(model)) for source in (first, second)]
    return _pair("server", secrets, suite, name)


def two_models(
    first: Any, second: Any, source: Any, *, suite: Suite | str = "paillier", name: str = "two models"
) -> SecretPair:
    """Make a pair of models that the client must not tell apart.

    They must have the same public spec, and give the same answer for the input `source`.
    """
    x = _vector(first, source)
    plans = [_plan(first), _plan(second)]
    if plans[0].spec != plans[1].spec or getattr(first, "card", None) != getattr(second, "card", None):
        raise UsageError("the permitted outputs differ: the two models have different public specs")
    if plans[0].evaluate(x) != plans[1].evaluate(x):
        raise UsageError("the permitted outputs differ: the two models give different answers for this input")
    return _pair("client", [(x, plan) for plan in plans], suite, name)


def _plan(model: Any) -> Plan:
    return model if isinstance(model, Plan) else model.plan


def _vector(model: Any, source: Any) -> np.ndarray:
    return model.spec.code.checked(source) if isinstance(model, Plan) else model.card.encode(source).vector


def _pair(observer: str, secrets: list[tuple[np.ndarray, Plan]], suite: Suite | str, name: str) -> SecretPair:
    suite = find_suite(suite)
    _, plan = secrets[0]
    spec = plan.spec
    suite.check(spec)
    suite = replace(suite, substitutes={RlweProduct: AuditedRlweProduct, **suite.substitutes})
    setup = {"client": partial(_connect, suite), "server": partial(_admit, suite, spec)}
    return SecretPair(observer, secrets, _query_roles, name=name, setup=setup)


def _connect(suite: Suite, party: Party) -> Steps[Classification]:
    return conversation.connect(party, [suite], toy_keys().bits, toy_keys())


def _admit(suite: Suite, spec: Spec, party: Party) -> Steps[Classification]:
    return conversation.admit(party, {suite.name: suite}, spec, b"")


def _query_roles(secret: tuple[np.ndarray, Plan]) -> Roles:
    x, plan = secret

    def client(classification: Classification) -> Steps[None]:
        # The answers are known to be equal, so one that comes out wrong is itself a leak.
        answer = yield from conversation.ask(classification, x)
        with classification.party.phase("answer"):
            classification.party.opened("answer", answer)

    def server(classification: Classification) -> Steps[None]:
        return conversation.answer(classification, plan)

    return {"client": client, "server": server}
