import asyncio
import csv
import json
import os
import re
import shutil
import stat
import tracemalloc

import numpy as np
import pytest
from small_protocols import Blob, rally, record

import deadpan
from deadpan import Recording, Sent, Worked, testing
from deadpan.audit.timeline import Timeline
from deadpan.parties.events import Started
from deadpan.protocol.core.messages import encode

HOSTILE = "<img src=x onerror=alert(1)>\x1b[31m&amp;"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A query whose class and file names hold HTML and terminal escapes."""
    folder = tmp_path_factory.mktemp("inspect")
    vectors = np.arange(24).reshape(4, 6)
    model = deadpan.train((vectors, [HOSTILE, "calm"] * 2), k=1, reduce="none")
    paths = {None: folder / (HOSTILE if os.name == "posix" else "wire"), "client": folder / "view"}

    async def ask():
        with Recording(paths[None]) as wire, Recording(paths["client"], "client") as view:
            network = deadpan.SimulatedNetwork("wan")
            async with deadpan.local(model, key_bits=512, network=network, sinks=[wire, view]) as client:
                return await client.classify(vectors[0])

    return paths, asyncio.run(ask())


def test_json_and_csv_agree_with_the_run(recorded, command):
    paths, result = recorded
    for view, path in paths.items():
        summary = json.loads(command("inspect", path, "--json").stdout)
        assert (summary["bytes"], summary["flights"]) == (
            result.bytes_sent + result.bytes_received,
            result.rounds,
        )
        assert (summary["view"], summary["secret"], summary["suite"]) == (view, bool(view), "paillier")
        assert bool(summary["opened"]) == bool(view)
        rows = csv.DictReader(command("inspect", path, "--csv").stdout.splitlines())
        assert sum(int(row["bytes_sent"]) for row in rows) == summary["bytes"]


def test_the_terminal_gets_text_and_a_word_on_secrecy(recorded, command, tmp_path, toy_plan):
    paths, _ = recorded
    wire, view = (command("inspect", path).stdout for path in paths.values())
    assert "safe to share" in wire and "argmin/comparison" in wire
    assert "SECRET" in view and "dgk-zero-test" in view
    replayed = command("replay", paths["client"]).stdout
    assert "\x1b" not in wire + replayed and "\\x1b[31m" in replayed
    record(tmp_path / "seeded", testing.classification(toy_plan, []))
    assert "guesses the seed" in command("inspect", tmp_path / "seeded").stdout


def test_a_truncated_file_is_summarised_with_a_warning(command, tmp_path):
    record(path := tmp_path / "cut", rally(4))
    path.write_bytes(path.read_bytes()[:-1500])
    result = command("inspect", path, "--json")
    assert "cut short at byte" in result.stderr and 0 < json.loads(result.stdout)["messages"] < 8


def test_mistakes_get_one_line_and_lose_nothing(command, tmp_path):
    record(path := tmp_path / "run", rally())
    before = path.read_bytes()
    for words in [tmp_path / "absent"], [tmp_path], [path, "--html", path], [path, "--html", path / "page"]:
        result = command("inspect", *words)
        assert result.exit_code == 2 and len(result.stderr.splitlines()) == 1
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_the_page_of_a_view_is_as_private_as_the_view(recorded, tmp_path):
    deadpan.inspect(recorded[0]["client"], html=tmp_path / "page.html")
    assert stat.S_IMODE((tmp_path / "page.html").stat().st_mode) == 0o600


def test_the_timeline_keeps_its_shape_as_it_widens():
    timeline = Timeline()
    timeline.add("alice", "first", 0, 1)
    timeline.add("alice", "second", 3, 1)
    spans = {
        name: [bars[0][0] * timeline.step, sum(width for _, width, _ in bars) * timeline.step]
        for name, bars in timeline.bars("alice").items()
    }
    assert spans == {"first": pytest.approx([0, 1], abs=0.01), "second": pytest.approx([3, 1], abs=0.01)}


def write_many(path, count, size, name):
    frame = encode(Blob(bytes(size)))
    with Recording(path) as recording:
        recording(Started("alice", "", 0, 0, False))
        for i in range(count):
            recording(Worked("alice", name(i), i, 0.5, {}))
            recording(Sent("alice", name(i), i + 0.5, "bob", "Blob", frame))


def test_messages_are_drawn_in_order_of_time(tmp_path):
    with Recording(tmp_path / "run") as recording:
        for party, time in ("ahead", 9.0), ("behind", 1.0):
            recording(Started(party, "", 0, 0, False))
            recording(Sent(party, f"from-{party}", time, "bob", "Blob", encode(Blob(b""))))
    deadpan.inspect(tmp_path / "run", html=tmp_path / "page.html")
    titles = re.findall('class="title">(.*?)<', (tmp_path / "page.html").read_text("utf-8"))
    assert titles == ["from-behind", "from-ahead"]


def test_the_page_stays_small_however_many_messages_there_are(tmp_path):
    write_many(tmp_path / "many", 12_000, 30, lambda i: '"' * 99 + f"{i % 900}/" + "&" * 99)
    summary = deadpan.inspect(tmp_path / "many", html=tmp_path / "page.html")
    assert summary.counts.total() == 12_000
    assert (tmp_path / "page.html").stat().st_size < 5e6
    assert "later messages are not drawn" in (tmp_path / "page.html").read_text("utf-8")


def test_memory_does_not_grow_with_the_file(tmp_path):
    write_many(tmp_path / "large", 200, 250_000, lambda _: "stream")
    tracemalloc.start()
    deadpan.inspect(tmp_path / "large", html=tmp_path / "page.html")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "large").stat().st_size / 5


def test_names_past_the_limit_are_refused(tmp_path):
    write_many(tmp_path / "names", 1100, 1, lambda i: f"user{i}")
    with pytest.raises(deadpan.UsageError, match="past the limit"):
        deadpan.inspect(tmp_path / "names")


def test_the_page_in_a_browser(recorded, command, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    paths, result = recorded
    command("inspect", paths[None], "--html", html := tmp_path / "page.html")
    with playwright.sync_playwright() as driver:
        page, requests, complaints = driver.chromium.launch(executable_path=chromium).new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(html.as_uri())

        assert page.locator("h1").inner_text() == paths[None].name.replace("\x1b", "\\x1b")
        assert page.locator("#costs .total td").last.inner_text() == str(result.rounds)
        assert page.locator("#timeline svg").count() == 2
        assert page.locator("#timeline path").last.bounding_box()["width"] > 0

        welcome = page.locator(".message", has_text="Welcome")
        card = welcome.locator("dt:text-is('card') + dd")
        assert not welcome.is_visible()
        page.locator(".title", has_text="handshake").first.click()
        assert welcome.is_visible() and not card.is_visible()
        assert welcome.locator(".arrow.left").bounding_box()["width"] > 100
        welcome.locator("summary").click()
        assert card.is_visible() and "<img src=x onerror=alert(1)>\\x1b[31m&amp;" in card.inner_text()
        assert (page.locator("img, script").count(), requests, complaints) == (0, [html.as_uri()], [])
