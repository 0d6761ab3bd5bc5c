"""Each subprotocol alone, against plain integers, with phe doing the decrypting."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pair import decrypted, play

from deadpan import Opened, UsageError
from deadpan.protocol import (
    Affine,
    Blinding,
    Comparison,
    DgkEngine,
    Multiplication,
    PackedProjection,
    Plan,
    Projection,
    SquaredNorm,
    UnpackedProjection,
    Values,
)
from deadpan.strategies import between, inputs

FEW = settings(max_examples=6)
transports = pytest.mark.parametrize("transport", ["memory", "tcp"])


def signed(bits, **sizes):
    return st.lists(between(1 - 2**bits, 2**bits - 1), **{"min_size": 1, "max_size": 8} | sizes)


def opened(events, name):
    return np.concatenate(
        [np.array(e.values, object) for e in events if isinstance(e, Opened) and e.name == name]
    )


@transports
@FEW
@given(st.data(), st.sampled_from([1, 24, 60]))
async def test_blinding_gives_the_client_each_value_plus_its_mask(transport, data, bits):
    x = data.draw(signed(bits, max_size=30))
    blinded, masks = await play(
        Blinding,
        lambda b: b.client(len(x), bits),
        lambda b: b.server(b.keys.scheme.plain(x), bits),
        transport,
    )
    assert [value - mask for value, mask in zip(blinded, masks, strict=True)] == x


async def test_masks_are_distinct_and_forty_bits_wider_than_the_values():
    blinded, _ = await play(
        Blinding, lambda b: b.client(99, 8), lambda b: b.server(b.keys.scheme.plain([0] * 99), 8)
    )
    assert len(set(blinded)) == 99 and max(blinded).bit_length() == 9 + 40


async def test_values_too_wide_to_mask_under_the_key_are_refused():
    with pytest.raises(UsageError, match="470 bits do not fit under a 512-bit key"):
        await play(Blinding, lambda b: b.client(1, 470), lambda b: b.server(b.keys.scheme.plain([0]), 470))


async def project(form, plan, x, transport="memory", sinks=()):
    shape = plan.spec.code, plan.spec.first

    def finish(part, steps):
        return (yield from part.blinding.encrypted((yield from steps))).ciphertexts

    _, omega = await play(
        Projection,
        lambda p: finish(p, p.client(x, *shape)),
        lambda p: finish(p, p.server(*plan.affine_map(plan.spec.outputs[0]), *shape)),
        transport,
        substitutes={Projection: form},
        sinks=sinks,
    )
    return decrypted(omega, transport)


@transports
@pytest.mark.parametrize("form", [PackedProjection, UnpackedProjection])
@FEW
@given(st.data(), st.sampled_from([1, 127, 2**40]), st.integers(1, 3), st.integers(1, 40))
async def test_projection_equals_integer_arithmetic(transport, form, data, reach, rows, columns):
    weights = data.draw(arrays(np.int64, (rows, columns), elements=between(-reach, reach)))
    plan = Plan(
        256, Affine(weights, data.draw(arrays(np.int64, rows, elements=between(-999, 999)))), Values()
    )
    x = data.draw(inputs(plan))
    expected = weights.astype(object) @ x.astype(object) + plan.affine_map(plan.spec.outputs[0])[1]
    assert await project(form, plan, x, transport) == expected.tolist()


@pytest.mark.parametrize("pixel", [0, 255])
async def test_every_packed_slot_is_masked_and_none_overflows(pixel):
    weights = np.array([[-128] * 600, [127] * 600, [127, -128] * 300], np.int8)
    plan, events = Plan(256, Affine(weights, np.zeros(3, int)), Values()), []
    assert await project(Projection, plan, np.full(600, pixel), sinks=[events.append]) == [
        -76800 * pixel,
        76200 * pixel,
        -300 * pixel,
    ]
    slots = opened(events, "slots")
    assert len(set(slots)) == len(slots) > 3 * 3
    assert min(slots) > 2 ** (plan.spec.first.bits + 25) and max(slots) > 2 ** (plan.spec.first.bits + 38)


@transports
@FEW
@given(signed(59))
async def test_squared_norm(transport, omega):
    def client(norm):
        yield from norm.client((yield from norm.session.part(Blinding).client(len(omega), 59)))

    def server(norm):
        encrypted = norm.keys.scheme.plain(omega)
        return (
            yield from norm.server(encrypted, (yield from norm.session.part(Blinding).server(encrypted, 59)))
        )

    _, total = await play(SquaredNorm, client, server, transport)
    assert decrypted(total, transport) == [sum(value**2 for value in omega)]


@transports
@FEW
@given(st.data(), st.sampled_from([1, 30, 60]))
async def test_multiplication(transport, data, bits):
    a = data.draw(signed(bits))
    b = data.draw(signed(bits, min_size=len(a), max_size=len(a)))

    def server(part):
        plain = part.blinding.keys.scheme.plain
        return part.server(plain(a), plain(b), bits)

    _, products = await play(Multiplication, lambda part: part.client(len(a), bits), server, transport)
    assert decrypted(products, transport) == [x * y for x, y in zip(a, b, strict=True)]


async def compare(x, l, transport="memory", **options):
    _, outcome = await play(
        Comparison,
        lambda c: c.client(len(x), l, product=True),
        lambda c: c.server(c.paillier.scheme.plain(x), l, product=True),
        transport,
        **options,
    )
    assert decrypted(outcome.bit, transport) == [int(value >= 0) for value in x]
    assert decrypted(outcome.bit_times_x, transport) == [max(value, 0) for value in x]


@pytest.mark.parametrize("l", [1, 2, 3, 4])
async def test_comparison_of_every_difference_under_every_mask_and_direction(l):
    x, r, s = zip(*product(range(1 - 2**l, 2**l), range(2 ** (l + 1)), (1, -1)), strict=True)

    class EveryMask(Blinding):
        def masks(self, count, bits):
            return list(r)

    class EveryDirection(Comparison):
        def directions(self, count):
            return np.array(s)

    await compare(x, l, substitutes={Blinding: EveryMask, Comparison: EveryDirection})


@transports
@FEW
@given(st.data(), st.sampled_from([5, 48, 82]))
async def test_wide_comparisons_at_bounds_and_ties(transport, data, l):
    await compare([0, -1, *data.draw(signed(l, max_size=4))], l, transport)


@pytest.mark.parametrize("difference", [-3, 0, 3])
async def test_the_zeros_that_the_client_finds_say_nothing(difference):
    events = []
    await compare([difference] * 300, 3, sinks=[events.append])
    zeros = opened(events, "zeros").astype(int)
    assert zeros.sum(axis=1).max() == 1
    assert 115 < zeros.sum() < 185 and zeros.sum(axis=0).min() > 18


async def test_the_terms_that_are_not_zero_are_uniform():
    seen = []

    class Nosy(Comparison):
        def any_zero(self, terms, each):
            key = self.dgk.holder.key
            seen.extend(pow(int(c), key.v_p, key.p) for c in terms.residues)
            return super().any_zero(terms, each)

    await compare([1] * 600, 4, substitutes={Comparison: Nosy})
    assert len(set(seen)) == 251


async def test_a_comparison_too_wide_for_the_key_is_refused():
    with pytest.raises(UsageError, match="1 to 82 bits"):
        await compare([0], 83)


async def test_the_answer_is_masked_above_its_own_bits():
    def steps(engine):
        return engine.reveal(engine.from_server([2**60 + 1] * 20, 20, 62), 2)

    answer, _ = await play(DgkEngine, steps, steps, sinks=[(events := []).append])
    revealed = opened(events, "revealed")
    assert answer == [1] * 20 and len(set(revealed)) == 20 and max(revealed).bit_length() >= 73 + 40
