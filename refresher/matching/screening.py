"""Exclude the originals that would admit the wrong person: placeholders and duplicate faces."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from refresher.batch_processing import batched
from refresher.matching.index_synchroniser import LiveIndex
from refresher.matching.thresholds import ThresholdPolicy
from refresher.settings import Settings
from refresher.store import (
    active_templates,
    health_alerts,
    key_value_store,
    people,
    template_states,
    templates,
)
from refresher.store import template_exclusions as exclusions
from refresher.store.database import Database
from refresher.store.template_batch import TemplateBatch
from refresher.store.template_states import State, get_state
from refresher.store.template_types import CAPTURED, DUPLICATE_FACE, PLACEHOLDER
from refresher.store.transactions import Row, Transaction
from refresher_engines import Array

MIN_PLACEHOLDER_IDS = 4
"""A photo that this many ids share is a placeholder. One person may well have three badges."""
SAME_PHOTO_COSINE = 0.93
"""Copies of one photo stay above this plain cosine when they are resized and recompressed."""
CANDIDATE_SCORE = 0.8
BLOCK_SIZE = 256
MAX_DUPLICATES_NAMED = 5


def screen_originals(database: Database, index: LiveIndex, settings: Settings) -> None:
    """Screen whatever has changed since the last call."""
    with database.transaction(write=False) as tx:
        cursor, revision = key_value_store.SCREENED.get(tx), tx.state.revision
    if cursor and cursor.revision == revision:
        return
    _screen_duplicate_faces(database, index, settings)
    _screen_placeholders(database, index, revision)


def _screen_duplicate_faces(database: Database, index: LiveIndex, settings: Settings) -> None:
    """Clear each changed face that matches no other id, and report the rest as a problem.

    A new face that the source gives to an existing id is stored as excluded, so it never serves
    before this check.
    """
    with database.transaction(write=False) as tx:
        rows = exclusions.list_duplicate_faces(tx)
        if not rows and DUPLICATE_FACE not in health_alerts.standing(tx):
            return
    other_ids: dict[int, str] = {}
    for block in batched(rows, BLOCK_SIZE):
        other_ids |= _find_other_holders(index, settings, block)

    with database.transaction(write=True) as tx:
        current = templates.get_rows(tx, [row.id for row in rows if row.id not in other_ids])
        if cleared := [
            row.id for row in current if row.unfit == DUPLICATE_FACE and not row.suspended
        ]:
            template_states.clear_exclusion(tx, cleared)
            key_value_store.SCREENED.set(
                tx, key_value_store.PlaceholderScanCursor(0, min(_get_cursor(tx), min(cleared) - 1))
            )
        duplicates = [row for row in rows if row.id in other_ids]
        health_alerts.report(tx, DUPLICATE_FACE, _describe_duplicates(duplicates, other_ids))


def _find_other_holders(
    live_index: LiveIndex, settings: Settings, rows: Sequence[Row]
) -> dict[int, str]:
    """Map the key of each of `rows` that matches another person to that person's id."""
    batch = TemplateBatch.of(rows)
    with live_index.current() as (tx, index):
        threshold = ThresholdPolicy(tx.state, settings).get_other_person_threshold(
            live_index.people
        )
        nearest = index.rivals(batch.vectors, batch.persons)
        matches = {
            row.id: person_key
            for row, (person_key, score) in zip(rows, nearest, strict=True)
            if person_key and score >= threshold
        }
        person_ids = people.names(tx, set(matches.values()))
    return {key: person_ids[person_key] for key, person_key in matches.items()}


def _describe_duplicates(rows: Sequence[Row], other_ids: dict[int, str]) -> str | None:
    if not rows:
        return None
    pairs = [
        f"{row.person_id} now has the face of {other_ids[row.id]} (photo {row.id})"
        for row in rows[:MAX_DUPLICATES_NAMED]
    ]
    if len(rows) > len(pairs):
        pairs.append(f"{len(rows) - len(pairs)} more")
    return (
        f"in the source, {', '.join(pairs)}. Such a photo matches nobody until the source is "
        "corrected or the other id is deactivated. To accept it as it is, run "
        "`refresher restore PHOTO --same-person`"
    )


def _screen_placeholders(database: Database, index: LiveIndex, revision: int) -> None:
    """Exclude each new original that many ids share, or that is a copy of a known placeholder.

    The exclusion is permanent: the photo does not become a portrait when fewer ids have it.
    `revision` is saved as screened. It must have been read before the first screening step, so that
    the next call screens whatever was committed in between.
    """
    with database.transaction(write=False) as tx:
        first_cursor = _get_cursor(tx)
        next_cursor = key_value_store.PlaceholderScanCursor(revision, templates.newest_key(tx))
        rows = _find_placeholders(tx, index) if next_cursor.newest > first_cursor else []

    with database.transaction(write=True) as tx:
        template_states.exclude_templates(tx, {row.id: PLACEHOLDER for row in rows})
        # Whatever was learned by matching a placeholder is no better evidence than it was.
        person_keys = {row.person for row in rows}
        person_keys -= {row.person for row in exclusions.list_trusted_originals(tx, person_keys)}
        for captured in templates.of_people(tx, person_keys, CAPTURED).values():
            assessed = (row for row in captured if get_state(row) in State.ASSESSED)
            template_states.exclude_templates(tx, {row.id: PLACEHOLDER for row in assessed})
        if _get_cursor(tx) >= first_cursor:  # Otherwise another process has just rewound it.
            key_value_store.SCREENED.set(tx, next_cursor)


def _get_cursor(tx: Transaction) -> int:
    """Return the key of the newest template that has been screened for placeholders."""
    cursor = key_value_store.SCREENED.get(tx)
    return cursor.newest if cursor else 0


def _find_placeholders(tx: Transaction, index: LiveIndex) -> list[Row]:
    placeholders = np.unique(TemplateBatch.of(exclusions.list_placeholders(tx)).vectors, axis=0)
    candidates: set[int] = set()
    for batch in active_templates.originals(tx, after=_get_cursor(tx)):
        for start in range(0, batch.size, BLOCK_SIZE):
            block = batch.rows(np.s_[start : start + BLOCK_SIZE])
            candidates.update(_iter_candidates(index, block, placeholders))

    rows = sorted(exclusions.list_trusted_originals(tx, candidates), key=lambda row: row.person)
    batch = TemplateBatch.of(rows)
    is_shared = _count_holders(batch) >= MIN_PLACEHOLDER_IDS
    is_placeholder = is_shared | _is_copy(batch.vectors, placeholders)
    return list(compress(rows, is_placeholder))


def _iter_candidates(
    live_index: LiveIndex, new: TemplateBatch, placeholders: Array
) -> Iterator[int]:
    """Yield the keys of the people who may share one of the `new` originals, or a placeholder."""
    with live_index.current() as (_, index):
        results = index.nearest(new.vectors, MIN_PLACEHOLDER_IDS)
    yield from new.persons[_is_copy(new.vectors, placeholders)].tolist()
    for owner, scores in zip(new.persons.tolist(), results, strict=True):
        if others := {key for key, score in scores.items() if score > CANDIDATE_SCORE} - {owner}:
            yield from (owner, *others)


def _is_copy(vectors: Array, placeholders: Array) -> Array:
    if not (len(vectors) and len(placeholders)):
        return np.zeros(len(vectors), bool)
    return np.array([(placeholders @ vector).max() >= SAME_PHOTO_COSINE for vector in vectors])


def _count_holders(batch: TemplateBatch) -> Array:
    """Return how many people have each photo in `batch`, whose rows must be sorted by person."""
    distinct, distinct_index = np.unique(batch.vectors, axis=0, return_inverse=True)
    person_starts = np.flatnonzero(np.diff(batch.persons, prepend=-1))
    counts = np.zeros(len(distinct), int)
    for start in range(0, len(distinct), BLOCK_SIZE):
        block = np.s_[start : start + BLOCK_SIZE]
        is_copy = distinct[block] @ batch.vectors.T >= SAME_PHOTO_COSINE
        counts[block] = np.logical_or.reduceat(is_copy, person_starts, axis=1).sum(1)
    return np.asarray(counts[distinct_index])
