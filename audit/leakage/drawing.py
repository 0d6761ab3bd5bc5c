"""Pairs of secrets drawn from a hypothesis strategy."""

from collections import defaultdict
from dataclasses import replace
from reprlib import repr as short_repr
from typing import Any, NamedTuple

import numpy as np

from ...arithmetic import ceil_div
from ...errors import UsageError
from .observations import Place, Series
from .pair import SecretPair
from .runs import Connection

EXAMPLES, MOST_PAIRS = 200, 8


class _Trial(NamedTuple):
    secret: Any
    seen: Series
    traits: dict[Place, tuple[int, bool, int]]
    output: bytes | None


def drawn_pairs(pair: SecretPair, seed: int) -> list[SecretPair]:
    """Return pairs of drawn secrets that give the observer the same result.

    Each secret is run twice, with the same two sets of randomness as every other. Pairs are then picked so
    that they change the view in as many different ways as possible, which finds a rare secret that leaks.
    """
    examples = _examples(pair.secrets, seed)

    def trial(secret: Any) -> _Trial:
        one = replace(pair, secrets=(secret, secret), alike=None)
        (seen, output), (again, _) = (Connection(one, f"{seed}/drawing", number).run(0) for number in (0, 1))
        traits = {place: _traits(values, again.get(place, values[:0])) for place, values in seen.items()}
        return _Trial(secret, seen, traits, output)

    trials = [trial(secret) for secret in examples]
    if pair.alike:
        candidates = [(first, trial(pair.alike(first.secret))) for first in trials]
    else:
        # Hypothesis draws the simplest secret first. One that aborts has no result, and is set beside it.
        simplest: dict[bytes | None, _Trial] = {}
        for one in trials:
            if one.output is not None:
                simplest.setdefault(one.output, one)
        usual = next(iter(simplest.values()), trials[0])
        candidates = [(simplest.get(one.output, usual), one) for one in trials]
    kinds: dict[frozenset[Any], list[tuple[Any, Any]]] = defaultdict(list)
    for first, second in candidates:
        if repr(first.secret) != repr(second.secret):
            kinds[_changes(first, second)].append((first.secret, second.secret))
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


def _traits(values: np.ndarray, again: np.ndarray) -> tuple[int, bool, int]:
    """Return a series's length, whether its randomness leaves any of it as it is, and its width in bytes."""
    if len(values) != len(again) or not len(values):
        return len(values), False, 0
    same, greatest = values == again, max(int(abs(side).max()) for side in (values, again))
    width = ceil_div(greatest.bit_length(), 8)
    # Among many random bytes, some are equal by chance.
    return len(values), bool(same.any() if values.dtype == object else same.all()), width


def _changes(first: _Trial, second: _Trial) -> frozenset[tuple[Place, bool]]:
    """Return the places that differ, each with whether its traits do too. Frames' sizes add nothing."""
    return frozenset(
        (place, other_traits)
        for place in first.seen | second.seen
        if place.aspect != "size"
        and (
            (other_traits := first.traits.get(place) != second.traits.get(place))
            or not np.array_equal(first.seen[place], second.seen[place])
        )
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
