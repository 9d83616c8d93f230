"""The templates that answer queries: active people's real ones, and one generation's aged ones.

Queries return only trusted templates, unless the caller passes `VERIFICATION_KINDS`.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from refresher.batch_processing import batched
from refresher.store.people import ACTIVE
from refresher.store.schema import attempts, people, templates, vectors
from refresher.store.template_batch import TemplateBatch
from refresher.store.template_types import AGED, ORIGINAL, PROVISIONAL, REAL
from refresher.store.templates import USABLE
from refresher.store.transactions import KEYS_PER_QUERY, ROWS_PER_CHUNK, Row, Transaction

TRUSTED_KINDS = (*REAL, AGED)
VERIFICATION_KINDS = (*TRUSTED_KINDS, PROVISIONAL)


def of_everyone(tx: Transaction, kinds: Sequence[str] = TRUSTED_KINDS) -> Iterator[TemplateBatch]:
    return _stacks(tx, _query(tx.state.generation, tx.state.model, kinds))


def of_people(
    tx: Transaction, keys: Collection[int], kinds: Sequence[str] = TRUSTED_KINDS
) -> Iterator[TemplateBatch]:
    query = _query(tx.state.generation, tx.state.model, kinds)
    for some in batched(keys, KEYS_PER_QUERY):
        yield from _stacks(tx, query.where(templates.c.person.in_(some)))


def dated(tx: Transaction, keys: Collection[int]) -> dict[int, list[Row]]:
    """Each person's rows for a `TemplateBatch`, with an `added_at`."""
    query = _query(tx.state.generation, tx.state.model, VERIFICATION_KINDS)
    query = query.add_columns(templates.c.added_at)
    found: dict[int, list[Row]] = {}
    for row in tx.execute(query.where(templates.c.person.in_(keys))):
        found.setdefault(row.person, []).append(row)
    return found


def originals(tx: Transaction, after: int = 0) -> Iterator[TemplateBatch]:
    """Those that are newer than the template whose key is `after`."""
    return _stacks(tx, _query(None, tx.state.model, [ORIGINAL]).where(templates.c.id > after))


def find_sample_cutoff(tx: Transaction, person_count: int) -> int | None:
    """Return the sampling key below which lie `person_count` active people, or None for all."""
    beyond = sa.select(people.c.lot).where(ACTIVE).order_by(people.c.lot).offset(person_count)
    cutoff: int | None = tx.scalar(beyond.limit(1))
    return cutoff


def select_sample(
    generation: int | None, model: str, cutoff: int | None, kinds: Sequence[str]
) -> sa.Select[Any]:
    """Select the templates of the people whose sampling key is below `cutoff`.

    The rows are as if `generation` served. They suit a `TemplateBatch`, with the sampling key in
    the person column, and end with the template's `id`.
    """
    query = _query(generation, model, kinds, people.c.lot).add_columns(templates.c.id)
    return query if cutoff is None else query.where(people.c.lot < cutoff)


def listing(tx: Transaction) -> Sequence[Row]:
    """Rows for a `TemplateBatch`, with a `person_id` and an `id`. One person's are together."""
    query = _query(tx.state.generation, tx.state.model, owner=people.c.person_id)
    query = query.add_columns(templates.c.id).order_by(templates.c.person, templates.c.id)
    return tx.execute(query).all()


def owners(tx: Transaction, kind: str, which: sa.ColumnElement[bool]) -> Sequence[int]:
    """Whose each serving template of this kind is, among these people."""
    return tx.connection.scalars(_of_kind(kind, tx.state.generation).where(which)).all()


def count_by_kind(tx: Transaction, generation: int | None) -> dict[str, int]:
    sums = (sa.func.count(sa.case((templates.c.kind == kind, 1))) for kind in REAL)
    # A join would look up each template's owner, and few are inactive.
    inactive = templates.c.person.in_(sa.select(people.c.id).where(~ACTIVE))
    real = tx.execute(sa.select(*sums).where(USABLE, ~inactive)).one()
    aged = tx.count(_of_kind(AGED, generation).subquery())
    return dict(zip(REAL, real, strict=True)) | {AGED: aged}


def _of_kind(kind: str, generation: int | None) -> sa.Select[int]:
    query = sa.select(people.c.id).where(ACTIVE, USABLE)
    if kind != AGED:
        return query.select_from(templates.join(people)).where(templates.c.kind == kind)
    aged = attempts.join(people).join(templates, attempts.c.template == templates.c.id)
    return query.select_from(aged).where(attempts.c.generation == generation)


def count(tx: Transaction, generation: int | None) -> int:
    return sum(count_by_kind(tx, generation).values())


def count_real(tx: Transaction) -> int:
    return tx.count(templates.join(people), ACTIVE, USABLE, templates.c.kind.in_(REAL))


def count_people(tx: Transaction) -> int:
    """Those whom a face could match."""
    return tx.count(people, ACTIVE, people.c.newest.is_not(None))


def _query(
    generation: int | None,
    model: str,
    kinds: Sequence[str] = TRUSTED_KINDS,
    owner: sa.ColumnElement[Any] = templates.c.person,
) -> sa.Select[Any]:
    published = sa.exists().where(
        attempts.c.generation == generation,
        attempts.c.person == templates.c.person,
        attempts.c.template == templates.c.id,
    )
    query = (
        sa.select(owner, templates.c.kind, templates.c.grade, vectors.c.vector)
        .select_from(templates.join(vectors).join(people))
        .where(ACTIVE, USABLE, vectors.c.model == model, templates.c.kind.in_(kinds))
        .where(sa.or_(templates.c.kind != AGED, published))
    )
    # A provisional template never serves alone: its owner must also have a trusted one.
    return query.where(people.c.newest.is_not(None)) if PROVISIONAL in kinds else query


def _stacks(tx: Transaction, query: sa.Select[Any]) -> Iterator[TemplateBatch]:
    result = tx.execute(query, execution_options={"yield_per": ROWS_PER_CHUNK})
    return map(TemplateBatch.of, result.partitions(ROWS_PER_CHUNK))
