"""What deadpan aims at, and how a run's figures stand against each aim."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from settings import (
    BATCHED,
    LINK_BITS_PER_SECOND,
    PROJECTIONS,
    SINGLE,
    SLOW_BATCHED,
    SLOW_SINGLE,
    TEXTBOOK,
    Figures,
    Name,
    Setting,
)
from shapes import SHAPES


@dataclass(frozen=True)
class Aim:
    """A ratio, the least that it should be, and what it came to on each workload that was measured."""

    ratio: str
    least: float
    reached: dict[str, float]


def aims(record: dict[Name, Figures]) -> Iterator[Aim]:
    """Yield the aims, each with as many of its workloads as the record has."""

    def values(setting: Setting, system: str, field: str, names: Iterable[str]) -> dict[str, float]:
        keys = [(setting.name, name, system) for name in names]
        return {key[1]: record[key][field] for key in keys if key in record}

    def ratios(above: dict[str, float], below: dict[str, float]) -> dict[str, float]:
        return {name: above[name] / below[name] for name in above if name in below}

    def over_spu(setting: Setting, suite: str, field: str, names: Iterable[str] = SHAPES) -> dict[str, float]:
        return ratios(values(setting, "SPU", field, names), values(setting, suite, field, names))

    others = [name for name in SHAPES if name not in PROJECTIONS]
    halved = [name for name in SHAPES if name not in ("EIGEN-320", "FOREST-50")]
    galleries = "FLDA-72", "EIGEN-320", "QLZM-327"

    yield Aim("`lattice`, one input: speed over SPU's", 5, over_spu(SINGLE, "lattice", "seconds"))
    yield Aim("`lattice`, a batch: speed over SPU's", 2, over_spu(BATCHED, "lattice", "seconds"))
    ratio = "`lattice`, one input, slow link: speed over SPU's"
    yield Aim(ratio, 10, over_spu(SLOW_SINGLE, "lattice", "seconds", PROJECTIONS))
    yield Aim(ratio, 5, over_spu(SLOW_SINGLE, "lattice", "seconds", others))
    ratio = "`lattice`, a batch, slow link: speed over SPU's"
    yield Aim(ratio, 2, over_spu(SLOW_BATCHED, "lattice", "seconds"))
    ratio = "`lattice`, one input: SPU's bytes over ours"
    yield Aim(ratio, 2, over_spu(SINGLE, "lattice", "bytes", halved))
    yield Aim(ratio, 1, over_spu(SINGLE, "lattice", "bytes", ["FOREST-50"]))
    eigen = ratios({"EIGEN-320": 2e6}, values(SINGLE, "lattice", "bytes", SHAPES))
    yield Aim("`lattice`, one input: 2 MB over our bytes", 1, eigen)
    yield Aim("`lattice`, first query: speed over SPU's", 1, over_spu(SINGLE, "lattice", "first_seconds"))
    ratio = "`lattice`, first query: SPU's bytes over ours"
    yield Aim(ratio, 1, over_spu(SINGLE, "lattice", "first_bytes", galleries))

    yield Aim("`ot`, one input: speed over SPU's", 2, over_spu(SINGLE, "ot", "seconds"))
    single, batched = (values(setting, "ot", "seconds", PROJECTIONS) for setting in (SINGLE, BATCHED))
    yield Aim("`ot`, a batch: speed over its own for one input", 1.5, ratios(single, batched))
    sent, taken = (values(SLOW_BATCHED, "ot", field, PROJECTIONS) for field in ("bytes", "seconds"))
    used = {name: 8 * rate / LINK_BITS_PER_SECOND for name, rate in ratios(sent, taken).items()}
    yield Aim("`ot`, a batch, slow link: share of the link's rate", 0.9, used)

    for name, model in (("trained FLDA-72", "a trained model"), ("FLDA-72", "random weights")):
        run = record.get(("2048 bits", name, "paillier"))
        if run and TEXTBOOK in record:
            speed = record[TEXTBOOK]["seconds"] / run["seconds"]
            yield Aim(f"`paillier`, {model}: speed over the textbook build's", 100, {"FLDA-72": speed})
