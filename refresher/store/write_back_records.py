"""Each vector that write-back put in the host, by hash, and the value that it replaced."""

from collections import defaultdict
from collections.abc import Container

import sqlalchemy as sa

from refresher.store.schema import written
from refresher.store.transactions import Transaction

Entries = dict[str, list[float] | None]
"""For one person, the digest of each vector of ours, and the host's own that it replaced."""


def by_person(tx: Transaction) -> defaultdict[str, Entries]:
    found: defaultdict[str, Entries] = defaultdict(dict)
    for person_id, digest, previous in tx.execute(sa.select(written)):
        found[person_id][digest] = previous
    return found


def enter(tx: Transaction, person_id: str, digest: str, previous: list[float] | None) -> None:
    _remove(tx, person_id, digest)
    tx.insert(written, [{"person_id": person_id, "digest": digest, "previous": previous}])


def keep_only(tx: Transaction, present: Container[tuple[str, str]]) -> None:
    """Drop the entries whose person id and digest are not among these."""
    for person_id, digest in tx.execute(sa.select(written.c.person_id, written.c.digest)).all():
        if (person_id, digest) not in present:
            _remove(tx, person_id, digest)


def _remove(tx: Transaction, person_id: str, digest: str) -> None:
    tx.execute(written.delete().filter_by(person_id=person_id, digest=digest))
