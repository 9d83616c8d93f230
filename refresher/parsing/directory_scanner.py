"""Who to enroll, from a folder of ID.jpg or ID/*.jpg."""

from collections.abc import Iterator
from pathlib import Path

from refresher.errors import RefresherError, Refused
from refresher.parsing.enrollment_records import Entry
from refresher.parsing.ids import clean_id, shown
from refresher.reports import Rejection

# Where file servers and desktops keep thumbnails, snapshots and deleted files.
SYSTEM_FOLDERS = frozenset([
    "__macosx", "@eadir", "@tmp", "@sharebin", "@recycle", "@recently-snapshot", "#recycle",
    "#snapshot", "~snapshot", "$recycle.bin", "recycler", "system volume information",
    "network trash folder", "temporary items", "lost+found",
])  # fmt: skip
SIDE_FILES = frozenset([
    ".txt", ".md", ".csv", ".tsv", ".xls", ".xlsx", ".json", ".xml", ".xmp", ".aae", ".ini", ".db",
    ".log",
])  # fmt: skip
MAX_DEPTH = 8


def read_folder(folder: Path) -> Iterator[Entry | Rejection]:
    """Any file that could be a photo is listed, so that it is either enrolled or reported."""
    found = False
    for item in _visible(folder):
        name = item.name if item.is_dir() else item.stem
        for photo in _files(item, MAX_DEPTH):
            found = True
            try:
                yield Entry(clean_id(name), photo)
            except Refused as refusal:
                yield Rejection.of(shown(name), shown(photo), refusal)
    if not found:
        raise RefresherError(f"{folder} has no photos named ID.jpg or ID/*.jpg")


def _files(path: Path, depth: int) -> list[Path]:
    """A folder that cannot be entered is listed itself, and then refused by name."""
    try:
        if path.is_dir() and depth:
            return [file for each in _visible(path) for file in _files(each, depth - 1)]
    except OSError:
        return [path]
    return [] if path.suffix.lower() in SIDE_FILES else [path]


def _visible(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if not (path.name.startswith(".") or path.name.casefold() in SYSTEM_FOLDERS)
    )
