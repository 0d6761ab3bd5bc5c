import io
import zipfile

import msgspec
import numpy as np
import pytest
from PIL import Image, ImageFilter
from skimage import data as samples
from sklearn.datasets import load_sample_images

import deadpan
from deadpan import NoFaceError
from deadpan.recognition.faces.alignment import align_pupils, eye_places
from deadpan.recognition.faces.faces import USUAL_EYES, Faces
from deadpan.recognition.faces.features import Pixels
from deadpan.recognition.faces.geometry import warp

SETTINGS = Faces(Pixels(), (32, 32), True, 256, 1, search="quick")
DRAWN = deadpan.synthetic_faces(10, 3, size=48).inputs


def faceless(side):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (side, side), np.uint8))
    yield from (Image.new("L", (side, side), shade) for shade in (0, 128, 255))
    yield from (noise.filter(ImageFilter.GaussianBlur(radius)) for radius in (0, 1, 3))
    yield Image.linear_gradient("L").resize((side, side))
    names = "brick", "grass", "gravel", "checkerboard", "text", "coffee", "coins", "moon", "rocket"
    for picture in [*(getattr(samples, name)() for name in names), *load_sample_images().images]:
        yield Image.fromarray(picture).resize((side, side))


@pytest.fixture(scope="module")
def drawn():
    return SETTINGS.fitted_to(DRAWN)


def test_a_crop_with_no_face_found_gets_the_usual_eyes(drawn, monkeypatch):
    assert np.allclose(drawn.crops.eyes, (0.25, 0.27, 0.75, 0.27), atol=0.05)
    monkeypatch.setattr("deadpan.recognition.faces.detector.finding.candidates", lambda *_, **__: [])
    assert drawn.aligned(DRAWN[0]).note == USUAL_EYES
    for settings, side in (SETTINGS, 48), (drawn, 200):
        with pytest.raises(NoFaceError):
            settings.aligned(Image.fromarray(DRAWN[0]).resize((side, side)))


def test_photographs_among_the_crops_turn_the_setting_off():
    assert SETTINGS.fitted_to([*DRAWN[:20], *(np.pad(face, 50) for face in DRAWN[20:24])]).crops is None


def test_the_setting_travels_and_is_checked(drawn):
    sent = msgspec.to_builtins(drawn)
    assert msgspec.convert(sent, Faces) == drawn
    sent["crops"]["eyes"] = (0.5, 0.5, 0.5, 0.5)
    with pytest.raises(msgspec.ValidationError, match="apart"):
        msgspec.convert(sent, Faces)


def test_real_crops_are_answered_and_faceless_pictures_are_not(shared_data):
    with zipfile.ZipFile(shared_data / "fer2013.zip") as archive:
        names = [name for name in archive.namelist() if name.endswith(".jpg")][::50]
        pictures = [np.asarray(Image.open(io.BytesIO(archive.read(name)))) for name in names]
    settings = SETTINGS.fitted_to([picture for row, picture in enumerate(pictures) if row % 8])
    notes = [settings.aligned(picture).note for picture in pictures[::8] if settings.crops.resembles(picture)]
    assert len(notes) > 0.85 * len(pictures[::8]) and 5 < notes.count(USUAL_EYES) < 0.3 * len(notes)
    for picture in [*faceless(48), *faceless(64), *list(faceless(200))[::3]]:
        with pytest.raises(NoFaceError):
            settings.aligned(picture)


def shifted_crops(subjects, seed):
    """Return small synthetic crops that are each moved and turned a little, and their true pupils."""
    random, places = np.random.default_rng(seed), eye_places((48, 48))
    faces = deadpan.synthetic_faces(subjects, 2, size=48, seed=seed).inputs
    usual = np.array([[15.0, 18], [32, 18]])
    pupils = usual + random.normal(0, 2, (len(faces), 1, 2)) + random.normal(0, 0.5, (len(faces), 2, 2))
    return [warp(face, places, pair, (48, 48)) for face, pair in zip(faces, pupils, strict=True)], pupils


def test_the_eye_regressor_is_fitted_to_many_small_crops_and_finds_new_eyes(monkeypatch):
    training, _ = shifted_crops(25, seed=0)
    monkeypatch.setattr("deadpan.recognition.faces.faces.MANY_CROPS", len(training))
    assert SETTINGS.fitted_to(training).eye_regressor is None  # the detector has too few finds to teach it
    monkeypatch.setattr("deadpan.recognition.faces.eye_regression.FEWEST_FOUND", 20)
    settings = msgspec.convert(msgspec.to_builtins(SETTINGS.fitted_to(training)), Faces)

    crops, truth = shifted_crops(10, seed=1)
    usual = np.array([settings.crops.pupils(crop) for crop in crops])
    placed = np.array(list(map(settings.eye_regressor.pupils, crops, usual)))
    assert np.linalg.norm(placed - truth, axis=2).mean() < 0.5 * np.linalg.norm(usual - truth, axis=2).mean()

    # Training skips the search that gives the note, and must still see the pixels that a client does.
    row = next(row for row, crop in enumerate(crops) if settings.crops.resembles(crop))
    for with_note in True, False:
        face = settings.aligned(crops[row], with_note=with_note)
        assert (face.pixels == align_pupils(crops[row], settings.size, placed[row])).all()
