from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deadpan import PeerError, UsageError, testing
from deadpan.protocol.crypto.entropy import Seeded
from deadpan.protocol.sharing.additive import AdditiveSharing
from deadpan.protocol.sharing.scheme import DealtShare
from deadpan.protocol.sharing.shamir import ShamirSharing

HOLDERS = ["a", "b", "c", "d"]
SCHEMES = [AdditiveSharing(HOLDERS), AdditiveSharing(HOLDERS, 2001), ShamirSharing(HOLDERS, 3)]


def summing(sharing):
    def role(party):
        total = yield from sharing.deal(party, [HOLDERS.index(party.name), -5])
        for peer in party.peers:
            total = total + (yield from sharing.accept(party, peer, 2))
        return (yield from sharing.open(party, total, signed=True)).tolist()

    return dict.fromkeys(HOLDERS, role)


@pytest.mark.parametrize("sharing", SCHEMES)
@given(values=st.lists(st.integers(-1000, 1000), max_size=4))
def test_any_threshold_of_the_shares_restore_the_values(sharing, values):
    shares = sharing.split(values, Seeded(0))
    for some in combinations(HOLDERS, sharing.threshold):
        assert sharing.combine({name: shares[name] for name in some}, signed=True).tolist() == values
    with pytest.raises(UsageError, match="takes the shares"):
        sharing.combine({name: shares[name] for name in HOLDERS[: sharing.threshold - 1]})


@pytest.mark.parametrize("sharing", [AdditiveSharing("abc", 5), ShamirSharing("abcd", 3, 5)])
def test_fewer_shares_take_every_value(sharing):
    shares = sharing.split([1] * 1000, Seeded(0))
    for first, second in combinations(shares.values(), 2):
        assert len(set(zip(first, second, strict=True))) == 25


@pytest.mark.parametrize("sharing", SCHEMES)
def test_holders_open_the_sum_of_what_they_dealt(sharing):
    assert testing.run(summing(sharing)).results == {name: [6, -20] for name in HOLDERS}


def test_mistakes_are_named():
    roles = summing(SCHEMES[0])
    roles["a"] = testing.rewrite(roles["a"], DealtShare, values=lambda values: values[:1])
    with pytest.raises(PeerError, match="the a's share is not a vector of 2"):
        testing.run(roles)
    for mistake in (
        lambda: ShamirSharing(HOLDERS, 2, 2**64),
        lambda: ShamirSharing(HOLDERS, 2, 3),
        lambda: ShamirSharing(HOLDERS, 1),
        lambda: AdditiveSharing(["a", "a"]),
        lambda: SCHEMES[0].split([0.5], Seeded(0)),
        lambda: ShamirSharing("ab", 2).combine({"a": [1], "b": [2, 3]}),
    ):
        with pytest.raises(UsageError):
            mistake()
