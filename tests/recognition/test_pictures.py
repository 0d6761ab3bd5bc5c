import csv
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from skimage import data as samples

import deadpan
from deadpan import NoFaceError, UsageError
from deadpan.recognition.data.frames import frames as read_frames
from deadpan.recognition.data.images import read_image
from deadpan.recognition.faces.alignment import align
from deadpan.recognition.faces.detector import cascades, finding, largest_face
from deadpan.recognition.faces.faces import Faces
from deadpan.recognition.faces.features import Pixels
from deadpan.recognition.faces.look_ahead import look_ahead
from deadpan.recognition.training.examples import prepare
from deadpan.recognition.training.plots import plot_answers

FACES = deadpan.synthetic_faces(8, 2)
FACE = FACES.inputs[0]
BLANK = np.full((150, 150), 128, np.uint8)


@pytest.fixture(scope="module")
def model():
    return deadpan.train(FACES, window=4)


def aligned(picture, side):
    return Faces(Pixels(), (side, side), True, 256, 1).aligned(picture).pixels


def pupils_in(picture):
    return largest_face(picture).eyes.pupils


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
    with pytest.raises(NoFaceError, match="no face found"):
        model.predict(picture)


def test_an_aligned_face_is_left_as_it_is():
    assert (aligned(FACE, 150) == FACE).all()


@pytest.mark.parametrize("large", range(1, 16))
def test_the_largest_of_several_faces_is_taken(model, large):
    picture = scene((FACES.inputs[0], 90, (40, 60)), (FACES.inputs[large], 200, (330, 150)))
    box = model.card.encode(picture).box
    assert box.left < 430 < box.right and box.top < 250 < box.bottom


def test_a_second_face_of_about_the_same_size_is_noted(model):
    encoded = model.card.encode(scene((FACES.inputs[0], 150, (40, 60)), (FACES.inputs[1], 200, (330, 150))))
    assert encoded.note == "2 faces; took the largest"


@pytest.mark.parametrize("angle", [0, 12, -30])
def test_a_tilted_photograph_gives_the_same_face(angle):
    photograph = Image.fromarray(samples.astronaut())
    upright = aligned(photograph, 60)
    turned = aligned(photograph.resize((900, 900)).rotate(angle), 60)
    assert np.corrcoef(upright.ravel(), turned.ravel())[0, 1] > 0.9


def test_given_eyes_override_the_detector():
    picture = np.array(scene((FACE[::-1], 150, (100, 50))))
    for eyes in (137, 90, 212, 90), (212, 90, 137, 90):
        assert (align(picture, (150, 150), eyes) == FACE[::-1]).all()
    with pytest.raises(UsageError, match="inside the picture"):
        align(picture, (150, 150), (137, 90, 700, 90))


def test_eyes_in_real_photographs(shared_data):
    for row in list(csv.reader((shared_data / "london-eyes.csv").open()))[1::4]:
        truth = np.array(row[1:], float).reshape(2, 2)
        _, (pupils, _), faces = largest_face(read_image(shared_data / row[0]))
        assert faces == 1
        assert np.linalg.norm(pupils - truth, axis=1).max() < 0.1 * np.linalg.norm(truth[1] - truth[0])


def write_video(path, frames, codec="mpeg4", prepare=lambda stream: None, **container):
    height, width = frames[0].shape
    with av.open(path, "w", **container) as video:
        stream = video.add_stream(codec, rate=10, width=width, height=height, bit_rate=4_000_000)
        prepare(stream)
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "gray")))
        video.mux(stream.encode())


def looks_like(picture, original):
    return picture.shape == original.shape and abs(picture.astype(int) - original).mean() < 4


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


def test_the_faces_of_a_picture_are_nothing_to_plot(model, tmp_path):
    answers = [(query, FACES.labels[0]) for query in model.card.queries(FACE, all_faces=True)]
    with pytest.raises(UsageError, match="a plot needs"):
        plot_answers(model.card, answers, tmp_path / "plot.png")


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


@pytest.mark.parametrize("white", [1023, 4095, 16383, 65535, 2.5])
def test_any_depth_reads_as_its_eight_bit_twin(white):
    twin = FACE.copy()
    twin[0, 0] = 255
    pixels = twin / 255 * white
    assert (read_image(pixels if white < 3 else np.rint(pixels).astype(np.uint16)) == twin).all()
    assert (read_image((FACE // 9).astype(np.uint16) * 257) == FACE // 9).all()


def test_a_white_is_zero_tiff_is_no_negative(tmp_path):
    Image.fromarray((255 - FACE).astype(np.uint16) * 257).save(tmp_path / "a.tiff", tiffinfo={262: 0})
    assert (read_image(tmp_path / "a.tiff") == FACE).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize("exif", [b"Exif\0\0damaged!", b"Exif\0\0II*\0\xff\xff\xff\x7f", b"Exif\0\0II*"])
def test_a_damaged_exif_header_is_passed_over(suffix, exif, tmp_path):
    Image.fromarray(FACE).save(tmp_path / f"a.{suffix}", exif=exif, quality=95)
    assert looks_like(read_image(tmp_path / f"a.{suffix}"), FACE)


def test_a_pictures_bytes_and_open_file_are_read(tmp_path):
    Image.fromarray(FACE).save(tmp_path / "a.png")
    with (tmp_path / "a.png").open("rb") as file:
        assert (read_image(file) == FACE).all() and (
            read_image((tmp_path / "a.png").read_bytes()) == FACE
        ).all()


@pytest.mark.parametrize("light", ["dim", "washed out", "backlit"])
def test_a_face_is_found_in_poor_light(light):
    photograph = read_image(samples.astronaut())
    poor = photograph // 8 + np.uint8(200 if light == "washed out" else 0)
    if light == "backlit":
        poor[:, 330:] = 250
    assert abs(pupils_in(poor) - pupils_in(photograph)).max() < 4
    assert largest_face(samples.brick() // 8) is None


def test_hidden_eyes_are_reported(model):
    photograph = read_image(samples.astronaut()).copy()
    assert model.card.encode(photograph).note == ""
    for x, y in pupils_in(photograph).astype(int):
        photograph[y - 9 : y + 10, x - 15 : x + 16] = 10
    assert "no eye was seen" in model.card.encode(photograph).note


def test_another_opencv_gets_the_command_that_mends_it(monkeypatch):
    monkeypatch.delattr(cascades.cv2, "CascadeClassifier")
    with pytest.raises(deadpan.DeadpanError, match="pip install --force-reinstall"):
        cascades._load("eye")


def test_a_folder_gives_an_answer_for_each_picture(model, tmp_path, monkeypatch):
    for number, picture in enumerate([FACE, BLANK, FACES.inputs[1]]):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
    look_ahead([tmp_path])
    monkeypatch.delattr(finding, "_search")  # so only what was found ahead can serve
    first, blank, last = model.card.queries(tmp_path)
    assert (first.name, first.place) == (str(tmp_path / "0.png"), {}) and "no face" in blank.error
    assert (last.vector == model.card.encode(FACES.inputs[1]).vector).all()


def test_oblong_pixels_are_made_square(tmp_path):
    def widescreen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    write_video(tmp_path / "a.mp4", [np.array(Image.fromarray(FACE).resize((100, 150)))], prepare=widescreen)
    assert looks_like(next(read_frames(tmp_path / "a.mp4")).picture, FACE)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_video_is_turned_and_mirrored_as_a_player_would(turns, mirrored, tmp_path):
    stored = FACE[:120, 40:]
    write_video(
        tmp_path / "a.mp4", [stored], prepare=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored)
    )
    shown = np.rot90(stored, turns)
    assert looks_like(next(read_frames(tmp_path / "a.mp4")).picture, shown[:, ::-1] if mirrored else shown)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "mpeg4"), ("a.mkv", "mpeg4"), ("a.avi", "mpeg4"), ("a.flv", "flv"), ("a.mts", "mpeg2video")],
)
def test_a_video_that_is_cut_short_says_so(name, codec, model, tmp_path):
    path, noise = tmp_path / name, np.random.default_rng(0).integers(256, size=(20, 32, 32), dtype=np.uint8)
    write_video(path, noise, codec, options={"movflags": "faststart"} if name == "a.mp4" else {})
    assert len(list(read_frames(path))) == 20
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 7])
    *windows, last = model.card.queries(path)
    assert windows and "cut short" in last.error


def test_a_videos_title_may_be_latin_1_but_its_codec_must_be_known(model, tmp_path):
    path = tmp_path / "a.avi"
    write_video(path, [FACE], prepare=lambda stream: stream.container.metadata.update(title="cafX"))
    path.write_bytes(path.read_bytes().replace(b"cafX", b"caf\xe9"))
    assert len(list(read_frames(path))) == 1
    path.write_bytes(path.read_bytes().replace(b"FMP4", b"QQQQ"))
    (query,) = model.card.queries(path)
    assert "codec" in query.error
