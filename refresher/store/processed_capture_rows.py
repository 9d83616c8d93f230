"""Stamps of the rows of the host's capture table that were read, and may be listed again."""

from collections.abc import Iterable

import sqlalchemy as sa

from refresher.batch_processing import batched
from refresher.store.schema import seen_rows
from refresher.store.transactions import KEYS_PER_QUERY, Transaction


def stamps(tx: Transaction) -> set[int]:
    return set(tx.connection.scalars(sa.select(seen_rows.c.stamp)))


def add(tx: Transaction, new: Iterable[int]) -> None:
    tx.insert(seen_rows, [{"stamp": stamp} for stamp in new])


def remove(tx: Transaction, old: Iterable[int]) -> None:
    for some in batched(old, KEYS_PER_QUERY):
        tx.execute(seen_rows.delete().where(seen_rows.c.stamp.in_(some)))
