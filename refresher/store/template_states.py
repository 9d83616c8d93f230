"""The states of a template, what each may be used for, and every allowed transition.

This is the only module that inserts or deletes templates, or changes their state.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import Any

import sqlalchemy as sa

from refresher.batch_processing import batched
from refresher.errors import LeaseConflictError
from refresher.parsing.dates import now
from refresher.store import revocation_journal, templates, vectors
from refresher.store.schema import attempts, calibration_inputs, captures, people, photos
from refresher.store.schema import templates as table
from refresher.store.template_types import (
    AGED,
    BY_MATCH,
    BY_OPERATOR,
    BY_PROMOTION,
    DISPLACED,
    HELD,
    LEARNED,
    NO_CONSENT,
    ORIGINAL,
    PARENT_WITHDRAWN,
    PROVISIONAL,
    REJECTED,
    REPLACED,
)
from refresher.store.templates import TemplateMetadata
from refresher.store.transactions import KEYS_PER_QUERY, Row, Transaction
from refresher.vision.face_crops import Template


class State(Flag):
    NEW = auto()
    TRUSTED = auto()
    """Serves everything: both kinds of query, aging, export, calibration and same-face checks."""
    PROVISIONAL = auto()
    """Serves `verify` for its own id, and nothing else."""
    HELD = auto()
    """Serves nothing until an operator decides."""
    EXCLUDED = auto()
    """Serves nothing, because it would admit impostors. It is kept indefinitely."""
    SUSPENDED = auto()
    """Serves nothing, and is deleted after the retention period unless it is restored."""
    DELETED = auto()

    ASSESSED = TRUSTED | PROVISIONAL | HELD
    UNTRUSTED = PROVISIONAL | HELD | EXCLUDED | SUSPENDED
    STORED = ASSESSED | EXCLUDED | SUSPENDED


@dataclass(frozen=True)
class _Rule:
    source: State
    target: State
    description: str


class Transition(_Rule, Enum):
    """Each row gives the states that a template may leave, and those that it may enter.

    Exclusion and suspension mask the template's kind, and ending them reveals it again.
    """

    # fmt: off
    ENROLL  = State.NEW,                      State.TRUSTED,     "an enrolled photo"
    SCREEN  = State.NEW,                      State.EXCLUDED,    "the source changed an id's face"
    AGE     = State.NEW,                      State.TRUSTED,     "aged from a trusted template"
    LEARN   = State.NEW,                      State.ASSESSED,    "a capture, according to its score"
    PROMOTE = State.PROVISIONAL,              State.TRUSTED,     "repeated confirmed captures"
    APPROVE = State.PROVISIONAL | State.HELD, State.TRUSTED,     "an operator's decision"
    REJECT  = State.PROVISIONAL | State.HELD, State.SUSPENDED,   "an operator's decision"
    DEMOTE  = State.STORED,                   State.UNTRUSTED,   "an undone approval, or an upgrade"
    EXCLUDE = State.STORED,                   State.EXCLUDED | State.SUSPENDED, "failed screening"
    CLEAR   = State.EXCLUDED,                 State.ASSESSED,    "passed screening"
    CONFIRM = State.TRUSTED | State.EXCLUDED, State.TRUSTED,     "an operator's --same-person"
    SUSPEND = State.STORED,                   State.SUSPENDED,   "see the reasons in template_types"
    RESTORE = State.SUSPENDED,                State.STORED,      "the suspension's cause has ended"
    MERGE   = State.TRUSTED,                  State.TRUSTED,     "moved to a replacement badge"
    THIN    = State.TRUSTED | State.PROVISIONAL | State.EXCLUDED, State.DELETED, "over capacity"
    EXPIRE  = State.STORED,                   State.DELETED,     "its capture or generation expired"
    PURGE   = State.SUSPENDED,                State.DELETED,     "the retention period has ended"
    FORGET  = State.STORED,                   State.DELETED,     "an operator's `forget`"
    # fmt: on


TRUST_LEVELS = defaultdict(lambda: 2, {HELD: 0, PROVISIONAL: 1})
"""Orders the kinds by how much access they grant."""
ROUTINE_SUSPENSIONS = (REPLACED, DISPLACED)
"""These revoke nobody's access, so the restore of a backup may undo them."""


class InvalidTransitionError(RuntimeError):
    """A job attempted a transition that the table does not allow. This is always a defect."""


def get_state(template: Row) -> State:
    """Return the state of a row of `templates`."""
    return _derive_state(template.kind, template.unfit, template.suspended)


def add_templates(
    tx: Transaction, transition: Transition, new: Sequence[tuple[Template, TemplateMetadata]]
) -> list[int]:
    """Insert templates, with their photos and embeddings, and return their keys.

    Raises:
        LeaseConflictError: The gallery has switched to another recogniser since they were embedded.
    """
    if any(template.model != tx.state.model for template, _ in new):
        raise LeaseConflictError("the gallery changed its pack just now; run this again")
    for _, metadata in new:
        _check_transition(transition, State.NEW, _derive_state(metadata.kind, metadata.unfit, None))
    rows = [
        vars(metadata) | {"landmarks": template.face.landmarks, "added_at": now()}
        for template, metadata in new
    ]
    keys = tx.insert_for_keys(table, rows)
    inserted = [(key, template) for key, (template, _) in zip(keys, new, strict=True)]
    tx.insert(photos, [{"template": key, "jpeg": template.face.jpeg} for key, template in inserted])
    vectors.add(tx, tx.state.model, [(key, template.vector) for key, template in inserted])
    if transition is not Transition.AGE:  # Aged templates serve only once they are published.
        templates.update_newest(tx, {metadata.person for _, metadata in new})
    return keys


def promote_templates(tx: Transaction, keys: Collection[int]) -> None:
    _update(tx, Transition.PROMOTE, keys, kind=LEARNED, basis=BY_PROMOTION)


def approve_template(tx: Transaction, key: int) -> None:
    _journal_states(tx, _update(tx, Transition.APPROVE, [key], kind=LEARNED, basis=BY_OPERATOR))


def reject_template(tx: Transaction, key: int) -> None:
    values = {"suspended": REJECTED, "suspended_at": now()}
    _journal_states(tx, _update(tx, Transition.REJECT, [key], **values))


def demote_templates(
    tx: Transaction, keys: Collection[int], kind: str, *, journal: bool = True
) -> None:
    """Lower captured templates to `kind`, which is `PROVISIONAL` or `HELD`."""
    demoted_keys = _update(tx, Transition.DEMOTE, keys, kind=kind, basis=BY_MATCH)
    if journal:
        _journal_states(tx, demoted_keys)


def exclude_templates(tx: Transaction, reasons: Mapping[int, str]) -> None:
    """Exclude each template key in `reasons`, and the templates aged from it."""
    for reason, keys in _group_by_reason(reasons).items():
        _update(tx, Transition.EXCLUDE, keys, unfit=reason)


def clear_exclusion(tx: Transaction, keys: Collection[int]) -> None:
    _update(tx, Transition.CLEAR, keys, unfit=None)


def confirm_originals(tx: Transaction, keys: Collection[int]) -> None:
    """Record an operator's statement that these originals show their owner."""
    _update(tx, Transition.CONFIRM, keys, unfit=None, basis=BY_OPERATOR)


def suspend_templates(tx: Transaction, reasons: Mapping[int, str]) -> None:
    """Suspend each template key in `reasons`, and the templates aged from it.

    Templates that are suspended in one call share their `suspended_at`.
    """
    timestamp = now()
    for reason, keys in _group_by_reason(reasons).items():
        _update(tx, Transition.SUSPEND, keys, suspended=reason, suspended_at=timestamp)
        if reason not in ROUTINE_SUSPENSIONS:
            _journal_states(tx, keys)


def restore_templates(tx: Transaction, keys: Collection[int]) -> None:
    """End the suspension of these templates, and of the templates aged from them."""
    _journal_states(tx, _update(tx, Transition.RESTORE, keys, suspended=None, suspended_at=None))


def move_templates(tx: Transaction, keys: Collection[int], person_key: int) -> None:
    """Move learned templates to `person_key`. Their aged templates and capture records are lost."""
    previous_owners = {row.person for row in templates.get_rows(tx, keys)}
    tx.execute(table.delete().where(table.c.aged_from.in_(keys)))
    tx.execute(attempts.delete().where(attempts.c.source.in_(keys)))
    tx.execute(captures.delete().where(captures.c.template.in_(keys)))
    _update(tx, Transition.MERGE, keys, person=person_key, parent=None)
    templates.update_newest(tx, previous_owners)


def delete_templates(tx: Transaction, transition: Transition, keys: Collection[int]) -> None:
    """Delete templates, and the templates aged from them, from every generation."""
    rows = templates.get_rows(tx, keys)
    for row in rows:
        _check_transition(transition, get_state(row), State.DELETED)
    if transition is Transition.THIN:
        _detach_thinned(tx, rows)
    for chunk in batched(keys, KEYS_PER_QUERY):
        tx.execute(table.delete().where(table.c.aged_from.in_(chunk)))
        tx.execute(table.delete().where(table.c.id.in_(chunk)))
        # A rejection outlasts its photo, so that the same capture is not held again.
        has_template = captures.c.template.in_(chunk)
        rejections = captures.update().where(has_template).filter_by(outcome=REJECTED)
        tx.execute(rejections.values(template=None))
        tx.execute(captures.delete().where(has_template))
    serving = (row for row in rows if get_state(row) in State.TRUSTED | State.PROVISIONAL)
    templates.update_newest(tx, {row.person for row in serving if row.kind != AGED})


def update_dependent_states(tx: Transaction, person_keys: Collection[int]) -> None:
    """Suspend or restore these people's templates, as their consent and parents now require."""
    query = sa.select(table, people.c.consent, people.c.refresh_consent).join(people)
    for chunk in batched(person_keys, KEYS_PER_QUERY):
        # A parent's key is lower than its children's, so it is resolved first.
        rows = tx.execute(query.where(table.c.person.in_(chunk)).order_by(table.c.id)).all()
        kinds, reasons, changes = {row.id: row.kind for row in rows}, dict[int, str | None](), {}
        for row in rows:
            reasons[row.id] = _derive_suspension(row, kinds, reasons)
            if reasons[row.id] != row.suspended:
                changes[row.id] = reasons[row.id]
        for reason, keys in _group_by_reason(changes).items():
            _set_columns(tx, table.c.id, keys, suspended=reason, suspended_at=reason and now())
    templates.update_newest(tx, person_keys)


def _derive_suspension(
    row: Row, kinds: Mapping[int, str], reasons: Mapping[int, str | None]
) -> str | None:
    """Return why `row` must be suspended, given its parent's entries in `kinds` and `reasons`."""
    if row.suspended not in (None, NO_CONSENT, PARENT_WITHDRAWN):
        return str(row.suspended)
    parent = row.aged_from or row.parent
    if parent in kinds and row.basis != BY_OPERATOR:
        required_kind = PROVISIONAL if row.basis == BY_PROMOTION else row.kind
        is_demoted = TRUST_LEVELS[kinds[parent]] < TRUST_LEVELS[required_kind]
        if is_demoted or reasons[parent] in (REJECTED, PARENT_WITHDRAWN):
            return PARENT_WITHDRAWN
    elif row.suspended == PARENT_WITHDRAWN:  # The parent was deleted while it was withdrawn.
        return PARENT_WITHDRAWN
    if not row.consent or (row.kind != ORIGINAL and not row.refresh_consent):
        return NO_CONSENT
    return None


def _derive_state(kind: str, exclusion: str | None, suspension: str | None) -> State:
    if suspension:
        return State.SUSPENDED
    if exclusion:
        return State.EXCLUDED
    return {PROVISIONAL: State.PROVISIONAL, HELD: State.HELD}.get(kind, State.TRUSTED)


def _check_transition(transition: Transition, source: State, target: State) -> None:
    if source not in transition.source or target not in transition.target:
        raise InvalidTransitionError(f"{transition.name} cannot lead from {source} to {target}")


def _update(
    tx: Transaction, transition: Transition, keys: Collection[int], **values: Any
) -> list[int]:
    """Check `transition`, assign `values`, and return the keys that still exist."""
    rows = templates.get_rows(tx, keys)
    for row in rows:
        after = row._asdict() | values
        target = _derive_state(after["kind"], after["unfit"], after["suspended"])
        _check_transition(transition, get_state(row), target)
    _set_columns(tx, table.c.id, keys, **values)
    if inherited := {name: values[name] for name in _INHERITED_COLUMNS if name in values}:
        _set_columns(tx, table.c.aged_from, keys, **inherited)
    update_dependent_states(tx, {values.get("person", row.person) for row in rows})
    return [row.id for row in rows]


_INHERITED_COLUMNS = ("unfit", "suspended", "suspended_at")
"""An aged template has the same values in these as its source."""


def _set_columns(
    tx: Transaction, key_column: sa.Column[int], keys: Collection[int], **values: Any
) -> None:
    for chunk in batched(keys, KEYS_PER_QUERY):
        tx.execute(table.update().where(key_column.in_(chunk)).values(values))


def _detach_thinned(tx: Transaction, rows: Sequence[Row]) -> None:
    """Thinning withdraws no trust, so children keep their ancestry and the calibration stands."""
    for row in rows:
        grandparent = row.parent if row.basis == BY_MATCH else None
        children = table.update().filter_by(person=row.person, parent=row.id)
        tx.execute(children.values(parent=grandparent))
        tx.execute(calibration_inputs.delete().filter_by(template=row.id))


def _journal_states(tx: Transaction, keys: Collection[int]) -> None:
    """Journal the present state of these templates, so that restoring a backup cannot raise it."""
    for row in templates.get_rows(tx, keys):
        if row.digest:
            is_revoked = row.suspended not in (None, NO_CONSENT, *ROUTINE_SUSPENSIONS)
            tx.journal(
                revocation_journal.SET_TEMPLATE_STATE,
                tx.alias(row.person_id),
                photo=tx.hash_value(row.digest),
                kind=row.kind,
                suspended=row.suspended if is_revoked else None,
            )


def _group_by_reason[Reason](reasons: Mapping[int, Reason]) -> dict[Reason, list[int]]:
    groups = defaultdict(list)
    for key, reason in reasons.items():
        groups[reason].append(key)
    return groups
