"""Files as each format version wrote them, from synthetic data. They are never rewritten."""

import json
from pathlib import Path

import numpy as np
import pytest

import deadpan
from deadpan.multiparty.identity import PartyIdentity
from deadpan.parties.service.access.tokens import Grant, Tokens
from deadpan.protocol import Plan

FOLDER = Path(__file__).with_name("formats")
ANSWERS = json.loads((FOLDER / "answers.json").read_text())


@pytest.mark.parametrize("name", ANSWERS)
async def test_a_stored_model_encodes_and_answers_as_it_did(name):
    model, then = deadpan.Model.load(FOLDER / name), ANSWERS[name]
    vector = model.card.encode(then.get("input", FOLDER / "synthetic-face.png")).vector
    # Another machine's floating point may round a value on a boundary the other way.
    assert np.abs(vector - np.array(then["vector"])).sum() <= 1
    async with deadpan.local(model, suite="ot") as client:
        result = await client.ask(then["vector"])
    assert (list(result.answer), result.label) == (then["answer"], then["label"])


async def test_a_stored_key_is_whole():
    keys = deadpan.Keys.load(FOLDER / "1-toy.key")
    assert (keys.paillier.n % 10**9, keys.dgk.n % 10**9) == (394761309, 532320099)
    async with deadpan.local(deadpan.Model.load(FOLDER / "1-vectors.model"), keys=keys) as client:
        assert (await client.classify([0.5, -1, 0])).label == "up"


@pytest.mark.parametrize("view", ["wire", "client", "server"])
def test_a_stored_transcript_is_whole(view):
    transcript = deadpan.Transcript(FOLDER / f"1-{view}.transcript")
    assert (
        deadpan.Digest(transcript).hex() == "ee1d711e4677ccd8b354add0de6cf4322c3083d58837e2221bf3a0dad6c9d0db"
    )
    assert (transcript.view or "wire", transcript.damage) == (view, None)
    if view != "wire":
        with pytest.raises(deadpan.UsageError, match=r"deadpan 1\.0\.0"):
            deadpan.replay(transcript.path)


def test_a_stored_plan_answers_as_it_did():
    plan = Plan.load(FOLDER / "2-bare-plan.model")
    assert [list(plan.evaluate(x)) for x in ([0, 9, 3], [7, 1, 2])] == [[1, 18], [0, 24]]


def test_a_stored_transcript_of_a_users_protocol_is_whole():
    transcript = deadpan.Transcript(FOLDER / "2-own-protocol.transcript")
    assert transcript.damage is None
    assert (
        deadpan.Digest(transcript).hex() == "9a4c23ccdecc9c32c4bdc1238cc889dc58a1b523e7f80043315ec51161d0b572"
    )


def test_a_stored_roster_is_whole():
    assert list(deadpan.Roster.load(FOLDER / "1-roster.toml").parties) == ["p0", "p1"]


def test_a_stored_identity_of_a_party_is_the_one_in_its_roster():
    identity = PartyIdentity(FOLDER / "1-party.identity")
    assert identity.fingerprint == deadpan.Roster.load(FOLDER / "1-roster.toml").parties["p0"].fingerprint
    identity.listening_context()  # raises unless the private key belongs to the certificate


async def test_a_stored_identity_keeps_its_address_and_a_stored_token_is_admitted():
    own_token, named_token = "276be2393887c51ce5224f18115c75c1", "393021a8821ac17fe3d3afb8071ab4f2"
    fingerprint = "bb7b31908f059ad22c3ecbf5fbeaea4f33fa1b7ed9dca158c1334aef5a85c98f"
    files = {"identity": FOLDER / "1-server.identity", "tokens": FOLDER / "1-tokens"}
    assert Tokens(files["tokens"]).grants() == [Grant("shop", 600)]
    async with deadpan.serve(FOLDER / "1-vectors.model", **files) as service:
        assert service.address == f"deadpan://{own_token}@127.0.0.1:{service.port}/{fingerprint}"
        async with deadpan.connect(service.address.replace(own_token, named_token)) as client:
            assert (await client.classify([0.5, -1, 0])).label == "up"
