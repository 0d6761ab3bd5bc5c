import signal
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
from service_tools import PLAN

import deadpan
from deadpan.protocol.garbled.ot_extension import OtExtension
from deadpan.protocol.suite import SUITES
from deadpan.transport import tcp


@pytest.fixture
async def service():
    async with deadpan.serve(PLAN, suites=["ot", "hybrid", "paillier"]) as service:
        yield service


@pytest.fixture
def slow():
    """A suite whose server waits after the first frame of a query until it is released."""

    class Slow(OtExtension):
        begun, release = threading.Event(), threading.Event()

        def receive(self, *arguments):
            if self.serving and "setup" not in self.party.path:
                self.begun.set()
                self.release.wait(60)
            return super().receive(*arguments)

    suite = replace(SUITES["ot"], name="slow", substitutes={OtExtension: Slow})
    yield SimpleNamespace(suite=suite, begun=Slow.begun, release=Slow.release)
    Slow.release.set()


@pytest.fixture
def quick_heartbeat(monkeypatch):
    monkeypatch.setattr(tcp, "HEARTBEAT_SECONDS", 0.05)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A small model's file, its training faces' listing, and one picture with its label."""
    folder, faces = tmp_path_factory.mktemp("service"), deadpan.synthetic_faces(4, size=32)
    model = deadpan.train(faces, features="pixels", reduce="flda", k=1, size=(16, 16), align="none")
    model.save(folder / "faces.model")
    listing = deadpan.write_faces(faces, folder / "faces")
    picture = min(listing.parent.glob("surprise/*.png"))
    return SimpleNamespace(
        model=model,
        path=folder / "faces.model",
        listing=listing,
        picture=picture,
        label=model.predict(picture),
    )


@pytest.fixture(autouse=True, scope="session")
def children_get_sigint():
    # A shell's background job ignores SIGINT, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
