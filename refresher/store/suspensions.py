"""List suspended (soft-deleted) templates, and purge them after the retention period."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from refresher.errors import NotFound
from refresher.parsing.dates import now
from refresher.store import template_states
from refresher.store.schema import people, templates
from refresher.store.template_states import Transition
from refresher.store.template_types import NO_CONSENT
from refresher.store.transactions import Row, Transaction, as_key

KEPT_FOR = timedelta(days=7)
WITH_OWNERS = (
    sa.select(templates, people.c.person_id, people.c.name)
    .join(people)
    .where(templates.c.suspended_at.is_not(None))
)


def page(tx: Transaction, after: int, limit: int | None) -> Sequence[Row]:
    query = WITH_OWNERS.where(templates.c.id > as_key(after))
    return tx.execute(query.order_by(templates.c.id).limit(limit)).all()


def one(tx: Transaction, key: int) -> Row:
    if row := tx.execute(WITH_OWNERS.where(templates.c.id == as_key(key))).first():
        return row
    raise NotFound(f"photo {key} is not suspended")


def count_by_reason(tx: Transaction) -> dict[str, int]:
    query = sa.select(templates.c.suspended, sa.func.count()).group_by(templates.c.suspended)
    return tx.pairs(query.where(templates.c.suspended_at.is_not(None)))


def due(tx: Transaction, accepted_until: datetime | None) -> Sequence[Row]:
    """Return the templates to purge, including any that lost consent before `accepted_until`."""
    is_due = templates.c.suspended_at <= now() - KEPT_FOR
    if accepted_until:
        is_accepted = templates.c.suspended_at <= accepted_until
        is_due |= (templates.c.suspended == NO_CONSENT) & is_accepted
    return tx.execute(WITH_OWNERS.where(is_due)).all()


def delete(tx: Transaction, rows: Sequence[Row]) -> None:
    template_states.delete_templates(tx, Transition.PURGE, [row.id for row in rows])
    for person_id, reason in sorted({(row.person_id, row.suspended) for row in rows}):
        tx.record("delete_suspended", person_id, reason=reason)
