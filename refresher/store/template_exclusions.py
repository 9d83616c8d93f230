"""Queries on excluded templates, which are kept but would admit impostors if they served."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from refresher.store import templates as stored
from refresher.store.people import ACTIVE, keyed
from refresher.store.schema import people, templates
from refresher.store.template_types import AGED, DUPLICATE_FACE, NO_CONSENT, ORIGINAL, PLACEHOLDER
from refresher.store.templates import IN_USE
from refresher.store.transactions import Row, Transaction

IS_PLACEHOLDER = templates.c.unfit == PLACEHOLDER


def ungraded(tx: Transaction) -> dict[int, str]:
    """The kind of each real template that was stored before photos were graded."""
    query = sa.select(templates.c.id, templates.c.kind).filter_by(grade=None)
    return tx.pairs(query.where(templates.c.kind != AGED))


def set_grades(tx: Transaction, grades: Mapping[int, float]) -> None:
    if rows := [{"key": key, "grade": grade} for key, grade in grades.items()]:
        key = sa.bindparam("key", type_=sa.Integer)
        with_aged = (templates.c.id == key) | (templates.c.aged_from == key)
        tx.execute(templates.update().where(with_aged), rows)
        tx.touch(row.person for row in stored.get_rows(tx, grades))


def list_placeholders(tx: Transaction) -> Sequence[Row]:
    """Return every placeholder that is still stored, including suspended ones."""
    return tx.execute(stored.with_vectors(tx.state.model, [ORIGINAL]).where(IS_PLACEHOLDER)).all()


def list_duplicate_faces(tx: Transaction) -> Sequence[Row]:
    """Return the active people's originals that are excluded as duplicates, with `person_id`."""
    query = _select_originals(tx).add_columns(people.c.person_id).order_by(templates.c.id)
    return tx.execute(query.where(templates.c.unfit == DUPLICATE_FACE)).all()


def list_trusted_originals(tx: Transaction, person_keys: Collection[int]) -> list[Row]:
    query = _select_originals(tx).where(templates.c.unfit.is_(None))
    return [row for condition in keyed(person_keys) for row in tx.execute(query.where(condition))]


def without_usable_original(
    tx: Transaction, among: Collection[int] | None = None
) -> dict[str, str]:
    """The active people whose enrolled photos are all unfit or suspended, each with a reason."""
    other, why = templates.alias(), sa.func.coalesce(templates.c.unfit, templates.c.suspended)
    usable = sa.select(other).filter_by(
        person=people.c.id, kind=ORIGINAL, unfit=None, suspended=None
    )
    query = sa.select(people.c.person_id, why).join(templates).order_by(templates.c.id)
    query = query.where(ACTIVE, templates.c.kind == ORIGINAL, why.is_not(None))
    query = query.where(~usable.exists(), why != NO_CONSENT)
    return {key: why for which in keyed(among) for key, why in tx.execute(query.where(which))}


def _select_originals(tx: Transaction) -> sa.Select[*tuple[Any, ...]]:
    return (
        stored.with_vectors(tx.state.model, [ORIGINAL])
        .join(people, people.c.id == templates.c.person)
        .where(ACTIVE, IN_USE)
    )
