"""Read and analyse the photos of enrollment requests, skipping those that are already stored."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from enum import Enum
from typing import Any

from refresher.batch_processing import attempt, batched, by_weight
from refresher.errors import Refused
from refresher.files import digest
from refresher.job_context import Context
from refresher.model_loader import Analysis
from refresher.parsing.enrollment_records import PERSONAL_DETAILS, Entry, label
from refresher.reports import Rejection
from refresher.store import templates
from refresher.vision import image_io

BATCHES_PER_COMMIT = 8
MAX_PHOTOS_PER_REQUEST = 100
NO_CONSENT_ERROR = Refused("no_consent", "consent is false for this person, so no template is made")


class EnrollmentMode(Enum):
    ADD = "add photos that match the person's trusted templates"
    REPLACE = "make these the person's only originals, even if they show a different face"
    SAME_PERSON = "add photos that an operator states are of the person, and suspend nothing"


@dataclass
class PendingPhoto:
    """One photo that is being enrolled."""

    entry: Entry
    digest: str
    data: bytes | None
    """None if the person already has this photo, and once it has been analysed."""
    analysis: Analysis | None = None

    @property
    def path_hash(self) -> str | None:
        """Identifies the photo's path, so that new content under an old name is detected."""
        photo = self.entry.photo
        return None if isinstance(photo, bytes) else digest(os.fsencode(os.path.abspath(photo)))


@dataclass
class EnrollmentRequest:
    """The photos and details that a roster or the source lists for one person."""

    person_id: str
    entries: list[Entry]
    mode: EnrollmentMode = EnrollmentMode.ADD
    listed_groups: frozenset[str] | None = None
    """The groups in all the person's rows, including rejected ones; None if no row has any."""
    consents: dict[str, bool] = field(default_factory=dict)
    """The consent columns that the rows state. One is false if it is false in any row."""
    photos: list[PendingPhoto] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)
    bad_details: list[Rejection] = field(default_factory=list)

    def get_details(self, current_groups: Collection[str]) -> dict[str, Any]:
        """Return the details to assign to a person who is now in `current_groups`.

        Only a row with an accepted photo can set a value or add a group, since a rejected row may
        have the wrong id. A group that no row lists is removed regardless.
        """
        entries = [photo.entry for photo in self.photos]
        details = collect_details(entries)
        if self.listed_groups is not None:
            granted = {group for entry in entries for group in entry.groups or ()}
            details["groups"] = granted | self.listed_groups.intersection(current_groups)
        return details

    def reject_entry(self, entry: Entry, error: Refused) -> None:
        self.rejected.append(Rejection.of(self.person_id, label(entry.photo), error))

    def reject_photo(self, photo: PendingPhoto, error: Refused) -> None:
        """Reject a photo that has been read, and drop any copy of it."""
        self.reject_entry(photo.entry, error)
        self.photos = [other for other in self.photos if other.digest != photo.digest]

    def reject_all(self, error: Refused) -> None:
        for photo in self.photos:
            self.reject_entry(photo.entry, error)
        self.photos = []

    def record_analysis(self, photo: PendingPhoto, result: Analysis | Refused) -> None:
        photo.data = None
        if isinstance(result, Refused):
            self.reject_entry(photo.entry, result)
            self.photos = [other for other in self.photos if other is not photo]
        else:
            photo.analysis = result


def collect_details(entries: Sequence[Entry]) -> dict[str, Any]:
    """Return the first value that `entries` give for each personal detail."""
    return {
        name: value
        for entry in reversed(entries)
        for name in PERSONAL_DETAILS
        if (value := getattr(entry, name)) is not None
    }


def analyse_requests[Request: EnrollmentRequest](
    ctx: Context, requests: Iterable[Request]
) -> Iterator[list[Request]]:
    """Read the requests' photos and analyse the new ones. Yield one commit's requests at a time."""

    def list_new_photos(batch: Sequence[Request]) -> list[tuple[Request, PendingPhoto]]:
        pairs = ((request, photo) for request in batch for photo in request.photos)
        return [(request, photo) for request, photo in pairs if photo.data is not None]

    def count_bytes(request: Request) -> int:
        return sum(len(photo.data or b"") for photo in request.photos)

    def iter_analysed_batches() -> Iterator[list[Request]]:
        work = (
            (batch, [photo.data or b"" for _, photo in list_new_photos(batch)])
            for batch in by_weight(_read_photos(ctx, requests), count_bytes)
        )
        for batch, results in ctx.stream(ctx.models().analyse, work):
            for (request, photo), result in zip(list_new_photos(batch), results, strict=True):
                request.record_analysis(photo, result)
            yield batch

    for batches in batched(iter_analysed_batches(), BATCHES_PER_COMMIT):
        yield [request for batch in batches for request in batch]


def _read_photos[Request: EnrollmentRequest](
    ctx: Context, requests: Iterable[Request]
) -> Iterator[Request]:
    for batch in batched(requests):
        with ctx.read() as tx:
            stored = templates.enrolled_digests(tx, [request.person_id for request in batch])
        for request in batch:
            born_on = next((entry.born_on for entry in request.entries if entry.born_on), None)
            for index, entry in enumerate(request.entries):
                if isinstance(data := _read_entry(request, index), Refused):
                    request.reject_entry(entry, data)
                    continue
                entry = _drop_inconsistent_dates(entry, born_on)
                request.bad_details += [
                    Rejection.of(request.person_id, label(entry.photo), fault)
                    for fault in entry.faults
                ]
                photo = PendingPhoto(entry, digest(data), data)
                if (request.person_id, photo.digest) in stored:
                    photo.data = None
                if isinstance(entry.photo, bytes):  # Only the fact that it had no path matters now.
                    photo.entry = replace(entry, photo=b"")
                request.photos.append(photo)
            request.entries = []
            yield request


def _read_entry(request: EnrollmentRequest, index: int) -> bytes | Refused:
    entry = request.entries[index]
    if not request.consents.get("consent", True):
        return next(
            (fault for fault in entry.faults if fault.reason == "bad_flag"), NO_CONSENT_ERROR
        )
    if index >= MAX_PHOTOS_PER_REQUEST:
        limit = f"one person may be given {MAX_PHOTOS_PER_REQUEST} photos at once"
        return Refused("too_many_photos", limit)
    return attempt(image_io.read, entry.photo)


def _drop_inconsistent_dates(entry: Entry, born_on: date | None) -> Entry:
    """Return `entry` without any date that contradicts `born_on`, the person's first birth date."""
    if entry.born_on not in (None, born_on):
        fault = f"born_on is {entry.born_on} here but {born_on} on an earlier row"
        entry = replace(entry, born_on=None, faults=(*entry.faults, Refused("bad_date", fault)))
    if born_on and entry.taken_on and entry.taken_on < born_on:
        fault = f"taken_on {entry.taken_on} is before born_on {born_on}"
        entry = replace(entry, taken_on=None, faults=(*entry.faults, Refused("bad_date", fault)))
    return entry
