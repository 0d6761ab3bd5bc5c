"""Data sets that could be read in more than one way are read rightly, or refused with the way out."""

import numpy as np
import pandas as pd
import pytest
from data_files import make, read

import deadpan
from deadpan import UsageError, read_dataset
from deadpan.recognition.data.coding import Categories

CLASSES = ["happy", "sad"]


def in_classes(*folders):
    return [f"{folder}/{name}/1.png" for folder in folders for name in CLASSES]


@pytest.mark.parametrize("folders", [("train", "test"), ("ann", "bob"), ("sad", "happy")])
@pytest.mark.parametrize("wrapper", ["", "archive"])
def test_a_listing_outranks_folder_names(folders, wrapper, tmp_path):
    root, files = tmp_path / wrapper, [f"{folder}/1.png" for folder in folders]
    make(root, *files, f"{folders[0]}/unlisted.png")
    (root / "metadata.csv").write_text("file_name,label,subject\n{},happy,p\n{},sad,q\n".format(*files))
    (root / "budget.csv").write_text("item,cost\ncamera,100\n")
    dataset = read_dataset(tmp_path)
    assert (dataset.labels.tolist(), dataset.subjects.tolist()) == (CLASSES, ["p", "q"])
    assert "unlisted.png" in dataset.notes[0]
    assert len(dataset.training_split()) == (1 if "train" in folders else 2)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "file_name,label\n1.png,happy\n2.png,sad\n"),
        ("_classes.csv", "filename, happy, sad, note\n1.png, 1, 0, dark\n2.png, 0, 1,\n"),
    ],
)
def test_each_split_may_have_its_listing(name, text, tmp_path):
    for split in "train", "valid", "test":
        make(tmp_path / split, "1.png", "2.png")
        (tmp_path / split / name).write_text(text)
    dataset = read_dataset(tmp_path)
    assert dataset.training_split().labels.tolist() == CLASSES
    assert dataset.test_split().inputs == [tmp_path / "test" / "1.png", tmp_path / "test" / "2.png"]


@pytest.mark.parametrize(
    "files",
    [
        in_classes("train_set", "val_set"),
        in_classes("Training", "PublicTest", "PrivateTest"),
        in_classes("seg_train", "seg_test", "seg_pred"),
        in_classes("fer/TrainData2017", "fer/dev"),
        [*in_classes("train"), "test/1.png"],
        [*in_classes("train"), "test/images/1.png"],
        [*in_classes("train", "test"), "test/stray.png", "train/stray.png", "cover.png"],
        [f"{name}/{split}/1.png" for name in CLASSES for split in ("train", "test")],
    ],
)
def test_splits_never_become_classes(files, tmp_path):
    make(tmp_path, *files)
    training = read_dataset(tmp_path).training_split()
    assert training.labels.tolist() == CLASSES
    assert all("train" in str(path.relative_to(tmp_path)).lower() for path in training.inputs)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["train/1.png", "test/1.png"], "no folder for each class"),
        (["happy/1.png", "sad/1.png", "test/1.png"], "--class-level"),
        (in_classes("lernen", "prüfen"), "--class-level"),
        (["ann/happy/1.png", "bob/sad/1.png"], "--class-level"),
        (["happy/1.png", "sad/1.png", *in_classes("test")], "mixes splits"),
        ([*in_classes("images"), "annotations/labels.csv"], "labels.csv lists files"),
        (["ann/1.png", "bob/1.png", "a.csv", "b.csv"], "several tables"),
        (["ann/1.png", "bob/1.png", "metadata.jsonl"], "may hold the labels"),
    ],
)
def test_a_doubtful_folder_is_refused(files, message, tmp_path):
    make(tmp_path, *files)
    for listing in tmp_path.rglob("*.csv"):
        listing.write_text("path,label\n1.png,happy\n")
    with pytest.raises(UsageError, match=message):
        read_dataset(tmp_path)


def test_the_class_level_settles_nested_folders(tmp_path):
    make(tmp_path, *in_classes("ann", "bob"))
    assert set(read_dataset(tmp_path, class_level=1).labels) == {"ann", "bob"}
    assert set(read_dataset(tmp_path, class_level=2).labels) == set(CLASSES)


def test_a_class_may_be_called_train(tmp_path):
    make(tmp_path, "bus/1.png", "train/1.png")
    assert read_dataset(tmp_path).labels.tolist() == ["bus", "train"]


@pytest.mark.parametrize("heading", ["subDirectory_filePath", "pth"])
def test_a_column_of_files_is_known_by_what_it_holds(heading, tmp_path):
    dataset = read(tmp_path, f"{heading},face_x,expression,valence\na/1.JPG,5,1,0.1\na/2.jpg,7,2,0.2\n")
    assert (dataset.inputs[0], dataset.labels.tolist()) == (tmp_path / "a" / "1.JPG", ["1", "2"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,category,target\n1,2,3\n", "--target"),
        ("age,class,target\n1,2,3\n", "--target"),
        ("path,emotion,label\na.png,sad,3\n", "--target"),
        ("path,happy,sad\na.png,1,0\nb.png,1,1\n", "line 3 is not in exactly one class"),
        ("path,smiling\na.png,1\nb.png,0\n", "--target"),
        ("path,mood\na.png,sad\n", "--target"),
        ("left,right,label\na.png,b.png,x\n", "name the one to read"),
        ("x;y;z;label\n950;1.200;12.500;a\n", "line 2: y has an ambiguous point"),
        ("x\tlabel\n950\ta\n1.200\tb\n", "line 3: x has an ambiguous point"),
        ("label,x\na,1\nb,2\nTotal,3\n", "line 4 is a row of totals"),
        ("x,label\n1,a\n2,NaN\n", "line 3: label is NaN"),
        ("x,label\n1,a\n2,#N/A\n", "missing value"),
        ("x,label,split\n1,a,train\n2,b,tset\n", "line 3: split is 'tset'"),
    ],
)
def test_a_doubtful_table_is_refused(text, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("name", ["usage", "valence", "left_x", "image", "video", "pixels", "index", "split"])
def test_a_name_is_special_only_in_its_own_layout(name, tmp_path):
    assert read(tmp_path, f"age,{name},label\n30,0.5,a\n40,7,b\n").columns == ("age", name)


@pytest.mark.parametrize(
    ("name", "start"), [("Unnamed: 0", 0), ("Unnamed: 0.1", 7), ("X", 1), ("index", 50), ("patient_id", 900)]
)
def test_a_row_counter_is_no_input(name, start, tmp_path):
    dataset = read(
        tmp_path, f"{name},a,label\n" + "".join(f"{start + i},{i % 3},{i // 6}\n" for i in range(12))
    )
    assert dataset.columns == ("a",) and name in dataset.notes[0]


def test_a_column_may_name_the_splits(tmp_path):
    dataset = read(tmp_path, "emotion,pixels,Usage\n0,1 2 3 4,Training\n6,5 6 7 8,PublicTest\n")
    assert [part.labels.tolist() for part in (dataset.training_split(), dataset.test_split())] == [
        ["anger"],
        ["neutral"],
    ]


def test_a_table_for_each_split_is_matched_by_name(tmp_path):
    (tmp_path / "train.csv").write_text("a,b,label\n1,2,x\n")
    (tmp_path / "test.csv").write_text("label,b,a\nx,2,1\n")
    assert np.array(read_dataset(tmp_path).inputs).tolist() in ([[1, 2]] * 2, [[2, 1]] * 2)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le"])
def test_text_in_excels_encodings(encoding, tmp_path):
    dataset = read(tmp_path, "größe;label\n1,5;colère\n2;dégoût\n", encoding)
    assert (dataset.columns, dataset.labels.tolist()) == (("größe",), ["colère", "dégoût"])


def test_a_table_may_be_wide(tmp_path):
    header, row = ",".join(f"c{n}" for n in range(5300)), ",".join([f"{-np.pi:.18e}"] * 5300)
    assert read(tmp_path, f"{header},label\n{row},a\n").inputs.shape == (1, 5300)


@pytest.mark.parametrize("name", ["book.xlsx", "cut.npz", "cut/a/1.npy"])
def test_a_file_that_cannot_be_read_is_named(name, tmp_path):
    make(tmp_path, name)
    (tmp_path / name).write_bytes(
        b"\x93NUMPY\x01\x00\x10\x00{'descr': (((   " if "npy" in name else b"PK\3\4"
    )
    with pytest.raises(UsageError, match=f"{name[-5:]}.*(workbook|: )"):
        deadpan.train(tmp_path / name if "npy" not in name else ([tmp_path / name] * 2, CLASSES))


def test_a_folder_name_in_another_encoding_is_named():
    with pytest.raises(UsageError, match="not UTF-8"):
        deadpan.Dataset([[1], [2]], ["joie", "col\udce8re"])


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", None],
        ["a", "b", np.nan],
        [0.0, 1.0, np.nan],
        ["a", "b", " "],
        pd.array(["a", "b", None], "string"),
    ],
)
def test_a_missing_label_is_no_class(labels):
    with pytest.raises(UsageError, match="row 3 is missing"):
        deadpan.train((np.eye(3), labels))


def test_a_column_for_each_class_gives_labels():
    assert deadpan.train((np.eye(4), pd.get_dummies(CLASSES * 2))).card.classes == tuple(CLASSES)


def test_a_class_named_unknown_cannot_have_a_threshold():
    with pytest.raises(UsageError, match="also a class"):
        deadpan.train((np.eye(2), ["ann", "Unknown"]), threshold=1)


@pytest.fixture(scope="module")
def card():
    return deadpan.train(deadpan.Dataset(np.eye(3), list("xyz"), columns=["a", "b", "1"]), range=(-9, 9)).card


@pytest.mark.parametrize("first", ["1,,0", ",,1", ",1,0", "1,0", "1", "NA,NA,1", "nan,nan,nan", "1,x,0"])
def test_a_gap_in_the_first_row_shifts_no_answer(first, card, tmp_path):
    (tmp_path / "rows.csv").write_text(f"{first}\n-1,0,0\n1,1,1\n")
    queries = list(card.queries(tmp_path / "rows.csv"))
    assert [(query.place["row"], bool(query.error)) for query in queries] == [
        (1, True),
        (2, False),
        (3, False),
    ]


def test_named_values_are_matched_by_name(card):
    frame = pd.DataFrame({"1": [3.0], "note": ["fine"], "B": [2.0], "a": [1.0]})
    for source in frame, frame.iloc[0], frame.iloc[0].to_dict(), frame.to_records(index=False):
        assert card.encode(source).vector.tolist() == card.encode([1, 2, 3]).vector.tolist()
    with pytest.raises(UsageError, match="no column named a"):
        card.encode(frame.rename(columns={"a": "c"}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_listing_with_a_fault_is_reported_and_not_passed_over(encoding, tmp_path):
    make(tmp_path, "ann/1.png", "bob/1.png")
    (tmp_path / "labels.csv").write_text("path,label\nann/1.png,happy\nbob/1.png,sad,dark\n", encoding)
    with pytest.raises(UsageError, match="line 3 has more cells"):
        read_dataset(tmp_path)


def test_a_name_matches_however_its_accents_are_stored(tmp_path):
    dataset = read(tmp_path, "x,e\N{COMBINING ACUTE ACCENT}tat\n1,a\n2,b\n", target="état")
    assert dataset.labels.tolist() == ["a", "b"]
    assert Categories(0, ("Ely", "Sète")).code("Se\N{COMBINING GRAVE ACCENT}te", "town") == 1


def test_eyes_that_are_all_marked_missing_are_left_to_the_detector(tmp_path):
    dataset = read(tmp_path, "path,label,left_x,left_y,right_x,right_y\na.png,sad,NA,NA,NA,NA\n")
    assert np.isnan(dataset.eyes).all()


def test_long_remarks_are_not_taken_for_paths(tmp_path):
    remark = "顔" * 100 + "/x"  # more bytes than a file's name may have
    assert read(tmp_path, f"x,remark,label\n1,{remark},a\n2,{remark},b\n").columns == ("x",)
