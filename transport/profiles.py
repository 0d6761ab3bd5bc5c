"""What a simulated link is like, and what can go wrong on it."""

import math
import re
from dataclasses import dataclass

from ..errors import UsageError

NAMED = {"lan": "0.5ms,1gbit", "wan": "40ms,100mbit", "mobile": "80ms,10mbit,jitter=10ms"}
FAULTS = ("drop", "stall", "corrupt", "duplicate", "reorder")
_SECONDS = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
_RATES = {
    prefix + unit: 1000.0**power
    for power, prefix in enumerate(["", "k", "m", "g"])
    for unit in ("bit", "bit/s", "bps")
}


@dataclass(frozen=True)
class Profile:
    """The delays of a link, in seconds, and its bandwidth each way, in bits a second.

    A frame is late by up to `jitter`, but frames still arrive in order.
    """

    round_trip: float = 0.0
    bandwidth: float = math.inf
    jitter: float = 0.0

    def __post_init__(self) -> None:
        if not (0 <= self.round_trip < math.inf and 0 <= self.jitter < math.inf and self.bandwidth > 0):
            raise UsageError("a link needs a bandwidth above zero, and delays that are not negative")

    @classmethod
    def parse(cls, text: "str | Profile") -> "Profile":
        """Read a name such as `wan`, or text such as `40ms,100mbit` or `40ms,100mbit,jitter=5ms`."""
        if isinstance(text, Profile):
            return text
        settings: dict[str, float] = {}
        tidy = "".join(text.lower().split())
        for item in NAMED.get(tidy, tidy).split(","):
            setting = _parse_setting(item)
            if not setting or setting.keys() & settings.keys():
                raise UsageError(
                    f"{text!r} is not a network: use {', '.join(NAMED)},"
                    " or a round trip and a bandwidth such as 40ms,100mbit"
                )
            settings |= setting
        return cls(**settings)


def _parse_setting(text: str) -> dict[str, float]:
    """Return the one field of a profile that the text sets, or nothing if the text is not valid."""
    if not (match := re.fullmatch(r"(jitter=)?(\d+\.?\d*|\.\d+)(\D+)", text)):
        return {}
    is_jitter, number, unit = match.groups()
    if unit in _SECONDS:
        return {"jitter" if is_jitter else "round_trip": float(number) * _SECONDS[unit]}
    if unit in _RATES and not is_jitter:
        return {"bandwidth": float(number) * _RATES[unit]}
    return {}


def parse_bandwidth(setting: float | str) -> float:
    """Return bits a second, from that number or from text such as `100mbit`."""
    if not isinstance(setting, str):
        return Profile(bandwidth=setting).bandwidth
    if (bandwidth := Profile.parse(setting).bandwidth) == math.inf:
        raise UsageError(f"{setting!r} is not a bandwidth such as 100mbit")
    return bandwidth


@dataclass(frozen=True)
class Fault:
    """A fault strikes once, at the sender's message of this number, counted from 1 over all its links.

    Its `kind` is one of these:

    - `drop`: the link breaks at both ends.
    - `stall`: nothing more gets through in that direction.
    - `corrupt`: one bit flips, at this `position` along the frame.
    - `duplicate`: the frame arrives twice.
    - `reorder`: the frame arrives behind the next one.
    """

    kind: str
    sender: str
    message: int
    position: float = 0.5

    def __post_init__(self) -> None:
        if self.kind not in FAULTS:
            raise UsageError(f"{self.kind!r} is not a fault; choose from {', '.join(FAULTS)}")
        if self.message < 1 or not 0 <= self.position < 1:
            raise UsageError("a fault's message is counted from 1, and its position is from 0 up to 1")
