"""Who is due to be aged, from which photo, and by how many years."""

from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from refresher.aging.aging_pipeline import is_minor
from refresher.parsing.dates import whole_years
from refresher.reports import SkippedPerson
from refresher.settings import MAX_YEARS
from refresher.store import aging_results
from refresher.store.aging_results import PersonAgingState
from refresher.store.transactions import Transaction

AUTO_FROM_YEARS = 3


class AgingTask(NamedTuple):
    person: int
    source: int
    years: int
    from_age: int | None


@dataclass
class Plan:
    due: list[AgingTask] = field(default_factory=list)
    resumed: set[int] = field(default_factory=set)
    """People whom an interrupted run has already done."""
    carried: list[int] = field(default_factory=list)
    """People whose attempt in the serving generation still stands."""
    unchanged: int = 0
    retired: int = 0
    resumed_aged: int = 0
    skipped: list[SkippedPerson] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.due or self.resumed or self.retired)


def plan(tx: Transaction, years: int | str, method: str) -> Plan:
    """Compare what each person should have with the serving generation and any unfinished draft."""
    result, today = Plan(), date.today()
    for person in aging_results.standings(tx, method):
        if not person.active:
            if person.is_served:  # Theirs is kept for their return.
                result.carried.append(person.key)
            continue

        why_not = _obstacle(person, years)
        gap = None if why_not else _gap(person, years, today)
        if gap is None or person.photo is None:
            if person.is_served:
                result.retired += 1
            elif not why_not:
                result.unchanged += 1
        elif gap == person.served_years:
            result.carried.append(person.key)
            why_not = person.served_reason
            if not why_not:
                result.unchanged += 1
        elif gap == person.drafted_years:
            result.resumed.add(person.key)
            why_not = person.drafted_reason
            if not why_not:
                result.resumed_aged += 1
        else:
            result.due.append(AgingTask(person.key, person.photo, gap, _age_in_photo(person)))

        if why_not:
            result.skipped.append(SkippedPerson(person.person_id, why_not))
    return result


def _obstacle(person: PersonAgingState, years: int | str) -> str | None:
    """The reason that this person cannot be aged at all, if there is one."""
    if not person.may_refresh:
        return "no_consent"
    if person.photo is None:
        return "no_photo"
    if is_minor(person.born_on, person.taken_on):
        return "minor"
    if years == "auto" and not person.taken_on:
        return "no_date"
    return None


def _gap(person: PersonAgingState, years: int | str, today: date) -> int | None:
    """How many years to age them by, or None if their photo is too recent to need it."""
    if isinstance(years, int):
        return years
    elapsed = whole_years(person.taken_on or today, today)
    return min(elapsed, MAX_YEARS) if elapsed >= AUTO_FROM_YEARS else None


def _age_in_photo(person: PersonAgingState) -> int | None:
    if person.born_on and person.taken_on:
        return whole_years(person.born_on, person.taken_on)
    return None
