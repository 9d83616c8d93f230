"""Find people by what an operator types, whatever its case and accents."""

from collections.abc import Sequence

import sqlalchemy as sa

from refresher.parsing.ids import clean_id
from refresher.parsing.names import fold
from refresher.store.schema import people
from refresher.store.transactions import Row, Transaction

PART_OF_A_WORD = 3


def page(tx: Transaction, search: str, after: str, limit: int) -> Sequence[Row]:
    """Those whose id or name has each word given, best fit first and then by id, past `after`."""
    query, person_id = sa.select(people).where(*_having(search)).limit(limit), people.c.person_id
    beyond = person_id > clean_id(after) if after else sa.true()
    if search.strip():
        rank = _rank(clean_id(search))
        query = query.order_by(rank)
        if after:
            theirs = tx.scalar(sa.select(rank).where(person_id == clean_id(after)))
            last = PART_OF_A_WORD if theirs is None else theirs
            beyond = (rank > last) | ((rank == last) & beyond)
    return tx.execute(query.where(beyond).order_by(person_id)).all()


def count(tx: Transaction, search: str) -> int:
    return tx.count(people, *_having(search))


def _having(search: str) -> list[sa.ColumnElement[bool]]:
    words = fold(clean_id(search)).split() if search.strip() else []
    return [people.c.search.contains(word, autoescape=True) for word in words]


def _rank(typed: str) -> sa.ColumnElement[int]:
    """That very id; that id in another case; those whole words; anything else."""
    padded, words = " " + people.c.search + " ", f" {' '.join(fold(typed).split())} "
    return sa.case(
        (people.c.person_id == typed, 0),
        (padded.startswith(words, autoescape=True), 1),
        (padded.contains(words, autoescape=True), 2),
        else_=PART_OF_A_WORD,
    )
