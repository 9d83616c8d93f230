"""Files that can be made again, kept with a checksum so that damage is noticed."""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def key(*parts: object) -> str:
    """A file name that changes when any of the parts does."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def is_whole(path: Path) -> bool:
    try:
        return _checksum_file(path).read_bytes() == sha256(path).encode()
    except FileNotFoundError:
        return False


def store(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    checksum = hashlib.sha256(content).hexdigest().encode()
    for target, data in ((path, content), (_checksum_file(path), checksum)):
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:  # A failure leaves nothing.
            (draft := Path(folder, "draft")).touch(0o600)
            draft.write_bytes(data)
            draft.replace(target)


def ensure(path: Path, make: Callable[[], bytes]) -> Path:
    """Return `path`, after making it if it is missing or damaged."""
    if not is_whole(path):
        store(path, make())
    return path


def _checksum_file(path: Path) -> Path:
    return path.with_name(path.name + ".sha256")
