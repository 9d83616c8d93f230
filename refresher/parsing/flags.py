"""Parse boolean cells, in the forms that databases and spreadsheets use."""

from contextlib import suppress
from decimal import Decimal, InvalidOperation

from refresher.errors import Refused
from refresher.parsing.ids import shown

YES = frozenset(["true", "t", "yes", "y", "on", "a", "active", "enabled", "\1"])
NO = frozenset(["false", "f", "no", "n", "off", "i", "inactive", "disabled", "", "none", "\0"])


def parse_flag(name: str, value: object) -> bool:
    """Return `value` as a boolean, or raise `Refused` naming the column `name`."""
    if isinstance(value, int):
        return bool(value)
    # MySQL's BIT arrives as bytes, and so does text in a binary column.
    text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
    if (text := text.strip().casefold()) in YES or text in NO:
        return text in YES
    with suppress(InvalidOperation):
        # As text, any other number is more likely a status code than a way to say yes.
        if (number := Decimal(text)) in (0, 1) or (number and isinstance(value, float | Decimal)):
            return number.is_finite() and bool(number)
    raise Refused(
        "bad_flag", f'{name} "{shown(text)}" is neither true nor false, so it counts as false'
    )
