"""`deadpan demo`: the whole path, from training to a private answer, with no files."""

import click

from ..text import table
from .output import say

SHOWN = ("paillier", "hybrid", "ot", "lattice")
"""The paper's system comes first, and then each step from it to the fastest."""


@click.command()
def demo() -> None:
    """Train on synthetic faces, and classify a new one privately under four suites."""
    from ..parties.costs import Costs
    from ..parties.local import local
    from ..parties.training import train
    from ..protocol.core.keys import DEFAULT_KEY_BITS
    from ..recognition.data.synthetic import synthetic_faces

    faces = synthetic_faces(24, 3)
    stranger = synthetic_faces(1, ["surprise"], seed=1).inputs[0]
    model = train(faces, features="pixels", reduce="flda", k=1, size="90x90", align="none")
    classes = ", ".join(model.card.classes)
    say(f"Trained FLDA and nearest neighbour on {len(faces)} synthetic faces: {classes}.")
    say(f"The client has a new synthetic face, drawn as surprise. Keys have {DEFAULT_KEY_BITS} bits.")
    click.echo()

    rows = []
    costs = {suite: Costs() for suite in SHOWN}
    for suite in SHOWN:
        with local(model, suite=suite, sinks=[costs[suite]]) as client:
            result = client.classify(stranger)
        say(f"Under {suite} the answer is {result.label}, and the server saw neither it nor the face.")
        size = result.bytes_sent + result.bytes_received
        figures = f"{result.seconds:.2f}", f"{size:,}", result.rounds
        rows.append([suite, result.label, model.predict(stranger), *figures])

    for suite in SHOWN:
        click.echo(f"\n{suite}\n{costs[suite].table()}")
    click.echo("\n" + table(["suite", "private", "plaintext", "seconds", "bytes", "flights"], rows, names=3))
    say("Each figure is a connection's first query, with key generation and set-up.")
