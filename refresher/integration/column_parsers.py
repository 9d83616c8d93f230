"""Read the cells of a host's rows: ids, flags and photos, in the forms that hosts keep them."""

import base64
import hashlib
import re
from pathlib import Path

from refresher.errors import Refused
from refresher.files import PhotoSource
from refresher.parsing.ids import clean_id
from refresher.parsing.paths import photo_path

LONGEST_PATH = 1024
HEX = re.compile(r"(?:0x|\\x)?([0-9a-fA-F]+)")
# Access wraps a picture in a header that starts with these bytes.
OLE, PICTURE = b"\x15\x1c", re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|BM....\0\0\0\0", re.DOTALL)


def stamp(value: object) -> int:
    """A hash that fits a signed 64-bit column."""
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=7).digest())


def host_id(value: object) -> str:
    return clean_id(value.hex() if isinstance(value, bytes) else value)


def text_in(value: object) -> str | None:
    """What a cell says, if it holds text, even in a binary column."""
    if isinstance(value, bytes | memoryview):
        start = bytes(value[:LONGEST_PATH]).decode(errors="replace")
        if "\ufffd" in start or not "".join(start.split()).isprintable() or start[2:3] == "\n":
            return None
        return bytes(value).decode(errors="replace").strip()
    return value.strip() if isinstance(value, str) else None


def is_blank(photo: object) -> bool:
    return not photo or (isinstance(photo, str) and photo.isspace())


def photo(value: object, root: Path) -> PhotoSource:
    """A BLOB, base64 text (bare or as a data URI), hex text, or a path."""
    if is_blank(value):
        raise Refused("missing", "the row has no photo")
    if (text := text_in(value)) is None:
        if isinstance(value, bytes | memoryview):
            return _unwrapped(bytes(value))
        raise Refused("unreadable", "the photo is a number; for a large object, select lo_get()")
    if text.startswith(("http://", "https://")):
        raise Refused("unreadable", "the photo is a web address; select its path or its bytes")
    if len(text) <= LONGEST_PATH and not text.startswith("data:"):
        is_path = isinstance(value, str) or re.search(r"[./\\]", text)
        return photo_path(root, text) if is_path else text.encode()
    try:
        if digits := HEX.fullmatch(text):
            return _unwrapped(bytes.fromhex(digits[1]))
        return _unwrapped(base64.b64decode(text.rpartition(",")[2] + "==", altchars="-_"))
    except ValueError:
        raise Refused("unreadable", "the photo is not a path, base64 or hex") from None


def _unwrapped(data: bytes) -> bytes:
    inner = PICTURE.search(data, 0, 4096) if data.startswith(OLE) else None
    return data[inner.start() :] if inner else data
