"""The one record of what is wrong now. A job has one entry at most, until it next succeeds."""

import sqlalchemy as sa

from refresher.parsing.ids import shown
from refresher.store.schema import problems
from refresher.store.transactions import Transaction


def standing(tx: Transaction) -> dict[str, str]:
    return tx.pairs(sa.select(problems.c.name, problems.c.cause).order_by(problems.c.name))


def report(tx: Transaction, name: str, cause: str | None) -> None:
    """With no cause, the problem is over."""
    tx.execute(problems.delete().filter_by(name=name))
    if cause:
        tx.insert(problems, [{"name": name, "cause": shown(cause)}])
