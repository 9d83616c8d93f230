"""Edit a person's details, independently of their photos."""

from collections.abc import Callable, Container, Mapping

from refresher.errors import InvalidRequest, Refused
from refresher.job_context import Context
from refresher.parsing.enrollment_records import Entry
from refresher.store import people, templates
from refresher.store.people import OPERATOR, SOURCE


def update_person(
    ctx: Context,
    person_id: str,
    values: Mapping[str, object],
    get_source_columns: Callable[[], Container[str]],
) -> None:
    """Assign the `values` that are not None. A blank value clears its field.

    `get_source_columns` queries the source, and is called only for a person whom it lists.
    """
    if not (provided := {name: value for name, value in values.items() if value is not None}):
        raise InvalidRequest(f"there is nothing to update; pass one of {', '.join(values)}")
    entry = Entry.read(person_id, b"", provided, ctx.settings.date_order)
    for fault in entry.faults:
        raise fault
    with ctx.read() as tx:
        is_from_source = people.one(tx, person_id).enrolled_by == SOURCE
    if is_from_source and ctx.settings.source:
        source_columns = get_source_columns()
        if supplied := [name for name in provided if name in source_columns]:
            detail = f"the source supplies this person's {', '.join(supplied)}; change it there"
            raise Refused("source_field", detail)

    with ctx.write() as tx:
        person = people.one(tx, person_id)
        real = filter(templates.is_usable, templates.of_people(tx, [person.id])[person.id])
        earliest = min((row.taken_on for row in real if row.taken_on), default=None)
        if entry.born_on and earliest and earliest < entry.born_on:
            detail = f"born_on {entry.born_on} is after this person's photo of {earliest}"
            raise Refused("bad_date", detail)
        details = {name: getattr(entry, name) for name in provided}
        people.update_details(tx, {person: details}, OPERATOR)
