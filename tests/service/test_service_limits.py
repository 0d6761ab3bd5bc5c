import asyncio
import ipaddress
import threading
from contextlib import nullcontext
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from service_tools import GALLERY, PLAN, answers_rightly, changed, is_served, raw_link, shows, until

from deadpan import Limits, LinkError, PeerError, UsageError, connect, cores, serve
from deadpan.parties.events import Started
from deadpan.parties.service.access import origin
from deadpan.parties.service.access.tokens import Tokens
from deadpan.parties.service.accounting import ledger
from deadpan.parties.service.accounting.ledger import Ledger
from deadpan.parties.service.accounting.needs import Needs
from deadpan.parties.service.accounting.rate import RateLimiter
from deadpan.parties.service.accounting.reports import Asked, Entered, Left
from deadpan.parties.service.workers.scheduler import Scheduler, SharedHost
from deadpan.protocol.paillier.key_exchange import PaillierKeys, PaillierPublicKey
from deadpan.protocol.plan.work import Estimate
from deadpan.protocol.suite import SUITES, Suite


@given(st.integers(1, 20), st.lists(st.sampled_from([0, 0, 0, 0.5, 3, 100]), max_size=120))
def test_no_span_of_time_holds_more_queries_than_the_rate_allows(per_minute, pauses):
    now, starts = 0.0, []
    rate = RateLimiter(per_minute, lambda: round(now * 1e9))
    for pause in pauses:
        now += pause
        rate.reserve("other", 5)
        if (wait := rate.reserve("client", 5)) <= 5:
            starts.append(now + wait)
    assert len(starts) >= min(per_minute, len(pauses))
    for first, start in enumerate(starts):
        for count, end in enumerate(starts[first:], 1):
            assert count <= per_minute * (1 + (end - start) / 60) + 1e-6


@pytest.mark.parametrize("per_minute", [1, 7, 13, 3000])
def test_a_minutes_worth_comes_at_once_and_no_more(per_minute):
    rate = RateLimiter(per_minute, lambda: 12345)
    assert [rate.reserve("client", 0) > 0 for _ in range(per_minute + 1)] == [False] * per_minute + [True]


def test_the_default_never_refuses_one_user_who_waits_as_told():
    now = 0.0
    rate = RateLimiter(Limits().queries_per_minute, lambda: round(now * 1e9))
    for _ in range(20_000):
        wait = rate.reserve("client", ledger.MAX_HOLD)
        assert wait < 0.1
        now += wait + 0.002


def new_ledger(**limits):
    return Ledger(Limits(**limits), "own", Tokens())


async def test_a_dead_workers_connections_and_memory_are_freed_but_its_queries_still_count():
    account = new_ledger(connections=1, queries_per_minute=1)
    assert not (await account.record("first", Entered(0, "a", "own"))).refusal
    assert not (await account.record("first", Asked(0, memory=100))).refusal
    assert (await account.record("second", Entered(0, "a", "own"))).refusal
    account.forget("first")
    assert account.memory.reserved == 0
    assert not (await account.record("second", Entered(0, "a", "own"))).refusal
    assert (await account.record("second", Asked(0))).refusal


async def test_a_small_memory_budget_allows_few_connections():
    account = new_ledger(memory_bytes=2 * ledger.CONNECTION_BYTES)
    refusals = [(await account.record("worker", Entered(n, "a", "own"))).refusal for n in range(3)]
    assert refusals == ["", "", "its memory budget allows only 2 connections"]


async def test_a_connection_counts_as_the_largest_kind_until_its_first_query():
    account = new_ledger(memory_bytes=100)
    account.new_connection_bytes = 60
    assert not (await account.record("worker", Entered(0, "a", "own"))).refusal
    assert (await account.record("worker", Entered(1, "a", "own"))).refusal
    await account.record("worker", Asked(0, connection_bytes=40))
    assert not (await account.record("worker", Entered(1, "a", "own"))).refusal


async def test_a_server_that_offers_paillier_admits_fewer_until_they_turn_out_to_use_ot():
    paillier, ot = (Needs.of(SUITES[name], PLAN.spec).connection for name in ("paillier", "ot"))
    limits = Limits(memory_bytes=paillier + ot)
    async with (
        serve(PLAN, suites=["ot", "paillier"], limits=limits) as service,
        connect(service.address, suite="ot") as first,
    ):
        with pytest.raises(PeerError, match="memory budget allows only 1"):
            await is_served(service.address)
        await first.ask(GALLERY[0])
        await is_served(service.address)


def test_a_batch_counts_once_what_its_inputs_share(monkeypatch):
    monkeypatch.setattr(Suite, "estimate", lambda *a, **k: Estimate(memory=100, shared_memory=90))
    needs = Needs.of(SUITES["lattice"], PLAN.spec)
    assert needs.connection == ledger.CONNECTION_BYTES + 90
    assert [needs.query(count) for count in (1, 5)] == [100, 140]
    assert [needs.inputs_within(size) for size in (50, 139, 140)] == [1, 4, 5]


async def test_the_workers_with_a_query_share_the_cores(monkeypatch):
    monkeypatch.setattr(cores, "available", lambda: 6)
    account, shares = new_ledger(), []
    for worker in "abc":
        await account.record(worker, Entered(0, "client", "own"))
        shares.append((await account.record(worker, Asked(0))).cores)
    assert shares == [6, 3, 2]


async def test_strangers_cannot_fill_the_log_or_write_escapes_to_it(caplog):
    account = new_ledger()
    for _ in range(1000):
        await account.record("worker", Left(0, "a", "refused", "\x1b[2J\nforged"))
    await account.record("worker", Entered(1, "b", "own"))
    await account.record("worker", Left(1, "b", "failed", "still heard"))
    assert len(caplog.records) < 100 and "still heard" in caplog.text
    assert all(record.getMessage().isprintable() for record in caplog.records)


async def test_the_rate_holds_across_one_query_connections():
    async with serve(PLAN, limits=Limits(queries_per_minute=2)) as service:
        for _ in range(2):
            await is_served(service.address)
        with pytest.raises(PeerError, match=r"2 queries a minute; try again in \d+ s"):
            await is_served(service.address, retries=4)


async def test_a_query_just_over_the_rate_waits_its_turn(monkeypatch):
    monkeypatch.setattr(RateLimiter, "reserve", lambda *_: 0.3)
    async with serve(PLAN) as service, connect(service.address, suite="ot") as client:
        await answers_rightly(client)
        assert (await client.ask([0, 0])).seconds >= 0.3


@pytest.mark.parametrize("limit", ["connections", "connections_per_client"])
async def test_a_connection_over_the_limit_is_refused_until_one_ends(limit):
    async with serve(PLAN, limits=Limits(**{limit: 1})) as service:
        async with raw_link(service.address, admit=True):
            with pytest.raises(PeerError, match="limit of 1 connections"):
                await is_served(service.address)
        await is_served(service.address)


async def test_an_idle_client_is_dropped_and_reconnects_unnoticed(caplog):
    caplog.set_level("INFO", "deadpan")
    events = []
    async with (
        serve(PLAN, limits=Limits(idle_seconds=0.3)) as service,
        connect(service.address, suite="ot", retries=0, sinks=[events.append]) as client,
    ):
        await until(lambda: "finished" in caplog.text)
        await answers_rightly(client)
    assert sum(isinstance(event, Started) for event in events) == 2


async def test_behind_a_proxy_each_announced_source_is_its_own_client():
    def header(source):
        packed = ipaddress.ip_address(source).packed
        body, family = 2 * packed + bytes(4), 0x11 if len(packed) == 4 else 0x21
        return origin.SIGNATURE + bytes([origin.PROXY, family]) + len(body).to_bytes(2) + body

    async with serve(PLAN, proxies=["127.0.0.0/8"], limits=Limits(connections_per_client=1)) as service:

        def client(source):
            return raw_link(service.address, admit=True, preamble=header(source))

        async with client("192.0.2.1"), client("192.0.2.2"), client("2001:db8::1"), client("2001:db8:1::1"):
            for same in ("192.0.2.1", "::ffff:192.0.2.2", "2001:db8::2"):
                with pytest.raises(PeerError, match="this client is at its limit"):
                    async with client(same):
                        pass
        with pytest.raises(LinkError):
            await is_served(service.address)
    async with serve(PLAN) as trusting_nobody:
        with pytest.raises(OSError):
            async with raw_link(trusting_nobody.address, preamble=header("192.0.2.1")):
                pass


async def test_long_steps_hold_up_neither_other_clients_nor_their_own():
    scheduler, release = Scheduler(16), threading.Event()
    stuck = asyncio.gather(*(SharedHost(scheduler, "a").compute(release.wait) for _ in range(8)))
    try:
        await asyncio.sleep(0)
        for client in "ab":
            for brief in (False, True):
                assert (
                    await asyncio.wait_for(SharedHost(scheduler, client).compute(lambda: 7, brief=brief), 20)
                    == 7
                )
    finally:
        release.set()
        await stuck


async def test_a_client_with_many_connections_gets_one_share():
    scheduler, order = Scheduler(1), []
    clients = ["greedy"] * 20 + ["modest"]
    await asyncio.gather(
        *(SharedHost(scheduler, c).compute(lambda c=c: order.append(c), brief=True) for c in clients)
    )
    assert order.index("modest") <= 2


async def test_a_crowd_is_answered_rightly(service):
    async def visit(index):
        async with connect(service.address, suite="ot", retries=0) as client:
            for turn in range(3):
                await answers_rightly(client, index + turn)

    await asyncio.gather(*map(visit, range(20)))


async def test_a_bug_ends_one_connection_and_is_logged_without_its_message(caplog):
    def faulty(event):
        raise ZeroDivisionError("a secret")

    sinks = iter([faulty, None])
    async with serve(PLAN, recorder=lambda: nullcontext(next(sinks))) as service:
        await is_served(service.address, retries=1)
    assert "ZeroDivisionError at" in caplog.text and "a secret" not in caplog.text


async def test_metrics_count_queries_and_refusals(service):
    assert service.metrics_url is None
    async with serve(PLAN, metrics=0) as service:
        await is_served(service.address)
        with pytest.raises(PeerError):
            await is_served(changed(service.address, token=bytes(16)))
        assert service.metrics_url.startswith("http://127.0.0.1:")
        await shows(
            service,
            'deadpan_queries_total{suite="ot"} 1.0',
            'deadpan_connections_closed_total{outcome="refused"} 1.0',
            "deadpan_connections 0.0",
        )


async def test_a_cheat_loses_its_connection_is_counted_and_disturbs_nobody(caplog, full_keys):
    class Even(PaillierKeys):
        def send(self, message):
            return super().send(PaillierPublicKey(message.n[:-1] + b"\0", b""))

    cheat = replace(SUITES["paillier"], substitutes={PaillierKeys: Even})
    async with (
        serve(PLAN, suites=["ot", "paillier"], metrics=0) as service,
        connect(service.address) as honest,
    ):
        with pytest.raises(PeerError):
            await is_served(service.address, suite=cheat, keys=full_keys)
        await shows(
            service, 'deadpan_connections_closed_total{outcome="cheated"} 1.0', "deadpan_connections 1.0"
        )
        await answers_rightly(honest)
    assert "cheated: the client's modulus has a small factor" in caplog.text


@pytest.mark.parametrize("value", [0, -1, float("nan")])
def test_a_limit_must_be_positive(value):
    with pytest.raises(UsageError, match="idle seconds"):
        Limits(idle_seconds=value)
