"""Small data sets on disk, for the tests of reading."""

from deadpan import read_dataset


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def read(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "data.csv").write_bytes(text.encode(encoding))
    return read_dataset(tmp_path / "data.csv", **options)
