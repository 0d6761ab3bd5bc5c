import json

import numpy as np
import pytest
from click.testing import CliRunner
from data_files import make, read
from PIL import Image

import deadpan
from deadpan import UsageError, read_dataset
from deadpan.cli import main
from deadpan.recognition.data.tables import read_table

TABLE = "width,depth,label\n1.5,-2.25,a\n1200.5,4,b\n"


def summary(dataset):
    subjects = [None] * len(dataset) if dataset.subjects is None else dataset.subjects
    return [(path.name, *rest) for path, *rest in zip(dataset.inputs, dataset.labels, subjects, strict=True)]


@pytest.mark.parametrize("wrapper", ["", "archive/", "archive/train/"])
def test_class_folders_pass_over_stray_files(wrapper, tmp_path):
    make(tmp_path, "README.md", ".DS_Store", "__MACOSX/sad/._1.png")
    make(tmp_path / wrapper, "sad/1.PNG", "sad/Thumbs.db", "sad/._1.PNG", "glad/more/2.jpg", "docs/README")
    assert summary(read_dataset(tmp_path)) == [("2.jpg", "glad", None), ("1.PNG", "sad", None)]


@pytest.mark.parametrize("start", ["", "cohn-kanade-images"])
def test_cohn_kanade_gives_each_labelled_apex(start, tmp_path):
    frames = [f"S005/001/S005_001_{n:08}.png" for n in (1, 2, 11)] + ["S010/002/S010_002_00000001.png"]
    make(tmp_path / "cohn-kanade-images", *frames)
    with pytest.raises(UsageError, match="Emotion"):
        read_dataset(tmp_path / start)
    make(tmp_path, label := "Emotion/S005/001/S005_001_00000011_emotion.txt")
    (tmp_path / label).write_text("   3.0000000e+00\n")
    assert summary(read_dataset(tmp_path / start)) == [("S005_001_00000011.png", "disgust", "S005")]


def test_cohn_kanade_in_class_folders_keeps_its_subjects(tmp_path):
    make(tmp_path, "fear/S005_001_00000011.png", "happy/S010_002_00000009.png")
    assert read_dataset(tmp_path).subjects.tolist() == ["S005", "S010"]


def test_jaffe(tmp_path):
    make(tmp_path, "KA.AN1.39.tiff", "YM.SU3.60.tiff", "README")
    assert summary(read_dataset(tmp_path)) == [("KA.AN1.39.tiff", "AN", "KA"), ("YM.SU3.60.tiff", "SU", "YM")]


def test_fer2013(tmp_path):
    dataset = read(tmp_path, "emotion,pixels,Usage\n0,1 2 3 4,Training\n6,5 6 7 255,PublicTest\n")
    assert dataset.labels.tolist() == ["anger", "neutral"]
    assert dataset.inputs[1].tolist() == [[5, 6], [7, 255]]


def test_a_listing_with_eyes_and_targets(tmp_path):
    text = "Path,Label,Subject,left_x,left_y,right_x,right_y,Valence\n"
    text += "x\\a.png,Sad,p,1,2,9,2,0.5\nb.png,sad ,P,,,,,-1\n"
    dataset = read(tmp_path, text)
    assert dataset.inputs[0] == tmp_path / "x" / "a.png"
    assert summary(dataset) == [("a.png", "Sad", "p"), ("b.png", "Sad", "p")]
    assert dataset.eyes[0].tolist() == [1, 2, 9, 2] and np.isnan(dataset.eyes[1]).all()
    assert read(tmp_path, text, regression=True).targets["valence"].tolist() == [0.5, -1]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TABLE, "utf-8-sig"),
        (TABLE.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        (TABLE.replace(",", ";").replace(".", ",").replace("1200", "1.200"), "utf-8"),
        ("Sizes, 2024,\n,,\n" + TABLE.replace("a\n", "a\n\n,,\n"), "utf-8"),
        (TABLE.replace("1200.5", '"1,200.5"').replace("label", " LABEL "), "utf-8"),
        (",width,depth,label\n0,1.5,-2.25,a\n1,1200.5,4,b\n", "utf-8"),
    ],
)
def test_a_csv_as_spreadsheets_save_it(text, encoding, tmp_path):
    dataset = read(tmp_path, text, encoding)
    assert dataset.inputs.tolist() == [[1.5, -2.25], [1200.5, 4]]
    assert (dataset.columns, dataset.labels.tolist()) == (("width", "depth"), ["a", "b"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("path,label\n", "no rows"),
        ("path,label\na.png,\n", "line 2: label is empty"),
        ("path,label\na.png,x\nb,c.png,y\n", "line 3 has more cells"),
        ("path,valence\na.png,1\nb.png,high\n", "line 3: valence is not a number: 'high'"),
        *(
            (f"emotion,pixels\n0,1 2 3 4\n1,{pixels}\n", "line 3: pixels must be a square")
            for pixels in ("1 2 3", "1 2 3 256", "1 2 3 -1", "1 2 3 x", "")
        ),
        ("x,y\n1,2\n", "no column named label"),
        ("x;label\n1,500;a\n", "ambiguous comma"),
        ("x,label\n1,a\nnan,b\n", "line 3: x is not a number"),
    ],
)
def test_a_bad_csv_is_explained(text, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, text, "cp1252")


def test_a_column_of_remarks_is_passed_over_with_a_note(tmp_path):
    dataset = read(tmp_path, "x,remarks,label\n1,checked,a\n2,,b\n")
    assert dataset.columns == ("x",) and "remarks" in dataset.notes[0]


@pytest.mark.parametrize("text", ['"1,200.5",−2\n3,4\n', "first,second\n1200.5,-2\n3,4\n"])
def test_a_row_of_numbers_is_never_taken_for_a_header(text, tmp_path):
    (tmp_path / "rows.csv").write_text(text, encoding="utf-8")
    table = read_table(tmp_path / "rows.csv")
    assert [table.numbers(row, [0, 1]).tolist() for row in range(len(table.rows))] == [[1200.5, -2], [3, 4]]


def test_vectors_in_npy_and_npz_files(tmp_path):
    rows = {"low": np.full((3, 4), -1.5), "high": np.full(4, 2.5)}
    for label, values in rows.items():
        (tmp_path / label).mkdir()
        np.save(tmp_path / label / "rows.npy", values)
    np.savez(tmp_path / "all.npz", X=np.vstack(list(rows.values())), y=["low"] * 3 + ["high"])
    for source in tmp_path, tmp_path / "all.npz":
        assert deadpan.train(source, k=1).predict([2, 2, 2, 2]) == "high"


def test_the_commands_say_what_they_understood_in_a_few_lines(tmp_path):
    for split, seed in ("train", 0), ("test", 1):
        deadpan.write_faces(deadpan.synthetic_faces(3, 2, size=24, seed=seed), tmp_path / split).unlink()
    make(tmp_path, *(f"train/surprise/empty{n}.png" for n in range(50)))
    for command in ["train", "-o", str(tmp_path / "model")], ["evaluate"]:
        said = CliRunner().invoke(main, [*command, str(tmp_path), "--align", "none"]).stderr
        for words in (
            "a folder for each class",
            "training on train",
            "happiness (3)",
            "subjects: 3",
            "left out 50",
        ):
            assert words in said
        assert len(said.splitlines()) < 10


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_help_has_groups_defaults_and_an_example(command):
    page = CliRunner().invoke(main, [command, "--help"]).stdout
    for words in (
        "\nClassifier:",
        "qlzm-no",
        "nearest-mean",
        "[default: auto]",
        f"\n  deadpan {command} photos/",
    ):
        assert words in page


def test_the_commands_train_and_evaluate_with_no_options(tmp_path):
    listing = deadpan.write_faces(deadpan.synthetic_faces(5, 2), tmp_path / "faces")
    Image.new("L", (90, 120)).save(tmp_path / "faces/surprise/wall.png")
    (tmp_path / "faces/surprise/broken.jpg").write_bytes(b"\xff\xd8")
    arguments = ["-o", tmp_path / "model", "--contact-sheet", tmp_path / "sheet.png"]
    listing = listing.rename(listing.with_suffix(".txt"))  # or it would outrank the folders
    trained = CliRunner().invoke(main, list(map(str, ["train", listing.parent, *arguments])))
    assert trained.exit_code == 0 and "10 examples" in trained.stdout
    assert "wall.png: no face found" in trained.stderr and "broken.jpg" in trained.stderr
    assert deadpan.Model.load(tmp_path / "model").card.classes == ("happiness", "surprise")
    assert Image.open(tmp_path / "sheet.png").size == (4 * 72, 3 * 72)
    result = json.loads(CliRunner().invoke(main, ["evaluate", str(listing), "--json"]).stdout)
    assert result["accuracy"] == result["unweighted_accuracy"] == np.trace(result["confusion"]) / 10 > 0.7
