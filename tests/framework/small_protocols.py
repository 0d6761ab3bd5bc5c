"""Protocols with no cryptography, whose costs can be worked out by hand."""

from pathlib import Path

import msgpack

from deadpan import Recording, testing
from deadpan.protocol import Message


class Blob(Message, frozen=True):
    data: bytes


def rally(hits=1, size=1000, phase="rally"):
    """Alice sends random bytes, and Bob sends them back."""

    def alice(party):
        heard = []
        for number in range(hits):
            with party.phase(phase), party.phase(f"hit-{number}"):
                party.count("serve")
                yield from party.send("bob", Blob(party.entropy.read(size)))
                heard.append(party.opened("echo", (yield from party.receive("bob", Blob, size)).data))
        return heard

    def bob(party):
        for number in range(hits):
            with party.phase(phase), party.phase(f"hit-{number}"):
                yield from party.send("alice", (yield from party.receive("alice", Blob, size)))

    return {"alice": alice, "bob": bob}


def stream(count, size):
    """Alice sends numbered blobs, and Bob returns the numbers."""

    def alice(party):
        for number in range(count):
            yield from party.send("bob", Blob(bytes([number]) * size))

    def bob(party):
        numbers = []
        for _ in range(count):
            numbers.append((yield from party.receive("alice", Blob, size)).data[0])
        return numbers

    return {"alice": alice, "bob": bob}


def record(path, roles, view=None, **options):
    with Recording(path, view) as recording:
        return testing.run(roles, sinks=[recording], **options)


def records(path):
    """As another tool would read the file."""
    with Path(path).open("rb") as file:
        return list(msgpack.Unpacker(file))


def rewrite(path, edit):
    """`edit` changes records in place, and must keep their sizes."""
    everything = records(path)
    edit(everything)
    Path(path).write_bytes(b"".join(map(msgpack.packb, everything)))


class Number(Message, frozen=True):
    value: int


def star(sites):
    """Each site sends its number to the hub, which tells them all the sum."""

    def hub(party):
        total = sum(message.value for message in (yield from party.gather(party.peers, Number)).values())
        yield from party.broadcast(party.peers, Number(total))
        return total

    def site(party):
        yield from party.send("hub", Number(int(party.name.removeprefix("site-"))))
        return (yield from party.receive("hub", Number)).value

    return {"hub": hub, **{f"site-{i}": site for i in range(sites)}}


def ring(size):
    """A count goes once round the ring, and each party returns what it heard."""

    def role(party):
        i = int(party.name)
        after, before = str((i + 1) % size), str((i - 1) % size)
        if i == 0:
            yield from party.send(after, Number(1))
        heard = (yield from party.receive(before, Number)).value
        if i > 0:
            yield from party.send(after, Number(heard + 1))
        return heard

    return dict.fromkeys(map(str, range(size)), role)
