"""Who to enroll and what the doors captured, from a table."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import date, datetime
from pathlib import Path
from typing import Any

from refresher.errors import Refused
from refresher.files import PhotoSource
from refresher.parsing.dates import (
    BLANKS,
    UNIX_EPOCH,
    AmbiguousDateError,
    parse_date,
    parse_photo_date,
    parse_time,
)
from refresher.parsing.flags import parse_flag
from refresher.parsing.ids import id_from_cell, shown
from refresher.parsing.names import read_groups, read_name
from refresher.parsing.tables import Row, Table
from refresher.reports import Rejection
from refresher.settings import DateOrder

log = logging.getLogger(__name__)

LONGEST_LABEL = 4096
CONSENT_COLUMNS = ("consent", "refresh_consent")


def _detail(
    read: Callable[[str, object, DateOrder | None], object], *, personal: bool
) -> dict[str, Any]:
    """An optional column, and how to read it. A `personal` one is of the person, not the photo."""
    return {"read": read, "personal": personal}


@dataclass(frozen=True)
class Entry:
    """One photo of one person.

    A detail declared here is read from rosters, the source and HTTP. A personal one is also kept
    in the column of the same name in `people`, and shown in `reports.Person`.
    """

    person_id: str
    photo: PhotoSource
    taken_on: date | None = field(default=None, metadata=_detail(parse_photo_date, personal=False))
    born_on: date | None = field(default=None, metadata=_detail(parse_date, personal=True))
    name: str | None = field(default=None, metadata=_detail(read_name, personal=True))
    groups: Sequence[str] | str | None = field(
        default=None, metadata=_detail(read_groups, personal=True)
    )
    consent: bool | None = field(default=None, kw_only=True)
    """False means that no template is made or matched. None leaves the stored value."""
    refresh_consent: bool | None = field(default=None, kw_only=True)
    """False means that nothing is aged or learned. None leaves the stored value."""
    faults: tuple[Refused, ...] = field(default=(), compare=False, repr=False, kw_only=True)
    """Why details were left out. A bad one never keeps a person out."""

    @classmethod
    def read(
        cls,
        person_id: str,
        photo: PhotoSource,
        cells: Mapping[str, object],
        order: DateOrder | None,
    ) -> Entry:
        """With whichever details `cells` holds, as a user or a host spelled them."""
        details, faults = {}, []
        for name, detail in DETAILS.items():
            try:
                details[name] = detail.metadata["read"](name, cells.get(name), order)
            except Refused as fault:
                faults.append(fault.with_traceback(None))
        for name in (name for name in CONSENT_COLUMNS if cells.get(name) is not None):
            try:
                details[name] = parse_flag(name, cells[name])
            except Refused as fault:
                details[name] = False
                faults.append(fault.with_traceback(None))
        return cls(person_id, photo, **details, faults=tuple(faults))


DETAILS = {each.name: each for each in fields(Entry) if each.metadata}
PERSONAL_DETAILS = [name for name, detail in DETAILS.items() if detail.metadata["personal"]]


@dataclass(frozen=True)
class RejectedRow:
    """A row that cannot be enrolled. Any reduction of access in its `entry` still applies."""

    entry: Entry
    rejection: Rejection


@dataclass(frozen=True)
class Capture:
    """A photo taken at a door, and the second factor that named the person."""

    person_id: str
    photo: PhotoSource
    taken_at: datetime
    confirmed_by: str


def label(photo: PhotoSource) -> str:
    return "(image data)" if isinstance(photo, bytes) else str(photo)[:LONGEST_LABEL]


def read_roster(
    path: Path, order: DateOrder | None, encoding: str | None = None
) -> Iterator[Entry | RejectedRow]:
    table = Table(path, ["person_id", "photo"], [*DETAILS, *CONSENT_COLUMNS], encoding)
    if table.ignored_columns and not {"taken_on", "born_on"} <= set(table.columns):
        ignored = shown(", ".join(table.ignored_columns))
        log.warning("%s: ignoring %s; dates are read from taken_on and born_on", path.name, ignored)
    for row in table:
        # A line that ends before a consent column has a blank there, which is false.
        consents = {name: row[name] for name in CONSENT_COLUMNS if name in table.columns}
        entry = Entry.read(row["person_id"], b"", row.cells | consents, order)
        try:
            row.check_width()
            person_id, photo = id_from_cell(row["person_id"]), table.photo(row)
            for fault in entry.faults:
                if isinstance(
                    fault, AmbiguousDateError
                ):  # The date is good, and one flag will read it.
                    raise fault
            placed = (Refused(each.reason, f"{row.place}: {each.detail}") for each in entry.faults)
            yield replace(entry, person_id=person_id, photo=photo, faults=tuple(placed))
        except Refused as refusal:
            yield RejectedRow(entry, row_rejection(row, refusal))


def read_captures(
    path: Path, order: DateOrder | None, encoding: str | None = None
) -> Iterator[Capture | Rejection]:
    table = Table(path, ["person_id", "photo", "taken_at", "confirmed_by"], (), encoding)
    for row in table:
        try:
            row.check_width()
            taken_at = capture_time(row["taken_at"], order)
            yield Capture(
                id_from_cell(row["person_id"]), table.photo(row), taken_at, row["confirmed_by"]
            )
        except Refused as refusal:
            yield row_rejection(row, refusal)


def capture_time(value: object, order: DateOrder | None) -> datetime:
    if value is None or str(value).strip().casefold() in BLANKS:
        raise Refused("no_date", "taken_at is empty")
    taken_at = parse_time("taken_at", value, order)
    if not taken_at or taken_at.year <= UNIX_EPOCH[1].year:
        raise Refused("bad_date", f'taken_at "{shown(value)}" is from a clock that was never set')
    return taken_at


def row_rejection(row: Row, refusal: Refused) -> Rejection:
    detail = f"{row.place}: {refusal.detail}"
    return Rejection(shown(row["person_id"]), shown(row["photo"]), refusal.reason, detail)
