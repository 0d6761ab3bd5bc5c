import click

from ..text import table
from .output import say

SUITES = ("paillier", "hybrid", "ot")


@click.command()
def demo() -> None:
    """Train on synthetic faces, and classify a new one privately under each suite."""
    import asyncio

    from ..parties.costs import Costs
    from ..parties.local import local
    from ..protocol.core.keys import DEFAULT_KEY_BITS
    from ..recognition.data.synthetic import synthetic_faces
    from ..recognition.training.training import train

    faces, stranger = synthetic_faces(24, 3), synthetic_faces(1, ["surprise"], seed=1).inputs[0]
    model = train(faces, features="pixels", reduce="flda", k=1, size="90x90", align="none")
    classes = ", ".join(model.card.classes)
    say(f"Trained FLDA and nearest neighbour on {len(faces)} synthetic faces: {classes}.")
    say(f"The client has a new synthetic face, drawn as surprise. Keys have {DEFAULT_KEY_BITS} bits.")

    async def query(suite: str) -> list[str]:
        costs = Costs()
        async with local(model, suite=suite, sinks=[costs]) as client:
            result = await client.classify(stranger)
        click.echo(f"\n{suite}\n{costs.table()}")
        size = result.bytes_sent + result.bytes_received
        return [
            suite,
            str(result.label),
            str(model.predict(stranger)),
            f"{result.seconds:.2f}",
            f"{size:,}",
            str(result.rounds),
        ]

    rows = [asyncio.run(query(suite)) for suite in SUITES]
    click.echo("\n" + table(["suite", "private", "plaintext", "seconds", "bytes", "flights"], rows, names=3))
    say("Each figure is a connection's first query, with key generation and set-up.")
