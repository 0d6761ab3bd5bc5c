"""Many inputs at once, and the client that needs no `await`."""

import asyncio
import dataclasses
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from service_tools import GALLERY, PLAN, shows, until
from sklearn.linear_model import LogisticRegression

import deadpan
from deadpan import Limits, NoFaceError, PeerError, Sent, UsageError, connect, local, serve
from deadpan.cli import main
from deadpan.parties.events import Started
from deadpan.parties.meter import Meter
from deadpan.parties.service.accounting import ledger
from deadpan.parties.service.workers.connection import ServedConnection
from deadpan.protocol import Machine, Party, conversation
from deadpan.protocol.core.messages import encode
from deadpan.recognition.card import Card
from deadpan.recognition.data.queries import Encoded
from deadpan.recognition.faces.detector import finding
from deadpan.transport import tls


def counts(events):
    return [e.message()[1]["count"] for e in events if isinstance(e, Sent) and e.kind == "Query"]


@pytest.fixture
def four_at_once(monkeypatch):
    greeted = ServedConnection.greeted
    monkeypatch.setattr(ServedConnection, "greeted", lambda *arguments: min(4, greeted(*arguments)))


@pytest.fixture
def numbered(monkeypatch, trained):
    """Sources are numbers, of which the negative ones have no face. Gives those that were encoded."""
    vector, seen = trained.model.card.encode(trained.picture).vector, []

    def encode(card, source, **_):
        seen.append(source)
        if source < 0:
            raise NoFaceError("no face")
        return Encoded(vector, f"note {source}")

    monkeypatch.setattr(Card, "encode", encode)
    return seen


async def test_a_batch_is_cut_into_queries_and_a_bad_vector_fails_alone(four_at_once):
    vectors, events = [GALLERY[i % 3] for i in range(10)], []
    vectors[5] = [16, 0]
    async with serve(PLAN, metrics=0) as service, connect(service.address, sinks=[events.append]) as client:
        assert await client.ask_many([]) == []
        results = await client.ask_many(iter(vectors))
        await shows(service, 'deadpan_queries_total{suite="ot"} 9.0')
    assert [r.answer for r in results] == [() if i == 5 else (i % 3,) for i in range(10)]
    assert "range" in results[5].error and isinstance(results[5].exception, UsageError)
    assert sum(counts(events)) == 9 and max(counts(events)) == 4
    assert sum(r.bytes_sent for r in results) == sum(e.size for e in events if isinstance(e, Sent))


def test_a_count_past_the_limit_is_refused_before_any_work():
    class Classification:
        party, most_at_once, session = Party("server"), 4, type("Session", (), {"peer": "client"})

    for asked, complaint in (5, "at most 4 inputs"), (0, "malformed"), (1 << 40, "malformed"):
        machine = Machine(Classification.party, conversation.answer(Classification, PLAN))
        machine.advance()
        with pytest.raises(PeerError, match=complaint):
            machine.feed("client", encode(conversation.Query(asked)))


async def test_each_input_counts_against_the_rate():
    async with serve(PLAN, limits=Limits(queries_per_minute=4)) as service:
        async with connect(service.address) as client:
            await client.ask_many([GALLERY[0]] * 4)
        async with connect(service.address) as client:
            with pytest.raises(PeerError, match="4 queries a minute"):
                await client.ask(GALLERY[0])


async def test_a_batch_over_the_rate_is_paced_and_not_refused(four_at_once, monkeypatch):
    monkeypatch.setattr("deadpan.parties.service.accounting.rate.MINUTE", 10**9 // 2)
    monkeypatch.setattr(ledger, "MAX_HOLD", 0)
    async with (
        serve(PLAN, limits=Limits(queries_per_minute=3)) as service,
        connect(service.address) as client,
    ):
        results = await client.ask_many([GALLERY[1]] * 9)
    assert [r.answer for r in results] == [(1,)] * 9
    assert sum(r.seconds for r in results) > 0.9


async def test_the_size_of_a_query_does_not_show_which_inputs_had_no_face(trained, numbered, four_at_once):
    sizes = []
    async with serve(trained.model) as service:
        for sources in (range(6), [-1, 0, 1, -2, -3, 2, 3, 4, -4, 5, -5]):
            events = []
            async with connect(service.address, sinks=[events.append]) as client:
                results = await client.classify_many(sources)
            assert [r.note for r in results] == ["" if s < 0 else f"note {s}" for s in sources]
            assert [isinstance(r.exception, NoFaceError) for r in results] == [s < 0 for s in sources]
            sizes.append(counts(events))
    assert sizes == [[4, 2], [4, 2]]


async def test_a_client_encodes_before_it_dials_again_and_not_at_all_for_no_face(trained, numbered, caplog):
    caplog.set_level("INFO", "deadpan")

    def sink(event):
        if isinstance(event, Started):
            numbered.append("dialled")

    async with serve(trained.model) as service, connect(service.address, sinks=[sink]) as client:
        await service.swap(trained.model)
        while "finished" not in caplog.text:
            await asyncio.sleep(0.01)
        with pytest.raises(NoFaceError):
            await client.classify(-1)
        await client.classify(1)
    assert numbered == ["dialled", -1, 1, "dialled"]


def test_an_endless_stream_is_read_only_a_little_ahead(trained, numbered):
    with local(trained.model) as client:
        for batch in (1, 4):
            numbered.clear()
            results = list(islice(client.stream(count(), batch=batch), 8))
            assert [r.note for r in results] == [f"note {i}" for i in range(8)]
            assert len(numbered) < 40
        assert client.classify(3).label == trained.label


def test_a_stream_whose_iterable_fails_raises_that_and_leaves_the_client_usable(trained):
    def camera():
        yield trained.picture
        raise OSError("unplugged")

    with local(trained.model) as client:
        stream = client.stream(camera())
        assert next(stream).label == trained.label
        with pytest.raises(OSError, match="unplugged"):
            next(stream)
        assert client.classify(trained.picture).label == trained.label


def test_threads_share_a_client_with_no_await():
    with local(PLAN) as client, ThreadPoolExecutor(6) as threads:
        results = list(threads.map(client.ask, GALLERY[np.arange(18) % 3]))
    assert [r.answer for r in results] == [(i % 3,) for i in range(18)]
    assert "deadpan-client" not in [thread.name for thread in threading.enumerate()]
    with pytest.raises(UsageError, match="only inside"):
        client.ask(GALLERY[0])


async def test_a_client_with_no_await_works_inside_a_running_loop(trained):
    with local(trained.model) as client:
        assert [r.label for r in client.classify_many([trained.picture] * 2)] == [trained.label] * 2


def test_a_result_is_plain_data(trained):
    with local(trained.model) as client:
        good, bad = client.classify_many([trained.picture, trained.path])
    for result in good, bad:
        assert json.loads(result.json()) == json.loads(json.dumps(dataclasses.asdict(result)))
    assert (good.as_dict()["label"], good.error) == (trained.label, None) and good.costs.rows
    assert bad.label is None and trained.path.name in bad.error


@pytest.mark.parametrize("view", ["client", "server"])
def test_a_view_with_batches_replays(view, tmp_path):
    with deadpan.Recording(tmp_path / "run", view) as recording, local(PLAN, sinks=[recording]) as client:
        client.ask_many(GALLERY)
        client.ask(GALLERY[1])
    replay = deadpan.replay(tmp_path / "run")
    assert (replay.difference, replay.notes) == (None, [])
    assert view == "server" or replay.results == [(0,), (1,), (2,), (1,)]


async def test_the_command_searches_for_faces_before_it_dials(tmp_path, monkeypatch):
    order, search, dial = [], finding._search, tls.dial
    faces = deadpan.synthetic_faces(3, size=32)
    model = deadpan.train(faces, features="pixels", k=1, size=(8, 8), align="none")
    card = msgspec.structs.replace(model.card, inputs=msgspec.structs.replace(model.card.inputs, align=True))
    Image.new("L", (64, 64), 128).save(tmp_path / "blank.png")
    monkeypatch.setattr(finding, "_search", lambda *a: order.append("search") or search(*a))
    monkeypatch.setattr(tls, "dial", lambda *a: order.append("dial") or dial(*a))
    async with serve(deadpan.Model(card, model.plan)) as service:
        runner = CliRunner(env={"DEADPAN_ADDRESS": service.address})
        done = await asyncio.to_thread(runner.invoke, main, ["classify", str(tmp_path / "blank.png")])
    assert "no face" in done.stderr and (order[0], order[-1]) == ("search", "dial")


def test_a_dataframes_rows_are_matched_by_name():
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"a": [0.0, 1, 9, 10], "b": [8.0, 13, 2, 1]})
    labels = ["low", "low", "high", "high"]
    with local(deadpan.from_sklearn(LogisticRegression().fit(table, labels), table)) as client:
        assert [result.label for result in client.classify_many(table[["b", "a"]])] == labels


async def test_a_clients_long_steps_share_one_thread_which_ends_with_it(service, monkeypatch):
    """Each further thread would keep a batch's worth of freed memory."""
    threads, measure = set(), Meter.measure

    def noted(meter, *arguments):
        if meter._party == "client":
            threads.add(threading.current_thread())
        return measure(meter, *arguments)

    monkeypatch.setattr(Meter, "measure", noted)
    async with deadpan.connect(service.address, suite="ot") as client:
        await client.ask_many(GALLERY)
    (thread,) = threads - {threading.current_thread()}
    await until(lambda: not thread.is_alive(), 5)
