"""Generations: draft one, publish it whole, switch between them, and let old ones expire."""

from datetime import timedelta

import sqlalchemy as sa

from refresher.errors import NotFound
from refresher.parsing.dates import now
from refresher.reports import Generation
from refresher.store import template_states
from refresher.store.schema import attempts, changes, generations, templates
from refresher.store.template_states import Transition
from refresher.store.template_types import AGED
from refresher.store.transactions import Transaction

KEPT_FOR = timedelta(days=30)
DRAFT = generations.c.published_at.is_(None)


def find_draft(tx: Transaction) -> int | None:
    draft: int | None = tx.scalar(sa.select(generations.c.id).where(DRAFT))
    return draft


def open_draft(tx: Transaction, method: str, years: str) -> int:
    """The draft that an interrupted run left, or a new one."""
    values = {"method": method, "years": years}
    if draft := find_draft(tx):
        tx.execute(generations.update().where(DRAFT).values(values))
        return draft
    return tx.insert_for_keys(generations, [values])[0]


def drop_draft(tx: Transaction) -> None:
    if tx.execute(generations.delete().where(DRAFT)).rowcount:
        drop_unused_templates(tx)


def publish(tx: Transaction, draft: int) -> None:
    values = {"published_at": now(), "parent": tx.state.generation}
    tx.execute(generations.update().where(generations.c.id == draft).values(values))
    switch(tx, draft, paused=False)
    drop_unused_templates(tx)


def switch(tx: Transaction, target: int | None, *, paused: bool) -> None:
    current = tx.state.generation
    tx.execute(generations.update().where(generations.c.id == current).values(superseded_at=now()))
    tx.execute(generations.update().where(generations.c.id == target).values(superseded_at=None))
    # A template in only one of the two generations belongs to someone whose answers change.
    differing = (
        sa.select(attempts.c.person)
        .where(
            attempts.c.generation.in_([current or 0, target or 0]), attempts.c.template.is_not(None)
        )
        .group_by(attempts.c.person, attempts.c.template)
        .having(sa.func.count() == 1)
    )
    tx.touch(tx.connection.scalars(differing))
    tx.set_state(generation=target, paused=paused)


def resume(tx: Transaction) -> None:
    """Lift the pause that a rollback puts on scheduled runs."""
    tx.set_state(paused=False)


def rollback_target(tx: Transaction, wanted: int | None) -> int | None:
    """The generation meant by `wanted`: 0 is none, and None is the one before the current."""
    kept = {each.id for each in published(tx)}
    if wanted is None:
        if tx.state.generation is None:
            raise NotFound("there is nothing to roll back: no generation is serving")
        parent = tx.scalar(
            sa.select(generations.c.parent).where(generations.c.id == tx.state.generation)
        )
        return parent if parent in kept else None
    if wanted and wanted not in kept:
        choices = ", ".join(map(str, [*sorted(kept), "0 (no aged templates)"]))
        raise NotFound(f"there is no generation {wanted}; choose from {choices}")
    return wanted or None


def published(tx: Transaction) -> list[Generation]:
    aged = sa.select(sa.func.count(attempts.c.template)).where(
        attempts.c.generation == generations.c.id
    )
    query = sa.select(generations, aged.scalar_subquery().label("aged")).where(~DRAFT)
    return [
        Generation(
            row.id, row.published_at, row.method, row.years, row.aged, row.id == tx.state.generation
        )
        for row in tx.execute(query.order_by(generations.c.id.desc()))
    ]


def expire(tx: Transaction) -> None:
    cutoff = now() - KEPT_FOR
    if tx.execute(generations.delete().where(generations.c.superseded_at < cutoff)).rowcount:
        drop_unused_templates(tx)
    oldest_kept = min(round(cutoff.timestamp() * 1e6), tx.state.revision)
    tx.execute(changes.delete().where(changes.c.revision < oldest_kept))


def drop_unused_templates(tx: Transaction) -> None:
    used = sa.exists().where(attempts.c.template == templates.c.id)
    unused = sa.select(templates.c.id).where(templates.c.kind == AGED, ~used)
    template_states.delete_templates(tx, Transition.EXPIRE, tx.connection.scalars(unused).all())
