"""From the door log: who is being locked out, where and why, and whom refreshing has let in."""

from collections import Counter, defaultdict
from datetime import date, datetime
from statistics import fmean

from refresher.errors import InvalidRequest
from refresher.job_context import Context
from refresher.reports import DayCount, DoorCount, DoorReport, ImpostorAttemptSummary, MatchTrend
from refresher.store import access_log, people
from refresher.store.access_log import FAILING, MATCHES, SLIDING
from refresher.store.transactions import Row

MAX_LISTED = 10_000


def report(ctx: Context, person_id: str | None, since: datetime | None, limit: int) -> DoorReport:
    if not 1 <= limit <= MAX_LISTED:
        raise InvalidRequest(f"limit must be from 1 to {MAX_LISTED}, not {limit}")
    start = max(filter(None, (since, ctx.door_log_start())))
    with ctx.read() as tx:
        person = None if person_id is None else people.one(tx, person_id).id
        counts = access_log.counts(tx, start, person)
        troubled = access_log.in_trouble(tx, start, person)
        badges = access_log.other_faces(tx, start, person, limit)
        attempts = access_log.recent(tx, start, person, limit)

    by_door, by_day = (
        defaultdict[str, Counter[str]](Counter),
        defaultdict[date, Counter[str]](Counter),
    )
    for (day, door, outcome), count in counts.items():
        by_door[door][outcome] += count
        by_day[day][outcome] += count
    overall = sum(by_door.values(), Counter[str]())
    doors = [
        DoorCount(door, seen.total(), _misses(seen).total(), dict(_misses(seen).most_common()))
        for door, seen in by_door.items()
    ]
    failing, sliding = (
        sorted((_struggle(row) for row in troubled if row.trouble == kind), key=_urgency)
        for kind in (FAILING, SLIDING)
    )
    return DoorReport(
        since=start,
        total=overall.total(),
        misses=_misses(overall).total(),
        only_learned=overall[access_log.ONLY_LEARNED],
        only_aged=overall[access_log.ONLY_AGED],
        failing=failing[:limit],
        failing_total=len(failing),
        sliding=sliding[:limit],
        sliding_total=len(sliding),
        other_faces=[ImpostorAttemptSummary(*row) for row in badges],
        # A door that has hardly been used does not lead on the strength of one miss.
        doors=sorted(doors, key=lambda each: ((1 - each.misses) / (each.attempts + 10), each.door)),
        days=[DayCount(day, c.total(), _misses(c).total()) for day, c in sorted(by_day.items())],
        attempts=attempts,
    )


def _misses(outcomes: Counter[str]) -> Counter[str]:
    return Counter({name: count for name, count in outcomes.items() if name not in MATCHES})


def _struggle(trend: Row) -> MatchTrend:
    margins = [each for each in trend.recent if each is not None]
    latest = round(fmean(margins[-3:]), 3) if margins else None
    usual = round(trend.usual, 3) if trend.matches else None
    tries = len(trend.recent)
    return MatchTrend(
        trend.person_id, trend.name, tries, tries - len(margins), latest, usual, trend.last_at
    )


def _urgency(each: MatchTrend) -> tuple[int, float, str]:
    return -each.misses, each.margin or 0, each.person_id
