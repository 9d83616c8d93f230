"""The record of what was decided about each door capture, and the queue for operators' review."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from refresher.errors import NotFound
from refresher.parsing.dates import now
from refresher.store import schema, template_states, templates
from refresher.store.people import only
from refresher.store.schema import captures, people
from refresher.store.template_states import Transition
from refresher.store.template_types import HELD, LEARNED, PROVISIONAL, REJECTED
from refresher.store.transactions import Row, Transaction, as_key

MAX_HELD = 3
MAX_DECIDED = 30
KEPT_FOR = timedelta(days=30)
"""The retention period of a record. A provisional template's record lasts as long as it does."""
DECIDED = (LEARNED, REJECTED)
WITH_OWNERS = sa.select(captures, people.c.person_id, people.c.name, people.c.deactivated_at).join(
    people
)


@dataclass(frozen=True)
class Decision:
    """The fields are columns of `captures`."""

    person: int
    digest: str
    taken_at: datetime
    confirmed_by: str
    outcome: str
    """`LEARNED`, `PROVISIONAL`, `HELD` or `REJECTED`."""
    reason: str | None
    score: float | None
    template: int | None


def add_decision(tx: Transaction, decision: Decision) -> None:
    tx.insert(captures, [vars(decision) | {"seen_at": now()}])


def was_decided(tx: Transaction, person: int, digest: str) -> bool:
    return bool(tx.count(captures, captures.c.person == person, captures.c.digest == digest))


def list_pending(tx: Transaction, outcome: str, limit: int | None, after: int) -> Sequence[Row]:
    """Return the `HELD` or `PROVISIONAL` captures, oldest first, with their owners' columns."""
    query = WITH_OWNERS.where(_is_pending(outcome), captures.c.id > as_key(after))
    return tx.execute(query.order_by(captures.c.id).limit(limit)).all()


def count_pending(tx: Transaction, outcome: str, person: int | None = None) -> int:
    return tx.count(captures, _is_pending(outcome), only(captures.c.person, person))


def get_pending(tx: Transaction, key: int) -> Row:
    """Return a held or provisional capture, or raise `NotFound`."""
    is_pending = _is_pending(HELD) | _is_pending(PROVISIONAL)
    if row := tx.execute(WITH_OWNERS.where(captures.c.id == as_key(key), is_pending)).first():
        return row
    raise NotFound(f"capture {key} is not waiting for a decision")


def get_decided(tx: Transaction, key: int) -> Row:
    """Return a capture whose operator's decision can still be undone, or raise `NotFound`."""
    is_approved = (captures.c.outcome == LEARNED) & _has_template(None)
    is_rejected = (captures.c.outcome == REJECTED) & _has_template(REJECTED)
    query = WITH_OWNERS.where(captures.c.id == as_key(key), captures.c.decided_from.is_not(None))
    if row := tx.execute(query.where(is_approved | is_rejected, _is_recent())).first():
        return row
    raise NotFound(f"capture {key} has no decision that can still be undone")


def record_review(
    tx: Transaction, capture: Row, outcome: str, displaced_key: int | None = None
) -> None:
    """Record an operator's decision on `capture`, and the template that it displaced, if any."""
    values = {"outcome": outcome, "decided_from": capture.outcome, "displaced": displaced_key}
    tx.execute(captures.update().filter_by(id=capture.id).values(values | {"seen_at": now()}))


def record_promotion(tx: Transaction, template_key: int) -> None:
    tx.execute(captures.update().filter_by(template=template_key).values(outcome=LEARNED))


def reopen_for_review(tx: Transaction, template_keys: Collection[int]) -> None:
    """Queue held or provisional templates for review, recreating any record that has expired."""
    for row in templates.get_rows(tx, template_keys):
        record = captures.update().filter_by(person=row.person, template=row.id)
        if not tx.execute(record.values(outcome=row.kind, decided_from=None)).rowcount:
            identity = row.person, row.digest, row.taken_at, "unknown"
            add_decision(
                tx, Decision(*identity, row.kind, reason=None, score=None, template=row.id)
            )


def drop_decided(tx: Transaction, person: int) -> None:
    tx.execute(
        captures.delete().where(captures.c.person == person, captures.c.outcome.in_(DECIDED))
    )


def trim_records(tx: Transaction, person: int) -> None:
    """Delete a person's oldest records, beyond `MAX_HELD` held and `MAX_DECIDED` decided ones."""
    query = sa.select(captures.c.id, captures.c.outcome, captures.c.decided_from)
    rows = tx.execute(query.filter_by(person=person).order_by(captures.c.id.desc())).all()
    surplus = [row.id for row in rows if row.outcome == HELD][MAX_HELD:]
    # A stream of rejected captures must not evict the record that an operator's undo needs.
    automatic = [row.id for row in rows if row.outcome in DECIDED and not row.decided_from]
    if surplus := surplus + automatic[MAX_DECIDED:]:
        _delete_records(tx, captures.c.id.in_(surplus))


def expire_records(tx: Transaction) -> None:
    _delete_records(tx, ~_is_recent() & (captures.c.outcome != PROVISIONAL))


def _is_pending(outcome: str) -> sa.ColumnElement[bool]:
    is_pending = (captures.c.outcome == outcome) & _has_template(None, unfit=None)
    return is_pending & _is_recent() if outcome == HELD else is_pending


def _is_recent() -> sa.ColumnElement[bool]:
    return captures.c.seen_at >= now() - KEPT_FOR


def _has_template(suspended: str | None, **values: object) -> sa.ColumnElement[bool]:
    query = sa.select(schema.templates.alias())
    return query.filter_by(id=captures.c.template, suspended=suspended, **values).exists()


def _delete_records(tx: Transaction, condition: sa.ColumnElement[bool]) -> None:
    held = sa.select(captures.c.template).where(condition, captures.c.outcome == HELD)
    template_states.delete_templates(tx, Transition.EXPIRE, tx.connection.scalars(held).all())
    tx.execute(captures.delete().where(condition))
