"""Apply the revocation journal to a database that was restored from an older backup."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from refresher.parsing.enrollment_records import CONSENT_COLUMNS, PERSONAL_DETAILS
from refresher.store import (
    captures,
    people,
    personal_data,
    schema,
    sync_state,
    template_states,
    tokens,
)
from refresher.store import revocation_journal as journal
from refresher.store import templates as template_store
from refresher.store.people import OPERATOR
from refresher.store.template_states import TRUST_LEVELS, Transition
from refresher.store.template_types import CAPTURED, NO_CONSENT, OTHER_FACE, PHOTOGRAPHED
from refresher.store.transactions import Row, Transaction


def replay_entries(tx: Transaction, entries: Sequence[journal.Entry]) -> None:
    """Apply `entries`, which are in journal order. No access is granted that the backup lacks."""
    person_ids = tx.connection.scalars(sa.select(schema.people.c.person_id)).all()
    person_ids_by_alias = {tx.alias(person_id): person_id for person_id in person_ids}

    def find_people(alias: str) -> list[Row]:
        person_id = person_ids_by_alias.get(alias)
        return list(people.by_id(tx, [person_id] if person_id else []).values())

    restrictions = defaultdict(list)
    for entry in entries:
        if entry.action in journal.RESTRICTIONS:
            restrictions[entry.subject].append(entry)
        else:
            _replay_revocation(tx, entry, find_people(entry.subject))
    for alias, person_entries in restrictions.items():
        for person in find_people(alias):
            _replay_template_states(tx, person, person_entries)
            _replay_detail_limits(tx, people.one(tx, person.person_id), person_entries)
            sync_state.mark_stale(tx, [person.person_id])
    tx.journal_entries.clear()  # The journal already holds these changes.
    tx.record("redo_after_restore", entries=len(entries))


def _replay_revocation(tx: Transaction, entry: journal.Entry, subjects: list[Row]) -> None:
    is_erasure = entry.action in (journal.ERASE, journal.ERASE_AND_BAR)
    if entry.action == journal.REVOKE_TOKEN:
        tokens.mark_revoked(tx, entry.subject)
    elif entry.action == journal.DEACTIVATE or (is_erasure and entry.is_foreign):
        people.deactivate(tx, subjects, OPERATOR)
    elif entry.action == journal.ACTIVATE:
        people.activate(tx, [row for row in subjects if row.deactivated_by == OPERATOR])
    else:
        if is_erasure and subjects:
            personal_data.delete(tx, subjects[0])
        personal_data.set_bar(tx, entry.subject, barred=entry.action == journal.ERASE_AND_BAR)


def _replay_detail_limits(tx: Transaction, person: Row, entries: list[journal.Entry]) -> None:
    """Remove the groups and the consent that the person's latest entries lack."""
    latest = {entry.action: json.loads(entry.payload) for entry in entries}
    if payload := latest.get(journal.SET_GROUPS):
        groups = [group for group in person.groups if tx.hash_value(group) in payload["groups"]]
        people.update_details(tx, {person: {"groups": groups}}, OPERATOR)
    if payload := latest.get(journal.SET_CONSENT):
        withdrawn = [name for name in CONSENT_COLUMNS if not payload[name]]
        if not any(entry.is_foreign for entry in entries):
            people.update_consent(tx, {person: dict.fromkeys(withdrawn, False)}, OPERATOR)
        elif any(getattr(person, name) for name in withdrawn):
            people.deactivate(tx, [person], OPERATOR)


def _replay_template_states(tx: Transaction, person: Row, entries: list[journal.Entry]) -> None:
    """Lower each template to its latest journalled state. A later restoration cancels an entry."""
    latest: dict[str, dict[str, Any]] = {}
    default_suspension, is_forgotten, last_change = None, False, None
    for entry in entries:
        payload = json.loads(entry.payload)
        if entry.action == journal.SET_TEMPLATE_STATE:
            latest[payload["photo"]] = payload
        elif entry.action == journal.REPLACE_FACE:  # The backup may hold photos deleted since.
            latest, default_suspension = {}, OTHER_FACE
        elif entry.action == journal.FORGET:
            is_forgotten = True
        else:
            continue
        last_change = datetime.fromisoformat(payload["at"])

    forgotten_keys, suspensions, demotions = [], {}, {}
    stored = template_store.of_people(tx, [person.id], PHOTOGRAPHED)[person.id]
    for row in stored:
        default = {"kind": row.kind, "suspended": default_suspension}
        target = latest.get(tx.hash_value(row.digest), default)
        if is_forgotten and row.kind in CAPTURED:
            forgotten_keys.append(row.id)
            continue
        if target["suspended"] and row.suspended in (None, NO_CONSENT):
            suspensions[row.id] = target["suspended"]
        if TRUST_LEVELS[target["kind"]] < TRUST_LEVELS[row.kind]:
            demotions[row.id] = target["kind"]

    if any(entry.is_foreign for entry in entries):
        if forgotten_keys or suspensions or demotions:
            people.deactivate(tx, [person], OPERATOR)
        return
    template_states.delete_templates(tx, Transition.FORGET, forgotten_keys)
    for key, kind in demotions.items():
        template_states.demote_templates(tx, [key], kind)
        captures.reopen_for_review(tx, [key])
    template_states.suspend_templates(tx, suspensions)
    if default_suspension and suspensions and not people.one(tx, person.person_id).newest:
        people.save_holder_details(tx, person, [row for row in stored if row.id in suspensions])
        people.update_details(tx, {person: dict.fromkeys(PERSONAL_DETAILS)}, OPERATOR)
    if last_change:  # The restored cursor would otherwise offer the withdrawn captures again.
        people.block_captures_until(tx, person, last_change)
