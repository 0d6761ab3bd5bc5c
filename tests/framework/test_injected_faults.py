import pytest
from small_protocols import rally, stream

from deadpan import DeadpanError, Fault, LinkError, PeerError, SimulatedNetwork, UsageError, local, testing

SUITES = ["paillier", "ot"]


def bare(fault, roles):
    network = SimulatedNetwork(faults=[fault], authenticated=False)
    return testing.run(roles, network=network, return_errors=True).results


def test_each_fault_does_what_it_says():
    roles = stream(4, 100)
    assert bare(Fault("duplicate", "alice", 2), roles)["bob"] == [0, 1, 1, 2]
    assert bare(Fault("reorder", "alice", 2), roles)["bob"] == [0, 2, 1, 3]
    assert "broke" in str(bare(Fault("drop", "alice", 2), roles)["bob"])
    assert "silent" in str(bare(Fault("stall", "alice", 2), roles)["bob"])
    assert isinstance(bare(Fault("corrupt", "alice", 2, position=0), roles)["bob"], PeerError)
    usual, damaged = testing.run(rally()).results["alice"], bare(Fault("corrupt", "bob", 1), rally())["alice"]
    assert (int.from_bytes(usual[0]) ^ int.from_bytes(damaged[0])).bit_count() == 1


def test_a_sender_into_a_stalled_link_gives_up():
    results = bare(Fault("stall", "alice", 1), stream(9, 1 << 20))
    assert all(isinstance(result, LinkError) for result in results.values())


@pytest.mark.parametrize("fault", [("melt", "alice", 1), ("drop", "alice", 0), ("corrupt", "alice", 1, 1.0)])
def test_an_impossible_fault_is_refused(fault):
    with pytest.raises(UsageError):
        Fault(*fault)


@pytest.mark.parametrize("suite", SUITES)
def test_every_fault_at_every_message_ends_in_an_error_or_the_right_answer(suite, toy_plan, toy_inputs):
    roles, errors = testing.classification(toy_plan, toy_inputs[2:], suite=suite, key_bits=256), 0
    for fault, results in testing.under_faults(roles):
        failed = isinstance(results["client"], DeadpanError)
        assert failed or (results["client"] == [(2,)] and fault.kind == "duplicate"), fault
        errors += failed
    assert errors > 40


@pytest.mark.parametrize("suite", SUITES)
def test_without_authentication_corruption_may_mislead_but_never_crashes(suite, toy_plan, toy_inputs):
    one_query = testing.classification(toy_plan, toy_inputs[2:], suite=suite, key_bits=256)
    answers = [r["client"] for _, r in testing.under_faults(one_query, ["corrupt"], authenticated=False)]
    assert any(isinstance(answer, list) and answer != [(2,)] for answer in answers)


def test_the_assertion_fails_for_a_protocol_that_is_misled():
    testing.assert_survives_faults(rally(2))
    with pytest.raises(AssertionError, match=r"corrupt.*wrong result"):
        testing.assert_survives_faults(rally(2), authenticated=False)


@pytest.mark.parametrize("kind", ["drop", "stall", "corrupt", "reorder"])
async def test_a_client_recovers_on_its_next_query(kind, toy_plan, toy_inputs):
    network = SimulatedNetwork(faults=[Fault(kind, "server", 5)])
    async with local(toy_plan, suite="ot", network=network) as client:
        with pytest.raises(LinkError):
            await client.ask(toy_inputs[1])
        assert (await client.ask(toy_inputs[1])).answer == (1,)
    assert not network.faults
