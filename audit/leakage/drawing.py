"""Pairs of secrets drawn from a hypothesis strategy."""

from collections import defaultdict
from dataclasses import replace
from reprlib import repr as short_repr
from typing import Any

import numpy as np

from ...errors import UsageError
from .observations import Place, Series
from .pair import SecretPair
from .runs import Connection

EXAMPLES, MOST_PAIRS = 200, 8


def drawn_pairs(pair: SecretPair, seed: int) -> list[SecretPair]:
    """Return pairs of drawn secrets that give the observer the same result.

    Each secret is run once, always with the same randomness. Pairs are then picked so that they change
    the observer's view in as many different ways as possible, which finds a rare secret that leaks.
    """
    examples = _examples(pair.secrets, seed)

    def trial(secret: Any) -> tuple[Any, Series, bytes | None]:
        one = replace(pair, secrets=(secret, secret), alike=None)
        return secret, *Connection(one, f"{seed}/drawing", 0).run(0)

    trials = [trial(secret) for secret in examples]
    if pair.alike:
        candidates = [(first, trial(pair.alike(first[0]))) for first in trials]
    else:
        # Hypothesis draws the simplest secret first. One that aborts has no result, and is set beside it.
        simplest = {}
        for one in trials:
            if one[2] is not None:
                simplest.setdefault(one[2], one)
        usual = next(iter(simplest.values()), trials[0])
        candidates = [(simplest.get(one[2], usual), one) for one in trials]
    kinds: dict[frozenset[Any], list[tuple[Any, Any]]] = defaultdict(list)
    for (first, seen, _), (second, other, _) in candidates:
        if repr(first) != repr(second):
            kinds[_changes(seen, other)].append((first, second))
    if not kinds:
        raise UsageError(
            f"no two of {len(examples)} drawn secrets give the {pair.audience} the same result;"
            " pass `alike`, a function from a secret to another with the same result"
        )
    # The later a secret was drawn, the less simple it is, and so the further from its partner.
    rarest_first = sorted(kinds.values(), key=len)
    chosen = [kind[-1 - i] for i in range(MOST_PAIRS) for kind in rarest_first if i < len(kind)][:MOST_PAIRS]
    return [
        replace(pair, secrets=two, alike=None, name=f"{pair.name}: {' or '.join(map(short_repr, two))}")
        for two in chosen
    ]


def _changes(first: Series, second: Series) -> frozenset[tuple[Place, bool]]:
    """Return the places that differ, each with whether its length does. Frames' sizes add nothing."""
    none = np.zeros(0)
    sides = {place: (first.get(place, none), second.get(place, none)) for place in first | second}
    return frozenset(
        (place, len(a) != len(b))
        for place, (a, b) in sides.items()
        if place.aspect != "size" and not np.array_equal(a, b)
    )


def _examples(strategy: Any, seed: int) -> list[Any]:
    import hypothesis

    examples = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=EXAMPLES,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),  # pyright: ignore[reportArgumentType]
    )
    @hypothesis.given(strategy)
    def collect(secret: Any) -> None:
        examples.append(secret)

    collect()
    return examples
