"""Revoke the access that the source no longer grants. This takes no lease and reads no photo."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from refresher.integration.source import SourceSnapshot
from refresher.parsing.dates import now
from refresher.reports import held_removals_message
from refresher.store import (
    health_alerts,
    key_value_store,
    people,
    personal_data,
    sync_state,
    template_states,
    templates,
)
from refresher.store.people import OPERATOR, SOURCE
from refresher.store.template_types import NO_CONSENT, NO_PHOTO, ORIGINAL, PHOTOGRAPHED
from refresher.store.transactions import Row, Transaction

MASS_CHANGE_FRACTION = 0.1
MASS_CHANGE_COUNT = 20
MAX_GRACE_DAYS = 36_500
PHOTOLESS_GRACE = timedelta(days=7)
MAX_IDS_NAMED = 5


@dataclass
class Revocations:
    """The differences between the gallery and a snapshot of the source, by person id."""

    leavers: list[str] = field(default_factory=list)
    newly_held: list[str] = field(default_factory=list)
    """These people vanished in such numbers that the query may be at fault. They keep access."""
    held_count: int = 0
    """The size of `newly_held`, plus the number of earlier removals that are still held."""
    no_longer_missing: list[str] = field(default_factory=list)
    adopted: list[str] = field(default_factory=list)
    """An operator enrolled these people, and the source now lists them."""
    withdrawn_consents: dict[str, list[str]] = field(default_factory=dict)
    remaining_groups: dict[str, frozenset[str]] = field(default_factory=dict)
    unlisted: list[str] = field(default_factory=list)
    """These ids have been read before, and are not listed as active now."""

    def is_empty(self) -> bool:
        return self == Revocations(held_count=self.held_count)


@dataclass(frozen=True)
class _BulkChangeDetector:
    """Reports a sudden fall in a count as a problem, until it is reversed or accepted."""

    problem_name: str
    baseline: key_value_store.TypedKey[int]
    count_people: Callable[[Transaction], int]
    message: str

    def check_count(self, tx: Transaction, previous_count: int | None = None) -> None:
        if not (baseline := self.baseline.get(tx) or previous_count):
            return
        fall = baseline - self.count_people(tx)
        is_sudden = _is_mass_change(fall, baseline) or fall == baseline > 1
        health_alerts.report(
            tx, self.problem_name, self.message.format(fall) if is_sudden else None
        )
        self.baseline.set(tx, baseline if is_sudden else 0)

    def accept_change(self, tx: Transaction) -> None:
        health_alerts.report(tx, self.problem_name, None)
        self.baseline.set(tx, 0)


DEACTIVATIONS = _BulkChangeDetector(
    "deactivations",
    key_value_store.ACTIVE_BEFORE,
    people.count_active,
    "{} people turned inactive in the source at once, and are shut out. Check the query; if they "
    "have really left, run `refresher sync --accept`",
)
WITHDRAWALS = _BulkChangeDetector(
    "consent",
    key_value_store.CONSENTING_BEFORE,
    people.count_consenting,
    "{} people lost `consent` or `refresh_consent` in the source at once. The templates that it "
    "covered are suspended for a week. Check the query; `refresher sync --accept` deletes them now",
)


def find_revocations(tx: Transaction, snapshot: SourceSnapshot) -> Revocations:
    result = Revocations(unlisted=list(sync_state.person_ids(tx) - snapshot.people.keys()))
    already_held, newly_missing, source_count = list[str](), list[str](), 0
    for person in people.iter_access_rows(tx):
        person_id, is_from_source = person.person_id, person.enrolled_by == SOURCE
        source_count += is_from_source
        if person_id in snapshot.inactive:
            result.leavers.append(person_id)
        elif listed := snapshot.people.get(person_id):
            if person.missing_since:
                result.no_longer_missing.append(person_id)
            if withdrawn := [name for name in listed.withheld_consents if getattr(person, name)]:
                result.withdrawn_consents[person_id] = withdrawn
            if listed.groups is not None and not listed.groups.issuperset(person.groups):
                result.remaining_groups[person_id] = listed.groups.intersection(person.groups)
        else:
            if is_from_source:
                (already_held if person.missing_since else newly_missing).append(person_id)
            continue
        if not is_from_source:
            result.adopted.append(person_id)

    if not _is_mass_change(len(already_held) + len(newly_missing), source_count):
        result.leavers += already_held + newly_missing
    elif _is_mass_change(len(newly_missing), source_count):
        result.newly_held, result.held_count = newly_missing, len(already_held + newly_missing)
    else:  # An ordinary leaver must not wait for an earlier mass removal.
        result.leavers += newly_missing
        result.held_count = len(already_held)
    return result


def apply_revocations(
    tx: Transaction, revocations: Revocations, hold: timedelta, *, accept: bool
) -> tuple[int, int]:
    """Apply `revocations`, and end the removals that have been held for `hold`.

    `accept` first confirms the mass changes that had already been reported, but no new one.
    Returns the number of people deactivated, and the number of removals still held.
    """
    people.mark_missing(tx, _get_people(tx, revocations.no_longer_missing), None)
    deactivated_count = _accept_reported_changes(tx) if accept else 0
    newly_held = _get_people(tx, revocations.newly_held)
    people.mark_missing(tx, [row for row in newly_held if not row.missing_since], now())
    if newly_held:  # A concurrent sync may have seen a newer snapshot, in which they are back.
        key_value_store.forget_syncs(tx)

    expired = people.list_held_removals(tx, until=now() - hold)
    if expired or not revocations.is_empty():
        people.hand_to_source(tx, _get_people(tx, revocations.adopted))
        sync_state.remove(tx, revocations.unlisted)  # So their faces are checked if they return.
        active_count = people.count_active(tx)
        leaver_ids = {*revocations.leavers, *(row.person_id for row in expired)}
        deactivated_count += _deactivate_leavers(tx, _get_people(tx, leaver_ids))
        DEACTIVATIONS.check_count(tx, active_count)
        _reduce_access(tx, revocations)
    return deactivated_count, _report_held_removals(tx, hold)


def mark_removals_shown(tx: Transaction) -> None:
    """Record that an operator has been shown the held removals, so that `accept` covers them."""
    if last := people.summarise_held_removals(tx).last:
        key_value_store.REMOVALS_SHOWN_UNTIL.set(tx, last)


def _accept_reported_changes(tx: Transaction) -> int:
    """Deactivate the held removals that were listed, or else the first set to have been held."""
    deactivated_count = 0
    if first := people.summarise_held_removals(tx).first:
        shown_until = max(first, key_value_store.REMOVALS_SHOWN_UNTIL.get(tx) or first)
        accepted = people.list_held_removals(tx, until=shown_until)
        deactivated_count = _deactivate_leavers(tx, accepted)
    key_value_store.REMOVALS_SHOWN_UNTIL.clear(tx)
    for detector in (DEACTIVATIONS, WITHDRAWALS):
        detector.accept_change(tx)
    return deactivated_count


def _deactivate_leavers(tx: Transaction, leavers: Sequence[Row]) -> int:
    active = [person for person in leavers if not person.deactivated_at]
    people.mark_missing(tx, [person for person in leavers if person.missing_since], None)
    people.mark_left(tx, [person for person in leavers if not person.left_at])
    people.deactivate(tx, active, SOURCE)
    return len(active)


def _reduce_access(tx: Transaction, revocations: Revocations) -> None:
    groups, consents = revocations.remaining_groups, revocations.withdrawn_consents
    details = {row: {"groups": groups[row.person_id]} for row in _get_people(tx, groups)}
    people.update_details(tx, details, SOURCE)
    consenting_count = people.count_consenting(tx)
    withdrawing = _get_people(tx, consents)
    withdrawals = {row: dict.fromkeys(consents[row.person_id], False) for row in withdrawing}
    people.update_consent(tx, withdrawals, SOURCE)
    WITHDRAWALS.check_count(tx, consenting_count)
    sync_state.mark_stale(tx, [*groups, *consents])  # The snapshot may already be outdated.


def _report_held_removals(tx: Transaction, hold: timedelta) -> int:
    held, cause = people.summarise_held_removals(tx), None
    if held.total:
        deadline = f"{held.first + hold:%Y-%m-%d %H:%M} UTC"
        cause = f"{held_removals_message(held.total)}. Otherwise the hold ends at {deadline}"
    health_alerts.report(tx, "removals", cause)
    return int(held.total)


def get_accepted_withdrawal_time(tx: Transaction, started_at: datetime) -> datetime:
    """Return the time up to which `sync --accept` deletes templates that have lost consent.

    That excludes a mass withdrawal found by the same sync, which began at `started_at`.
    """
    return started_at if WITHDRAWALS.baseline.get(tx) else now()


def end_grace_periods(tx: Transaction, grace_days: float) -> int:
    """Erase leavers and suspend lost photos whose grace has ended. Return the number erased."""
    grace = timedelta(min(grace_days, MAX_GRACE_DAYS))
    expired = people.left_source_by(tx, now() - grace)
    for person in expired:
        personal_data.erase(tx, person, keep_out=person.deactivated_by == OPERATOR)

    grace = min(grace, PHOTOLESS_GRACE)
    suspend_photoless(tx, people.photoless(tx, now() - grace))
    health_alerts.report(tx, "no_photo", _describe_photoless(people.photoless(tx), grace))
    for detector in (DEACTIVATIONS, WITHDRAWALS):
        detector.check_count(tx)
    return len(expired)


def _describe_photoless(persons: Sequence[Row], grace: timedelta) -> str | None:
    if not persons:
        return None
    named = ", ".join(person.person_id for person in persons[:MAX_IDS_NAMED])
    if len(persons) > MAX_IDS_NAMED:
        named += f" and {len(persons) - MAX_IDS_NAMED} more"
    deadline = min(person.photoless_at for person in persons) + grace
    return (
        f"the source has no usable photo now for {named}. Their last one STILL MATCHES, the first "
        f"until {deadline:%Y-%m-%d %H:%M} UTC; give them a new one, or deactivate them"
    )


def suspend_photoless(tx: Transaction, persons: Sequence[Row]) -> None:
    """Suspend the templates of people whose id may have passed to someone else.

    If an original has been added since the photo was lost, only the older ones are suspended.
    """
    stored = templates.of_people(tx, [person.id for person in persons], PHOTOGRAPHED)
    suspended = []
    for person in persons:
        lost_at = person.photoless_at or now()
        in_use = [row for row in stored[person.id] if row.suspended in (None, NO_CONSENT)]
        originals = [row for row in in_use if row.kind == ORIGINAL]
        older = [row for row in originals if (row.added_at or lost_at) <= lost_at]
        suspended += in_use if len(older) == len(originals) else older
        tx.record("suspend", person.person_id, reason=NO_PHOTO)
    template_states.suspend_templates(tx, {row.id: NO_PHOTO for row in suspended})
    people.mark_photoless(tx, persons, None)


def _get_people(tx: Transaction, person_ids: Collection[str]) -> list[Row]:
    return list(people.by_id(tx, person_ids).values())


def _is_mass_change(count: int, total: int) -> bool:
    return count > max(MASS_CHANGE_COUNT, MASS_CHANGE_FRACTION * total)
