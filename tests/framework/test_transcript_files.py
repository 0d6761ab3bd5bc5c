import asyncio
import errno
import os
import stat
import tracemalloc
import warnings
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import gmpy2
import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_protocols import Blob, rally, record, records, stream

import deadpan
from deadpan import Digest, Fault, Opened, Received, Recording, Sent, Transcript, UsageError, testing
from deadpan.parties.events import Drew, Given
from deadpan.protocol import GarbledEngine, Session
from deadpan.protocol.sharing.additive import AdditiveSharing
from deadpan.protocol.suite import SUITES


@pytest.fixture
def path(tmp_path):
    return tmp_path / "exécution 顔.transcript"


def test_what_is_read_is_what_crossed_the_wire_and_is_stored_once(path):
    events = []
    with Recording(path) as recording:
        run = testing.run(rally(20, 10_000), sinks=[recording, events.append])
    transcript = Transcript(path)
    for kind in Sent, Received:
        live = [(e.party, e.state, e.peer, e.frame) for e in events if isinstance(e, kind)]
        assert [(e.party, e.state, e.peer, e.frame) for e in transcript.events(kind)] == live
    assert Digest(transcript).hex() == Digest(events).hex()
    assert transcript.costs().subtotals()[-1][2:4] == run.costs.subtotals()[-1][2:4]
    assert path.stat().st_size < 1.1 * run.costs.total().bytes_sent
    assert (transcript.view, transcript.failure, transcript.damage) == (None, None, None)


def test_filters(path, toy_plan, toy_inputs):
    record(path, testing.classification(toy_plan, toy_inputs[:1]), "client")
    transcript = Transcript(path)
    kinds = [message.kind for message in transcript.messages(subprotocol="comparison")]
    assert kinds == ["Blinded", "LowBits", "Terms", "Verdicts"] * 2
    assert [type(m) for m in transcript.messages(party="server", subprotocol="handshake")] == [
        Received,
        Sent,
        Received,
    ]
    (hello,) = transcript.messages(kind=deadpan.protocol.conversation.Hello)
    assert hello.message()[1]["suite"] == "paillier"
    assert [e.name for e in transcript.events(Opened, subprotocol="argmin")] == ["blinded", "zeros"] * 2
    assert not list(transcript.events(subprotocol="arg"))


@pytest.mark.parametrize("view", [None, "client", "server"])
async def test_only_the_viewed_partys_secrets_are_kept(view, path, toy_plan, toy_inputs, toy_keys):
    events = []
    with Recording(path, view) as recording:
        async with deadpan.local(toy_plan, keys=toy_keys, sinks=[recording, events.append]) as client:
            await client.ask(toy_inputs[0])
    stored, (header, *body, end) = path.read_bytes(), records(path)
    assert (header, end) == (
        ["deadpan transcript", 2, {"view": view}],
        {"type": "end", "failure": None, "secret": None},
    )
    assert (toy_keys.to_record().paillier[0] in stored) == (view == "client")
    assert (max(toy_plan.constants.values(), key=np.size).tobytes() in stored) == (view == "server")
    for draw in (event for event in events if isinstance(event, Drew) and len(event.data) >= 16):
        assert (draw.data in stored) == (draw.party == view)
    others = [r for r in body if r["party"] != view]
    assert {r["type"] for r in others} == {"started", "sent", "received", "worked"}
    assert not any(r.get("operations") for r in others)
    assert all(r["time"] == round(r["time"], 4) for r in others)
    if view and os.name == "posix":
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


class OwnEngine(GarbledEngine):
    pass


def engine_alone(party):
    session = Session(party)
    session.part(GarbledEngine)
    yield from session.setup()


def then_tell(role):
    def longer(party):
        yield from role(party)
        yield from party.send(*party.peers, Blob(b"secret"))
        yield from party.receive(*party.peers, Blob)

    return longer


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_only_a_built_in_suites_traffic_may_be_shared(path, toy_plan):
    sound = testing.classification(toy_plan, [], suite="ot")
    sharing = AdditiveSharing("ab")
    cases = {
        None: sound,
        "message type Blob": {name: then_tell(role) for name, role in sound.items()},
        "the suite 'mine'": testing.classification(toy_plan, [], suite=replace(SUITES["ot"], name="mine")),
        "part OwnEngine": testing.classification(
            toy_plan, [], suite=replace(SUITES["ot"], substitutes={GarbledEngine: OwnEngine})
        ),
        "a deviation": sound | {"server": testing.substitute(sound["server"], {})},
        "the conversation between": {"client": engine_alone, "server": engine_alone},
        "DealtShare": {"b": lambda p: sharing.accept(p, "a", 1), "a": lambda p: sharing.deal(p, [1])},
    }
    (usual := path.with_name("usual")).touch()
    for reason, roles in cases.items():
        record(path, roles, return_errors=True)
        summary = deadpan.inspect(path, html=(page := path.with_name("page")))
        modes = {stat.S_IMODE(file.stat().st_mode) for file in (path, page)}
        assert modes == {0o600 if reason else stat.S_IMODE(usual.stat().st_mode)}
        assert summary.as_dict()["secret"] == bool(reason) and (reason or "seeded") in summary.secrecy


def test_format_1_and_a_file_cut_short_are_judged_too(path):
    formats = Path(__file__).parents[1] / "formats"
    assert Transcript(formats / "1-wire.transcript").secret is None
    path.write_bytes((formats / "1-wire.transcript").read_bytes()[:-9])
    assert "stops before" in Transcript(path).secret
    _, *rest = records(formats / "1-own-protocol.transcript")
    header = ["deadpan transcript", 1, {"view": None, "a": "bc"}]  # As long as the first, for the offsets.
    path.write_bytes(b"".join(map(msgpack.packb, [header, *rest])))
    assert "message type Blob" in Transcript(path).secret


def test_a_shareable_transcript_hides_the_time_taken_over_each_message_read(path):
    record(path, stream(5, 1000), network=deadpan.SimulatedNetwork("8kbit"))
    assert len({event.time for event in Transcript(path).events(Received)}) == 1
    record(path, stream(5, 1000), "bob", network=deadpan.SimulatedNetwork("8kbit"))
    assert len({event.time for event in Transcript(path).events(Received)}) == 5


def test_opened_values_of_every_kind_come_back(path):
    values = {
        "big": [2**4000, -(2**70), gmpy2.mpz(5), np.int8(-3)],
        "many": list(range(70_000)),
        "bits": np.eye(3, dtype=bool),
        "words": np.arange(6, dtype=">u8").reshape(2, 3).T,
        "objects": np.array([2**99, 1], object),
        "rest": {1: [b"x", "y", 0.5, None]},
    }

    def alone(party):
        yield from ()
        for name, value in values.items():
            party.opened(name, value)

    record(path, {"alone": alone}, "alone")
    np.testing.assert_equal({e.name: e.values for e in Transcript(path).events(Opened)}, values)


async def test_each_end_of_a_tls_connection_records_and_neither_holds_the_token(
    tmp_path, toy_plan, toy_inputs
):
    near, far = tmp_path / "near", tmp_path / "far"
    with Recording(near, "client") as ours, Recording(far, "server") as theirs:
        async with deadpan.serve(toy_plan, recorder=lambda: nullcontext(theirs)) as service:

            async def ask(x):
                async with deadpan.connect(service.address, suite="ot", sinks=[ours]) as client:
                    await client.ask(x)

            await asyncio.gather(*map(ask, toy_inputs))
    token = service.address.split("/")[2].split("@")[0]
    assert sorted(m.frame for m in Transcript(near).messages()) == sorted(
        m.frame for m in Transcript(far).messages()
    )
    for path in near, far:
        assert token.encode() not in path.read_bytes() and bytes.fromhex(token) not in path.read_bytes()
        assert {event.connection for event in Transcript(path)} == {0, 1, 2}
        replay = deadpan.replay(path)
        assert (replay.difference, replay.notes) == (None, [])
    assert sorted(deadpan.replay(near).results) == [(0,), (1,), (2,)]
    assert len(list(Transcript(near).events(Given))) == 3


def test_a_corrupted_frame_is_kept_as_each_end_saw_it(path):
    record(
        path,
        rally(),
        network=deadpan.SimulatedNetwork(faults=[Fault("corrupt", "bob", 1)], authenticated=False),
    )
    sent, received = (list(Transcript(path).events(kind)) for kind in (Sent, Received))
    assert [a.frame == b.frame for a, b in zip(sent, received, strict=True)] == [True, False]


def test_a_failed_run_leaves_what_was_recorded(path):
    with pytest.raises(deadpan.LinkError):
        record(path, rally(3), network=deadpan.SimulatedNetwork(faults=[Fault("drop", "bob", 2)]))
    transcript = Transcript(path)
    assert (len(list(transcript.messages())), transcript.failure) == (3, "LinkError")


def test_a_run_that_never_began_or_a_full_disk_leaves_the_earlier_file(path, monkeypatch):
    path.write_bytes(b"earlier")
    with pytest.raises(FileNotFoundError), Recording(path):
        raise FileNotFoundError

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UsageError, match="No space left"):
        record(path, rally(30, 1 << 20))
    assert (path.read_bytes(), list(path.parent.iterdir())) == (b"earlier", [path])


def test_mistakes_are_named(path):
    with pytest.raises(UsageError, match="'carol' is not one of alice, bob"):
        record(path, rally(), "carol")
    with pytest.raises(UsageError, match="`with` block"):
        testing.run(rally(), sinks=[Recording(path)])
    with pytest.raises(UsageError, match="cannot write"):
        record(path / "beneath", rally())
    with pytest.raises(UsageError, match="a folder"), Recording(path.parent):
        pytest.fail("the run began")


def test_a_file_cut_anywhere_yields_what_is_whole_and_says_where_it_stops(path):
    record(path, rally(2, 300), "alice")
    data, whole = path.read_bytes(), list(Transcript(path).read_with_offsets())
    ends = [offset for offset, _ in whole[1:]] + [len(data) - len(msgpack.packb(records(path)[-1]))]
    for size in sorted({*range(whole[0][0], len(data), 37), *ends, len(data) - 1}):
        path.write_bytes(data[:size])
        count = sum(end <= size for end in ends)
        with pytest.warns(UserWarning, match=f"cut short at byte .* after {count} whole"):
            assert list(Transcript(path)) == [event for _, event in whole[:count]]


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (msgpack.packb(["deadpan transcript", 3, "another layout", 7]), "format 3, from a newer deadpan"),
        (msgpack.packb(["deadpan model", 1, 0, b""]), "not a deadpan transcript"),
        (b"", "not a deadpan transcript"),
        (b"path,label\n", "not a deadpan transcript"),
        (b"\xdd\xff\xff\xff\xff", "not a deadpan transcript"),
    ],
)
def test_other_files_are_refused_by_name(data, complaint, path):
    path.write_bytes(data)
    with pytest.raises(UsageError, match=complaint):
        Transcript(path)


@pytest.mark.parametrize(
    "claim", [b"\xdd\x7f\xff\xff\xff", b"\xc6\x7f\xff\xff\x00", b"\xdf\x0f\xff\xff\xff", b"\x91" * 5000]
)
def test_a_few_bytes_that_claim_much_allocate_nothing(claim, path):
    path.write_bytes(msgpack.packb(["deadpan transcript", 1, {"view": None}]) + claim)
    tracemalloc.start()
    with pytest.warns(UserWarning, match="after 0 whole"):
        list(Transcript(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 21


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    record(path := tmp_path_factory.mktemp("sample") / "view", rally(2, 300), "alice")
    return path


ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=5)
    | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


@settings(max_examples=100)
@given(data=st.data())
def test_a_damaged_file_gives_only_our_own_errors(data, sample):
    everything, damaged = records(sample), sample.with_name("damaged")
    target = data.draw(st.sampled_from(everything[1:]))
    target[data.draw(st.sampled_from(sorted(target)))] = data.draw(ANYTHING | ANYTHING.map(msgpack.packb))
    damaged.write_bytes(b"".join(map(msgpack.packb, everything)))
    try:
        with warnings.catch_warnings(action="ignore"):
            summary = deadpan.inspect(damaged, html=sample.with_name("page"))
            assert str(summary) and summary.counts.total() <= 8
            deadpan.replay(damaged, rally(2, 300)["alice"])
    except UsageError:
        pass


def test_the_first_format_stays_readable():
    stored = Path(__file__).parents[1] / "formats" / "1-own-protocol.transcript"
    echoes = [event.values for event in Transcript(stored).events(Opened)]
    assert (
        echoes == [m.message()[1]["data"] for m in Transcript(stored).messages(party="bob", kind=Blob)][::2]
    )
    same, changed = (deadpan.replay(stored, rally(2, size)["alice"]) for size in (300, 301))
    assert (same.results, same.notes) == ([echoes], [])
    assert changed.difference and "deadpan 1.0.0 made this recording" in changed.notes[0]
