"""Everything held about one person: list it or erase it. A new table about people goes in both."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from refresher.parsing.enrollment_records import PERSONAL_DETAILS
from refresher.store import revocation_journal
from refresher.store.schema import (
    attempts,
    captures,
    door_log,
    door_trends,
    erasures,
    events,
    links,
    people,
    written,
)
from refresher.store.transactions import Row, Transaction

Stamps = Sequence[int | None]
"""Of a link: its row's and its photo's. None if they are not known."""


def rows_about(tx: Transaction, person: Row) -> dict[str, list[dict[str, Any]]]:
    """What is held besides their own row, their templates and their history."""
    queries = {
        "aging": sa.select(attempts).filter_by(person=person.id),
        "captures": sa.select(captures).filter_by(person=person.id),
        "door_attempts": sa.select(door_log).filter_by(person=person.id).order_by(door_log.c.at),
        "door_trend": sa.select(door_trends).filter_by(person=person.id),
        "source": sa.select(links).filter_by(person_id=person.person_id),
        "written_to_host": sa.select(written).filter_by(person_id=person.person_id),
    }
    return {name: [row._asdict() for row in tx.execute(query)] for name, query in queries.items()}


def erase(tx: Transaction, person: Row, *, keep_out: bool) -> None:
    """Delete a person's rows. With `keep_out`, a sync will not enroll them again."""
    alias = tx.alias(person.person_id)
    link = tx.execute(sa.select(links).filter_by(person_id=person.person_id)).first()
    delete(tx, person)
    set_bar(tx, alias, barred=keep_out, stamps=link[1:3] if link else (0, 0))
    tx.journal(revocation_journal.ERASE_AND_BAR if keep_out else revocation_journal.ERASE, alias)


def delete(tx: Transaction, person: Row) -> None:
    person_id, alias = person.person_id, tx.alias(person.person_id)
    tx.execute(people.delete().where(people.c.id == person.id))
    tx.execute(links.delete().where(links.c.person_id == person_id))
    tx.execute(written.update().where(written.c.person_id == person_id).values(previous=None))
    person_events = events.update().where(events.c.person_id == person_id)
    tx.execute(person_events.where(events.c.action.in_(PERSONAL_DETAILS)).values(detail={}))
    tx.execute(person_events.values(person_id=alias))
    tx.set_state(erased=tx.state.erased + 1)
    tx.touch([person.id])
    tx.record("erase", alias)


def set_bar(tx: Transaction, alias: str, *, barred: bool, stamps: Stamps = (None, None)) -> None:
    tx.execute(erasures.delete().filter_by(alias=alias))
    if barred:
        tx.execute(erasures.insert().values((alias, *stamps)))


def awaits_scrubbing(tx: Transaction) -> bool:
    """Whether files may still hold traces of someone erased."""
    return bool(tx.state.scrubbed < tx.state.erased)


def mark_scrubbed(tx: Transaction, erased: int) -> None:
    """The files are clear of the first `erased` people to be erased."""
    tx.set_state(scrubbed=max(erased, tx.state.scrubbed))


def let_in(tx: Transaction, person_ids: Collection[str]) -> bool:
    """Lift the bar that erasing puts on these ids. Returns whether there was one."""
    barred = kept_out(tx, person_ids)
    for person_id in barred:
        set_bar(tx, tx.alias(person_id), barred=False)
        tx.execute(links.delete().filter_by(person_id=person_id))
        tx.journal(revocation_journal.LET_IN, tx.alias(person_id))
    return bool(barred)


def kept_out(tx: Transaction, person_ids: Collection[str]) -> dict[str, Stamps]:
    """Those of these ids that an operator erased, and how each then looked in the source."""
    bars = {alias: stamps for alias, *stamps in tx.execute(sa.select(erasures))}
    aliases = ((each, tx.alias(each)) for each in person_ids) if bars else ()
    return {each: bars[alias] for each, alias in aliases if alias in bars}
