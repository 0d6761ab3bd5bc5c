from hashlib import sha256, sha512
from itertools import product

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from nacl import bindings as sodium
from pair import exchange, machines, play

from deadpan import MemoryNetwork, Opened, PeerError, Sent, local
from deadpan.protocol import Affine, Euclidean, GarbledEngine, Pairwise, Plan, Session, Table
from deadpan.protocol.core.messages import decode, encode
from deadpan.protocol.crypto import ggm, vole
from deadpan.protocol.crypto.label_hash import BLOCKS_A_KEY, LabelHash
from deadpan.protocol.garbled import base_ot, circuits
from deadpan.protocol.garbled.base_ot import BaseOt, ChooserPoints, SenderPoint
from deadpan.protocol.garbled.garbled_engine import numbers, wires
from deadpan.protocol.garbled.gilboa import Gilboa, Vectors, Weights
from deadpan.protocol.garbled.lookup import Lookup
from deadpan.protocol.garbled.ot_extension import Choices, OtExtension
from deadpan.strategies import between

FEW = settings(max_examples=5)
transports = pytest.mark.parametrize("transport", ["memory", "tcp"])


@transports
async def test_base_ot_gives_the_chosen_key_and_not_the_other(transport):
    choices = [0, 1, 1, 0, 1]
    pairs, chosen = await play(BaseOt, lambda ot: ot.sender(5), lambda ot: ot.chooser(choices), transport)
    assert chosen == [pair[c] for pair, c in zip(pairs, choices, strict=True)]
    assert len({key for pair in pairs for key in pair}) == 10


GENERATOR, OFF_CURVE = b"\x58" + b"\x66" * 31, b"\2" + bytes(31)


@pytest.mark.parametrize(
    ("turn", "message"),
    [
        (0, ChooserPoints(GENERATOR + OFF_CURVE)),
        (0, ChooserPoints(GENERATOR)),
        (1, SenderPoint(bytes(32))),
        (1, SenderPoint(b"\1" + bytes(31))),
        (1, SenderPoint(b"short")),
    ],
)
def test_a_bad_curve_point_is_the_peers_error(turn, message):
    roles = {
        "client": lambda p: BaseOt(Session(p)).sender(1),
        "server": lambda p: BaseOt(Session(p)).chooser([1]),
    }
    with pytest.raises(PeerError, match="point"):
        exchange(machines(roles), lambda number, frame: encode(message) if number == turn else frame)


def test_a_chooser_that_repeats_its_points_gets_unrelated_keys():
    roles = {
        "client": lambda p: BaseOt(Session(p)).sender(2),
        "server": lambda p: BaseOt(Session(p)).chooser([0, 0]),
    }
    results, _ = exchange(
        machines(roles), lambda number, frame: frame if number else encode(ChooserPoints(GENERATOR * 4))
    )
    assert len({key for pair in results["client"] for key in pair}) == 4


@pytest.mark.parametrize("count", [64, 128, 192])
async def test_the_checks_random_bits_fill_one_block_of_its_hash(count, monkeypatch):
    """Only then is the hash that the server sees uniform, whatever the client's bits."""
    rows, row_hashes, events = [], vole.row_hashes, []
    monkeypatch.setattr(vole, "row_hashes", lambda key, x: rows.append(x.copy()) or row_hashes(key, x))

    def client(ot):
        for _ in range(20):
            yield from ot.client(np.zeros(count, np.uint8))

    def server(ot):
        for _ in range(20):
            yield from ot.server(count)

    await play(OtExtension, client, server, sinks=[events.append])
    padded = np.concatenate([x for x in rows if len(x) == 1])
    assert len(np.unique(padded[:, :2])) == 40 and not padded[:, 2:].any()
    assert (
        len({decode(e.frame, Choices).hashed for e in events if isinstance(e, Sent) and e.kind == "Choices"})
        == 20
    )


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
@given(
    st.data(),
    st.sampled_from([4, 16, 28, 44, 64]),
    st.sampled_from([1, 3, 30, 9000]),
    st.integers(1, 9),
    st.sampled_from([1, 2, 11]),
)
async def test_gilboa_shares_add_up_to_each_product(transport, data, bits, rows, columns, vectors):
    shared = data.draw(arrays(np.int64, (rows, columns), elements=between(-(2**40), 2**40)))
    own = data.draw(arrays(np.int64, (vectors, 2, columns), elements=between(-9, 9)))
    x = data.draw(arrays(np.int64, (vectors, columns), elements=between(-128, 127)))

    def steps(gilboa):
        engine = gilboa.session.part(GarbledEngine)
        held = yield from engine.from_client(x + 128, x.size, 8)
        on_wires = Vectors(held.lanes.reshape(8, vectors, columns), [1 << i for i in range(8)], base=-128)
        return (yield from gilboa.run(on_wires, [Weights(rows, bits, shared), Weights(2, 12, own)]))

    (first, second), (other_first, other_second) = await play(Gilboa, steps, steps, transport)
    assert not (((first + other_first).astype(object) - x @ shared.T) % 2**bits).any()
    assert not (((second + other_second).astype(object) - np.einsum("vrc,vc->vr", own, x)) % 2**12).any()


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
    "subtract": (circuits.subtract, lambda a, b, n: (a - b) % 2**n),
    "negate-if": (
        lambda g, a, b: circuits.negate_if(g, b[0], a),
        lambda a, b, n: (-a if b % 2 else a) % 2**n,
    ),
    "thermometer": (lambda g, a, b: circuits.thermometer(g, a), lambda a, b, n: 2**a - 1),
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
        both = yield from engine.gates.and_(wires(x), wires(y))
        yield from engine.gates.flush()
        return (yield from engine.reveal(numbers(both)))

    assert (await play(GarbledEngine, steps, steps))[0] == (a & b).tolist()


@pytest.mark.parametrize(("index_bits", "bits"), [(1, 8), (3, 12), (5, 44), (12, 16)])
async def test_lookup_of_every_position(index_bits, bits):
    random, events = np.random.default_rng(0), []
    tables, rows = random.integers(-4096, 4096, (5, 2**index_bits)), np.arange(64) % 5
    index, factors = np.linspace(0, 2**index_bits - 1, 64).astype(int), random.integers(1, 99, 64)

    def steps(lookup):
        held = yield from lookup.session.part(GarbledEngine).from_client(index, 64, index_bits)
        return (
            yield from lookup.server(held, tables, rows, factors, bits)
            if lookup.serving
            else lookup.client(held, bits)
        )

    client, server = await play(Lookup, steps, steps, sinks=[events.append])
    assert ((client + server) % 2**bits == tables[rows, index] * factors % 2**bits).all()
    assert any(isinstance(event, Opened) for event in events) and len(set(server % 2**bits)) > 50


def test_the_hash_is_that_of_guo_katz_wang_and_yu():
    seed, label = bytes(range(16)), np.array([[5, 9]], np.uint64)
    permute = Cipher(algorithms.AES(sha256(seed + bytes(8)).digest()[:16]), modes.ECB()).encryptor().update
    once = np.frombuffer(permute(label.tobytes()) * 3, "<u8")
    twice = np.frombuffer(permute((once ^ np.arange(6, dtype=np.uint64)).tobytes()), "<u8")
    assert (LabelHash(seed)(label, blocks=3) == twice ^ once).all()


def test_a_leafs_witness_does_not_hold_its_stream_key():
    key, witness = ggm.stream_key(12345), ggm.witness(12345)
    assert key[:8] not in witness.to_bytes(32) and key[8:] not in witness.to_bytes(32)


def test_base_ot_hashes_to_a_point_whose_logarithm_nobody_knows():
    digest = sha512(b"deadpan base OT" + bytes([0, 0, 0, 7, 1]) + GENERATOR).digest()
    halves = map(sodium.crypto_core_ed25519_from_uniform, (digest[:32], digest[32:]))
    assert base_ot._hash_to_point(7, 1, GENERATOR) == sodium.crypto_core_ed25519_add(*halves)
    assert len({base_ot._key(number, side, GENERATOR) for number in (0, 1) for side in (0, 1)}) == 4


def test_the_hash_key_changes_with_each_query_and_with_use():
    hash, label, keys = LabelHash(bytes(16)), np.zeros((1, 2), np.uint64), set()

    def key():
        out = bytearray(32)
        hash._permute(bytes(16), out)
        return bytes(out)

    for _ in range(3):
        keys.add(key())
        hash(label, blocks=BLOCKS_A_KEY // 2 + 1)
    hash.change_key()
    assert len(keys | {key()}) == 3 and BLOCKS_A_KEY <= 2**20


@pytest.mark.parametrize("suite", ["ot", "hybrid"])
async def test_no_tweak_stream_or_block_repeats_across_the_queries_of_a_connection(suite, monkeypatch):
    tweaks, columns, events = {}, {}, []
    reserve, change_key, next_sums = LabelHash._reserve, LabelHash.change_key, vole.Streams.next_sums
    key_changes = []

    def spy_on_tweaks(self, count):
        first = reserve(self, count)
        tweaks.setdefault(self, []).append(np.arange(first, first + 2 * count))
        return first

    def spy_on_streams(self, words):
        sums = next_sums(self, words)
        columns.setdefault(self, []).append(sums[:128].ravel().copy())
        return sums

    monkeypatch.setattr(LabelHash, "_reserve", spy_on_tweaks)
    monkeypatch.setattr(LabelHash, "change_key", lambda self: key_changes.append(change_key(self)))
    monkeypatch.setattr(vole.Streams, "next_sums", spy_on_streams)
    ones = np.ones((3, 3), int)
    table = Table(2, np.arange(64)[None], Affine(ones, ones[0]))
    plan = Plan(16, Euclidean(ones), Pairwise(3), Affine(ones, ones[0]), table)
    async with local(
        plan, suite=suite, key_bits=512, network=MemoryNetwork(), sinks=[events.append]
    ) as client:
        for _ in range(4):
            await client.ask([1, 2, 3])

    assert len(tweaks) == len(columns) == 2 and len(key_changes) == 2 * (1 + 4)
    for used in map(np.concatenate, [*tweaks.values(), *columns.values()]):
        assert len(np.unique(used)) == len(used) > 1000
    bulk = [e.frame for e in events if isinstance(e, Sent) and e.kind in ("Choices", "Tables", "Corrections")]
    blocks = [frame[i : i + 16] for frame in bulk for i in range(32, len(frame) - 16, 16)]
    assert len(set(blocks)) == len(blocks) > 1000
