import csv
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image
from skimage import data as samples

import deadpan
from deadpan import UsageError
from deadpan.recognition.data.images import read_image
from deadpan.recognition.faces.alignment import align
from deadpan.recognition.faces.detector import find_eyes
from deadpan.recognition.training.examples import prepare
from deadpan.recognition.training.plots import plot_answers

FACES = deadpan.synthetic_faces(8, 2)
FACE = FACES.inputs[0]
BLANK = np.full((150, 150), 128, np.uint8)


@pytest.fixture(scope="module")
def model():
    return deadpan.train(FACES, window=4)


def scene(*placed):
    picture = Image.new("L", (640, 480), 110)
    for face, side, corner in placed:
        picture.paste(Image.fromarray(face).resize((side, side)), corner)
    return picture


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.pgm", Image.fromarray(FACE)),
        ("visage é 顔.bmp", Image.fromarray(FACE).convert("RGB")),
        ("alpha.png", Image.fromarray(FACE).convert("RGBA")),
        ("grey-alpha.png", Image.fromarray(FACE).convert("LA")),
        ("palette.gif", Image.fromarray(FACE).convert("P")),
        ("print.tiff", Image.fromarray(FACE).convert("CMYK")),
        ("deep.png", Image.fromarray(FACE.astype(np.uint16) * 257)),
        ("deep.tiff", Image.fromarray(FACE.astype(np.uint16) * 257)),
        ("float.tiff", Image.fromarray(FACE.astype(np.float32) / 255)),
    ],
)
def test_every_mode_reads_as_its_eight_bit_twin(name, image, tmp_path):
    image.save(tmp_path / name)
    assert (read_image(tmp_path / name) == FACE).all()
    assert (read_image((tmp_path / name).rename(tmp_path / "misnamed.jpg")) == FACE).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp", "heic"])
def test_a_phone_photograph_is_turned_upright(suffix, tmp_path):
    pytest.importorskip("pillow_heif").register_heif_opener()
    exif = Image.Exif()
    exif[0x0112] = 6
    lossy = {} if suffix == "tiff" else {"quality": 95}
    Image.fromarray(np.rot90(FACE[:120])).save(tmp_path / f"a.{suffix}", exif=exif.tobytes(), **lossy)
    assert abs(read_image(tmp_path / f"a.{suffix}").astype(int) - FACE[:120]).mean() < 3


@pytest.mark.parametrize(
    "pixels", [FACE.astype(np.int64), FACE / 255, FACE * 1.0, np.dstack([FACE] * 3), FACE.tolist()]
)
def test_arrays_of_any_type_read_alike(pixels):
    assert (read_image(pixels) == FACE).all()


def test_bad_files_are_named(tmp_path):
    Image.fromarray(FACE).save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:2000])
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "huge.pgm").write_bytes(b"P5 12000 12000 255\n")
    for name, cause in (
        ("cut.png", "truncated"),
        ("empty.jpg", "not an image"),
        ("gone", "No such"),
        ("huge.pgm", "limit"),
    ):
        with pytest.raises(UsageError, match=f"{name}.*{cause}"):
            read_image(tmp_path / name)


@pytest.mark.parametrize(
    "picture", [BLANK, samples.brick(), np.random.default_rng(0).integers(256, size=(48, 48))]
)
def test_no_face_is_an_error(picture, model):
    with pytest.raises(UsageError, match="no face found"):
        model.predict(picture)


def test_an_aligned_face_is_left_as_it_is():
    assert (align(FACE, (150, 150))[0] == FACE).all()


def test_the_largest_of_several_faces_is_taken(model):
    encoded = model.card.encode(scene((FACES.inputs[0], 90, (40, 60)), (FACES.inputs[1], 200, (330, 150))))
    assert encoded.note == "2 faces; took the largest"
    assert model.card.decode(model.plan.evaluate(encoded.vector)) == FACES.labels[1]


@pytest.mark.parametrize("angle", [0, 12, -30])
def test_a_tilted_photograph_gives_the_same_face(angle):
    photograph = Image.fromarray(samples.astronaut())
    upright = align(read_image(photograph), (60, 60))[0]
    turned = align(read_image(photograph.resize((900, 900)).rotate(angle)), (60, 60))[0]
    assert np.corrcoef(upright.ravel(), turned.ravel())[0, 1] > 0.9


def test_given_eyes_override_the_detector():
    picture = np.array(scene((FACE[::-1], 150, (100, 50))))
    for eyes in (137, 90, 212, 90), (212, 90, 137, 90):
        assert (align(picture, (150, 150), eyes)[0] == FACE[::-1]).all()
    with pytest.raises(UsageError, match="inside the picture"):
        align(picture, (150, 150), (137, 90, 700, 90))


def test_eyes_in_real_photographs(shared_data):
    for row in list(csv.reader((shared_data / "london-eyes.csv").open()))[1::4]:
        truth = np.array(row[1:], float).reshape(2, 2)
        pupils, faces, _ = find_eyes(read_image(shared_data / row[0]))
        assert faces == 1
        assert np.linalg.norm(pupils - truth, axis=1).max() < 0.1 * np.linalg.norm(truth[1] - truth[0])


def write_video(path, frames):
    with av.open(path, "w") as video:
        stream = video.add_stream("mpeg4", rate=10, width=150, height=150, bit_rate=4_000_000)
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        video.mux(stream.encode())


@pytest.mark.parametrize("name", ["clip.mp4", "frames"])
def test_each_window_is_a_query(name, model, tmp_path):
    frames, path = [FACE] * 3 + [BLANK] * 5 + [FACES.inputs[1]] * 3, tmp_path / name
    if name == "frames":
        path.mkdir()
        (path / "notes.txt").write_text("not a frame")
        for number, frame in enumerate(frames):
            Image.fromarray(frame).save(path / f"{number}.png")
    else:
        write_video(path, frames)
    first, blank, last = queries = list(model.card.queries(path, 4 if name == "frames" else None))
    assert [query.place["frames"] for query in queries] == [[0, 3], [4, 7], [8, 10]]
    assert last.place.get("time") == (None if name == "frames" else 0.8)
    assert "left out 1 of 4" in first.note and "no face" in blank.error and blank.vector is None
    labels = [model.card.decode(model.plan.evaluate(query.vector)) for query in (first, last)]
    assert labels == list(FACES.labels[:2])
    assert len(list(model.card.queries(path, window=11))) == 1
    plot_answers(
        model.card, list(zip(queries, [labels[0], None, labels[1]], strict=True)), tmp_path / "plot.png"
    )
    assert np.array(Image.open(tmp_path / "plot.png")).std() > 0


def test_a_damaged_video_is_one_failed_query(model, tmp_path):
    (tmp_path / "clip.mp4").write_bytes(b"not a video")
    (query,) = model.card.queries(tmp_path / "clip.mp4")
    assert "clip.mp4" in query.error


def test_videos_train_a_window_at_a_time(tmp_path):
    for face, label in zip(FACES.inputs[:2], FACES.labels, strict=False):
        (tmp_path / label).mkdir()
        write_video(tmp_path / label / "clip.mp4", [face] * 6)
    model = deadpan.train(tmp_path, window=2, k=1, reduce="none")
    assert len(prepare(tmp_path, window=2).vectors) == 6
    assert model.predict(FACE) == FACES.labels[0]


def test_a_client_imports_no_heavy_library(model, tmp_path):
    model.save(tmp_path / "model")
    Image.fromarray(FACE).save(tmp_path / "face.png")
    script = "import sys, deadpan; print(deadpan.Model.load('model').predict('face.png'), *sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert words[0] == FACES.labels[0]
    assert not {"scipy", "sklearn", "skimage", "matplotlib", "av"} & set(words)
