"""The RLWE product alone: its shares, its parameters, its costs and its refusals."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pair import exchange, play

from deadpan.errors import PeerError, UsageError
from deadpan.protocol import Machine, Party, Session
from deadpan.protocol.core.messages import decode, encode
from deadpan.protocol.crypto.entropy import Seeded
from deadpan.protocol.lattice import product, rlwe
from deadpan.protocol.lattice.layout import ProductShape
from deadpan.protocol.lattice.planner import choose, layouts
from deadpan.protocol.lattice.product import RlweProduct

CACHED = ProductShape(rows=3, columns=5000, input_limit=256, row_weight=2**22, bits=32)
UNCACHED = ProductShape(rows=300, columns=1500, input_limit=2, row_weight=2**12, bits=16)
SHARE = ProductShape(rows=40, columns=12, input_limit=2**60, row_weight=12 * 2**59, bits=60)
both_directions = pytest.mark.parametrize("shape", [CACHED, UNCACHED], ids=["cached", "uncached"])


class Connection:
    def __init__(self, kind=RlweProduct):
        self.client, self.server = (kind(Session(Party(name, Seeded(name)))) for name in ("client", "server"))

    def run(self, x, weights, shape, slot=0, batch=None, **options):
        """The sum of the shares. The shares and frames are kept."""
        batch = len(x) if batch is None else batch
        machines = {
            "client": Machine(self.client.party, self.client.client(x, shape, slot)),
            "server": Machine(self.server.party, self.server.server(weights, batch, shape, slot)),
        }
        self.shares, self.frames = exchange(machines, **options)
        assert all(
            share.dtype == np.uint64 and (share < 2**shape.bits).all() for share in self.shares.values()
        )
        return (self.shares["client"] + self.shares["server"]) % 2**shape.bits

    def traffic(self):
        return sum(len(frame.data) for _, frame in self.frames)


def forced(layout):
    return type("Forced", (RlweProduct,), {"layout": lambda *_: layout})


def operands(shape, batch, seed=0):
    rng, peak = np.random.default_rng(seed), min(shape.row_weight // shape.columns, 2**62)
    x = rng.integers(0, shape.input_limit, (batch, shape.columns))
    return x, rng.integers(-peak, peak + 1, (shape.rows, shape.columns))


def expected(x, weights, shape):
    return (x.astype(np.uint64) @ weights.T.astype(np.uint64)) % 2**shape.bits


shapes = st.builds(
    ProductShape,
    rows=st.integers(1, 20),
    columns=st.integers(1, 300),
    input_limit=st.integers(0, 60).flatmap(lambda bits: st.integers(2**bits // 2 + 1, 2**bits)),
    row_weight=st.integers(0, 66).map(lambda bits: 2**bits - 1),
    bits=st.integers(1, 60),
)


@settings(max_examples=60, deadline=None)
@given(shapes, st.integers(1, 20), st.data())
def test_the_shares_add_up_in_every_layout(shape, batch, data):
    quick = [layout for layout in layouts(shape, batch) if layout.cost(batch).microseconds < 40_000]
    connection = Connection(forced(data.draw(st.sampled_from([choose(shape, batch), *quick]))))
    x, weights = operands(shape, batch)
    assert np.array_equal(connection.run(x, weights, shape), expected(x, weights, shape))


@pytest.mark.parametrize("shape", [CACHED, UNCACHED, SHARE], ids=["cached", "uncached", "share"])
def test_the_worst_operands_keys_and_errors_still_decrypt(shape, monkeypatch):
    monkeypatch.setattr(rlwe, "ternary", lambda _, *size: np.ones(size, np.int8))
    monkeypatch.setattr(rlwe, "errors", lambda _, *size: np.full(size, rlwe.LARGEST_ERROR))
    x = np.full((2, shape.columns), shape.input_limit - 1)
    weights = np.full((shape.rows, shape.columns), shape.row_weight // shape.columns)
    weights[1] *= -1
    weights[2] = 0
    weights[2, -1] = -min(shape.row_weight, 2**59)
    assert np.array_equal(Connection().run(x, weights, shape), expected(x, weights, shape))


@both_directions
@pytest.mark.parametrize("batch", [1, 17])
def test_the_estimate_gives_the_bytes_and_flights(shape, batch):
    connection, (x, weights), cost = Connection(), operands(shape, batch), choose(shape, batch).cost(batch)
    connection.run(x, weights, shape)
    assert connection.traffic() == pytest.approx(cost.bytes + cost.first_bytes, rel=0.01)
    assert np.array_equal(connection.run(x, weights, shape), expected(x, weights, shape))
    assert connection.traffic() == pytest.approx(cost.bytes, rel=0.01)
    assert len({sender for sender, _ in connection.frames}) == cost.flights == (1 if shape is CACHED else 2)
    assert max(len(frame.data) for _, frame in connection.frames) < 400_000


@both_directions
async def test_it_runs_over_tcp(shape):
    x, weights = operands(shape, 3)
    shares = await play(
        RlweProduct,
        lambda part: part.client(x, shape, 0),
        lambda part: part.server(weights, 3, shape, 0),
        "tcp",
    )
    assert np.array_equal(sum(shares) % 2**shape.bits, expected(x, weights, shape))


@both_directions
def test_nothing_is_sent_twice_for_the_same_operands(shape):
    connection, (x, weights), seen = Connection(), operands(shape, 1), []
    for _ in range(3):
        connection.run(x, weights, shape)
        seen += [share.tobytes() for share in connection.shares.values()]
        for _, frame in connection.frames:
            fields = msgspec.structs.astuple(decode(frame.data, frame.kind))
            seen += [field[:32] for field in fields if isinstance(field, bytes)]
    assert len(set(seen)) == len(seen)


def test_slots_are_kept_apart_and_the_oldest_is_forgotten(monkeypatch):
    monkeypatch.setattr(product, "MOST_KEPT_BYTES", 2 * choose(CACHED, 1).kept_bytes)
    connection, sent_a_model = Connection(), []
    for slot in (0, 1, 0, 2, 0, 1):
        x, weights = operands(CACHED, 1, slot)
        assert np.array_equal(connection.run(x, weights, CACHED, slot), expected(x, weights, CACHED))
        sent_a_model.append(connection.frames[0][0] == "server")
    assert sent_a_model == [True, True, False, True, False, True]


@both_directions
def test_narrow_types_and_an_empty_batch_work(shape):
    connection, (x, weights) = Connection(), operands(shape, 1)
    x, weights = x.astype(np.uint8), weights.clip(-128, 127).astype(np.int8)
    assert connection.run(x[:0], weights, shape).shape == (0, shape.rows)
    assert np.array_equal(connection.run(x, weights, shape), expected(x, weights, shape))


@settings(max_examples=40, deadline=None)
@given(shapes, st.sampled_from([1, 8]))
def test_every_layout_is_in_the_standard_and_floods_the_worst_noise(shape, batch):
    for layout in layouts(shape, batch):
        parameters, packing = layout.parameters, layout.packing
        assert parameters.modulus_bits <= {4096: 109, 8192: 218}[parameters.degree]
        if packing.digits > 1:
            weight = (2**packing.digit_bits - 1) * packing.digits * shape.columns
        elif layout.server_holds_key:
            weight = (min(shape.input_limit, 2**shape.bits) - 1) * shape.columns
        else:
            weight = min(shape.row_weight, 2 ** (shape.bits - 1) * shape.columns)
        noise = 21 * (packing.per_plaintext * weight + 2 * parameters.degree)
        assert 2**parameters.flood_bits >= 2**40 * shape.rows * noise
        rounding = parameters.degree / 2 ** (parameters.a_bits + 1) + 1 / 2 ** (parameters.b_bits + 1)
        moved = (noise + 2 ** (parameters.flood_bits - 1)) / 2**parameters.modulus_bits + rounding
        assert moved < 1 / 2 ** (shape.bits + 1)


def test_secrets_and_errors_have_the_standards_distributions():
    errors, secret = rlwe.errors(Seeded(0), 10**6), rlwe.ternary(Seeded(1), 10**6)
    assert 3.2 < errors.std() < 3.28
    assert abs(errors.mean()) < 0.02
    assert np.bincount(secret + 1) / len(secret) == pytest.approx([1 / 3] * 3, abs=0.003)


@pytest.mark.parametrize(
    "change", [{"rows": 10**400}, {"columns": 0}, {"bits": 61}, {"input_limit": 2**61}, {"row_weight": -1}]
)
def test_an_absurd_shape_has_no_choose(change):
    shape = ProductShape(**vars(CACHED) | change)
    assert choose(shape, 1) is None
    with pytest.raises(UsageError, match="no safe"):
        Connection().run(*operands(CACHED, 1), shape)


def test_a_huge_shape_shows_in_the_estimate():
    assert choose(ProductShape(10**5, 10**6, 256, 10**400, 24), 10**9).cost(10**9).memory > 10**12


@both_directions
def test_operands_outside_the_shape_are_refused(shape):
    x, weights = operands(shape, 1)
    heavy = np.full_like(weights, -(shape.row_weight // shape.columns) - 1)
    inputs = [x + shape.input_limit, -x, x[:, 1:], x / 1]
    for bad in [*((x, matrix) for matrix in (heavy, weights[1:])), *((bad, weights) for bad in inputs)]:
        with pytest.raises(UsageError):
            Connection().run(*bad, shape)


@both_directions
def test_a_wrong_batch_is_a_peer_error(shape):
    with pytest.raises(PeerError, match="inputs"):
        Connection().run(*operands(shape, 2), shape, batch=3)


@both_directions
def test_every_malformed_field_is_a_peer_error(shape):
    x, weights = operands(shape, 1)
    (honest := Connection()).run(x, weights, shape)
    firsts = {frame.kind: (number, frame) for number, (_, frame) in reversed(list(enumerate(honest.frames)))}
    assert len(firsts) == 3
    for kind, (number, frame) in firsts.items():
        message = decode(frame.data, kind)
        for name, value in msgspec.structs.asdict(message).items():
            for bad in (value[:-1], value + b"0") if isinstance(value, bytes) else (value + 1,):
                forged = {number: encode(msgspec.structs.replace(message, **{name: bad}))}
                with pytest.raises(PeerError):
                    Connection().run(x, weights, shape, tamper=forged.get)
