"""A transaction on our tables, and what it logs: who did what, and whose templates changed."""

import hashlib
import time
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from refresher.parsing.dates import now
from refresher.store.revocation_journal import Entry
from refresher.store.schema import changes, events, state

Row = sa.Row[*tuple[Any, ...]]

EVERYONE = 0
KEYS_PER_QUERY = 900
ROWS_PER_CHUNK = 8192
MAX_KEY = 2**31 - 1
MAX_LISTED_CHANGES = 5000
READ_STATE = sa.select(state)


def as_key(number: int) -> int:
    """A number that a user gave, brought within the range that every database can look up."""
    return max(0, min(number, MAX_KEY))


class Transaction:
    """A connection, with the gallery's state as it stands in this transaction."""

    def __init__(self, connection: sa.Connection, state_row: Row, actor: str) -> None:
        self.connection, self.state, self._actor = connection, state_row, actor
        self.execute = connection.execute
        self.scalar = connection.scalar
        self._touched: set[int] = set()
        self._events: list[dict[str, Any]] = []
        self.journal_entries: list[Entry] = []

    def insert(self, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            self.execute(table.insert(), rows)

    def insert_for_keys(self, table: sa.Table, rows: Sequence[dict[str, Any]]) -> list[int]:
        """Insert rows and return their keys. The write lock makes the newest keys ours."""
        if not rows:
            return []
        self.insert(table, rows)
        newest = sa.select(table.c.id).order_by(table.c.id.desc()).limit(len(rows))
        return sorted(self.connection.scalars(newest))

    def pairs(self, query: sa.Select[Any, Any]) -> dict[Any, Any]:
        return dict(map(tuple, self.execute(query)))

    def count(self, table: sa.FromClause, *conditions: sa.ColumnElement[bool]) -> int:
        return self.scalar(sa.select(sa.func.count()).select_from(table).where(*conditions)) or 0

    def set_state(self, **values: Any) -> None:
        self.execute(state.update().values(values))
        self.state = self.execute(READ_STATE).one()

    def touch(self, people: Iterable[int]) -> None:
        """Tell every index that these people's templates have changed."""
        self._touched.update(people)

    @property
    def changed_templates(self) -> bool:
        return bool(self._touched)

    def record(self, action: str, person_id: str | None = None, /, **detail: Any) -> None:
        event = {"at": now(), "actor": self._actor, "action": action, "person_id": person_id}
        self._events.append({**event, "detail": detail})

    def journal(self, action: str, subject: str, **values: object) -> None:
        """Append to the revocation journal at commit, so that the change survives a restore."""
        self.journal_entries.append(Entry.new(action, subject, values))

    def hash_value(self, value: str) -> str:
        """Return a salted hash, with which the journal can refer to `value` without holding it."""
        return hashlib.sha256((self.state.salt + value).encode()).hexdigest()[:20]

    def alias(self, person_id: str) -> str:
        """What stands for an erased person. It can be found from their id, but does not show it."""
        return "erased:" + self.hash_value(person_id)

    def finish(self) -> None:
        self.insert(events, self._events)
        if self._touched:
            # Drawn from the clock, so that a database restored from a backup never repeats one.
            revision = max(self.state.revision + 1, time.time_ns() // 1000)
            touched = self._touched if len(self._touched) <= MAX_LISTED_CHANGES else {EVERYONE}
            self.insert(changes, [{"revision": revision, "person": key} for key in touched])
            self.execute(state.update().values(revision=revision))
