import errno
import os
import signal
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import deadpan
from deadpan import UsageError, storage
from deadpan.cli import main
from deadpan.cli.destinations import SIGNATURES, check_destination
from deadpan.recognition.data.queries import Query
from deadpan.recognition.training.plots import plot_answers

QUICK = ["--align", "none", "--features", "pixels", "--size", "8"]


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def listing(tmp_path):
    return deadpan.write_faces(deadpan.synthetic_faces(3, 2, size=24), tmp_path / "faces")


@pytest.mark.parametrize("kind", SIGNATURES)
def test_only_an_empty_file_or_our_own_is_replaced(kind, tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "mine.png")
    np.savez(tmp_path / "mine.npz", x=[1])
    storage.save(tmp_path / "key", "key", 1, [1])
    (tmp_path / "mine.html").write_text("<!doctype html><title>On deadpan audit</title>")
    for name in "a.pdf", "a.xlsx", "a.json", "a.pem", "a.model", "plain":
        (tmp_path / name).write_text("my deadpan model")
    for path in tmp_path.iterdir():
        with pytest.raises(UsageError, match="will not write over"):
            check_destination(path, kind)
    (tmp_path / "empty").touch()
    check_destination(tmp_path / "empty", kind)


def test_a_command_replaces_its_own_output_and_no_other_kind(listing, tmp_path):
    model, sheet, plot = (tmp_path / name for name in ("model", "sheet.png", "plot.png"))
    for _ in range(2):
        assert run("train", listing, "-o", model, "--contact-sheet", sheet, *QUICK).exit_code == 0
    plot_answers(deadpan.Model.load(model).card, [(Query("a", place={"row": 1}), None)], plot)
    check_destination(plot, "plot")
    picture = deadpan.read_dataset(listing).inputs[0]
    for outputs in (
        ["-o", sheet],
        ["-o", picture],
        ["-o", model, "--contact-sheet", picture],
        ["-o", model, "--contact-sheet", plot],
    ):
        before = outputs[-1].read_bytes()
        assert "will not write over" in run("train", listing, *outputs, *QUICK).stderr
        assert outputs[-1].read_bytes() == before


def test_a_read_only_folder_is_noticed_before_the_data_is_read(tmp_path, monkeypatch):
    def refuse(**_):  # permission bits do not stop root
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    assert "Read-only" in run("train", "no-such-data", "-o", tmp_path / "model").stderr


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_sigterm_leaves_no_partial_file(tmp_path):
    (tmp_path / "t.csv").write_text("x,label\n1,a\n2,b\n")
    script = f"""import os, deadpan.cli
os.fsync = lambda _: os.kill(os.getpid(), {signal.SIGTERM.value})
deadpan.cli.main("train t.csv -o m -k 1 --reduce none".split())"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 130
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


@pytest.mark.parametrize(
    ("error", "cause"), [(MemoryError(), "memory"), (OSError(errno.ENOSPC, "No space left"), "No space")]
)
def test_a_machine_that_runs_out_gets_one_line(error, cause, listing, tmp_path, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr(os, "fsync", fail)
    result = run("train", listing, "-o", tmp_path / "model", *QUICK)
    assert result.exit_code == 2 and cause in result.stderr.splitlines()[-1]


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/zero")
def test_a_device_is_not_read():
    with pytest.raises(UsageError, match="a device"):
        deadpan.Model.load("/dev/zero")


def test_a_class_that_the_terminal_cannot_encode_is_spelled_out(tmp_path):
    (tmp_path / "t.csv").write_text("x,label\n1,喜\n2,b\n", encoding="utf-8")
    command = [sys.executable, "-m", "deadpan", *["train", "t.csv", "-o", "m", "-k", "1", "--reduce", "none"]]
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    assert rb"\u559c" in subprocess.check_output(command, cwd=tmp_path, env=environment)


def test_a_contact_sheet_never_replaces_a_listed_picture(listing):
    picture = deadpan.read_dataset(listing).inputs[0]
    with pytest.raises(UsageError, match="also an input"):
        deadpan.train(listing, contact_sheet=picture)
