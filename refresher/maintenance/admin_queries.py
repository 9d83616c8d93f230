"""The gallery's people and photos, for an operator to look at. The history records who looked."""

from dataclasses import replace

from refresher.enrollment.enrollment import ERASED_MESSAGE
from refresher.integration import sync_revocations
from refresher.job_context import Context
from refresher.parsing.enrollment_records import PERSONAL_DETAILS
from refresher.parsing.ids import clean_id
from refresher.reports import Page, Person, PhotoRecord, Rejection, Suspension
from refresher.store import (
    captures,
    people,
    person_search,
    personal_data,
    suspensions,
    sync_state,
    templates,
)
from refresher.store.template_types import AGED, HELD
from refresher.store.transactions import Row


def listing(ctx: Context, search: str, after: str, limit: int) -> Page[Person]:
    with ctx.read() as tx:
        return Page(
            map(_person, person_search.page(tx, search, after, limit)),
            person_search.count(tx, search),
        )


def person(ctx: Context, person_id: str) -> Person:
    with ctx.write() as tx:
        row = people.one(tx, person_id)
        photos = list(map(_photo, templates.on_show(tx, row.id)))
        tx.record("view", row.person_id)
        return replace(
            _person(row),
            photos=[each for each in photos if not each.suspended],
            suspended=[each for each in photos if each.suspended],
            held_captures=captures.count_pending(tx, HELD, row.id),
        )


def photo(ctx: Context, photo_id: int) -> bytes:
    with ctx.write() as tx:
        row = templates.photo(tx, photo_id)
        tx.record("view_photo", row.person_id, photo=photo_id)
    return bytes(row.jpeg)


def suspended(ctx: Context, after: int, limit: int | None) -> Page[Suspension]:
    with ctx.read() as tx:
        rows, counts = suspensions.page(tx, after, limit), suspensions.count_by_reason(tx)
    listed = (Suspension(row.person_id, row.name, _photo(row)) for row in rows)
    return Page(listed, sum(counts.values()))


def held_removals(ctx: Context, after: str, limit: int | None) -> Page[Person]:
    """Return a page of the held removals. A later `sync --accept` covers those held by now."""
    with ctx.write() as tx:
        sync_revocations.mark_removals_shown(tx)
        rows = people.list_held_removals(tx, after and clean_id(after), limit)
        return Page(map(_person, rows), people.summarise_held_removals(tx).total)


def refusals(ctx: Context, person_id: str | None) -> list[Rejection]:
    person_id = None if person_id is None else clean_id(person_id)
    with ctx.read() as tx:
        if person_id and personal_data.kept_out(tx, [person_id]):
            return [Rejection(person_id, "", "erased", ERASED_MESSAGE)]
        return sorted(sync_state.standing_problems(tx, person_id), key=lambda each: each.person_id)


def _person(row: Row) -> Person:
    return Person(
        person_id=row.person_id,
        active=not row.deactivated_at,
        consent=row.consent,
        refresh_consent=row.refresh_consent,
        newest_photo_on=row.newest_on,
        enrolled_by=row.enrolled_by,
        left_source_at=row.left_at,
        **{name: getattr(row, name) for name in PERSONAL_DETAILS},
    )


def _photo(row: Row) -> PhotoRecord:
    return PhotoRecord(
        id=row.id,
        kind=row.kind,
        synthetic=row.kind == AGED,
        taken_on=row.taken_on,
        years=row.years,
        unfit=row.unfit,
        suspended=row.suspended,
        aged_from=row.aged_from,
        kept_until=row.suspended_at and row.suspended_at + suspensions.KEPT_FOR,
    )
