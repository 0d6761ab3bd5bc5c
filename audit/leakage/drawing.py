"""Draws pairs of secrets from a hypothesis strategy."""

from collections import defaultdict
from dataclasses import replace
from itertools import zip_longest
from reprlib import repr as short_repr
from typing import Any, NamedTuple

import numpy as np

from ...arithmetic import ceil_div
from ...errors import UsageError
from .observations import Place, Series
from .pair import SecretPair
from .runs import Connection

EXAMPLES, MOST_PAIRS = 200, 8


class _Traits(NamedTuple):
    """What stays the same about a series when only the randomness changes."""

    length: int
    is_fixed: bool
    """Whether some of it does not depend on the randomness at all."""
    width: int
    """The bytes in its greatest number."""


class _Trial(NamedTuple):
    """What the observer saw and returned with one drawn secret."""

    secret: Any
    seen: Series
    traits: dict[Place, _Traits]
    output: bytes | None


def drawn_pairs(pair: SecretPair, seed: int) -> list[SecretPair]:
    """Return pairs of drawn secrets that give the observer the same result.

    Each secret is run twice, with the same two sets of randomness as every other. Pairs are then picked so
    that they change the view in as many different ways as possible, which finds a rare secret that leaks.
    """
    trials = [_try_secret(pair, secret, seed) for secret in _examples(pair.secrets, seed)]
    if pair.alike:
        candidates = [(trial, _try_secret(pair, pair.alike(trial.secret), seed)) for trial in trials]
    else:
        candidates = _pair_by_output(trials)

    by_change: dict[frozenset[Any], list[tuple[Any, Any]]] = defaultdict(list)
    for first, second in candidates:
        # Secrets may be arrays, for which `!=` gives no single answer.
        if repr(first.secret) != repr(second.secret):
            by_change[_changes(first, second)].append((first.secret, second.secret))
    if not by_change:
        raise UsageError(
            f"no two of {len(trials)} drawn secrets give the {pair.observer_label} the same result;"
            " pass `alike`, a function from a secret to another with the same result"
        )

    # Each kind of change takes turns, the rarest first. Its latest secrets are the least simple ones,
    # and so the furthest from their partners.
    queues = [reversed(secrets) for secrets in sorted(by_change.values(), key=len)]
    chosen = [secrets for turn in zip_longest(*queues) for secrets in turn if secrets is not None]
    return [
        replace(
            pair, secrets=secrets, alike=None, name=f"{pair.name}: {' or '.join(map(short_repr, secrets))}"
        )
        for secrets in chosen[:MOST_PAIRS]
    ]


def _try_secret(pair: SecretPair, secret: Any, seed: int) -> _Trial:
    fixed = replace(pair, secrets=(secret, secret), alike=None)
    seen, output = Connection(fixed, f"{seed}/drawing", 0).run(0)
    again, _ = Connection(fixed, f"{seed}/drawing", 1).run(0)
    traits = {place: _traits(values, again.get(place)) for place, values in seen.items()}
    return _Trial(secret, seen, traits, output)


def _pair_by_output(trials: list[_Trial]) -> list[tuple[_Trial, _Trial]]:
    """Pair each trial with the first that had its output, since hypothesis draws the simplest first."""
    simplest: dict[bytes | None, _Trial] = {}
    for trial in trials:
        if trial.output is not None:
            simplest.setdefault(trial.output, trial)
    # A trial that aborted has no output, so it is paired with the simplest of all.
    fallback = next(iter(simplest.values()), trials[0])
    return [(simplest.get(trial.output, fallback), trial) for trial in trials]


def _traits(values: np.ndarray, again: np.ndarray | None) -> _Traits:
    """Compare a series with the same series under other randomness."""
    if again is None or len(again) != len(values) or len(values) == 0:
        return _Traits(len(values), is_fixed=False, width=0)
    same = values == again
    # Among many random bytes, some are equal by chance.
    is_fixed = same.any() if values.dtype == object else same.all()
    greatest = max(int(abs(values).max()), int(abs(again).max()))
    return _Traits(len(values), bool(is_fixed), width=ceil_div(greatest.bit_length(), 8))


def _changes(first: _Trial, second: _Trial) -> frozenset[tuple[Place, bool]]:
    """Return the places that differ, each with whether its traits do too."""
    changes = set()
    for place in first.seen | second.seen:
        if place.aspect == "size":
            continue  # a frame's size follows from its fields
        traits_differ = first.traits.get(place) != second.traits.get(place)
        if traits_differ or not np.array_equal(first.seen[place], second.seen[place]):
            changes.add((place, traits_differ))
    return frozenset(changes)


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
