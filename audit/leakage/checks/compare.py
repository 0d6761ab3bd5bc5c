"""All the statistical checks on one pair's runs."""

from typing import NamedTuple

import numpy as np

from ..findings import SECRETS, Evidence
from ..observations import Series
from ..pair import SecretPair
from ..runs import runs_a_block, runs_a_connection
from . import joint
from .features import Feature, floats, matrix, of_agreement, of_values
from .two_sample import Groups, Tests, sensitivity

CHECKS = {"size": "shape", "count": "work", "arrival": "order"}
AGREEMENT = ("secret changed", "secret unchanged")


class Outcome(NamedTuple):
    """What the tests found, how many there were, and the size of leak that they would have caught."""

    evidence: list[Evidence]
    tests: int
    sensitivity: float


def compare(pair: SecretPair, runs: list[Series], coins: list[int], alpha: float) -> Outcome:
    """Test whether anything in the runs follows the coins that picked their secrets."""
    labels = np.array(coins)
    block, connection = runs_a_block(pair), runs_a_connection(pair)
    tests, secrets, index = Tests(), Groups(labels == 1, SECRETS), np.arange(len(runs))
    # What a secret does to a value may depend on the observer's randomness, or on a mask that the
    # connection keeps. It then shows in whether two runs that share those agree.
    neighbours = {
        "in the next connection": (index[index % block >= connection], connection),
        "in the connection's next run": (index[index % connection > 0], 1),
    }
    matrices = {}
    for place in dict.fromkeys(place for run in runs for place in run):
        x, lengths = matrix([run.get(place) for run in runs])
        if place.aspect == "abort":
            tests.run(place, "abort", [Feature("whether the run is given up", lengths > 0)], secrets)
            continue
        if place.aspect != "arrival":
            tests.run(place, "shape", [Feature(f"the number of {place.aspect}s", lengths)], secrets)
        if not (x != x[0]).any():
            continue
        matrices[place], check = x, CHECKS.get(place.aspect, "two-sample")
        if place.aspect == "arrival":
            tests.run(place, check, [Feature("the turn in which it arrives", floats(x))], secrets)
            continue
        tests.run(place, check, of_values(x, place.aspect), secrets)
        for where, (later, gap) in neighbours.items():
            if len(later):
                features = of_agreement(x[later], x[later - gap], place.aspect, where)
                tests.run(place, check, features, Groups(labels[later] == labels[later - gap], AGREEMENT))

    # The joint checks would only say again, less clearly, what one field has shown.
    if not (evidence := tests.significant(alpha / 2)):
        chosen, together = joint.items(matrices), Tests()
        joint.combine(chosen, together, secrets)
        evidence = together.significant(alpha / 4) or joint.classify(chosen, secrets, alpha / 4)
        tests.count += together.count + 1
    # A message that comes or does not come moves the others, and that is no second leak.
    if any(e.check == "shape" and e.place.aspect == "size" for e in evidence):
        evidence = [e for e in evidence if e.check != "order"]
    return Outcome(evidence, tests.count, sensitivity(len(runs), alpha / 2, tests.count))
