"""Runs all the statistical checks on one pair's runs."""

from typing import NamedTuple

import numpy as np

from ..findings import SECRET_NAMES, Evidence
from ..observations import Place, Series, all_places
from ..pair import SecretPair
from ..runs import runs_per_block, runs_per_connection
from . import joint
from .features import Feature, agreement_features, floats, padded_matrix, value_features
from .two_sample import Groups, Tests, sensitivity

CHECK_OF_ASPECT = {"size": "shape", "count": "work", "arrival": "order"}
AGREEMENT_NAMES = ("secret changed", "secret unchanged")


class Outcome(NamedTuple):
    """What the tests found, how many there were, and the size of leak that they would have caught."""

    evidence: list[Evidence]
    tests: int
    sensitivity: float


class _Neighbours(NamedTuple):
    """Pairs of runs that share some randomness. Run `later[i]` is paired with run `earlier[i]`."""

    where: str
    later: np.ndarray
    earlier: np.ndarray


def compare(pair: SecretPair, runs: list[Series], labels: list[int], alpha: float) -> Outcome:
    """Test whether anything in the runs depends on the labels, which say what secret each run had."""
    secrets = Groups(np.array(labels) == 1, SECRET_NAMES)
    neighbours = _neighbours(pair, len(runs))
    tests, varying = Tests(), {}
    for place in all_places(runs):
        values, lengths = padded_matrix([run.get(place) for run in runs])
        if place.aspect == "abort":
            tests.run(place, "abort", [Feature("whether the run is given up", lengths > 0)], secrets)
            continue
        if place.aspect != "arrival":
            tests.run(place, "shape", [Feature(f"the number of {place.aspect}s", lengths)], secrets)
        if (values != values[0]).any():
            varying[place] = values
            _test_values(tests, place, values, secrets, neighbours)
    evidence, count = tests.significant(alpha / 2), tests.count

    # The joint checks would only say again, less clearly, what one field has shown.
    if not evidence:
        evidence, joint_count = joint.check_jointly(varying, secrets, alpha / 2)
        count += joint_count
    # A message that comes or does not come moves the others, and that is no second leak.
    if any(item.check == "shape" and item.place.aspect == "size" for item in evidence):
        evidence = [item for item in evidence if item.check != "order"]
    return Outcome(evidence, count, sensitivity(len(runs), alpha / 2, count))


def _test_values(
    tests: Tests, place: Place, values: np.ndarray, secrets: Groups, neighbours: list[_Neighbours]
) -> None:
    check = CHECK_OF_ASPECT.get(place.aspect, "two-sample")
    if place.aspect == "arrival":
        tests.run(place, check, [Feature("the turn in which it arrives", floats(values))], secrets)
        return
    tests.run(place, check, value_features(values, place.aspect), secrets)
    # What a secret does to a value may depend on the observer's randomness, or on a mask that the
    # connection keeps. It then shows in whether two runs that share those agree.
    for where, later, earlier in neighbours:
        features = agreement_features(values[later], values[earlier], place.aspect, where)
        same_secret = secrets.member[later] == secrets.member[earlier]
        tests.run(place, check, features, Groups(same_secret, AGREEMENT_NAMES))


def _neighbours(pair: SecretPair, runs: int) -> list[_Neighbours]:
    per_block, per_connection = runs_per_block(pair), runs_per_connection(pair)
    index = np.arange(runs)
    after_first_connection = index[index % per_block >= per_connection]
    neighbours = [
        _Neighbours("in the next connection", after_first_connection, after_first_connection - per_connection)
    ]
    if per_connection > 1:
        after_first_run = index[index % per_connection > 0]
        neighbours.append(_Neighbours("in the connection's next run", after_first_run, after_first_run - 1))
    return neighbours
