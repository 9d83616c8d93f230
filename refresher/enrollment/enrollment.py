"""Enroll photos: read a roster, resolve whose each photo is, and write the result."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from refresher.batch_processing import attempt
from refresher.enrollment.identity_resolution import IdentityResolution, resolve_identity
from refresher.enrollment.photo_analysis import (
    NO_CONSENT_ERROR,
    EnrollmentMode,
    EnrollmentRequest,
    PendingPhoto,
    analyse_requests,
)
from refresher.errors import InvalidRequest, Refused
from refresher.job_context import Context
from refresher.parsing import directory_scanner, enrollment_records, photo_conversion
from refresher.parsing.dates import parse_date
from refresher.parsing.enrollment_records import (
    CONSENT_COLUMNS,
    PERSONAL_DETAILS,
    Entry,
    RejectedRow,
    label,
)
from refresher.parsing.ids import clean_id, shown
from refresher.reports import EnrollReport, Progress, Rejection
from refresher.settings import Settings
from refresher.store import (
    access_log,
    captures,
    people,
    personal_data,
    revocation_journal,
    template_exclusions,
    template_states,
    templates,
)
from refresher.store.people import OPERATOR, SOURCE
from refresher.store.template_states import Transition
from refresher.store.template_types import (
    BY_OPERATOR,
    DUPLICATE_FACE,
    ORIGINAL,
    PHOTOGRAPHED,
    PLACEHOLDER,
)
from refresher.store.templates import TemplateMetadata
from refresher.store.transactions import Row, Transaction
from refresher.vision.face_crops import Template

ERASED_MESSAGE = "an operator erased this id; to let its holder in, run `refresher activate` on it"
CONFIRMABLE_EXCLUSIONS = (None, PLACEHOLDER, DUPLICATE_FACE)
"""An operator can vouch for a photo's identity, but not for its quality."""


def select_mode(*, replace: bool, same_person: bool) -> EnrollmentMode:
    if replace and same_person:
        raise InvalidRequest("replace and same_person contradict each other; pass only one")
    if same_person:
        return EnrollmentMode.SAME_PERSON
    return EnrollmentMode.REPLACE if replace else EnrollmentMode.ADD


def enroll_roster(
    ctx: Context, roster: str | Path | Iterable[Entry], mode: EnrollmentMode, progress: Progress
) -> EnrollReport:
    """Enroll an operator's `roster`: a table's path, a directory or entries."""
    report, rows_by_id = EnrollReport(), defaultdict(list)
    for row in _read_rows(roster, ctx.settings):
        if isinstance(row, Rejection):  # A directory's file or subdirectory.
            row = RejectedRow(Entry(row.person_id, b""), row)
        entry = row.entry if isinstance(row, RejectedRow) else row
        if isinstance(person_id := attempt(clean_id, entry.person_id), str):
            rows_by_id[person_id].append(row)
        elif isinstance(row, RejectedRow):
            report.rejected.append(row.rejection)
        else:
            report.rejected.append(Rejection.of(shown(row.person_id), label(row.photo), person_id))
    requests = (_build_request(person_id, rows, mode) for person_id, rows in rows_by_id.items())

    get_default_date(ctx.settings)  # An invalid setting must fail before a gallery is created.
    ctx.create_if_absent()
    done_count = 0
    for batch in analyse_requests(ctx, requests):
        with ctx.write() as tx:
            _reject_ineligible(tx, batch)
            store_requests(ctx, tx, batch, OPERATOR, report)
        progress(done_count := done_count + len(batch), len(rows_by_id))
    warn_of_unusable(ctx, rows_by_id, report)
    return report


def warn_of_unusable(ctx: Context, person_ids: Container[str], report: EnrollReport) -> None:
    """Screen new photos, and add a warning for each of `person_ids` who has no usable original."""
    ctx.rebuild_search_state()
    with ctx.read() as tx:
        unusable = template_exclusions.without_usable_original(tx)
    detail = "this photo matches nobody; enroll a new one"
    report.warnings += [
        Rejection(person_id, "", reason, detail)
        for person_id, reason in unusable.items()
        if person_id in person_ids
    ]


def get_default_date(settings: Settings) -> date | None:
    try:
        return parse_date("default_taken_on", settings.default_taken_on, settings.date_order)
    except Refused as error:
        raise InvalidRequest(error.detail) from None


def _read_rows(
    roster: str | Path | Iterable[Entry], settings: Settings
) -> Iterable[Entry | RejectedRow | Rejection]:
    def normalise_entry(entry: object) -> Entry:
        if not isinstance(entry, Entry):
            raise InvalidRequest(f"expected an Entry, not {type(entry).__name__}")
        photo = photo_conversion.as_source(entry.photo)
        return Entry.read(entry.person_id, photo, vars(entry), settings.date_order)

    if not isinstance(roster, str | Path):
        return map(normalise_entry, roster if isinstance(roster, Iterable) else [roster])
    if Path(roster).is_dir():
        return directory_scanner.read_folder(Path(roster))
    return enrollment_records.read_roster(Path(roster), settings.date_order, settings.encoding)


def _build_request(
    person_id: str, rows: list[Entry | RejectedRow], mode: EnrollmentMode
) -> EnrollmentRequest:
    request = EnrollmentRequest(person_id, [row for row in rows if isinstance(row, Entry)], mode)
    request.rejected = [row.rejection for row in rows if isinstance(row, RejectedRow)]
    for entry in (row.entry if isinstance(row, RejectedRow) else row for row in rows):
        if entry.groups is not None:
            request.listed_groups = frozenset(entry.groups).union(request.listed_groups or ())
        for name in CONSENT_COLUMNS:
            if (value := getattr(entry, name)) is not None:
                request.consents[name] = value and request.consents.get(name, True)
    return request


def _reject_ineligible(tx: Transaction, requests: Sequence[EnrollmentRequest]) -> None:
    """Reject an operator's photos for ids that are erased, deactivated or wrongly assumed known."""
    person_ids = [request.person_id for request in requests]
    existing, erased = people.by_id(tx, person_ids), personal_data.kept_out(tx, person_ids)
    for request in requests:
        person = existing.get(request.person_id)
        if request.person_id in erased:
            request.reject_all(Refused("erased", ERASED_MESSAGE))
        elif person and person.deactivated_at:
            request.reject_all(
                Refused("inactive", "this person is deactivated; activate them first")
            )
        elif not person and request.mode is EnrollmentMode.SAME_PERSON:
            request.reject_all(Refused("unknown_person", "--same-person needs an enrolled id"))


def store_requests(
    ctx: Context,
    tx: Transaction,
    requests: Sequence[EnrollmentRequest],
    enrolled_by: str,
    report: EnrollReport,
) -> list[str]:
    """Write analysed `requests`, and return the ids for which a photo was accepted.

    An existing person's consent and details are updated even if every photo is rejected.
    """
    person_ids, policy = [request.person_id for request in requests], ctx.scoring(tx)
    _update_consent(tx, requests, people.by_id(tx, person_ids), enrolled_by)
    existing = people.by_id(tx, person_ids)
    stored = templates.of_people(tx, [person.id for person in existing.values()], PHOTOGRAPHED)

    resolutions = {}
    for request in requests:
        person = existing.get(request.person_id)
        if person and not person.consent:
            request.reject_all(NO_CONSENT_ERROR)
        person_templates = stored[person.id] if person else []
        resolution = resolve_identity(policy, request, person_templates, enrolled_by)
        resolutions[request.person_id] = resolution
        report.rejected += request.rejected
        if resolution.accepted:
            report.warnings += request.bad_details

    accepted_ids = [person_id for person_id in person_ids if resolutions[person_id].accepted]
    new_ids = [person_id for person_id in accepted_ids if person_id not in existing]
    people.add(tx, new_ids, enrolled_by)
    added = people.by_id(tx, new_ids)
    _update_consent(tx, requests, added, enrolled_by)

    batch = _EnrollmentWriteBatch(tx, enrolled_by, get_default_date(ctx.settings), report)
    for request in requests:
        if person := existing.get(request.person_id):
            batch.update_person(person, request, resolutions[request.person_id], stored[person.id])
        elif person := added.get(request.person_id):
            batch.add_person(person, request, resolutions[request.person_id])
    batch.write()
    return accepted_ids


def _update_consent(
    tx: Transaction,
    requests: Sequence[EnrollmentRequest],
    people_by_id: dict[str, Row],
    enrolled_by: str,
) -> None:
    """Any row can withdraw consent. A roster grants it only with a photo, to its own people."""
    consents = {}
    for request in requests:
        if person := people_by_id.get(request.person_id):
            is_own_row = person.enrolled_by == OPERATOR and bool(request.photos)
            may_grant = enrolled_by == SOURCE or is_own_row
            stated = request.consents.items()
            consents[person] = {name: value for name, value in stated if may_grant or not value}
    people.update_consent(tx, consents, enrolled_by)


class _EnrollmentWriteBatch:
    """Collects the changes of one commit, so that they can be written in bulk."""

    def __init__(
        self, tx: Transaction, enrolled_by: str, default_date: date | None, report: EnrollReport
    ) -> None:
        self._tx, self._enrolled_by = tx, enrolled_by
        self._default_date, self._report = default_date, report
        self._new_templates = defaultdict[Transition, list[tuple[Template, TemplateMetadata]]](list)
        self._suspensions: dict[int, str] = {}
        self._restored_keys: list[int] = []
        self._confirmed_keys: list[int] = []
        self._initial_details: dict[Row, dict[str, Any]] = {}
        self._updated_details: dict[Row, dict[str, Any]] = {}
        self._redated_people: set[int] = set()
        self._rephotographed_people: list[int] = []

    def add_person(
        self, person: Row, request: EnrollmentRequest, resolution: IdentityResolution
    ) -> None:
        details = self._initial_details[person] = request.get_details(())
        for photo in resolution.accepted:
            taken_on = self._select_date(photo, None, details.get("born_on"))
            self._add_original(person, photo, taken_on, Transition.ENROLL, None)
        self._record_counts(person, request, len(resolution.accepted), 0)

    def update_person(
        self,
        person: Row,
        request: EnrollmentRequest,
        resolution: IdentityResolution,
        stored: list[Row],
    ) -> None:
        details = self._inherit_details(person, resolution, stored)
        details |= request.get_details(details["groups"] or ())
        self._updated_details[person] = details
        if resolution.holder_changed:
            captures.drop_decided(self._tx, person.id)
            self._tx.journal(revocation_journal.REPLACE_FACE, self._tx.alias(person.person_id))

        is_confirmed = request.mode is EnrollmentMode.SAME_PERSON
        needs_screening = self._enrolled_by == SOURCE and resolution.is_unknown_face
        transition = Transition.SCREEN if needs_screening else Transition.ENROLL
        originals = {row.digest: row for row in stored if row.kind == ORIGINAL}
        added_count = 0
        for photo in resolution.accepted:
            original = originals.get(photo.digest)
            taken_on = self._select_date(photo, original, details["born_on"])
            if not original:
                basis = BY_OPERATOR if is_confirmed else None
                self._add_original(person, photo, taken_on, transition, basis)
            elif taken_on != original.taken_on:
                templates.redate(self._tx, original.id, taken_on)
                self._redated_people.add(person.id)
            if original and is_confirmed and original.unfit in CONFIRMABLE_EXCLUSIONS:
                self._confirmed_keys.append(original.id)
            if not original or original.id in resolution.restored_keys:
                added_count += 1

        self._suspensions |= resolution.suspensions
        self._restored_keys += resolution.restored_keys
        if added_count:
            self._rephotographed_people.append(person.id)
        replaced = [row for row in originals.values() if row.id in resolution.suspensions]
        self._record_counts(
            person, request, added_count, sum(not row.suspended for row in replaced)
        )

    def write(self) -> None:
        tx = self._tx
        template_states.suspend_templates(tx, self._suspensions)
        template_states.restore_templates(tx, self._restored_keys)
        template_states.confirm_originals(tx, self._confirmed_keys)
        for transition, new_templates in self._new_templates.items():
            template_states.add_templates(tx, transition, new_templates)
        templates.update_newest(tx, self._redated_people)
        access_log.forget_trends(tx, self._rephotographed_people)
        people.set_details(tx, self._initial_details)
        people.update_details(tx, self._updated_details, self._enrolled_by)

    def _inherit_details(
        self, person: Row, resolution: IdentityResolution, stored: list[Row]
    ) -> dict[str, Any]:
        """Return the details of the id's holder, before the request's own are applied.

        A new holder inherits none. The previous holder's are saved with their suspended originals,
        and return when that face does.
        """
        details = {name: getattr(person, name) for name in PERSONAL_DETAILS}
        if resolution.holder_changed:
            suspended = [row for row in stored if row.id in resolution.suspensions]
            people.save_holder_details(self._tx, person, suspended)
            details = dict.fromkeys(details)
        if returning := [row for row in resolution.returning_originals if row.holder_details]:
            saved = Entry.read(person.person_id, b"", returning[-1].holder_details, None)
            details = {name: value or getattr(saved, name) for name, value in details.items()}
            templates.set_holder_details(self._tx, [row.id for row in returning], None)
        return details

    def _select_date(
        self, photo: PendingPhoto, original: Row | None, born_on: date | None
    ) -> date | None:
        """Return the first of the row's, the photo's and the default date that is after birth."""
        metadata = original or photo.analysis
        candidates = photo.entry.taken_on, metadata and metadata.taken_on, self._default_date
        return next((day for day in candidates if day and day >= (born_on or day)), None)

    def _add_original(
        self,
        person: Row,
        photo: PendingPhoto,
        taken_on: date | None,
        transition: Transition,
        basis: str | None,
    ) -> None:
        assert photo.analysis
        metadata = TemplateMetadata(
            person.id,
            ORIGINAL,
            photo.analysis.quality.grade,
            photo.digest,
            photo.path_hash,
            taken_on,
            added_by=self._enrolled_by,
            unfit=DUPLICATE_FACE if transition is Transition.SCREEN else None,
            basis=basis,
        )
        self._new_templates[transition].append((photo.analysis.template, metadata))
        if not taken_on:
            detail = "enrolled, but with no date it is aged only by `run --years N`"
            warning = Rejection(person.person_id, label(photo.entry.photo), "no_date", detail)
            self._report.warnings.append(warning)

    def _record_counts(
        self, person: Row, request: EnrollmentRequest, added_count: int, replaced_count: int
    ) -> None:
        self._report.enrolled += added_count
        self._report.unchanged += len(request.photos) - added_count
        self._report.replaced += replaced_count
        if request.mode is EnrollmentMode.SAME_PERSON and request.photos:
            self._tx.record(
                "enroll", person.person_id, added=added_count, replaced=0, same_person=True
            )
        elif added_count or replaced_count:
            self._tx.record("enroll", person.person_id, added=added_count, replaced=replaced_count)
