"""Read dates as people, spreadsheets and databases spell them, without guessing."""

import calendar
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from refresher.errors import InvalidRequest, Refused
from refresher.settings import DateOrder

BLANKS = frozenset(["", "-", "null", "none", "n/a", "na", "#n/a", "nan", "unknown", "\\n"])
EXCEL_EPOCH = datetime(1899, 12, 30)
EARLIEST_YEAR = 1900
LONGEST_TEXT = 64
# What databases, spreadsheets and languages put in a date that nobody filled in.
PLACEHOLDERS = re.compile(r"0(\.0+)?$|0000|0001-01-01|1753-01-01|1899-12-3|1900-01-0[01]|9999-")
UNIX_EPOCH = (date(1969, 12, 31), date(1970, 1, 1))
# Where cameras' clocks start, besides any first of January.
CLOCK_EPOCHS = (date(1970, 1, 1), date(1980, 1, 1), date(2000, 1, 1))


class AmbiguousDateError(Refused):
    """A date that would be read if its order were given."""


def now() -> datetime:
    return datetime.now(UTC)


def parse_date(name: str, value: object, order: DateOrder | None = None) -> date | None:
    """The past date in `value`, or None if it is blank. `name` is its column, for messages."""
    moment = _parse(name, value, order)
    return moment and moment.date()


def parse_photo_date(name: str, value: object, order: DateOrder | None = None) -> date | None:
    """People were born on the day that computers count from, but no badge photo was taken."""
    day = parse_date(name, value, order)
    return None if day in UNIX_EPOCH else day


def camera_date(text: str) -> date | None:
    """The date in a photo's metadata, unless the camera's clock was never set."""
    with suppress(TypeError, ValueError):
        day = date(*map(int, re.split(r"\D", text.strip()[:10])))
        unset = any(-1 <= (day - epoch).days <= 31 for epoch in CLOCK_EPOCHS)
        if date(EARLIEST_YEAR, 1, 1) < day <= date.today() and not unset:
            return None if (day.month, day.day) == (1, 1) else day
    return None


def parse_time(name: str, value: object, order: DateOrder | None = None) -> datetime | None:
    """As `parse_date`, in UTC. A time with no zone is taken as this machine's."""
    moment = _parse(name, value, order)
    return moment and moment.astimezone(UTC)


def parse_bound(name: str, value: datetime | date | str | None) -> datetime | None:
    """One end of a period: a date or a time, or so long ago as `90m`, `12h` or `7d`."""
    if ago := re.fullmatch(r"(\d{1,5})([mhd])", str(value)):
        return now() - timedelta(minutes=int(ago[1]) * {"m": 1, "h": 60, "d": 1440}[ago[2]])
    try:
        return None if value is None else _from_text(str(value), None).astimezone(UTC)
    except Refused, ValueError, OverflowError, OSError:
        raise InvalidRequest(f"{name} must be like 2027-03-01, 2027-03-01T09:30 or 7d") from None


def whole_years(start: date, end: date) -> int:
    return end.year - start.year - ((end.month, end.day) < (start.month, start.day))


def _parse(name: str, value: object, order: DateOrder | None) -> datetime | None:
    text = "" if value is None else str(value).strip()
    if text.casefold() in BLANKS or PLACEHOLDERS.match(text):
        return None
    text = text[:LONGEST_TEXT] + "?" * (len(text) > LONGEST_TEXT)
    try:
        moment = _from_text(text, order)
    except Refused as ambiguity:
        raise AmbiguousDateError("bad_date", f'{name} "{text}" {ambiguity.detail}') from None
    except ValueError, OverflowError:
        raise Refused(
            "bad_date", f'{name} "{text}" is not a date; write it as 2016-04-23'
        ) from None
    if PLACEHOLDERS.match(moment.date().isoformat()):
        return None
    # A day's leeway, because it is already tomorrow somewhere.
    if moment.date() > date.today() + timedelta(days=1):
        raise Refused("bad_date", f'{name} "{text}" is in the future')
    if moment.year < EARLIEST_YEAR:
        raise Refused("bad_date", f'{name} "{text}" is before {EARLIEST_YEAR}')
    return moment


def _from_text(text: str, order: DateOrder | None) -> datetime:
    if re.fullmatch(r"\d{4}", text):
        return min(datetime(int(text), 7, 1), max(datetime.now(), datetime(int(text), 1, 1)))
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return EXCEL_EPOCH + timedelta(seconds=round(86_400 * float(text.replace(",", "."))))
    if re.fullmatch(r"\d{9,10}(\.\d+)?|\d{13}", text):
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text)

    from dateutil import parser

    text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text)  # As EXIF writes it.
    day_first = order == "day-first"
    if numeric := re.match(r"(\d\d?)([-/. ]) ?(\d\d?)\2 ?\d{2,4}\b", text):
        first, second = int(numeric[1]), int(numeric[3])
        # No country writes the month first with dots.
        day_first = day_first or (numeric[2] == "." and order is None)
        if not (order or day_first) and first != second and 0 < first <= 12 and 0 < second <= 12:
            months = " or ".join(calendar.month_name[month] for month in sorted((first, second)))
            raise Refused("bad_date", f"could be {months}; pass --day-first or --month-first")
    elif re.match(r"\d{4}", text):
        day_first = False
    # Parsing against two defaults shows whether the text gave a year and a month of its own.
    moment: datetime
    moment, again = (
        parser.parse(text, dayfirst=day_first, default=default)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 1))
    )
    if moment != again:
        raise ValueError(text)
    if str(moment.year) not in text and moment.date() > date.today():
        return moment.replace(year=moment.year - 100)
    return moment
