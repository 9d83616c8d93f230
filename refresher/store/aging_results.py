"""What came of aging each person in each generation: a template, or the reason for having none."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import sqlalchemy as sa

from refresher.batch_processing import batched
from refresher.store import generations
from refresher.store.people import ACTIVE, MAY_REFRESH
from refresher.store.schema import attempts, people
from refresher.store.transactions import KEYS_PER_QUERY, ROWS_PER_CHUNK, Transaction


@dataclass(frozen=True)
class Attempt:
    person: int
    source: int
    years: int
    template: int | None = None
    reason: str | None = None


class PersonAgingState(NamedTuple):
    """A person, and what the serving generation and any unfinished draft hold for them.

    An attempt's years are None unless it was made from this photo by the method asked about.
    """

    key: int
    person_id: str
    active: bool
    may_refresh: bool
    born_on: date | None
    photo: int | None
    """Their newest real one that serves."""
    taken_on: date | None
    is_served: bool
    """Whether the serving generation has any attempt of theirs, however it was made."""
    served_years: int | None
    served_reason: str | None
    drafted_years: int | None
    drafted_reason: str | None


def standings(tx: Transaction, method: str) -> Iterator[PersonAgingState]:
    """Everyone, in the order they were enrolled."""
    served, drafted = attempts.alias(), attempts.alias()

    def theirs(past: sa.FromClause, generation: int | None) -> sa.ColumnElement[bool]:
        return (past.c.generation == generation) & (past.c.person == people.c.id)

    def years(past: sa.FromClause) -> sa.ColumnElement[int]:
        same_recipe = (past.c.source == people.c.newest) & (past.c.method == method)
        return sa.case((same_recipe, past.c.years))

    query = (
        sa.select(
            people.c.id, people.c.person_id, ACTIVE, MAY_REFRESH, people.c.born_on,
            people.c.newest, people.c.newest_on, served.c.person.is_not(None),
            years(served), served.c.reason, years(drafted), drafted.c.reason,
        )
        .select_from(people)
        .outerjoin(served, theirs(served, tx.state.generation))
        .outerjoin(drafted, theirs(drafted, generations.find_draft(tx)))
        .order_by(people.c.id)
    )  # fmt: skip
    return map(
        PersonAgingState._make, tx.execute(query, execution_options={"yield_per": ROWS_PER_CHUNK})
    )


def add(tx: Transaction, draft: int, method: str, made: Sequence[Attempt]) -> None:
    tx.insert(attempts, [vars(each) | {"generation": draft, "method": method} for each in made])


def keep_only(tx: Transaction, draft: int, persons: set[int]) -> None:
    in_draft = attempts.c.generation == draft
    drafted = set(tx.connection.scalars(sa.select(attempts.c.person).where(in_draft)))
    for some in batched(drafted - persons, KEYS_PER_QUERY):
        tx.execute(attempts.delete().where(in_draft, attempts.c.person.in_(some)))


def carry_over(tx: Transaction, draft: int, persons: Collection[int]) -> None:
    """Copy these people's attempts from the serving generation."""
    columns = [sa.literal(draft) if each.name == "generation" else each for each in attempts.c]
    served = sa.select(*columns).where(attempts.c.generation == tx.state.generation)
    for some in batched(persons, KEYS_PER_QUERY):
        carried = served.where(attempts.c.person.in_(some))
        tx.execute(attempts.insert().from_select(list(attempts.c), carried))


def refusal_reasons(tx: Transaction) -> Sequence[str]:
    """One for each person whom the serving generation failed to age."""
    query = sa.select(attempts.c.reason).filter_by(generation=tx.state.generation, template=None)
    return tx.connection.scalars(query).all()
