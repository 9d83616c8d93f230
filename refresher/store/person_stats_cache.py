"""A few facts about each person, in memory. Like an index, it catches up before each use."""

import threading
from datetime import date
from functools import cache
from typing import Any

import numpy as np
import sqlalchemy as sa

from refresher.aging.aging_pipeline import is_minor
from refresher.parsing.dates import whole_years
from refresher.store import active_templates, audit_log
from refresher.store.people import ACTIVE, keyed
from refresher.store.schema import people
from refresher.store.template_types import AGED, REAL
from refresher.store.transactions import Transaction
from refresher_engines import Array

UNKNOWN = -1
FACTS = np.dtype([
    ("exists", bool),
    ("active", bool),
    ("can_match", bool),
    ("photo_years", np.int16),  # How old their newest real photo is, or `UNKNOWN`,
    ("minor", bool),  # and whether it is known to be of a child.
    *((kind, np.int16) for kind in (*REAL, AGED)),  # How many templates serve.
])  # fmt: skip


class PersonStatsCache:
    def __init__(self) -> None:
        self._facts, self._lock = np.zeros(0, FACTS), threading.Lock()
        self._revision, self._day = 0, date.min

    def current(self, tx: Transaction) -> Array:
        """A row of `FACTS` for each person's key."""
        with self._lock:
            today = date.today()
            changed = audit_log.changed_since(tx, self._revision) if today == self._day else None
            if changed is None or changed:
                facts = np.zeros(1 + (tx.scalar(sa.select(sa.func.max(people.c.id))) or 0), FACTS)
                if changed:
                    facts[: len(self._facts)] = self._facts[: len(facts)]
                    facts[[key for key in changed if key < len(facts)]] = 0
                for which in keyed(changed):
                    _read(tx, which, facts, today)
                self._facts, self._revision, self._day = facts, tx.state.revision, today
            return self._facts


def _read(tx: Transaction, which: sa.ColumnElement[bool], facts: Array, today: date) -> None:
    @cache
    def years(taken: date | None) -> int:
        return max(0, whole_years(taken, today)) if taken else UNKNOWN

    query: sa.Select[*tuple[Any, ...]] = sa.select(
        people.c.id, ACTIVE, people.c.newest, people.c.newest_on, people.c.born_on
    )
    rows = tx.execute(query.where(which)).all()
    facts[[row[0] for row in rows]] = [
        (True, active, bool(active and newest), years(taken), is_minor(born, taken), 0, 0, 0)
        for _, active, newest, taken, born in rows
    ]
    for kind in (*REAL, AGED):
        np.add.at(facts[kind], np.array(active_templates.owners(tx, kind, which), int), 1)
