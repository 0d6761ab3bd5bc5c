"""A data set's folder, with the files under it sorted by kind."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ....text import some
from ..files import entries, is_video, walk
from ..images import is_image
from .csv_files import is_listing

MOST_TABLES_TRIED = 50


@dataclass(frozen=True)
class Folder:
    """A folder, with the files at any depth under it. `media` are the pictures, videos and arrays."""

    path: Path
    media: list[Path]
    other_files: list[Path]

    @staticmethod
    def scan(path: Path) -> "Folder":
        """List a folder on the disk."""
        media, other_files = [], []
        for file in walk(path):
            if is_video(file) or file.suffix.lower() == ".npy" or is_image(file):
                media.append(file)
            else:
                other_files.append(file)
        return Folder(path, media, other_files)

    def folders_to(self, file: Path) -> tuple[str, ...]:
        """Return the names of the folders between this one and a file under it, the outermost first."""
        return file.parts[len(self.path.parts) : -1]

    def directly_inside(self, files: list[Path]) -> list[Path]:
        """Return those of the files that are in no subfolder."""
        return [file for file in files if not self.folders_to(file)]

    @cached_property
    def subfolders(self) -> list["Folder"]:
        """The folders directly inside that hold media."""
        media, other_files = self._by_subfolder(self.media), self._by_subfolder(self.other_files)
        return [Folder(self.path / name, media[name], other_files[name]) for name in media]

    @cached_property
    def own_media(self) -> list[Path]:
        """The media that are in no subfolder."""
        return self.directly_inside(self.media)

    @cached_property
    def tables(self) -> list[Path]:
        """The CSV files at any depth, the nearest first."""
        tables = [file for file in self.other_files if file.suffix.lower() in (".csv", ".tsv")]
        return sorted(tables, key=lambda file: len(file.parts))[:MOST_TABLES_TRIED]

    @cached_property
    def listings(self) -> list[Path]:
        """The tables that list files."""
        return list(filter(is_listing, self.tables))

    def notes_on_empty_folders(self) -> list[str]:
        """Return a note on the folders that stand beside the classes but hold no media, if there are any."""
        with_media = {subfolder.path for subfolder in self.subfolders}
        if not with_media:
            return []
        empty = [path.name for path in entries(self.path) if path.is_dir() and path not in with_media]
        return [f"the folder {some(empty)} holds no images, so it is not a class"] if empty else []

    def _by_subfolder(self, files: list[Path]) -> dict[str, list[Path]]:
        groups = defaultdict(list)
        for file in files:
            if folders := self.folders_to(file):
                groups[folders[0]].append(file)
        return groups
