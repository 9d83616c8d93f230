"""How each person last looked in the host's table, including people whom we refused."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import sqlalchemy as sa

from refresher.batch_processing import batched
from refresher.reports import Rejection
from refresher.store.people import ACTIVE
from refresher.store.schema import links, people
from refresher.store.transactions import KEYS_PER_QUERY, Transaction

HAS_PROBLEMS = links.c.problems.is_not(None)


class SourceSyncState(NamedTuple):
    person_id: str
    row_stamp: int
    photo_stamp: int
    problems: list[Rejection]
    content_stamp: int | None = None
    """A hash of the photo cells' bytes."""


def everyone(tx: Transaction) -> Iterator[SourceSyncState]:
    for person_id, row_stamp, photo_stamp, problems, content_stamp in tx.execute(sa.select(links)):
        yield SourceSyncState(
            person_id, row_stamp, photo_stamp, _rejections(problems or []), content_stamp
        )


def get_content_stamps(tx: Transaction, person_ids: Collection[str]) -> dict[str, int | None]:
    query = sa.select(links.c.person_id, links.c.content_stamp)
    return tx.pairs(query.where(links.c.person_id.in_(person_ids)))


def person_ids(tx: Transaction) -> set[str]:
    return set(tx.connection.scalars(sa.select(links.c.person_id)))


def mark_stale(tx: Transaction, person_ids: Iterable[str]) -> None:
    """Have these people read again."""
    for some in batched(person_ids, KEYS_PER_QUERY):
        tx.execute(links.update().where(links.c.person_id.in_(some)).values(row_stamp=0))


def save(tx: Transaction, new: Sequence[SourceSyncState]) -> None:
    remove(tx, [link.person_id for link in new])
    rows = [link._asdict() | {"problems": list(map(asdict, link.problems)) or None} for link in new]
    tx.insert(links, rows)


def remove(tx: Transaction, person_ids: Iterable[str]) -> None:
    for some in batched(person_ids, KEYS_PER_QUERY):
        tx.execute(links.delete().where(links.c.person_id.in_(some)))


def standing_problems(tx: Transaction, person_id: str | None = None) -> list[Rejection]:
    """Why rows, or this person's, were refused when they were last read."""
    query = sa.select(links.c.problems).where(HAS_PROBLEMS)
    stored = tx.connection.scalars(query.filter_by(person_id=person_id) if person_id else query)
    return [each for problems in stored for each in _rejections(problems)]


def shut_out(tx: Transaction) -> list[Rejection]:
    """The first problem of each person in the source who has one and cannot match."""
    matches = sa.exists().where(
        people.c.person_id == links.c.person_id, ACTIVE, people.c.newest.is_not(None)
    )
    stored = tx.connection.scalars(sa.select(links.c.problems).where(HAS_PROBLEMS, ~matches))
    firsts = (_rejections(problems)[0] for problems in stored)
    return [each for each in firsts if not each.is_of_a_detail and each.reason != "no_consent"]


def _rejections(stored: list[dict[str, Any]]) -> list[Rejection]:
    return [Rejection(**each) for each in stored]
