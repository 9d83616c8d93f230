"""Look people up, add them, and switch them on and off."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_jsonable_python

from refresher.batch_processing import batched
from refresher.errors import NotFound
from refresher.parsing.dates import now
from refresher.parsing.enrollment_records import CONSENT_COLUMNS, PERSONAL_DETAILS
from refresher.parsing.ids import clean_id, shown
from refresher.parsing.names import fold
from refresher.store import revocation_journal, template_states, templates
from refresher.store.schema import people
from refresher.store.template_types import INACTIVE, ORIGINAL, PROVISIONAL, REJECTED
from refresher.store.transactions import KEYS_PER_QUERY, Row, Transaction

OPERATOR, SOURCE = "operator", "source"
"""Who enrolled or deactivated a person."""
ACTIVE = people.c.deactivated_at.is_(None)
MAY_REFRESH = people.c.consent & people.c.refresh_consent
BY_ID = sa.select(people).where(people.c.person_id.in_(sa.bindparam("ids", expanding=True)))


def lot(person_id: str) -> int:
    return int.from_bytes(hashlib.blake2b(person_id.encode(), digest_size=7).digest())


def keyed(keys: Collection[int] | None) -> Iterable[sa.ColumnElement[bool]]:
    """Conditions that between them choose these people, or with None, everyone."""
    return [sa.true()] if keys is None else map(people.c.id.in_, batched(keys, KEYS_PER_QUERY))


def only(column: sa.ColumnElement[int], key: int | None) -> sa.ColumnElement[bool]:
    """A condition that chooses this person's rows, or with None, everyone's."""
    return column == key if key else sa.true()


def by_id(tx: Transaction, person_ids: Collection[str]) -> dict[str, Row]:
    return {
        row.person_id: row
        for some in batched(person_ids, KEYS_PER_QUERY)
        for row in tx.execute(BY_ID, {"ids": some})
    }


def one(tx: Transaction, person_id: str) -> Row:
    for row in by_id(tx, [clean_id(person_id)]).values():
        return row
    raise NotFound(f'nobody is enrolled as "{shown(person_id)}"')


def names(tx: Transaction, keys: Collection[int]) -> dict[int, str]:
    query = sa.select(people.c.id, people.c.person_id)
    return {key: each for which in keyed(keys) for key, each in tx.execute(query.where(which))}


def names_by_lot(tx: Transaction, lots: Collection[int]) -> dict[int, str]:
    """Of active people only."""
    query = sa.select(people.c.lot, people.c.person_id)
    return tx.pairs(query.where(ACTIVE, people.c.lot.in_(lots)))


def count_active(tx: Transaction) -> int:
    return tx.count(people, ACTIVE)


def count_consenting(tx: Transaction) -> int:
    """Count the active people who have given both kinds of consent."""
    return tx.count(people, ACTIVE, MAY_REFRESH)


def display_names(tx: Transaction, person_ids: Collection[str]) -> dict[str, str | None]:
    return {person_id: row.name for person_id, row in by_id(tx, person_ids).items()}


def grouped(tx: Transaction, keys: Collection[int] | None = None) -> dict[int, tuple[str, ...]]:
    """The groups of each person who has any and can match: of everyone, or of these."""
    query = sa.select(people.c.id, people.c.groups).where(
        ACTIVE, people.c.newest.is_not(None), people.c.groups.is_not(None)
    )
    return {key: groups for which in keyed(keys) for key, groups in tx.execute(query.where(which))}


def iter_access_rows(tx: Transaction) -> Iterable[Row]:
    """Yield the columns that the source can revoke, for everyone but deactivated leavers."""
    names = ("person_id", "enrolled_by", "missing_since", "groups", *CONSENT_COLUMNS)
    query = sa.select(*(people.c[name] for name in names))
    return tx.execute(query.where(people.c.left_at.is_(None) | ACTIVE))


def list_held_removals(
    tx: Transaction, after: str = "", limit: int | None = None, until: datetime | None = None
) -> Sequence[Row]:
    """Return the people whose removal is held, by id; with `until`, only those missing by then."""
    missing_since = people.c.missing_since
    is_held = missing_since <= until if until else missing_since.is_not(None)
    query = sa.select(people).where(is_held, people.c.person_id > after)
    return tx.execute(query.order_by(people.c.person_id).limit(limit)).all()


def summarise_held_removals(tx: Transaction) -> Row:
    """Return the `total` of held removals, and the `first` and `last` of their times."""
    missing_since, count = people.c.missing_since, sa.func.count().label("total")
    first, last = sa.func.min(missing_since), sa.func.max(missing_since)
    query = sa.select(count, first.label("first"), last.label("last"))
    return tx.execute(query.where(missing_since.is_not(None))).one()


def left_source_by(tx: Transaction, moment: datetime) -> Sequence[Row]:
    """The people whom a sync enrolled, and who have been missing from the source since then."""
    gone = people.c.left_at <= moment, people.c.enrolled_by == SOURCE
    return tx.execute(sa.select(people).where(*gone)).all()


def photoless(tx: Transaction, since: datetime | None = None) -> Sequence[Row]:
    """The active people whose photo in the source has turned NULL, by then or at all."""
    when = people.c.photoless_at <= since if since else people.c.photoless_at.is_not(None)
    return tx.execute(sa.select(people).where(ACTIVE, when).order_by(people.c.id)).all()


def add(tx: Transaction, person_ids: Iterable[str], by: str) -> None:
    common = {"enrolled_by": by, "consent": True, "refresh_consent": True}
    rows = [{"person_id": each, "lot": lot(each), "search": fold(each)} for each in person_ids]
    tx.insert(people, [row | common for row in rows])


def set_details(tx: Transaction, details: Mapping[Row, Mapping[str, Any]]) -> None:
    """Assign values in `PERSONAL_DETAILS` without recording them, as for newly added people."""
    rows = []
    for person, values in details.items():
        merged = {name: getattr(person, name) for name in PERSONAL_DETAILS} | dict(values)
        merged["groups"] = tuple(sorted(merged["groups"] or ()))
        search = fold(f"{person.person_id} {merged['name'] or ''}".strip())
        rows.append({"key": person.id, "search": search, **merged})
    if rows:
        tx.execute(people.update().where(people.c.id == sa.bindparam("key")), rows)
    tx.touch(person.id for person in details)


def update_details(tx: Transaction, details: Mapping[Row, Mapping[str, Any]], by: str) -> None:
    """Change people's details, and record each change in the history with its previous value.

    `by` is `OPERATOR` or `SOURCE`. Only an operator's changes of group are journalled, because
    the next poll reapplies the source's.
    """
    changes: dict[Row, dict[str, Any]] = defaultdict(dict)
    for person, values in details.items():
        for name, value in values.items():
            new_value = tuple(sorted(value or ())) if name == "groups" else value
            if new_value != (previous := getattr(person, name)):
                changes[person][name] = new_value
                change = to_jsonable_python({name: new_value, "previous": previous})
                tx.record(name, person.person_id, **change)
    set_details(tx, changes)
    for person, values in changes.items():
        if by == OPERATOR and "groups" in values:
            groups = [tx.hash_value(group) for group in values["groups"]]
            tx.journal(revocation_journal.SET_GROUPS, tx.alias(person.person_id), groups=groups)


def save_holder_details(tx: Transaction, person: Row, suspended: Sequence[Row]) -> None:
    """Save `person`'s details with the originals among `suspended`.

    Call this when the id passes to another face. The saved details return if the old face does.
    """
    details = to_jsonable_python({name: getattr(person, name) for name in PERSONAL_DETAILS})
    templates.set_holder_details(tx, [row.id for row in suspended if row.kind == ORIGINAL], details)


def update_consent(tx: Transaction, consents: Mapping[Row, Mapping[str, bool]], by: str) -> None:
    """Assign values in `CONSENT_COLUMNS`, and suspend or restore the templates that they cover."""
    changed_people: dict[tuple[str, bool], list[Row]] = defaultdict(list)
    for person, values in consents.items():
        previous = {name: getattr(person, name) for name in CONSENT_COLUMNS}
        for name, value in values.items():
            if value != previous[name]:
                changed_people[name, value].append(person)
        if by == OPERATOR and (merged := previous | dict(values)) != previous:
            tx.journal(revocation_journal.SET_CONSENT, tx.alias(person.person_id), **merged)
    for (name, value), persons in changed_people.items():
        _update(tx, persons, **{name: value})
        _announce(tx, persons, name if value else f"withdraw_{name}")
    changed_keys = {person.id for persons in changed_people.values() for person in persons}
    template_states.update_dependent_states(tx, changed_keys)


def mark_missing(tx: Transaction, persons: Sequence[Row], since: datetime | None) -> None:
    _update(tx, persons, missing_since=since)


def mark_left(tx: Transaction, persons: Sequence[Row]) -> None:
    _update(tx, persons, left_at=now())


def mark_returned(tx: Transaction, persons: Sequence[Row]) -> None:
    _update(tx, persons, left_at=None)


def mark_photoless(tx: Transaction, persons: Sequence[Row], since: datetime | None) -> None:
    _update(tx, persons, photoless_at=since)


def hand_to_source(tx: Transaction, persons: Sequence[Row]) -> None:
    """From now on, leaving the source ends their access."""
    _update(tx, persons, enrolled_by=SOURCE)


def block_captures_until(tx: Transaction, person: Row, timestamp: datetime) -> None:
    """Refuse to learn from this person's captures that were taken by `timestamp`."""
    _update(tx, [person], learn_after=timestamp)


def deactivate(tx: Transaction, persons: Sequence[Row], by: str) -> None:
    """Stop these people matching, and suspend their provisional templates.

    A stolen badge is a common cause of deactivation, and its thief may be in such a template.
    """
    _update(tx, persons, deactivated_by=by, deactivated_at=now())
    _announce(tx, persons, "deactivate")
    provisional = templates.of_people(tx, [person.id for person in persons], [PROVISIONAL])
    rows = [row for person_rows in provisional.values() for row in person_rows]
    template_states.suspend_templates(
        tx, {row.id: INACTIVE for row in rows if row.suspended != REJECTED}
    )


def activate(tx: Transaction, persons: Sequence[Row]) -> None:
    _update(tx, persons, deactivated_by=None, deactivated_at=None)
    _announce(tx, persons, "activate")


def _update(tx: Transaction, persons: Sequence[Row], **values: object) -> None:
    for some in batched((person.id for person in persons), KEYS_PER_QUERY):
        tx.execute(people.update().where(people.c.id.in_(some)).values(values))


def _announce(tx: Transaction, persons: Sequence[Row], action: str) -> None:
    tx.touch(person.id for person in persons)
    for person in persons:
        tx.record(action, person.person_id)
