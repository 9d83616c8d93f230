"""An operator's review of learning: list, decide and undo captures, or forget all of them."""

from collections.abc import Sequence

import numpy as np

from refresher.batch_processing import batched
from refresher.job_context import Context
from refresher.matching.index import Index
from refresher.parsing.dates import now
from refresher.recognition import template_update
from refresher.recognition.capture_assessment import REVIEW_SCORE_MARGIN
from refresher.reports import CompetingMatch, HeldCapture
from refresher.store import (
    captures,
    people,
    revocation_journal,
    template_states,
    templates,
    vectors,
)
from refresher.store.template_states import Transition
from refresher.store.template_types import CAPTURED, DISPLACED, LEARNED, PROVISIONAL, REJECTED
from refresher.store.transactions import Row, Transaction

SEARCH_BATCH_SIZE = 32
"""Each search holds the index lock, which doors wait for."""


def list_pending(ctx: Context, outcome: str, limit: int | None, after: int) -> list[HeldCapture]:
    """Return a page of the captures whose `outcome` is `HELD` or `PROVISIONAL`."""
    with ctx.read() as tx:
        pending = captures.list_pending(tx, outcome, limit, after)
    results = []
    for batch in batched(pending, SEARCH_BATCH_SIZE):
        with ctx.index.current() as (tx, index):
            competing_matches = _find_competing_matches(tx, index, batch)
            original_keys = templates.newest_originals(tx, [row.person for row in batch])
        results += [
            HeldCapture(
                id=row.id,
                person_id=row.person_id,
                taken_at=row.taken_at,
                confirmed_by=row.confirmed_by,
                reason=row.reason or PROVISIONAL,
                score=row.score,
                photo_id=row.template,
                original_photo_id=original_keys.get(row.person),
                name=row.name,
                active=not row.deactivated_at,
                rival=competing_matches.get(row.id),
            )
            for row in batch
        ]
    return results


def _find_competing_matches(
    tx: Transaction, index: Index, pending: Sequence[Row]
) -> dict[int, CompetingMatch]:
    """Map capture ids to any other person who now scores nearly as high as their owner did."""
    embeddings = vectors.of_templates(tx, [row.template for row in pending], tx.state.model)
    pending = [row for row in pending if row.template in embeddings and row.score is not None]
    top_impostors = index.rivals(
        np.array([embeddings[row.template] for row in pending]), [row.person for row in pending]
    )
    matches = {
        row.id: (person_key, score)
        for row, (person_key, score) in zip(pending, top_impostors, strict=True)
        if person_key and score >= row.score - REVIEW_SCORE_MARGIN
    }
    person_ids = people.names(tx, [person_key for person_key, _ in matches.values()])
    names = people.display_names(tx, person_ids.values())
    photo_ids = templates.newest_originals(tx, list(person_ids))
    return {
        capture_id: CompetingMatch(
            person_ids[key], names[person_ids[key]], round(score, 4), photo_ids.get(key)
        )
        for capture_id, (key, score) in matches.items()
    }


def approve_capture(ctx: Context, capture_id: int) -> None:
    with ctx.write() as tx:
        capture = captures.get_pending(tx, capture_id)
        template_states.approve_template(tx, capture.template)
        displaced_key = template_update.select_surplus(tx, capture.person, capture.template)
        if displaced_key:
            template_states.suspend_templates(tx, {displaced_key: DISPLACED})
        captures.record_review(tx, capture, LEARNED, displaced_key)
        tx.record("approve", capture.person_id, capture=capture_id)


def reject_capture(ctx: Context, capture_id: int) -> None:
    with ctx.write() as tx:
        capture = captures.get_pending(tx, capture_id)
        template_states.reject_template(tx, capture.template)
        captures.record_review(tx, capture, REJECTED)
        tx.record("reject", capture.person_id, capture=capture_id)


def undo_decision(ctx: Context, capture_id: int) -> None:
    """Return a capture to its state before `approve` or `reject`: held or provisional."""
    with ctx.write() as tx:
        capture = captures.get_decided(tx, capture_id)
        if capture.outcome == REJECTED:
            template_states.restore_templates(tx, [capture.template])
        else:
            template_states.demote_templates(tx, [capture.template], capture.decided_from)
            displaced = templates.get_rows(tx, [capture.displaced] if capture.displaced else [])
            template_states.restore_templates(
                tx, [row.id for row in displaced if row.suspended == DISPLACED]
            )
        captures.reopen_for_review(tx, [capture.template])
        tx.record("undo", capture.person_id, capture=capture_id)


def forget_captures(ctx: Context, person_id: str) -> int:
    """Delete all of a person's captured templates, and return how many there were."""
    with ctx.write() as tx:
        person = people.one(tx, person_id)
        keys = [row.id for row in templates.of_people(tx, [person.id], CAPTURED)[person.id]]
        template_states.delete_templates(tx, Transition.FORGET, keys)
        people.block_captures_until(tx, person, now())
        tx.journal(revocation_journal.FORGET, tx.alias(person.person_id))
        tx.record("forget", person.person_id, removed=len(keys))
    return len(keys)
