"""Hash files, and write ones that only their owner can read and nobody sees half written."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

PhotoSource = str | Path | bytes
"""A photo file's path, or its content."""


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def make_folder(path: Path) -> None:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)


def why_unwritable(folder: Path) -> str | None:
    """Found by trying, because quotas and mounts have their own rules."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(2**16))
    except OSError as error:
        return error.strerror
    return None


@contextmanager
def create(path: Path) -> Iterator[IO[bytes]]:
    make_folder(path.parent)
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with open(handle, "wb") as file:
            yield file
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def write(path: Path, content: bytes) -> None:
    with create(path) as file:
        file.write(content)
