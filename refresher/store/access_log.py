"""Attempts at the doors. Daily counts and each person's trend are kept beside them, for speed."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta

import sqlalchemy as sa

from refresher.reports import DoorAttempt
from refresher.store.people import ACTIVE, only
from refresher.store.schema import door_days, door_log, door_trends, people
from refresher.store.transactions import Row, Transaction

MATCH, ONLY_LEARNED, ONLY_AGED = "match", "only_learned", "only_aged"
MATCHES = (MATCH, ONLY_LEARNED, ONLY_AGED)
NO_MATCH, OTHER_FACE = "no_match", "other_face"
FAILING, SLIDING = "failing", "sliding"
EXPIRED_AT_ONCE = 20_000

Counts = Counter[tuple[date, str, str]]
"""Of attempts, by day (in UTC), door and outcome."""


@dataclass(frozen=True)
class Record:
    """The fields are columns of `door_log`."""

    at: datetime
    door: str
    person: int | None
    outcome: str
    """One of `MATCHES`; or for a miss, its hint, its reason, `OTHER_FACE` or `NO_MATCH`."""
    score: float | None
    threshold: float
    hint: str | None
    kind: str | None


@dataclass
class Trend:
    """The fields are columns of `door_trends`. A margin is a score less its threshold."""

    person: int
    last_at: datetime
    trouble: str | None = None
    recent: list[float | None] = field(default_factory=list)
    """The last few attempts: a margin for each match, and None for each miss."""
    matches: int = 0
    usual: float = 0
    """A slow average of the matches' margins."""


def add(tx: Transaction, records: Sequence[Record]) -> None:
    tx.insert(door_log, list(map(vars, records)))
    for (day, door, outcome), count in Counter(map(_tallied, records)).items():
        key = {"day": day, "door": door, "outcome": outcome}
        more = door_days.update().filter_by(**key).values(attempts=door_days.c.attempts + count)
        if not tx.execute(more).rowcount:
            tx.insert(door_days, [key | {"attempts": count}])


def trends(tx: Transaction, persons: Collection[int]) -> dict[int, Trend]:
    rows = tx.execute(sa.select(door_trends).where(door_trends.c.person.in_(persons)))
    return {row.person: Trend(**row._asdict()) for row in rows}


def save_trends(tx: Transaction, new: Collection[Trend]) -> None:
    forget_trends(tx, [each.person for each in new])
    tx.insert(door_trends, list(map(vars, new)))


def forget_trends(tx: Transaction, persons: Collection[int]) -> None:
    if persons:
        tx.execute(door_trends.delete().where(door_trends.c.person.in_(persons)))


def in_trouble(tx: Transaction, since: datetime, person: int | None = None) -> Sequence[Row]:
    """Active people's trends, each with a `person_id` and a `name`."""
    query = sa.select(door_trends, people.c.person_id, people.c.name).join(people)
    troubled = door_trends.c.trouble.in_([FAILING, SLIDING]), door_trends.c.last_at >= since
    return tx.execute(query.where(ACTIVE, *troubled, only(people.c.id, person))).all()


def recent(
    tx: Transaction, since: datetime | None, person: int | None, limit: int | None
) -> list[DoorAttempt]:
    """Newest first."""
    query = sa.select(door_log, people.c.person_id).outerjoin(people)
    query = query.where(
        only(door_log.c.person, person), *([door_log.c.at >= since] if since else [])
    )
    return [
        DoorAttempt(
            row.at, row.door, row.person_id, row.outcome in MATCHES, row.score, row.threshold,
            row.hint, row.kind, row.outcome,
        )
        for row in tx.execute(query.order_by(door_log.c.at.desc()).limit(limit))
    ]  # fmt: skip


def counts(tx: Transaction, since: datetime, person: int | None) -> Counts:
    if person:
        return Counter(map(_tallied, recent(tx, since, person, None)))
    first_day, log = since.astimezone(UTC).date(), door_log.c
    midnight = datetime.combine(first_day + timedelta(days=1), time(), UTC)
    part = sa.select(log.door, log.outcome, sa.func.count()).group_by(log.door, log.outcome)
    part = part.where(log.at >= since, log.at < midnight)
    found = Counts({(first_day, door, outcome): n for door, outcome, n in tx.execute(part)})
    whole_days = tx.execute(sa.select(door_days).where(door_days.c.day > first_day))
    found.update({(day, door, outcome): n for day, door, outcome, n in whole_days})
    return found


def other_faces(tx: Transaction, since: datetime, person: int | None, limit: int) -> Sequence[Row]:
    """The `person_id`, `name`, `attempts` and `last_at` of the badges that others tried most."""
    log, count = door_log.c, sa.func.count().label("attempts")
    most = (
        sa.select(log.person, count, sa.func.max(log.at).label("last_at"))
        .where(log.outcome == OTHER_FACE, log.at >= since, only(log.person, person))
        .group_by(log.person)
        .order_by(count.desc(), log.person)
        .limit(limit)
        .subquery()
    )
    query = sa.select(people.c.person_id, people.c.name, most.c.attempts, most.c.last_at)
    return tx.execute(
        query.join(most, most.c.person == people.c.id).order_by(-most.c.attempts)
    ).all()


def expire(tx: Transaction, cutoff: datetime) -> bool:
    """Delete some of what is older. Returns whether there is more."""
    oldest = sa.select(door_log.c.at).where(door_log.c.at < cutoff).order_by(door_log.c.at)
    part_way = tx.scalar(oldest.offset(EXPIRED_AT_ONCE).limit(1))
    tx.execute(door_log.delete().where(door_log.c.at <= (part_way or cutoff)))
    tx.execute(door_days.delete().where(door_days.c.day <= cutoff.date() - timedelta(days=1)))
    tx.execute(door_trends.delete().where(door_trends.c.last_at <= cutoff))
    return part_way is not None


def _tallied(attempt: Record | DoorAttempt) -> tuple[date, str, str]:
    return attempt.at.astimezone(UTC).date(), attempt.door, attempt.outcome
