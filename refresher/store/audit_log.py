"""Read what transactions log: who did what, and whose templates changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from refresher.parsing.ids import clean_id
from refresher.reports import Event
from refresher.store.schema import changes, events
from refresher.store.transactions import EVERYONE, MAX_LISTED_CHANGES, Transaction, as_key

LOOKS = ("view", "view_photo")


@dataclass(frozen=True)
class Filter:
    person_id: str | None = None
    """An erased person's events are still found by their id."""
    action: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    looks: bool = True
    """Whether to include the events that only say who looked."""

    def conditions(self, tx: Transaction) -> Iterator[sa.ColumnElement[bool]]:
        if self.person_id is not None:
            person_id = clean_id(self.person_id)
            yield events.c.person_id.in_([person_id, tx.alias(person_id)])
        if self.action:
            yield events.c.action == clean_id(self.action)
        if self.since:
            yield events.c.at >= self.since
        if self.until:
            yield events.c.at < self.until
        if not self.looks:
            yield events.c.action.not_in(LOOKS)


def recent(
    tx: Transaction, wanted: Filter, limit: int | None, before: int | None = None
) -> list[Event]:
    """Newest first."""
    query = sa.select(events).where(*wanted.conditions(tx))
    if before is not None:
        query = query.where(events.c.id < as_key(before))
    return [Event(*row) for row in tx.execute(query.order_by(events.c.id.desc()).limit(limit))]


def count(tx: Transaction, wanted: Filter) -> int:
    return tx.count(events, *wanted.conditions(tx))


def changed_since(tx: Transaction, revision: int) -> set[int] | None:
    """Who has changed, or None if that is too many or `revision` is not in this gallery's past."""
    if revision == tx.state.revision:
        return set()
    if not tx.count(changes, changes.c.revision == revision):
        return None
    later = sa.select(changes.c.person).where(changes.c.revision > revision).distinct()
    changed = set(tx.connection.scalars(later.limit(MAX_LISTED_CHANGES + 1)))
    return None if EVERYONE in changed or len(changed) > MAX_LISTED_CHANGES else changed
