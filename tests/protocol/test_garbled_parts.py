from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from nacl.bindings import crypto_core_ed25519_add
from pair import exchange, machines, play

from deadpan import MemoryNetwork, Opened, PeerError, Sent, local
from deadpan.protocol import Affine, Euclidean, GarbledEngine, Pairwise, Plan, Session, Table
from deadpan.protocol.core.messages import encode
from deadpan.protocol.crypto import labels, subspace
from deadpan.protocol.garbled import circuits
from deadpan.protocol.garbled.base_ot import BaseOt, ChooserPoints, SenderPoint
from deadpan.protocol.garbled.garbled_engine import numbers, wires
from deadpan.protocol.garbled.gilboa import Gilboa
from deadpan.protocol.garbled.lookup import Lookup
from deadpan.protocol.garbled.ot_extension import OtExtension
from deadpan.protocol.paillier.conversion import Conversion
from deadpan.protocol.plan.spec import Stage, TableShape
from deadpan.protocol.selection.scores import Encrypted
from deadpan.strategies import between

FEW = settings(max_examples=5)
transports = pytest.mark.parametrize("transport", ["memory", "tcp"])


@transports
async def test_base_ot_gives_the_chosen_key_and_not_the_other(transport):
    choices = [0, 1, 1, 0, 1]
    pairs, chosen = await play(BaseOt, lambda ot: ot.sender(5), lambda ot: ot.chooser(choices), transport)
    assert chosen == [pair[c] for pair, c in zip(pairs, choices, strict=True)]
    assert len({key for pair in pairs for key in pair}) == 10


NEUTRAL, ORDER_FOUR, OFF_CURVE = b"\1" + bytes(31), bytes(32), b"\2" + bytes(31)
GENERATOR, ORDER_TWO = b"\x58" + b"\x66" * 31, (2**255 - 20).to_bytes(32, "little")
MIXED_ORDER = crypto_core_ed25519_add(GENERATOR, ORDER_TWO)


@pytest.mark.parametrize("point", [NEUTRAL, ORDER_FOUR, MIXED_ORDER, OFF_CURVE, b"\xff" * 32, b"short"])
@pytest.mark.parametrize(("turn", "kind"), list(enumerate([SenderPoint, ChooserPoints])))
def test_a_bad_curve_point_is_the_peers_error(turn, kind, point):
    roles = {
        "client": lambda p: BaseOt(Session(p)).sender(1),
        "server": lambda p: BaseOt(Session(p)).chooser([1]),
    }
    with pytest.raises(PeerError, match="point"):
        exchange(machines(roles), lambda number, frame: encode(kind(point)) if number == turn else frame)


@transports
@pytest.mark.parametrize("count", [1, 64, 65, 30_000])
async def test_extension_gives_labels_that_differ_by_delta_where_the_bit_is_set(transport, count):
    bits = np.random.default_rng(count).integers(0, 2, count, np.uint8)

    def server(ot):
        return (yield from ot.server(count)).reshape(-1, 2), ot.delta

    held, (zero, delta) = await play(OtExtension, lambda ot: ot.client(bits), server, transport)
    assert (held.reshape(-1, 2) == zero ^ bits[:, None] * delta).all()
    assert delta[0] & 1 and delta[1] and len(np.unique(zero)) == 2 * count


@transports
@FEW
@given(st.data(), st.sampled_from([4, 16, 28, 44, 60]), st.sampled_from([1, 3, 30, 9000]), st.integers(1, 9))
async def test_gilboa_shares_add_up_to_the_affine_map(transport, data, bits, rows, columns):
    weights = data.draw(arrays(np.int64, (rows, columns), elements=between(-(2**40), 2**40)))
    x = data.draw(arrays(np.int8, columns, elements=between(-128, 127)))
    offsets, places, stage = np.arange(rows) - 5, [1, 2, 4, 8, 16, 32, 64, -128], Stage(rows, bits)

    def client(gilboa):
        held = yield from gilboa.ot.client(np.unpackbits(x.view(np.uint8), bitorder="little"))
        return (yield from gilboa.client(held, 8, stage))

    def server(gilboa):
        return (
            yield from gilboa.server(
                (yield from gilboa.ot.server(8 * columns)), places, weights, offsets, stage
            )
        )

    shares = await play(Gilboa, client, server, transport)
    assert not ((sum(s.words.astype(object) for s in shares) - (weights @ x + offsets)) % 2**bits).any()


@transports
@FEW
@given(st.lists(between(0, 2**44 - 1), min_size=1, max_size=30))
async def test_conversion_gives_shares_of_what_was_encrypted(transport, x):
    shares = await play(
        Conversion,
        lambda c: c.shares(Encrypted(len(x), 44)),
        lambda c: c.shares(Encrypted(len(x), 44, c.blinding.keys.scheme.plain(x))),
        transport,
    )
    assert (sum(s.words for s in shares) % 2**44).tolist() == x


def one_bit(circuit):
    def wrapped(*arguments):
        return (yield from circuit(*arguments))[None]

    return wrapped


def by_few(gates, a, b):
    """Small batches take the shallow comparator."""
    pieces = []
    for start in range(0, a.shape[1], 16):
        pieces.append((yield from circuits.less(gates, a[:, start : start + 16], b[:, start : start + 16])))
    return np.concatenate(pieces)[None]


CIRCUITS = {
    "add": (circuits.add, lambda a, b, n: (a + b) % 2**n),
    "less": (one_bit(circuits.less), lambda a, b, n: a < b),
    "shallow-less": (by_few, lambda a, b, n: a < b),
    "equal": (one_bit(lambda g, a, b: circuits.is_zero(g, a ^ b)), lambda a, b, n: a == b),
    "choose": (lambda g, a, b: circuits.choose(g, a[0], a, b), lambda a, b, n: a if a % 2 else b),
    "multiply": (lambda g, a, b: circuits.multiply(g, a, b, 2 * len(a)), lambda a, b, n: a * b),
    "divide": (lambda g, a, b: circuits.divide(g, a, b, len(a)), lambda a, b, n: a // b),
}


@pytest.mark.parametrize("bits", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("name", CIRCUITS)
async def test_each_circuit_on_every_input(name, bits):
    circuit, expected = CIRCUITS[name]
    pairs = list(product(range(2**bits), range(name == "divide", 2**bits)))
    a, b = zip(*pairs, strict=True)

    def steps(engine):
        x, y = (yield from engine.from_client(a, len(a), bits)), engine.from_server(b, len(b), bits)
        return (yield from engine.reveal((yield from engine.run(circuit(engine.gates, wires(x), wires(y))))))

    assert (await play(GarbledEngine, steps, steps))[0] == [expected(x, y, bits) for x, y in pairs]


async def test_a_layer_larger_than_the_cache():
    a, b = np.random.default_rng(0).integers(0, 8, (2, 9000))

    def steps(engine):
        x, y = (yield from engine.from_client(a, 9000, 3)), engine.from_server(b, 9000, 3)
        both = yield from engine.gates.conjoin(wires(x), wires(y))
        yield from engine.gates.flush()
        return (yield from engine.reveal(numbers(both)))

    assert (await play(GarbledEngine, steps, steps))[0] == (a & b).tolist()


@pytest.mark.parametrize(("shift", "index_bits"), [(0, 1), (0, 3), (1, 3), (2, 5), (7, 2), (0, 12)])
async def test_lookup_of_every_score(shift, index_bits):
    scores, entries = np.arange(-32, 32), np.random.default_rng(0).integers(0, 4096, (64, 2**index_bits))
    table = Table(shift, entries, Affine(np.eye(64, dtype=int), np.zeros(64, int)))
    shape, events = TableShape(shift, index_bits, 12, Stage(64, 16)), []

    def steps(lookup):
        raised = yield from lookup.engine.from_client(scores + 32, 64, 6)
        return (
            yield from lookup.engine.reveal(
                (yield from lookup.run(raised, shape, table if lookup.serving else None))
            )
        )

    found, _ = await play(Lookup, steps, steps, sinks=[events.append])
    expected = entries[np.arange(64), np.clip(scores >> shift, 0, 2**index_bits - 1)]
    assert found == (expected + 2**15).tolist()
    share = next(event.values for event in events if isinstance(event, Opened))
    assert len(set((share - expected) % 4096)) > 55


@pytest.mark.parametrize("suite", ["ot", "hybrid"])
async def test_no_tweak_stream_or_block_repeats_across_the_queries_of_a_connection(suite, monkeypatch):
    tweaks, columns, events = {}, {}, []
    finish, fold = labels.Hash._finish, subspace.Streams.fold

    def spy_on_tweaks(self, once, used):
        tweaks.setdefault(self, []).append(used)
        return finish(self, once, used)

    def spy_on_streams(self, words):
        folded = fold(self, words)
        columns.setdefault(self, []).append(folded[:128].ravel().copy())
        return folded

    monkeypatch.setattr(labels.Hash, "_finish", spy_on_tweaks)
    monkeypatch.setattr(subspace.Streams, "fold", spy_on_streams)
    ones = np.ones((3, 3), int)
    table = Table(2, np.arange(64)[None], Affine(ones, ones[0]))
    plan = Plan(16, Euclidean(ones), Pairwise(3), Affine(ones, ones[0]), table)
    async with local(
        plan, suite=suite, key_bits=512, network=MemoryNetwork(), sinks=[events.append]
    ) as client:
        for _ in range(4):
            await client.ask([1, 2, 3])

    assert len(tweaks) == len(columns) == 2
    for used in map(np.concatenate, [*tweaks.values(), *columns.values()]):
        assert len(np.unique(used)) == len(used) > 1000
    bulk = [e.frame for e in events if isinstance(e, Sent) and e.kind in ("Choices", "Tables", "Corrections")]
    blocks = [frame[i : i + 16] for frame in bulk for i in range(32, len(frame) - 16, 16)]
    assert len(set(blocks)) == len(blocks) > 1000
