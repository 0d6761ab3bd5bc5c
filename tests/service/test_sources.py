"""Uploads, group photographs and streams of frames, through the client and the command."""

import asyncio
import io
import json
import os
import signal
import subprocess
import threading
from contextlib import closing

import av
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from service_tools import DEADPAN, running

import deadpan
from deadpan import NoFaceError, UsageError
from deadpan.cli import main
from deadpan.recognition.faces.detector import Tracker, finding

FACES = deadpan.synthetic_faces(6, 2)
HAPPY, SURPRISED = FACES.inputs[:2]


@pytest.fixture(scope="module")
def model():
    return deadpan.train(FACES, size=48, window=3)


@pytest.fixture(scope="module")
def client(model):
    with deadpan.local(model) as client:
        yield client


def scene(*placed):
    picture = Image.new("L", (480, 272), 110)
    for face, side, corner in placed:
        picture.paste(Image.fromarray(face).resize((side, side)), corner)
    return np.asarray(picture)


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png")
    return file.getvalue()


def video(frames, container):
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        stream = output.add_stream("mpeg4", rate=25, width=480, height=272, bit_rate=2_000_000)
        for frame in frames:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        output.mux(stream.encode())
    return file.getvalue()


def pipe(contents):
    reading, writing = os.pipe()

    def write():
        with os.fdopen(writing, "wb") as file:
            file.write(contents)

    threading.Thread(target=write).start()
    return os.fdopen(reading, "rb")


GROUP = scene((HAPPY, 110, (20, 40)), (SURPRISED, 150, (280, 60)))
FILM = [scene((HAPPY if n < 6 else SURPRISED, 120, (100 + 6 * n, 70))) for n in range(12)]


def test_every_face_has_its_label_and_box(client):
    larger, smaller = client.classify_faces(png(GROUP))
    assert (larger.label, smaller.label) == ("surprise", "happiness")
    assert np.allclose([larger.box.middle, smaller.box.middle], [(355, 125), (75, 88)], atol=20)
    assert json.loads(larger.json())["box"] == list(client.classify(GROUP).box)
    with pytest.raises(NoFaceError):
        client.classify_faces(scene())


def test_the_stated_channel_order_is_used(client, model):
    # Read in the wrong order, this picture is a negative, in which there is no face.
    rgb = np.dstack([FILM[0], 128 - FILM[0] // 7, 255 - FILM[0]])
    bgr = np.ascontiguousarray(rgb[..., ::-1])
    assert client.classify(bgr, channels="bgr").box == client.classify(rgb).box
    assert client.classify_many([bgr], channels="bgr")[0].label == "happiness"
    assert isinstance(client.classify_many([bgr])[0].exception, NoFaceError)
    with pytest.raises(UsageError, match="channels"):
        client.classify(bgr, channels="gbr")


def test_a_bad_upload_is_named_and_the_client_goes_on(client):
    closed = io.BytesIO(png(HAPPY))
    closed.close()
    bad = [
        (png(HAPPY)[:2000], "truncated"),
        (closed, "closed"),
        (io.StringIO("text"), "open as text"),
        (video(FILM[:1], "mp4"), "is a video"),
    ]
    for source, reason in bad:
        with pytest.raises(UsageError, match=reason):
            client.classify(source)
    with pipe(png(HAPPY)) as upload:
        assert client.classify(upload).label == "happiness"


def test_a_tracked_stream_is_smoothed_and_ends_with_its_face(client):
    results = list(client.track(iter([*FILM, scene(), FILM[0]]), window=5))
    assert [result.label for result in results[:7]] == ["happiness"] * 7  # one surprised frame is outvoted
    assert (results[11].label, results[11].frames) == ("surprise", (7, 11))
    assert results[11].box.left - results[0].box.left == pytest.approx(66, abs=10)
    assert isinstance(results[12].exception, NoFaceError) and "left out 1 of 5" in results[13].note


def test_the_tracker_finds_the_same_pupils_in_fewer_places(monkeypatch):
    expected = [finding.largest_face(frame, quick=True).eyes.pupils for frame in FILM[:4]]
    tracker, search, wholes = Tracker(quick=True), finding._search, []
    monkeypatch.setattr(finding, "_search", lambda *given: wholes.append(given[2] is None) or search(*given))
    assert np.allclose([tracker.find(frame).eyes.pupils for frame in FILM[:4]], expected, atol=1)
    assert wholes == [True, False, False, False]


@pytest.mark.parametrize("container", ["mp4", "matroska", "avi", "mpegts"])
def test_an_uploaded_video_gives_its_windows(client, container):
    answers = client.classify_files([video(FILM[4:8], container)], window=2)
    assert [(result.frames, result.label) for _, result in answers] == [
        ((0, 1), "happiness"),
        ((2, 3), "surprise"),
    ]


def test_a_piped_video_is_tracked_and_a_cut_one_is_named(client):
    whole = video(FILM, "matroska")
    with pipe(whole) as upload:
        assert [result.frames for result in client.track(upload, window=5, step=5)] == [
            (0, 4),
            (5, 9),
            (10, 11),
        ]
    results = []
    with pytest.raises(UsageError, match="cut short"):
        results.extend(client.track(whole[: len(whole) // 2], step=100))
    assert [result.label for result in results] == ["happiness"]


@pytest.mark.parametrize("container", ["matroska", "mpegts"])
def test_a_live_video_is_answered_before_it_ends_and_like_a_file(client, container):
    whole = video(FILM * 15, container)
    reading, writing = os.pipe()
    answered, in_time = threading.Event(), []

    def write():
        with os.fdopen(writing, "wb") as file:
            file.write(whole[:-1000])
            file.flush()
            in_time.append(answered.wait(20))

    writer = threading.Thread(target=write)
    writer.start()
    with os.fdopen(reading, "rb") as live, closing(client.classify_files([live])) as answers:
        query, result = next(answers)
        answered.set()
        live.read()
    writer.join()
    from_file, _ = next(client.classify_files([video(FILM[:3], container)]))
    assert (in_time, result.label, query.place) == ([True], "happiness", from_file.place)


@pytest.mark.examples
async def test_ctrl_c_ends_the_command_cleanly_while_it_waits_for_more_of_a_live_video(model, tmp_path):
    model.save(tmp_path / "model")
    command = [*DEADPAN, "classify", "-", "--model", tmp_path / "model", "--window=25"]
    async with running(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(video(FILM * 4, "matroska"))
        assert b"frames 0-24" in await asyncio.wait_for(process.stdout.readline(), 30)
        await asyncio.sleep(2)  # for it to use up the frames that it has
        process.send_signal(signal.SIGINT)
        assert await asyncio.wait_for(process.wait(), 20) == 130


def test_a_live_video_that_breaks_off_ends_with_a_failed_input(client):
    whole = video(FILM, "matroska")
    with pipe(whole[: len(whole) // 2]) as cut:
        *windows, (_, last) = client.classify_files([cut])
    assert windows[0][1].label == "happiness" and "cut short" in last.error


def test_the_command_reads_standard_input(model, tmp_path):
    model.save(tmp_path / "model")
    command = ["classify", "-", "--model", str(tmp_path / "model"), "--json"]
    faces = CliRunner().invoke(main, [*command, "--all-faces"], input=png(GROUP)).stdout.splitlines()
    assert [(line["face"], line["label"]) for line in map(json.loads, faces)] == [
        (1, "surprise"),
        (2, "happiness"),
    ]
    windows = CliRunner().invoke(main, command, input=video(FILM[:6], "mp4")).stdout.splitlines()
    assert [json.loads(line)["frames"] for line in windows] == [[0, 2], [3, 5]]
