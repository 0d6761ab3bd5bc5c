"""Faults that right answers on random inputs would not show: weak randomness, and unlucky masks."""

from itertools import combinations, product

import numpy as np
import pytest
from pair import exchange, keys, machines, play

from deadpan import MemoryNetwork, Opened, PeerError, Sent, local
from deadpan.protocol import (
    Affine,
    Blinding,
    Comparison,
    DgkEngine,
    Euclidean,
    GarbledEngine,
    PackedProjection,
    Party,
    Plan,
    Projection,
    Values,
    Vote,
    conversation,
)
from deadpan.protocol.core.machine import Machine
from deadpan.protocol.core.messages import decode, encode
from deadpan.protocol.core.session import Part, Session
from deadpan.protocol.core.stream import FRAME, Stream
from deadpan.protocol.crypto import ggm, vole, words
from deadpan.protocol.crypto.dgk import DgkHolder
from deadpan.protocol.crypto.entropy import KAPPA, Seeded
from deadpan.protocol.crypto.label_hash import LabelHash
from deadpan.protocol.garbled.base_ot import POINT_BYTES, ChooserPoints
from deadpan.protocol.garbled.garbling import Decoding, Tables
from deadpan.protocol.garbled.gilboa import Corrections, Gilboa, Weights
from deadpan.protocol.garbled.lookup import Entries, Lookup
from deadpan.protocol.garbled.ot_extension import Choices, HashSeed, OtExtension
from deadpan.protocol.garbled.products import as_vectors
from deadpan.protocol.paillier.dgk_engine import MAX_SORT_KEY_BITS
from deadpan.protocol.suite import SUITES


class Least(Blinding):
    def masks(self, count, bits):
        return [0] * count


class Greatest(Blinding):
    def masks(self, count, bits):
        return [mask | (1 << bits + KAPPA) - 1 for mask in super().masks(count, bits)]


def opened(events, name):
    return [event.values for event in events if isinstance(event, Opened) and event.name == name]


def sent(events, kind):
    return [decode(e.frame, kind) for e in events if isinstance(e, Sent) and e.kind == kind.__name__]


@pytest.mark.parametrize("masks", [Least, Greatest])
async def test_no_mask_takes_a_blinded_value_out_of_its_slot(masks):
    x = [255, -255, 0] * 9
    blinded, used = await play(
        Blinding,
        lambda b: b.client(len(x), 8),
        lambda b: b.server(b.keys.scheme.plain(x), 8),
        substitutes={Blinding: masks},
    )
    assert [value - mask for value, mask in zip(blinded, used, strict=True)] == x


@pytest.mark.parametrize("masks", [Least, Greatest])
async def test_no_mask_takes_a_packed_product_out_of_its_slot(masks):
    plan = Plan(256, Affine(np.array([[-128] * 20, [127] * 20]), np.zeros(2, int)), Values())
    x, shape = np.full(20, 255), (plan.spec.code, plan.spec.first)
    client, server = await play(
        Projection,
        lambda p: p.client(x, *shape),
        lambda p: p.server(*plan.affine_map(plan.spec.outputs[0]), *shape),
        substitutes={Blinding: masks, Projection: PackedProjection},
    )
    assert tuple(c - s for c, s in zip(client.numbers, server.numbers, strict=True)) == plan.evaluate(x)


async def test_equal_rows_get_different_masks():
    plan = Plan(256, Affine(np.ones((4, 20), int), np.zeros(4, int)), Values())
    shape, events = (plan.spec.code, plan.spec.first), []
    await play(
        Projection,
        lambda p: p.client(np.zeros(20, int), *shape),
        lambda p: p.server(*plan.affine_map(plan.spec.outputs[0]), *shape),
        substitutes={Projection: PackedProjection},
        sinks=[events.append],
    )
    (slots,) = opened(events, "slots")
    assert len(set(slots)) == len(slots) > 4


@pytest.mark.parametrize("offset", [-9, -8, 14, 15])
def test_a_width_holds_the_values_at_its_edges(offset):
    plan = Plan(2, Affine(np.array([[1]]), np.array([offset])), Values())
    assert plan.spec.first.bits == (4 if -8 <= offset < 15 else 8)


def test_a_width_covers_what_is_masked_before_the_norm_is_added():
    plan = Plan(256, Euclidean(np.full((1, 3), 128)), Vote(2, rejects=True), tags=np.array([0]))
    assert 2**plan.spec.first.bits > 3 * 256 * 255


@pytest.mark.parametrize("suite", ["paillier", "ot"])
async def test_a_distance_equal_to_the_threshold_keeps_its_class(suite):
    plan = Plan(16, Euclidean(np.array([[0]])), Vote(3, rejects=True), tags=np.array([1]), threshold=9)
    async with local(plan, suite=suite, keys=keys(), network=MemoryNetwork(inline=True)) as client:
        assert [(await client.ask([x])).answer for x in (3, 4)] == [(1,), (2,)]


def test_the_key_holders_dgk_randomisers_do_not_repeat():
    holder = DgkHolder(keys().dgk, Seeded(0), lambda *_: None)
    assert len(set(holder.make_randomisers(5000))) == 5000


async def test_each_comparison_has_its_own_direction_order_and_factors():
    """One message of equal comparisons under equal masks, so that nothing else varies."""
    plaintexts, events = set(), []

    class Nosy(Comparison):
        def any_zero(self, terms, each):
            key = self.dgk.holder.key
            plaintexts.update(pow(int(c), key.v_p, key.p) for c in terms.residues)
            return super().any_zero(terms, each)

    await play(
        Comparison,
        lambda c: c.client(66, 2),
        lambda c: c.server(c.paillier.scheme.plain([1] * 66), 2),
        substitutes={Blinding: Least, Comparison: Nosy},
        sinks=[events.append],
    )
    (zeros,) = opened(events, "zeros")
    assert 15 < zeros.sum() < 51
    assert zeros.any(axis=0).all()
    assert len(plaintexts) > 90


async def test_the_masks_of_a_keys_low_bits_allow_for_the_common_norm():
    def steps(engine):
        return engine.low(engine.from_server([5] * 10, 10, 6), 2)

    await play(DgkEngine, steps, steps, sinks=[(events := []).append])
    (blinded,) = opened(events, "blinded")
    assert max(blinded).bit_length() >= MAX_SORT_KEY_BITS + 2 + KAPPA


async def test_each_connection_draws_its_own_delta_hash_key_scalars_and_trees():
    def server(ot):
        yield from ot.server(64)
        return ot.delta.view(np.uint8)

    deltas, events = [], []
    for seed in range(5):
        _, delta = await play(
            OtExtension,
            lambda ot: ot.client(np.zeros(64, np.uint8)),
            server,
            seed=seed,
            sinks=[events.append],
        )
        deltas.append(delta)
    assert all(delta[0] & 1 for delta in deltas) and np.ptp(deltas, axis=0).all()
    assert len({message.seed for message in sent(events, HashSeed)}) == 5
    points = np.frombuffer(
        b"".join(message.points for message in sent(events, ChooserPoints)), f"V{POINT_BYTES}"
    )
    assert len(np.unique(points)) == 5 * 256
    rows = np.frombuffer(b"".join(message.masked for message in sent(events, Choices)), np.uint64)
    assert len(np.unique(rows)) == 5 * 3 * vole.TREES


def test_a_tree_grows_from_128_random_bits():
    class Fixed(Seeded):
        def __init__(self, number):
            self.number = number

        def read(self, size):
            return self.number.to_bytes(64, "little")[:size]

    assert len({ggm.grow(Fixed(1 << bit))[0][0] for bit in range(128)}) == 128


def test_tweaks_do_not_come_round_on_a_long_connection():
    hash, label, hashes = LabelHash(bytes(16)), np.zeros((1, 2), np.uint64), set()
    for bit in range(60):
        hash.next_tweak = 1 << bit
        hashes.add(hash(label).tobytes())
    assert len(hashes) == 60


async def test_a_lookup_opens_one_entry_and_masks_all_of_its_bits():
    count, events = 20, []

    def steps(lookup):
        index = yield from lookup.session.part(GarbledEngine).from_client(np.arange(count) % 8, count, 3)
        zeros = np.zeros((1, 8), int), np.zeros(count, int), np.ones(count, int)
        share = yield from lookup.server(index, *zeros, 32) if lookup.serving else lookup.client(index, 32)
        return share.astype(np.uint32), index.lanes.T.ravel().view(np.uint64)[None]

    (share, held), _ = await play(Lookup, steps, steps, sinks=[events.append])
    assert np.unpackbits(share.view(np.uint8)).reshape(count, 32).std(axis=0).all()

    # Every entry is the client's share, so any of them that its labels can open is seen.
    hash = LabelHash(sent(events, HashSeed)[0].seed)
    pads = hash(held, blocks=2).view(np.uint32).reshape(count, 3, 8)
    entries = words.from_bytes(sent(events, Entries)[0].data, 32).reshape(count, 8)
    opens = sum(
        (entries ^ np.bitwise_xor.reduce(pads[:, list(used)], axis=1) == share[:, None]).sum(axis=1)
        for used in product([False, True], repeat=3)
    )
    assert opens.tolist() == [1] * count


@pytest.mark.parametrize("bits", [8, 20, 24, 36])
async def test_no_two_bytes_of_a_wires_corrections_share_a_pad(bits):
    """With zero weights, the corrections are nothing but differences of pads."""
    count, rows, events = 300, 3, []

    def steps(gilboa):
        x = yield from gilboa.session.part(GarbledEngine).from_client(np.zeros(count, int), count, 1)
        yield from gilboa.run(as_vectors(x.lanes), [Weights(rows, bits, np.zeros((rows, 1), int))] * 2)

    await play(Gilboa, steps, steps, sinks=[events.append])
    (corrections,) = sent(events, Corrections)
    halves = [
        words.from_bytes(half, bits) for half in np.frombuffer(corrections.data, np.uint8).reshape(2, -1)
    ]
    by_wire = np.reshape(halves, (2 * rows, count))
    columns = [row >> 8 * byte & 255 for row in by_wire.astype(int) for byte in range(words.byte_size(bits))]
    # Bytes with one pad would differ by a borrow at most.
    assert all(np.isin((a - b) % 256, (0, 1, 255)).mean() < 0.2 for a, b in combinations(columns, 2))


async def test_only_the_answers_wires_can_be_decoded():
    def steps(engine):
        return engine.reveal(engine.from_server([45], 1, 6), 2)

    answer, _ = await play(GarbledEngine, steps, steps, sinks=[(events := []).append])
    assert answer == [1] and [len(message.colours) for message in sent(events, Decoding)] == [2]


def test_pieces_of_any_size_pass_through_a_stream():
    sizes = [FRAME - 1, FRAME - 1, 1, 2 * FRAME, 5]

    def role(party):
        stream, read = Stream(Part(Session(party)), Tables), []
        for size in sizes:
            read.append(
                (
                    yield from stream.write(np.zeros(size, np.uint8))
                    if party.name == "server"
                    else stream.read(size)
                )
            )
        yield from stream.flush()
        return read

    results, _ = exchange(machines({"client": role, "server": role}))
    assert [len(piece) for piece in results["client"]] == sizes


def test_an_exposed_server_refuses_a_client_that_asks_for_a_toy_key():
    party, spec = (
        Party("server", exposed=True),
        Plan(2, Affine(np.eye(1, dtype=int), np.ones(1, int)), Values()).spec,
    )
    machine = Machine(party, conversation.admit(party, SUITES, spec, b""))
    machine.advance()
    with pytest.raises(PeerError, match="1024-bit key"):
        machine.feed("client", encode(conversation.Hello(conversation.VERSION, "paillier", 1024)))
