"""Who is in the host's table, whether they have changed, and their photos."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from operator import itemgetter
from typing import Any

from refresher.batch_processing import attempt, batched
from refresher.enrollment.photo_analysis import (
    NO_CONSENT_ERROR,
    EnrollmentMode,
    EnrollmentRequest,
    PendingPhoto,
    collect_details,
)
from refresher.errors import InvalidRequest, Refused
from refresher.integration import column_parsers
from refresher.integration.column_parsers import host_id, stamp
from refresher.integration.photo_directory import PhotoDirectory
from refresher.integration.source_query import NULL, TRUE, Column, HostSelect, among
from refresher.model_loader import Analysis
from refresher.parsing.dates import now
from refresher.parsing.enrollment_records import CONSENT_COLUMNS, DETAILS, Entry
from refresher.parsing.flags import parse_flag
from refresher.parsing.ids import shown
from refresher.parsing.names import read_groups
from refresher.reports import Rejection
from refresher.settings import FILE_NAME, Settings

PEOPLE_PER_QUERY = 64
ROWS_PER_STAMP = 4096
READER_VERSION = 2
FLAG_COLUMNS = ("active", *CONSENT_COLUMNS)

Cells = dict[str, Any]
PHOTO_FACTS = itemgetter("photo_size", "photo_file")


@dataclass(frozen=True)
class Rows:
    """Rows read from the host. Their cells are named only on use, as most polls just hash them."""

    names: list[str]
    values: list[tuple[Any, ...]]

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Cells]:
        return (dict(zip(self.names, row, strict=True)) for row in self.values)

    def stamp(self) -> int:
        return stamp([stamp(some) for some in batched(self.values, ROWS_PER_STAMP)])

    def without_photos(self) -> Rows:
        """What a glance that asked nothing about photos would have read."""
        end = self.names.index("photo_size")
        return Rows(self.names[:end], [row[:end] for row in self.values])


@dataclass(slots=True)
class SourcePersonSummary:
    """One person's active rows. Stamps are sums, so that the rows' order does not matter."""

    key: Any
    rows: int = 0
    row_stamp: int = 0
    photo_stamp: int = 0
    withheld_consents: tuple[str, ...] = ()
    """The consent columns that are not true in every row."""
    groups: frozenset[str] | None = None
    """None if the source does not say. Any that cannot be read count for nothing."""


@dataclass
class SourceSnapshot:
    people: dict[str, SourcePersonSummary] = field(default_factory=dict)
    inactive: set[str] = field(default_factory=set)
    rejected: list[Rejection] = field(default_factory=list)


@dataclass
class FetchedPerson(EnrollmentRequest):
    listed: SourcePersonSummary = field(default_factory=lambda: SourcePersonSummary(None))
    host_vectors: list[object] = field(default_factory=list)
    photoless: bool = True
    read_at: datetime = field(default_factory=now)
    details: dict[str, Any] = field(default_factory=dict)
    content_stamp: int = 0
    """A checksum of the photos that are stored in the rows themselves."""
    low_quality_photos: list[bytes] = field(default_factory=list)
    """These cannot be enrolled, but may show whether the id has a new holder."""

    def get_details(self, current_groups: Collection[str]) -> dict[str, Any]:
        """The source is authoritative for its ids, so its details do not depend on the photos."""
        return self.details

    def record_analysis(self, photo: PendingPhoto, result: Analysis | Refused) -> None:
        if photo.data and isinstance(result, Refused) and result.reason == "low_quality":
            self.low_quality_photos.append(photo.data)
        super().record_analysis(photo, result)


def _groups(cell: object) -> frozenset[str]:
    groups = attempt(read_groups, "groups", cell)
    return frozenset(() if isinstance(groups, Refused) else groups or ())


class Source:
    def __init__(self, settings: Settings) -> None:
        if not settings.source:
            raise InvalidRequest(f"there is no [source] section in {settings.home / FILE_NAME}")
        self._settings, self.grace_days = settings, settings.source.grace_days
        self._select = select = HostSelect(
            "source", settings.source, ["person_id", "photo"], settings.home
        )
        self.share = PhotoDirectory(settings.source, select.photo_root)
        self.has_updated_at = select.has("updated_at")
        self._columns = {
            "person_id": select.column("person_id"),
            **{name: select.column(name, TRUE) for name in FLAG_COLUMNS},
            **{name: select.column(name) for name in (*DETAILS, "updated_at")},
        }
        # A person is read again when one of these changes. Their hashes are stored, so renaming
        # `consent` to `refresh_consent` must leave them the same.
        consent_columns = [name for name in CONSENT_COLUMNS if select.has(name)] or ["consent"]
        self._get_row_facts = itemgetter(*[*consent_columns, *DETAILS, "updated_at"])
        size, path = select.photo_size_and_path()
        self._photo_columns = {"photo_size": size, "photo_file": path}
        # A change in how rows are read counts as a change to every row.
        how = READER_VERSION, settings.default_taken_on, settings.date_order, select.photo_root
        self.reading = stamp(how)

    def get_detail_columns(self) -> list[str]:
        """Return the optional details that the query supplies."""
        return [name for name in DETAILS if self._select.has(name)]

    def glance(self, *, at_photos: bool) -> Rows:
        """Ids, flags and details; and with `at_photos`, each photo's size, or its file's."""
        return self._read(self._columns | self._photo_columns if at_photos else self._columns)

    def listing(self, rows: Iterable[Cells]) -> SourceSnapshot:
        listing = SourceSnapshot()
        for row in rows:
            try:
                person_id = host_id(row["person_id"])
            except Refused as refusal:
                listing.rejected.append(Rejection.of(shown(row["person_id"] or ""), "", refusal))
                continue
            flags = {name: attempt(parse_flag, name, row[name]) for name in FLAG_COLUMNS}
            for value in flags.values():
                if isinstance(value, Refused):
                    listing.rejected.append(Rejection.of(person_id, "", value))
            if flags["active"] is not True:
                listing.inactive.add(person_id)
                continue
            listed = listing.people.setdefault(person_id, SourcePersonSummary(row["person_id"]))
            listed.rows += 1
            withheld = tuple(name for name in CONSENT_COLUMNS if flags[name] is not True)
            listed.withheld_consents += withheld
            if self._select.has("groups"):
                listed.groups = _groups(row["groups"]) | (listed.groups or frozenset())
            row_stamp = stamp(self._get_row_facts(row)) + self.reading
            if "consent" in withheld:  # But then that renaming does change the person's access.
                row_stamp += 1
            listed.row_stamp = (listed.row_stamp + row_stamp) % 2**62
            photo_facts = PHOTO_FACTS(row) if "photo_size" in row else ()
            listed.photo_stamp = (listed.photo_stamp + stamp(photo_facts)) % 2**62
        listing.inactive -= listing.people.keys()
        return listing

    def fetch(
        self, wanted: Iterable[SourcePersonSummary], *, with_vectors: bool = False
    ) -> Iterator[FetchedPerson]:
        """These people's rows as they are now, a few people at a time."""
        columns = self._columns | self._photo_columns
        columns["photo"] = self._select.column("photo")
        columns["embedding"] = self._select.column("embedding") if with_vectors else NULL
        for some in batched(wanted, PEOPLE_PER_QUERY):
            keys = [listed.key for listed in some]
            asked, grouped = {host_id(key) for key in keys}, defaultdict(list)
            for row in self._read(columns, among(columns["person_id"], keys)):
                grouped[host_id(row["person_id"])].append(row)
            for person_id, rows in sorted(grouped.items()):
                # The host may compare ids without case, and so return others as well.
                if person_id in asked and (listed := self.listing(rows).people.get(person_id)):
                    yield self._applicant(person_id, listed, rows)

    def _applicant(
        self, person_id: str, listed: SourcePersonSummary, rows: list[Cells]
    ) -> FetchedPerson:
        fetched = FetchedPerson(person_id, [], EnrollmentMode.REPLACE, listed=listed)
        fetched.consents = {name: name not in listed.withheld_consents for name in CONSENT_COLUMNS}
        entries = []
        for row in (row for row in rows if attempt(parse_flag, "active", row["active"]) is True):
            details = {name: row[name] for name in DETAILS}
            entries.append(Entry.read(person_id, b"", details, self._settings.date_order))
            fetched.photoless &= column_parsers.is_blank(row["photo"])
            if isinstance(
                photo := attempt(column_parsers.photo, row["photo"], self._select.photo_root),
                Refused,
            ):
                error = photo if fetched.consents["consent"] else NO_CONSENT_ERROR
                fetched.rejected.append(Rejection.of(person_id, "", error))
                continue
            fetched.entries.append(replace(entries[-1], photo=photo))
            if isinstance(photo, bytes):
                fetched.content_stamp += zlib.crc32(photo)
            if row["embedding"] is not None:
                fetched.host_vectors.append(row["embedding"])
        fetched.details = collect_details(entries)
        if listed.groups is not None:
            fetched.details["groups"] = listed.groups
        return fetched

    def _read(self, columns: dict[str, Column], *where: Column) -> Rows:
        names, at_photos = list(columns), "photo_file" in columns
        rows = list(map(tuple, self._select.rows(list(columns.values()), *where, bulk=at_photos)))
        if not at_photos:
            return Rows(names, rows)
        at = names.index("photo_file")
        facts = zip(rows, self.share.facts(row[at] for row in rows), strict=True)
        return Rows(names, [(*row[:at], file, *row[at + 1 :]) for row, file in facts])
