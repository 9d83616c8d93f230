"""Enroll the people whom a sync fetched: new, returning and changed ones."""

from collections.abc import Callable, Iterable

import numpy as np

from refresher.enrollment import enrollment, photo_analysis
from refresher.integration import sync_revocations
from refresher.integration.photo_directory import is_file_unavailable
from refresher.integration.source import FetchedPerson
from refresher.job_context import Context
from refresher.matching.thresholds import OTHER_FACE_FRACTION, ThresholdPolicy
from refresher.model_loader import ProbeEmbedding
from refresher.parsing.dates import now
from refresher.reports import SyncReport
from refresher.store import people, personal_data, sync_state, templates
from refresher.store.people import SOURCE
from refresher.store.sync_state import SourceSyncState
from refresher.store.template_batch import TemplateBatch
from refresher.store.template_types import ORIGINAL
from refresher.store.transactions import Row, Transaction

RELIABLE_QUALITY = 0.7
"""Below this quality score, even the holder's own photo scores low, in proportion."""


def enroll_fetched(
    ctx: Context,
    fetched: Iterable[FetchedPerson],
    report: SyncReport,
    progress: Callable[[int], None],
) -> None:
    done_count = 0
    for analysed in photo_analysis.analyse_requests(ctx, fetched):
        probes = _embed_low_quality_photos(ctx, analysed)
        with ctx.write() as tx:
            requests = _drop_outdated(tx, analysed)
            accepted_ids = set(enrollment.store_requests(ctx, tx, requests, SOURCE, report))
            persons = people.by_id(tx, [request.person_id for request in requests])
            for request in requests:
                if person := persons.get(request.person_id):
                    if request.person_id in accepted_ids:
                        _end_photo_grace(tx, person)
                    else:
                        _handle_lost_photo(tx, ctx.scoring(tx), person, request, probes)
            report.reactivated += _reactivate_returned(tx, persons.values())
            sync_state.save(tx, list(map(_make_link, requests)))
        progress(done_count := done_count + len(analysed))


def _embed_low_quality_photos(
    ctx: Context, requests: list[FetchedPerson]
) -> dict[str, list[ProbeEmbedding]]:
    """Embed the low-quality photos of each id that has no usable one, as a door would."""
    probes = {}
    for request in requests:
        if request.low_quality_photos and not request.photos:
            results = ctx.models().see(request.low_quality_photos)
            probes[request.person_id] = [
                probe for probe in results if isinstance(probe, ProbeEmbedding)
            ]
    return probes


def _drop_outdated(tx: Transaction, requests: list[FetchedPerson]) -> list[FetchedPerson]:
    """Omit the people who were erased, or who left, while their photos were being analysed."""
    person_ids = [request.person_id for request in requests]
    erased, existing = personal_data.kept_out(tx, person_ids), people.by_id(tx, person_ids)
    current = []
    for request in requests:
        person = existing.get(request.person_id)
        has_left = person and person.left_at and request.read_at < person.left_at <= now()
        if not (request.person_id in erased or has_left):
            current.append(request)
    return current


def _end_photo_grace(tx: Transaction, person: Row) -> None:
    if person.photoless_at:
        people.mark_photoless(tx, [person], None)


def _handle_lost_photo(
    tx: Transaction,
    policy: ThresholdPolicy,
    person: Row,
    request: FetchedPerson,
    probes_by_id: dict[str, list[ProbeEmbedding]],
) -> None:
    """Limit the access of a person for whom the source now has a NULL or unusable photo.

    That often means that the id has a new holder. Their templates are suspended at once if there
    is evidence of that, and otherwise after a grace period.
    """
    if any(map(is_file_unavailable, request.rejected)):
        return
    stored = [row for row in templates.of_people(tx, [person.id])[person.id] if not row.suspended]
    if not any(row.kind == ORIGINAL and row.added_by == SOURCE for row in stored):
        return

    is_other_face = False
    trusted, probes = list(filter(templates.is_usable, stored)), probes_by_id.get(person.person_id)
    if trusted and probes:
        embeddings = np.array([probe.vector for probe in probes])
        scores = policy.space.scores(embeddings, TemplateBatch.of(trusted)).max(1)
        if scores.max() >= policy.same_person():
            _end_photo_grace(tx, person)
            return
        reliability = np.minimum([probe.grade / RELIABLE_QUALITY for probe in probes], 1)
        is_other_face = all(scores < OTHER_FACE_FRACTION * policy.same_person() * reliability)

    if is_other_face or (request.photoless and person.left_at):
        sync_revocations.suspend_photoless(tx, [person])
    elif not person.photoless_at:
        people.mark_photoless(tx, [person], now())


def _reactivate_returned(tx: Transaction, listed: Iterable[Row]) -> int:
    """Return how many people were reactivated. Anyone whom an operator deactivated stays so."""
    returned = [person for person in listed if person.left_at]
    reactivated = [person for person in returned if person.deactivated_by == SOURCE]
    people.mark_returned(tx, returned)
    people.activate(tx, reactivated)
    return len(reactivated)


def _make_link(request: FetchedPerson) -> SourceSyncState:
    listed, problems = request.listed, request.rejected + request.bad_details
    return SourceSyncState(
        request.person_id, listed.row_stamp, listed.photo_stamp, problems, request.content_stamp
    )
