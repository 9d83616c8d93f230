"""Read templates, and write the columns that do not affect their state."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import sqlalchemy as sa

from refresher.batch_processing import batched
from refresher.errors import NotFound
from refresher.store import schema
from refresher.store.schema import attempts, people, photos, templates
from refresher.store.template_types import HELD, LEARNED, ORIGINAL, PROVISIONAL, REAL
from refresher.store.transactions import KEYS_PER_QUERY, Row, Transaction, as_key
from refresher.vision.face_crops import StoredFace

IN_USE = templates.c.suspended.is_(None)
USABLE = IN_USE & templates.c.unfit.is_(None)


@dataclass(frozen=True)
class TemplateMetadata:
    """Whose a template is, and where it came from. The fields are columns of `templates`."""

    person: int
    kind: str
    grade: float | None
    digest: str | None = None
    place: str | None = None
    taken_on: date | None = None
    taken_at: datetime | None = None
    aged_from: int | None = None
    years: int | None = None
    added_by: str | None = None
    unfit: str | None = None
    basis: str | None = None
    parent: int | None = None
    evidence: dict[str, Any] | None = None


def is_usable(template: Row) -> bool:
    """Return whether `template` is neither excluded nor suspended, whatever its kind."""
    return not (template.unfit or template.suspended)


def set_evidence(tx: Transaction, key: int, evidence: dict[str, Any]) -> None:
    tx.execute(templates.update().filter_by(id=key).values(evidence=evidence))


def set_holder_details(
    tx: Transaction, keys: Collection[int], details: dict[str, Any] | None
) -> None:
    if keys:
        tx.execute(
            templates.update().where(templates.c.id.in_(keys)).values(holder_details=details)
        )


def redate(tx: Transaction, key: int, taken_on: date | None) -> None:
    tx.execute(templates.update().filter_by(id=key).values(taken_on=taken_on))


def update_newest(tx: Transaction, keys: Collection[int]) -> None:
    """Call after changing these people's real photos. It also tells every index."""
    if not keys:
        return
    rows = []
    for person, real in of_people(tx, keys).items():
        usable = [(row.taken_on, row.id) for row in real if is_usable(row)]
        day, key = max(
            usable, key=lambda each: (each[0] or date.min, each[1]), default=(None, None)
        )
        rows.append({"key": person, "newest": key, "newest_on": day})
    if rows:
        tx.execute(people.update().where(people.c.id == sa.bindparam("key")), rows)
    tx.touch(keys)


def newest_key(tx: Transaction) -> int:
    return tx.scalar(sa.select(sa.func.max(templates.c.id))) or 0


def with_vectors(model: str, kinds: Sequence[str]) -> sa.Select[*tuple[Any, ...]]:
    """Whole templates, in rows that a `TemplateBatch` can be made of."""
    first = templates.c.person, templates.c.kind, templates.c.grade, schema.vectors.c.vector
    rest = [column for column in templates.c if column.name not in {each.name for each in first}]
    query = sa.select(*first, *rest).select_from(templates.join(schema.vectors))
    return query.where(schema.vectors.c.model == model, templates.c.kind.in_(kinds))


def of_people(
    tx: Transaction, keys: Collection[int], kinds: Sequence[str] = REAL
) -> dict[int, list[Row]]:
    """Each person's templates of these kinds, with their vectors, oldest key first."""
    query, found = with_vectors(tx.state.model, kinds), defaultdict(list)
    for some in batched(keys, KEYS_PER_QUERY):
        rows = tx.execute(query.where(templates.c.person.in_(some)))
        for row in sorted(rows, key=lambda row: row.id):
            found[row.person].append(row)
    return found


def on_show(tx: Transaction, person: int) -> Sequence[Row]:
    """A person's templates, apart from held captures and aged ones that do not serve."""
    serving = sa.select(attempts.c.template).filter_by(
        generation=tx.state.generation, person=person
    )
    shown = templates.c.kind.in_((*REAL, PROVISIONAL)) | templates.c.id.in_(serving)
    shown |= (templates.c.kind == HELD) & ~IN_USE
    query = sa.select(templates).where(templates.c.person == person, shown)
    return tx.execute(query.order_by(templates.c.id)).all()


def newest_originals(tx: Transaction, persons: Collection[int]) -> dict[int, int]:
    query = sa.select(templates.c.person, sa.func.max(templates.c.id)).group_by(templates.c.person)
    return tx.pairs(query.where(templates.c.person.in_(persons), IN_USE).filter_by(kind=ORIGINAL))


def enrolled_digests(tx: Transaction, person_ids: Collection[str]) -> set[tuple[str, str]]:
    """A person's id and a file's digest, for each original that these people have."""
    query = sa.select(people.c.person_id, templates.c.digest).join(templates)
    query = query.where(templates.c.kind == ORIGINAL, people.c.person_id.in_(person_ids))
    return {(person_id, digest) for person_id, digest in tx.execute(query)}


def get_rows(tx: Transaction, keys: Collection[int]) -> list[Row]:
    """Return those of these templates that exist, each with its owner's id and consent."""
    owner = people.c.person_id, people.c.consent, people.c.refresh_consent
    query = sa.select(templates, *owner).join(people)
    chunks = batched(keys, KEYS_PER_QUERY)
    return [row for chunk in chunks for row in tx.execute(query.where(templates.c.id.in_(chunk)))]


def faces(tx: Transaction, keys: Collection[int]) -> dict[int, StoredFace]:
    """The face of each of these templates that still exists."""
    query = sa.select(templates.c.id, photos.c.jpeg, templates.c.landmarks).join(photos)
    rows = tx.execute(query.where(templates.c.id.in_(keys)))
    return {key: StoredFace(jpeg, landmarks) for key, jpeg, landmarks in rows}


def photo(tx: Transaction, key: int) -> Row:
    """A template's `jpeg`, and its owner's `person_id`."""
    query = sa.select(photos.c.jpeg, people.c.person_id)
    query = query.select_from(photos.join(templates).join(people))
    if row := tx.execute(query.where(photos.c.template == as_key(key))).first():
        return row
    raise NotFound(f"there is no photo {key}")


def list_owners_of_unassessed(tx: Transaction) -> Sequence[int]:
    """Return the keys of the people who have learned templates from before schema revision 0005."""
    query = sa.select(templates.c.person).filter_by(kind=LEARNED, basis=None).distinct()
    return tx.connection.scalars(query).all()


def mark_assessed(tx: Transaction, person_keys: Collection[int], basis: str) -> None:
    unassessed = templates.update().filter_by(kind=LEARNED, basis=None)
    tx.execute(unassessed.where(templates.c.person.in_(person_keys)).values(basis=basis))
