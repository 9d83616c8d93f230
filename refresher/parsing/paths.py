"""Find the file that a table names, as the system that wrote the table would."""

import os
import unicodedata
from collections import defaultdict
from functools import lru_cache
from pathlib import Path


def photo_path(root: Path, text: str) -> Path:
    """Windows ignores case, and macOS how accents are stored. Only a lone fit is taken."""
    spelled = root / text.replace("\\", "/")
    if os.path.lexists(spelled):
        return spelled
    found = Path(spelled.anchor)
    try:
        for part in spelled.relative_to(found).parts:
            if not os.path.lexists(found / part):
                (part,) = _names(found.absolute(), found.stat().st_mtime_ns)[_folded(part)]
            found /= part
    except OSError, KeyError, ValueError:
        return spelled
    return found


@lru_cache(64)
def _names(folder: Path, changed_at: int) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name in os.listdir(folder):
        names[_folded(name)].append(name)
    return dict(names)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
