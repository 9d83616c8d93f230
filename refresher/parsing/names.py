"""People's names and groups, as rosters and hosts spell them."""

import unicodedata

from refresher.errors import Refused
from refresher.parsing.ids import shown

MAX_LENGTH = 200
MAX_GROUPS = 250
SEPARATOR = "|"
# Letters that Unicode does not split into a base and an accent.
PLAINER = str.maketrans(dict(zip("øłđðħıæœþ", [*"olddhi", "ae", "oe", "th"], strict=True)))


def read_name(column: str, value: object, order: object = None) -> str | None:
    """With its spaces tidied, or None if it is blank."""
    text = value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
    text = " ".join(unicodedata.normalize("NFC", "" if text is None else str(text)).split())
    if len(text) > MAX_LENGTH or any(unicodedata.category(c) in ("Cc", "Cs") for c in text):
        limit = f"text of up to {MAX_LENGTH} characters"
        raise Refused("bad_text", f'{column} "{shown(text[:40])}" is not {limit}')
    return text or None


def read_groups(column: str, value: object, order: object = None) -> tuple[str, ...] | None:
    """None if nothing is said. Blank text means no groups."""
    if value is None:
        return None
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    given = value if isinstance(value, list | tuple | set | frozenset) else [value]
    parts = [part for each in given for part in str(each).split(SEPARATOR)]
    if len(parts) > MAX_GROUPS:
        raise Refused("bad_text", f"{column} names over {MAX_GROUPS} groups")
    return tuple(sorted({name for part in parts if (name := read_name(column, part))}))


def fold(text: str) -> str:
    """For searching: without case or accents."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(each for each in letters if not unicodedata.combining(each)).translate(PLAINER)
