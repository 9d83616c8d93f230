"""Try a sample of the host's table, store nothing, and say what a real sync would find."""

import time
from collections import Counter

import numpy as np

from refresher.aging.aging_pipeline import is_minor
from refresher.batch_processing import attempt, by_weight, in_threads
from refresher.enrollment import enrollment
from refresher.enrollment.photo_analysis import NO_CONSENT_ERROR
from refresher.errors import InvalidRequest, Refused
from refresher.integration import sync_revocations, vectors
from refresher.integration.source import Source
from refresher.job_context import Context
from refresher.matching.calibration import (
    DUPLICATE_SCORE,
    MAX_DUPLICATES_LISTED,
    compute_mean_embedding,
)
from refresher.matching.index import Index
from refresher.matching.score_normalisation import ScoreNormaliser, built_in
from refresher.model_loader import Analysis
from refresher.parsing.enrollment_records import Entry, label
from refresher.reports import Progress, Rejection, SyncPreview
from refresher.store import people
from refresher.store.template_batch import TemplateBatch
from refresher.vision import sample_images
from refresher_engines import Array

DATABASE_BYTES_PER_PHOTO = 2500


def survey(ctx: Context, size: int, progress: Progress) -> SyncPreview:
    if size < 1:
        raise InvalidRequest("the sample must be 1 or more")
    source = Source(ctx.settings)
    listing = source.listing(source.glance(at_photos=False))
    chosen = sorted(listing.people, key=people.lot)[:size]
    result = SyncPreview(
        len(listing.people), len(listing.inactive), len(chosen), rejected=listing.rejected
    )
    if ctx.database.exists():
        with ctx.read() as tx:
            revocations = sync_revocations.find_revocations(tx, listing)
        result.deactivated, result.held_removals = len(revocations.leavers), revocations.held_count

    loaded = ctx.any_models()
    loaded.analyse(
        [sample_images.path(sample_images.ASTRONAUT)]
    )  # Keeps start-up out of the estimate.
    default_date, started = enrollment.get_default_date(ctx.settings), time.monotonic()
    consenting = []
    for person_id in chosen:
        if "consent" in listing.people[person_id].withheld_consents:
            result.rejected.append(Rejection.of(person_id, "", NO_CONSENT_ERROR))
        else:
            consenting.append(listing.people[person_id])
    fetched = source.fetch(consenting, with_vectors=True)
    batches = by_weight(
        fetched, lambda each: sum(len(e.photo) for e in each.entries if isinstance(e.photo, bytes))
    )
    work = ((batch, [entry.photo for each in batch for entry in each.entries]) for batch in batches)
    dates, found, cosines = Counter[str](), dict[str, Array](), []
    stored_bytes = unreadable = done = 0
    for batch, outcomes in in_threads(loaded.analyse, work):
        results = iter(outcomes)
        for person in batch:
            result.rejected += person.rejected + [
                Rejection.of(person.person_id, label(entry.photo), fault)
                for entry in person.entries
                for fault in entry.faults
            ]
            ours = []
            for entry, outcome in zip(person.entries, results, strict=False):
                if isinstance(outcome, Refused):
                    result.rejected.append(
                        Rejection.of(person.person_id, label(entry.photo), outcome)
                    )
                    continue
                ours.append(outcome.template.vector)
                stored_bytes += len(outcome.template.face.jpeg) + DATABASE_BYTES_PER_PHOTO
                dates[_date_source(entry, outcome, bool(default_date))] += 1
            if ours:
                result.enrolled += len(ours)
                found[person.person_id] = ours[0]
            if ours and person.host_vectors:
                theirs = [
                    attempt(vectors.decode, value, len(ours[0])) for value in person.host_vectors
                ]
                unreadable += sum(isinstance(each, Refused) for each in theirs)
                cosines.append(vectors.agreement(theirs, np.array(ours)))
        progress(done := done + len(batch), len(consenting))

    scale = len(listing.people) / max(len(chosen), 1)
    result.estimated_seconds = round((time.monotonic() - started) * scale)
    result.estimated_megabytes = round(2 * stored_bytes * scale / 1e6)  # With one aged photo each.
    result.dates, result.duplicates = dict(dates), _duplicates(found, loaded.pack.model)
    if cosines:
        median = round(float(np.median(cosines)), 3)
        result.host_vectors = {
            "compared": len(cosines),
            "bad_vector": unreadable,
            "median_cosine": median,
        }
        result.host_vectors["agree"] = median >= vectors.SAME_PHOTO
    return result


def _date_source(entry: Entry, analysis: Analysis, has_default: bool) -> str:
    if is_minor(entry.born_on, entry.taken_on or analysis.taken_on):
        return "minor"
    if entry.taken_on:
        return "column"
    if analysis.taken_on:
        return "exif"
    return "default" if has_default else "no_date"


def _duplicates(found: dict[str, Array], model: str) -> list[tuple[str, str, float]]:
    if not found:
        return []
    ids, matrix = list(found), np.array(list(found.values()))
    index = Index(
        ScoreNormaliser(model, compute_mean_embedding(matrix, built_in(model).get("centre", ())))
    )
    index.add([TemplateBatch.of_originals(matrix)])
    return [
        (ids[mine], ids[other], round(score, 3))
        for mine, nearest in enumerate(index.nearest(matrix, 3))
        for other, score in nearest.items()
        if other > mine and score > DUPLICATE_SCORE
    ][:MAX_DUPLICATES_LISTED]
