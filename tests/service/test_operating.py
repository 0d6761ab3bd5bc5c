"""What an operator does to a running server: swap its model, manage tokens, watch it, cap its memory."""

import asyncio
import signal
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from service_tools import GALLERY, PLAN, answers_rightly, fetch, is_served, serving, shifted, shows, until

import deadpan
from deadpan import AccessDenied, Limits, ModelChanged, PeerError, Suite, UsageError, connect, serve
from deadpan.cli import main
from deadpan.parties.service.access.address import Address
from deadpan.parties.service.accounting.memory import MemoryBudget
from deadpan.parties.service.workers import process
from deadpan.protocol import Affine, Plan, Values


@pytest.fixture(scope="module")
def larger(trained):
    """A model that encodes its pictures differently from the trained one, and has other classes."""
    faces = deadpan.synthetic_faces(4, ["anger", "surprise"], size=32)
    return deadpan.train(faces, features="pixels", reduce="flda", k=1, size=(12, 20), align="none")


@pytest.mark.parametrize("workers", [0, 1])
async def test_open_clients_move_to_a_new_model_with_no_retry(workers):
    async with serve(PLAN, workers=workers) as service, connect(service.address, retries=0) as client:
        for by in range(1, 4):
            await service.swap(shifted(by))
            assert (await client.ask(GALLERY[0])).answer == (by % 3,)


async def test_a_query_finishes_on_the_model_that_it_began_with(slow):
    async with (
        serve(PLAN, suites=[slow.suite]) as service,
        connect(service.address, suite=slow.suite, retries=0) as client,
    ):
        asking = asyncio.create_task(client.ask(GALLERY[0]))
        await until(slow.begun.is_set)
        await service.swap(shifted(1))
        slow.release.set()
        assert [(await asking).answer, (await client.ask(GALLERY[0])).answer] == [(0,), (1,)]


async def test_swaps_that_come_faster_than_a_client_connects_do_not_starve_it():
    async def keep_swapping():
        while True:
            await service.swap(shifted(0))
            await asyncio.sleep(0.002)

    async with serve(PLAN) as service, connect(service.address, retries=0) as client:
        swapping = asyncio.create_task(keep_swapping())
        for index in range(4):
            await answers_rightly(client, index)
        swapping.cancel()


async def test_a_client_whose_inputs_fit_only_the_new_model_moves_too(caplog):
    caplog.set_level("INFO", "deadpan")
    async with serve(PLAN) as service, connect(service.address) as client:
        await service.swap(Plan(16, Affine(np.ones((1, 3), int), np.zeros(1, int)), Values()))
        await until(lambda: "finished" in caplog.text)
        assert (await client.ask([1, 2, 3])).answer == (6,)


async def test_a_picture_is_encoded_again_for_a_new_model_but_a_vector_is_refused(trained, larger):
    vector = trained.model.card.encode(trained.picture).vector
    async with serve(trained.model) as service, connect(service.address) as client:
        await service.swap(larger)
        with pytest.raises(ModelChanged):
            await client.ask(vector)
        await service.swap(trained.model)
        assert (await client.classify(trained.picture)).label == trained.label
        assert client.card == trained.model.card


async def test_a_stream_goes_on_through_a_change_of_encoding(trained, larger):
    pictures = sorted(trained.listing.parent.glob("*/*.png"))[::2]
    async with serve(trained.model) as service, connect(service.address) as client:
        labels = []
        async for result in client.stream(pictures, batch=2):
            labels.append(result.label)
            if len(labels) == 4:
                await service.swap(larger)
    assert labels == [*map(trained.model.predict, pictures[:4]), *map(larger.predict, pictures[4:])]


async def test_sighup_loads_the_file_again_and_a_damaged_one_changes_nothing(trained, larger, tmp_path):
    async def reload(expected):
        server.send_signal(signal.SIGHUP)
        while expected not in (line := await asyncio.wait_for(server.stderr.readline(), 30)):
            assert line

    trained.model.save(path := tmp_path / "model")
    async with serving(path, "--workers=1") as (server, address), connect(address, retries=0) as client:
        path.write_bytes(path.read_bytes()[:-9])
        await reload(b"still serving the old model")
        assert (await client.classify(trained.picture)).label == trained.label
        larger.save(path)
        await reload(b"now serving")
        assert (await client.classify(trained.picture)).label == larger.predict(trained.picture)
        assert client.card == larger.card


async def test_each_named_token_has_its_own_allowance_log_lines_and_metrics(caplog):
    async with serve(PLAN, metrics=0, limits=Limits(queries_per_minute=1)) as service:
        ann, bob = service.add_token("ann", queries_per_minute=2), service.add_token("bob")
        for address in (ann, ann, bob, service.address):
            await is_served(address)
        with pytest.raises(PeerError, match="2 queries a minute"):
            await is_served(ann)
        await shows(
            service,
            'deadpan_token_queries_total{token="ann"} 2.0',
            'deadpan_token_queries_total{token="bob"} 1.0',
            'deadpan_token_connections_closed_total{outcome="refused",token="ann"} 1.0',
        )
    assert "token ann from 127.0.0.1: refused" in caplog.text


async def test_tokens_come_and_go_by_command_and_a_revoked_one_fails_on_an_open_connection(tmp_path):
    def command(*words):
        runner = CliRunner(env={"DEADPAN_ADDRESS": service.address})
        return runner.invoke(main, ["tokens", words[0], str(tmp_path), *words[1:]])

    async with serve(PLAN, tokens=tmp_path) as service:
        address = command("add", "ann", "--queries-per-minute=70").stdout.strip()
        assert command("list").stdout == "ann: 70 queries a minute\n"
        for mistake in ("add", "ann"), ("add", "../ann"), ("revoke", "bob"):
            assert command(*mistake).exit_code == 2
        (file,) = tmp_path.iterdir()
        token = Address.parse(address).token
        assert token not in file.read_bytes() and token.hex() not in file.name
        async with connect(address, retries=0) as ann, connect(service.address) as other:
            await answers_rightly(ann)
            kept = file.read_bytes()
            assert command("revoke", "ann").exit_code == 0
            for _ in range(2):
                with pytest.raises(AccessDenied, match="revoked"):
                    await answers_rightly(ann)
            await answers_rightly(other)
            file.write_bytes(kept)
            await answers_rightly(ann)


async def test_health_follows_the_workers_and_leaves_the_metrics_alone(monkeypatch):
    async with serve(PLAN, workers=1, metrics=0) as service:
        before = fetch(service.metrics_url)
        assert fetch(service.health_url)[0] == 200
        assert fetch(service.metrics_url) == before
        monkeypatch.setattr(process, "SUSPECT_SECONDS", 0)
        assert fetch(service.health_url)[0] == 503


def test_claims_on_memory_are_granted_in_order_and_no_client_takes_all():
    budget = MemoryBudget(120)
    budget.observe("worker", 20)
    claims = [budget.claim(*pair) for pair in [("a", 40), ("a", 40), ("b", 50), ("c", 40), ("d", 1)]]

    def granted():
        return [claim.granted.is_set() for claim in claims]

    assert granted() == [True, False, True, False, False]
    budget.release(claims[3])
    assert granted() == [True, False, True, False, True]
    budget.release(claims[0])
    assert granted()[1] and budget.reserved == 91


@pytest.fixture
def a_gigabyte_each(monkeypatch):
    estimate = Suite.estimate
    monkeypatch.setattr(Suite, "estimate", lambda *a, **k: replace(estimate(*a, **k), memory=10**9))


async def test_a_query_past_the_memory_budget_waits_and_a_batch_is_cut_to_fit(slow, a_gigabyte_each):
    async with serve(
        PLAN, suites=[slow.suite, "ot"], metrics=0, limits=Limits(memory_bytes=10**9)
    ) as service:
        first = asyncio.create_task(is_served(service.address, suite=slow.suite))
        await until(slow.begun.is_set)
        async with connect(service.address) as impatient, connect(service.address) as patient:
            leaving, staying = (asyncio.create_task(c.ask_many(GALLERY)) for c in (impatient, patient))
            await shows(service, "deadpan_queries_waiting 2.0")
            leaving.cancel()
            await shows(service, "deadpan_queries_waiting 1.0")
            slow.release.set()
            await first
            assert [result.answer for result in await staying] == [(0,), (1,), (2,)]
        await shows(service, 'deadpan_query_seconds_count{suite="ot"} 3.0')


async def test_a_model_whose_query_can_never_fit_is_not_served(a_gigabyte_each):
    with pytest.raises(UsageError, match=r"needs 1\.0 GB, and the memory budget is 500\.0 MB"):
        async with serve(PLAN, limits=Limits(memory_bytes=5 * 10**8)):
            pass
