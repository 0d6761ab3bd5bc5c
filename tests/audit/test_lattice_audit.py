"""The audit of the RLWE product alone, with each party as the key holder."""

import numpy as np
import pytest

from deadpan import SecretPair, UsageError
from deadpan.audit.flaws import NoFlooding, UnmaskedCoefficients
from deadpan.audit.lattice import AuditedRlweProduct
from deadpan.audit.leakage.runs import play_runs
from deadpan.protocol import Party, Session
from deadpan.protocol.lattice.layout import ProductShape
from deadpan.protocol.lattice.product import RlweProduct

SHAPE = ProductShape(rows=8, columns=16, input_limit=256, row_weight=16 * 127, bits=20)
X, WEIGHTS = np.full((1, 16), 255), np.random.default_rng(0).choice([-127, 127], (8, 16))
each_key_holder = pytest.mark.parametrize("key_holder", ["client", "server"])


def pair(kind, key_holder, observer=None):
    """The observer's peer has zeros for one secret, and extremes for the other."""
    observer = observer or key_holder
    part = type(kind.__name__, (kind,), {"server_holds_key": key_holder == "server"})

    def start(party):
        session = Session(party, substitutes={RlweProduct: part})
        product = session.part(RlweProduct)
        yield from session.setup()
        return product

    def roles(secret):
        x, weights = (X, WEIGHTS * secret) if observer == "client" else (X * secret, WEIGHTS)

        def client(product):
            yield from product.client(x, SHAPE, "map")

        def server(product):
            yield from product.server(weights, 1, SHAPE, "map")

        return {"client": client, "server": server}

    return SecretPair(observer, (0, 1), roles, setup={"client": start, "server": start})


def opened(pair, field, secret, runs):
    views = [run for connection in play_runs(pair, [secret] * runs, "seed") for run in connection.runs]
    return np.concatenate(
        [values for view in views for place, values in view.items() if place[2:4] == (field, "value")]
    )


@each_key_holder
@pytest.mark.parametrize("observer", ["client", "server"])
def test_the_sound_product_is_clean(audit, key_holder, observer):
    assert not audit(pair(AuditedRlweProduct, key_holder, observer)).leaks


@each_key_holder
@pytest.mark.parametrize(
    ("flaw", "fields"), [(NoFlooding, {"noise", "noise-bits"}), (UnmaskedCoefficients, {"share"})]
)
def test_a_flaw_is_found_where_it_is(audit, flaw, fields, key_holder):
    leaks = audit(pair(flaw, key_holder)).leaks
    assert {(leak.party, leak.subprotocol) for leak in leaks} == {(key_holder, "rlwe-product")}
    assert {leak.field for leak in leaks} <= fields


@each_key_holder
def test_the_flooding_has_40_bits_more_than_the_noise_of_all_rows(key_holder):
    flooded = opened(pair(AuditedRlweProduct, key_holder), "noise", 1, 16)
    worst = 21 * (16 * 127 + 2 * 4096)
    assert flooded.min() < 0 < flooded.max()
    assert flooded.max() - flooded.min() > 2**40 * SHAPE.rows * worst


def test_both_terms_of_the_rerandomisation_are_in_the_noise():
    """With a zero operand the noise is u·e₀ − e·s: 2N terms, each of variance 2/3 × 10.5."""
    noise = opened(pair(NoFlooding, "server"), "noise", 0, 64).astype(float)
    assert noise.std() == pytest.approx((2 * 4096 * 7) ** 0.5, rel=0.12)


@pytest.mark.parametrize("flaw", [NoFlooding, UnmaskedCoefficients])
def test_a_flaw_is_refused_over_tcp(flaw):
    with pytest.raises(UsageError, match="TCP"):
        flaw(Session(Party("client", exposed=True)))
