from functools import cache, partial

import msgpack
import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from pair import exchange, keys, machines

from deadpan import LinkError, PeerError, UsageError, simulate
from deadpan.protocol import Affine, Euclidean, Message, Plan, Vote, conversation
from deadpan.protocol.conversation import VERSION, Hello, Welcome
from deadpan.protocol.core.actions import Receive
from deadpan.protocol.core.machine import Done, Outgoing
from deadpan.protocol.core.messages import Refusal, decode, encode
from deadpan.protocol.suite import SUITES
from deadpan.testing import classification

PLAN = Plan(
    4,
    Euclidean(np.array([[0], [5], [9]])),
    Vote(3),
    Affine(np.array([[1, 2]]), np.array([0])),
    tags=np.arange(3),
)


def pair(suite):
    roles = classification(PLAN, [[1, 2]], suite=suite)
    return machines({"client": partial(roles["client"], keys=keys()), "server": roles["server"]})


@cache
def honest_frames(suite):
    results, frames = exchange(pair(suite))
    assert results["client"] == [(1,)]
    return frames


class Misfed(RuleBasedStateMachine):
    """One party follows a seeded run, until it is fed something else."""

    @initialize(
        suite=st.sampled_from(["paillier", "hybrid", "ot"]), name=st.sampled_from(["client", "server"])
    )
    def start(self, suite, name):
        self.machine, self.peer = pair(suite)[name], "server" if name == "client" else "client"
        self.all = [frame for _, frame in honest_frames(suite)]
        self.due = [frame for sender, frame in honest_frames(suite) if sender == self.peer]
        self.failed = False
        self.settle(self.machine.advance())

    def settle(self, action):
        while isinstance(action, Outgoing):
            action = self.machine.advance()
        self.action = action

    def refuses(self, peer, data):
        with pytest.raises(UsageError if self.failed else PeerError):
            self.machine.feed(peer, data)
        assert self.machine.state == "failed"
        self.failed = True

    @precondition(lambda self: not self.failed)
    @rule(count=st.integers(1, 20))
    def right_messages(self, count):
        for frame in self.due[:count]:
            assert (
                self.action == Receive(self.peer, frame.kind, self.action.limit)
                and "await-" in self.machine.state
            )
            self.settle(self.machine.feed(self.peer, self.due.pop(0).data))
        assert isinstance(self.action, Done) == (not self.due)

    @rule(data=st.data())
    def a_repeated_early_or_reflected_message(self, data):
        others = [frame for frame in self.all if not self.due or frame.kind is not self.due[0].kind]
        self.refuses(self.peer, data.draw(st.sampled_from(others)).data)

    @precondition(lambda self: self.due)
    @rule(data=st.data())
    def the_right_type_with_a_wrong_field(self, data):
        name, fields = msgpack.unpackb(self.due[0].data)
        field = data.draw(st.sampled_from([*fields] or ["extra"]))
        wrong = [None, [1]]
        if (
            isinstance(fields.get(field), bytes)
            and field not in ("card", "nonce_base", "g", "h")
            and fields[field]
        ):
            wrong += [fields[field][:-1], fields[field] + b"\0"]
        with pytest.raises(UsageError if self.failed else PeerError):
            changed = msgpack.packb([name, fields | {field: data.draw(st.sampled_from(wrong))}])
            self.settle(self.machine.feed(self.peer, changed))
            # Some lengths are checked only when the whole flight is in.
            for frame in self.due[1:]:
                self.settle(self.machine.feed(self.peer, frame.data))
        self.failed = True

    @precondition(lambda self: self.due)
    @rule()
    def the_right_message_from_a_stranger(self):
        self.refuses("stranger", self.due[0].data)

    @rule(junk=st.binary(max_size=40))
    def junk(self, junk):
        self.refuses(self.peer, junk)

    @precondition(lambda self: self.failed and self.due)
    @rule()
    def failure_is_permanent(self):
        self.refuses(self.peer, self.due[0].data)
        with pytest.raises(UsageError):
            self.machine.advance()


TestMisfed = Misfed.TestCase
TestMisfed.settings = settings(max_examples=80, stateful_step_count=5)


def test_states_are_named_after_the_subprotocol():
    both, states = pair("paillier"), []
    assert both["server"].state == "start"
    exchange(both, lambda _, frame: states.append(both["server"].state) or frame)
    assert "argmin/level-2/comparison/await-low-bits" in states
    assert both["server"].state == "done"


@pytest.mark.parametrize(
    ("turn", "message", "complaint"),
    [
        (0, Hello(VERSION + 1, "ot", 512), f"version {VERSION + 1}, the server {VERSION}"),
        (0, Hello(VERSION, "plain", 512), "'plain' is not served"),
        (0, Hello(VERSION, "ot", 8192), "8192-bit key is refused"),
        (1, Welcome(VERSION + 1, "ot", 512, PLAN.spec, b""), f"asked for version {VERSION}"),
        (1, Welcome(VERSION, "hybrid", 512, PLAN.spec, b""), "asked for suite ot"),
        (1, Welcome(VERSION, "ot", 256, PLAN.spec, b""), "asked for key_bits 512"),
        (1, Refusal("busy"), "the server refused: busy"),
    ],
)
def test_the_handshake_names_a_difference(turn, message, complaint):
    with pytest.raises(PeerError, match=complaint):
        exchange(pair("ot"), lambda number, frame: encode(message) if number == turn else frame)


def test_a_key_of_another_size_than_agreed_is_refused():
    def client(party):
        yield from conversation.connect(party, [SUITES["paillier"]], 512, keys(256))

    with pytest.raises(PeerError, match="agreed 512 bits"):
        exchange(machines({"client": client, "server": classification(PLAN, [])["server"]}))


@pytest.mark.parametrize("frame", [b"\xdd\xff\xff\xff\xff", b"\xc6\xff\xff\xff\xff", b"\x91" * 5000, b""])
def test_a_few_bytes_that_claim_much(frame):
    with pytest.raises(PeerError, match="malformed"):
        decode(frame, Hello)


class Note(Message, frozen=True):
    text: str


def talk(party, peer, script, name):
    """`script` has "s" where the party sends and "r" where it receives."""
    heard = []
    with party.phase(name):
        for turn, move in enumerate(script):
            if move == "s":
                yield from party.send(peer, Note(f"{name}{turn}"))
            else:
                heard.append((yield from party.receive(peer, Note)).text)
    return heard


async def test_branches_in_lock_step_share_their_flights():
    scripts = {"a": "srsr", "b": "rrs", "c": "", "d": "ssrs"}
    mirror = str.maketrans("sr", "rs")
    run = await simulate(
        {
            "x": lambda p: p.together("y", [talk(p, "y", s, n) for n, s in scripts.items()]),
            "y": lambda p: p.together(
                "x", [talk(p, "x", s.translate(mirror), n) for n, s in scripts.items()]
            ),
        }
    )
    assert run.results["x"] == [["a1", "a3"], ["b0", "b1"], [], ["d2"]]
    assert run.results["y"] == [["a0", "a2"], ["b2"], [], ["d0", "d1", "d3"]]
    assert run.costs.total().flights_sent == 4
    assert run.costs.total("x", "b").bytes_received == 2 * (4 + len(encode(Note("b0"))))


async def test_a_peer_that_ends_early_is_a_link_error():
    with pytest.raises(LinkError):
        await simulate({"x": lambda p: talk(p, "y", "rr", "a"), "y": lambda p: talk(p, "x", "s", "a")})
