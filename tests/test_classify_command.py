import json
import stat
import subprocess
import sys

import psutil
import pytest
from click.testing import CliRunner

import deadpan
from deadpan import cores
from deadpan.cli import main
from deadpan.protocol.suite import SUITES


def run(*arguments):
    return CliRunner().invoke(
        main, list(map(str, arguments)), catch_exceptions=False, env={"DEADPAN_ADDRESS": None}
    )


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "faces.model"
    deadpan.train(deadpan.synthetic_faces(4), features="pixels", k=1, size="12x12", align="none").save(path)
    return path


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("面 é")
    deadpan.write_faces(deadpan.synthetic_faces(1, seed=5), folder)
    return sorted(folder.glob("*/*.png"))


@pytest.mark.parametrize("suite", ["paillier", "hybrid", "ot", "plain"])
def test_a_line_an_input_in_order_and_a_bad_one_fails_alone(suite, model, faces):
    result = run(
        "classify",
        faces[0],
        model,
        *faces[1:],
        "--model",
        model,
        "--suite",
        suite,
        "--key-bits",
        512,
        "--json",
    )
    first, broken, *rest = lines(result)
    assert result.exit_code == 1 and set(broken) == {"input", "error"}
    assert [(line["input"], line["label"]) for line in (first, *rest)] == [
        (str(face), deadpan.Model.load(model).predict(face)) for face in faces
    ]
    assert list(first) == ["input", "label", "seconds", "rounds", "bytes_sent", "bytes_received"]
    assert suite == "plain" or first["rounds"] > rest[0]["rounds"] > 0


def test_a_simulated_network_and_a_transcript(model, faces, tmp_path):
    options = "--suite", "ot", "--network", "1000ms,1gbit", "--transcript", tmp_path / "run"
    (line,) = lines(run("classify", faces[0], "--model", model, "--json", *options))
    assert line["simulated_seconds"] > line["rounds"] / 2
    sizes = [message.size for message in deadpan.Transcript(tmp_path / "run").messages()]
    assert sum(sizes) == line["bytes_sent"] + line["bytes_received"]


def test_keygen_writes_a_private_file_once_and_classify_uses_it(model, faces, tmp_path):
    path = tmp_path / "keys"
    assert run("keygen", "-o", path, "--key-bits", 2048).exit_code == 0
    written = path.read_bytes()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "exists" in run("keygen", "-o", path).stderr and path.read_bytes() == written
    assert run("classify", faces[0], "--model", model, "--key", path).stdout.startswith(f"{faces[0]}: ")
    assert (
        "has 2048 bits"
        in run("classify", faces[0], "--model", model, "--key", path, "--key-bits", 3072).stderr
    )


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("classify x.png", "give --model or --connect"),
        ("classify x.png --model MODEL --connect there", "not both"),
        ("classify x.png --connect there --suite plain", "--suite plain works only with --model"),
        ("classify x.png --connect there --seed 1", "--seed works only with --model"),
        ("classify x.png --model MODEL --suite fast", "'fast' is not a private suite"),
        ("classify x.png --model MODEL --key-bits 100", "100-bit key"),
        ("classify x.png --model MODEL --key MODEL", "not a deadpan key file"),
        ("classify x.png --model nowhere", "cannot read nowhere"),
        ("classify x.png --model MODEL --view client", "--view needs --transcript"),
        ("classify x.png --model MODEL --bogus", "--bogus"),
        ("classify x.png --model MODEL --transcript MODEL", "will not write over"),
        ("inspect MODEL --csv", "inspected alone"),
        ("inspect nowhere", "cannot read nowhere"),
        ("keygen -o keys --key-bits 1024", "1024-bit key"),
        ("keygen -o no/such/folder --key-bits 2048", "cannot write"),
    ],
)
def test_a_mistake_gets_one_line(arguments, complaint, model):
    result = run(*(model if word == "MODEL" else word for word in arguments.split()))
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert complaint in result.stderr


def test_a_file_name_with_terminal_escapes_stays_text(model):
    assert "\\x1b[31m" in run("classify", "\x1b[31m.png", "--model", model, "--suite", "plain").stderr


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "deadpan", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "classify" in result.stdout and "click" in imported
    assert not imported & {"numpy", "asyncio", "rich", "cryptography"}


@pytest.mark.parametrize("command", ["classify", "serve"])
def test_a_commands_help_lists_every_suite_and_has_an_example(command):
    text = run(command, "-h").stdout
    assert "|".join(SUITES) in text and f"Examples:\n  deadpan {command} " in text


def test_a_local_run_under_paillier_has_a_second_process_and_no_port(model, faces, full_keys, monkeypatch):
    monkeypatch.setattr(cores, "threads", lambda: 2)
    model, here = deadpan.Model.load(model), psutil.Process()
    others = set(here.children())
    with deadpan.local(model, keys=full_keys) as client:
        assert client.classify(faces[0]).label == model.predict(faces[0])
        (server,) = [child for child in set(here.children()) - others if child.net_connections("all")]
        assert not server.net_connections("inet")
    assert not server.is_running()


def test_inspect_describes_a_model(model):
    text, summary = run("inspect", model).stdout, json.loads(run("inspect", model, "--json").stdout)
    loaded = deadpan.Model.load(model)
    assert summary["classes"] == list(loaded.card.classes) and summary["spec"] == str(loaded.plan.spec)
    assert list(summary["suites"]) == list(SUITES) and summary["suites"]["ot"]["bytes"] > 0
    assert all(word in text for word in (*loaded.card.classes, *SUITES, "size: 12×12"))


def test_the_demo_gives_the_answer_first_and_agrees_with_plaintext_under_each_suite():
    text = run("demo").stdout
    assert text.index("Under paillier the answer is surprise") < text.index("subprotocol")
    rows = [line.split() for line in text.splitlines()]
    assert [row[:3] for row in rows[-5:-1]] == [
        [suite, "surprise", "surprise"] for suite in ("paillier", "hybrid", "ot", "lattice")
    ]


def test_no_output_replaces_a_file_of_another_kind(model, faces, tmp_path):
    (other := tmp_path / "other").write_bytes(model.read_bytes())
    classify = "classify", faces[0], "--model", model, "--suite", "ot", "--transcript"
    train = "train", faces[0].parents[1], "--features", "pixels", "-o"
    for command, victim in (
        (classify, faces[1]),
        (classify, other),
        (train, faces[1]),
        ((*train, tmp_path / "model", "--contact-sheet"), faces[1]),
        (("inspect", tmp_path / "run", "--html"), other),
    ):
        before = victim.read_bytes()
        assert "will not write over" in run(*command, victim).stderr
        assert victim.read_bytes() == before
    assert [run(*classify, tmp_path / "run").exit_code for _ in range(2)] == [0, 0]


def test_train_names_a_class_that_it_lost_and_a_missing_header(tmp_path):
    listing = deadpan.write_faces(deadpan.synthetic_faces(3), tmp_path)
    (tmp_path / "fear").mkdir()
    for picture in tmp_path.glob("anger/*"):
        picture.write_bytes(b"")
    said = run("train", tmp_path, "-o", tmp_path / "model", "--features", "pixels", "--align", "none").stderr
    assert "class anger has no usable image" in said and "fear holds no images" in said
    listing.write_text(listing.read_text().partition("\n")[2])
    assert "add a header row" in run("train", listing, "-o", tmp_path / "model").stderr


@pytest.mark.parametrize("suite", ["ot", "plain"])
def test_a_model_that_reveals_its_best_two_classes_shows_both(suite, faces, tmp_path):
    options = {"features": "pixels", "classifier": "logistic", "size": 12, "align": "none", "top": 2}
    deadpan.train(deadpan.synthetic_faces(4), **options).save(path := tmp_path / "model")
    command = "classify", faces[0], "--model", path, "--suite", suite
    (line,) = lines(run(*command, "--json"))
    assert len(set(line["top"])) == 2 and line["top"][0] == line["label"]
    assert run(*command).stdout == f"{faces[0]}: {', '.join(line['top'])}\n"
    assert "the best 2 of 3 classes" in run("inspect", path).stdout
