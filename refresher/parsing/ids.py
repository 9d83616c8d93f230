"""Person ids are opaque text: `007` is not `7`, and `a` is not `A`."""

import re
import unicodedata

from refresher.errors import Refused

MAX_LENGTH = 254


def clean_id(value: object) -> str:
    """The id without padding, and with accents stored one way."""
    text = "" if value is None else unicodedata.normalize("NFC", str(value)).strip()
    if not text:
        raise Refused("bad_id", "the person_id is empty")
    if len(text) > MAX_LENGTH:
        raise Refused("bad_id", f"the person_id has {len(text)} characters; it must be under 255")
    if not text.isprintable() and any(unicodedata.category(c) in ("Cc", "Cs") for c in text):
        raise Refused("bad_id", "the person_id holds a control character or is not valid text")
    return text


def id_from_cell(text: str) -> str:
    if re.fullmatch(r"\d[.,]\d+E\+\d\d", text):
        raise Refused("bad_id", f'a spreadsheet rounded this id to "{text}"; format ids as text')
    if re.fullmatch(r"\d+[.,]0+", text):
        raise Refused("bad_id", f'"{text}" was saved as a decimal number; format ids as text')
    return clean_id(text)


def shown(value: object) -> str:
    """Any text, cut short and made safe for one line of a terminal or a log."""
    text = str(value)
    safe = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:500])
    return safe + "..." * (len(text) > 500)
