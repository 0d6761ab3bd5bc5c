"""Runs the two sides of one subprotocol against each other."""

from functools import cache

from deadpan import Keys, LoopbackNetwork, MemoryNetwork, simulate
from deadpan.protocol import Party, Session
from deadpan.protocol.core import turns
from deadpan.protocol.core.machine import Machine
from deadpan.protocol.crypto.entropy import Seeded


@cache
def keys(bits=512):
    return Keys.generate(bits, Seeded(bits) if bits < 2048 else None)


def key_bits(transport):
    return 2048 if transport == "tcp" else 512


async def play(part, client, server, transport="memory", *, seed=0, sinks=(), substitutes=None):
    """Each side's result. `client` and `server` take the part, and give its steps."""
    bits = key_bits(transport)

    def role(steps):
        def run(party):
            own = keys(bits) if party.name == "client" else None
            session = Session(party, keys=own, key_bits=bits, substitutes=substitutes)
            made = session.part(part)
            yield from session.setup()
            return (yield from steps(made))

        return run

    over = (
        {"network": LoopbackNetwork()}
        if transport == "tcp"
        else {"network": MemoryNetwork(inline=True), "seed": seed}
    )
    run = await simulate({"client": role(client), "server": role(server)}, sinks=sinks, **over)
    return run.results["client"], run.results["server"]


def decrypted(ciphertexts, transport="memory"):
    """By phe, as signed numbers."""
    private = keys(key_bits(transport)).paillier.private
    n, plaintexts = private.public_key.n, [private.raw_decrypt(int(c)) for c in ciphertexts.residues]
    return [m - n if m > n // 2 else m for m in plaintexts]


def alone(steps):
    """The result of steps that send nothing."""
    try:
        next(steps)
    except StopIteration as done:
        return done.value
    raise AssertionError("they sent something")


def exchange(machines, tamper=lambda number, frame: frame):
    """Two machines, with no transport between them. Gives their results and every frame."""
    frames = []

    def tap(sender, frame):
        frames.append((sender, frame))
        return tamper(len(frames) - 1, frame.data)

    return turns.play(machines, tap), frames


def machines(roles):
    parties = {name: Party(name, Seeded(name)) for name in roles}
    return {name: Machine(parties[name], role(parties[name])) for name, role in roles.items()}
