"""Rosters, and parties that meet over TLS on loopback."""

import asyncio
import json
import os
import socket
import stat
import sys
from contextlib import ExitStack
from functools import partial

import pytest
from small_protocols import Blob, rally, ring, star

import deadpan
from deadpan import LinkError, PeerError, Recording, Roster, Sent, UsageError, run_party
from deadpan.multiparty import links
from deadpan.protocol import Session, camera

SCRIPT = """
import os, sys
import numpy as np
from deadpan.protocol import Message

class Part(Message, frozen=True):
    value: int

def hub(party):
    parts = yield from party.gather(party.peers, Part, at_least=1)
    print("this is no result")
    return np.array([sum(part.value for part in parts.values())])

def site(party):
    if party.name in sys.argv:
        os._exit(9)
    yield from party.send("hub", Part(ord(party.name)))

roles = {"hub": hub, "a": site, "b": site}
"""


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(links, "RETRY_SECONDS", 0.02)
    monkeypatch.setattr(links, "LEAST_TRY_SECONDS", 0.3)
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    monkeypatch.setattr(sys, "path", list(sys.path))


def addresses(names):
    with ExitStack() as stack:
        listeners = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in names}
        return {name: f"127.0.0.1:{listener.getsockname()[1]}" for name, listener in listeners.items()}


@pytest.fixture
def meet(tmp_path):
    """Each party's run or error. `changes` gives some of them other options."""

    async def outcomes(roles, *, absent=(), stagger=0.0, **changes):
        if not (tmp_path / "roster.toml").exists():
            Roster.create(addresses(roles), tmp_path)

        async def one(number, name):
            await asyncio.sleep(stagger * number)
            options = {
                "roster": tmp_path / "roster.toml",
                "identity": tmp_path / f"{name}.identity",
                "wait": 5,
            }
            return await run_party(roles, name, **options | changes.get(name, {}))

        names = [name for name in roles if name not in absent]
        runs = asyncio.gather(*(one(*entry) for entry in enumerate(names)), return_exceptions=True)
        return dict(zip(names, await asyncio.wait_for(runs, 30), strict=True))

    return outcomes


@pytest.mark.parametrize("stagger", [0, 0.05])
@pytest.mark.parametrize("order", [list, reversed])
async def test_parties_start_in_any_order_and_count_rounds_across_machines(meet, order, stagger):
    runs = await meet(dict(order(ring(4).items())), stagger=stagger)
    assert {name: (run.results[name], run.costs.rounds) for name, run in runs.items()} == {
        "0": (4, 4),
        "1": (1, 2),
        "2": (2, 3),
        "3": (3, 4),
    }


async def test_both_may_send_much_before_they_read(meet):
    def swap(party):
        yield from party.send(*party.peers, Blob(bytes(1 << 24)))
        return len((yield from party.receive(*party.peers, Blob, 1 << 24)).data)

    assert [run.results[name] for name, run in (await meet({"a": swap, "b": swap})).items()] == [1 << 24] * 2


async def test_each_partys_transcript_merges_into_one_page(meet, tmp_path):
    roles = star(3)
    paths = [tmp_path / f"{name}.transcript" for name in roles]
    with ExitStack() as stack:
        sinks = {
            name: {"sinks": [stack.enter_context(Recording(p))]} for name, p in zip(roles, paths, strict=True)
        }
        await meet(roles, stagger=0.05, **sinks)
    merged, whole = deadpan.inspect(paths, html=tmp_path / "page.html"), []
    run = await deadpan.simulate(roles, sinks=[whole.append])
    assert (merged.digest, merged.costs.rounds) == (deadpan.Digest(whole).hex(), 2)
    assert merged.costs.links == run.costs.links and merged.is_secret
    senders = [event.party for event in merged.transcript.read() if isinstance(event, Sent)]
    assert senders[3:] == ["hub"] * 3
    with pytest.raises(UsageError, match="both record the hub"):
        deadpan.inspect(paths[:1] * 2)
    with Recording(paths[0]) as recording:
        await deadpan.simulate(star(4), sinks=[lambda event: event.party == "hub" and recording(event)])
    with pytest.raises(UsageError, match="not from the same run"):
        deadpan.inspect(paths)


async def test_the_camera_runs_apart_and_its_transcript_may_be_shared(
    meet, toy_plan, toy_inputs, full_keys, tmp_path
):
    roles = {
        "camera": partial(camera.camera, pinned=camera.public_key(full_keys), vectors=toy_inputs[2:]),
        "server": partial(camera.server, plan=toy_plan),
        "analyst": partial(camera.analyst, keys=full_keys),
    }
    with Recording(tmp_path / "seen") as recording:
        runs = await meet(roles, camera={"sinks": [recording]})
    assert runs["analyst"].results == {"analyst": [(2,)]}
    assert deadpan.Transcript(tmp_path / "seen").secret is None


async def test_a_party_that_never_comes_is_named(meet):
    (error,) = (await meet(rally(), absent=["bob"], alice={"wait": 0.1})).values()
    assert isinstance(error, LinkError) and "the bob did not come within 0.1 s" in str(error)


async def test_scripts_that_differ_are_named_at_both_ends(meet):
    errors = await meet(rally(), bob={"protocol": "another"})
    assert "the bob runs a script that differs" in str(errors["alice"])
    assert "the alice runs a script that differs" in str(errors["bob"])


async def test_an_unknown_certificate_is_refused_whoever_dials(meet, tmp_path):
    real = Roster.create(addresses(rally()), tmp_path).parties
    own = {"alice": f"{real['alice'].address}/{real['alice'].fingerprint}", "bob": real["bob"].address}
    other = {
        "roster": Roster.create(own, tmp_path / "other"),
        "identity": tmp_path / "other" / "bob.identity",
    }
    errors = await meet(rally(), bob=other)
    assert isinstance(errors["alice"], PeerError) and "is not the bob's in the roster" in str(errors["alice"])
    assert "the alice refused: its roster has no such certificate for the bob" in str(errors["bob"])
    assert not (tmp_path / "other" / "alice.identity").exists()


async def test_rosters_that_differ_about_a_third_party_say_which(meet, tmp_path):
    roles = rally() | {"carol": rally()["bob"]}
    real = Roster.create(addresses(roles), tmp_path).parties
    entries = {
        name: f"{m.address}/{'0' * 64 if name == 'carol' else m.fingerprint}" for name, m in real.items()
    }
    errors = await meet(roles, absent=["carol"], bob={"roster": Roster.create(entries, tmp_path / "other")})
    assert "the bob's roster differs from the alice's about the carol" in str(errors["alice"])


async def test_a_wrong_identity_a_missing_party_and_toy_keys_are_refused(meet, tmp_path):
    def toy(party):
        yield from Session(party, key_bits=512).setup()

    errors = await meet({"alice": toy, "bob": toy}, bob={"identity": tmp_path / "alice.identity"})
    assert "512-bit key is refused" in str(errors["alice"]) and "is not the bob's" in str(errors["bob"])
    errors = await meet({"alice": toy, "bob": toy, "carol": toy}, absent=["bob", "carol"])
    assert "the carol has a role, but is not in the roster" in str(errors["alice"])


def test_the_roster_command_keeps_identities_and_other_files(command, tmp_path):
    first = command("roster", "a=localhost:1", "b=[::1]:2", "-o", tmp_path).stdout
    assert command("roster", *first.split(), "-o", tmp_path / "copy").stdout == first
    assert command("roster", "a=localhost:1", "b=[::1]:2", "-o", tmp_path).stdout == first
    assert Roster.load(tmp_path / "copy" / "roster.toml").endpoint("b") == ("::1", 2)
    assert os.name != "posix" or stat.S_IMODE((tmp_path / "a.identity").stat().st_mode) == 0o600
    (tmp_path / "roster.toml").write_text("mine = 1")
    for words in ["a=localhost:1"], ["../a=localhost:1"], ["a=localhost"], ["a"], ["a=localhost:1/ff"]:
        result = command("roster", *words, "-o", tmp_path)
        assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert (tmp_path / "roster.toml").read_text() == "mine = 1"


def test_every_role_in_its_own_process_and_one_of_them_dies(command, tmp_path):
    (script := tmp_path / "sum.py").write_text(SCRIPT)
    result = command("run", script, "--all", "--json", "--transcript", tmp_path / "records")
    printed = json.loads(result.stdout)
    assert (result.exit_code, printed["results"], printed["rounds"]) == (
        0,
        {"hub": [195], "a": None, "b": None},
        1,
    )
    assert deadpan.inspect((tmp_path / "records").iterdir()).sizes.total() == printed["bytes_sent"]
    result = command("run", script, "--all", "--json", "--", "b")
    assert (result.exit_code, json.loads(result.stdout)["results"]["hub"]) == (1, [97])
    assert "the b's process ended with status 9" in result.stderr
