"""The tables. Any change here needs a revision in `migrations/versions`."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Column

REVISION = "0005"
PREFIX = "refresher_"
VERSION_TABLE = "refresher_version"


class UnixMicroseconds(sa.TypeDecorator[datetime]):
    """An instant, as microseconds since 1970: the three databases' own types all differ."""

    impl = sa.BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> int | None:
        return None if value is None else round(value.timestamp() * 1e6)

    def process_result_value(self, value: int | None, dialect: sa.Dialect) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(value / 1e6, UTC)


class DelimitedStrings(sa.TypeDecorator[tuple[str, ...]]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: tuple[str, ...] | None, dialect: sa.Dialect) -> str | None:
        return "|".join(value) if value else None

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> tuple[str, ...]:
        return tuple(value.split("|")) if value else ()


metadata = sa.MetaData()
Id = sa.String(255)
Word = sa.String(32)
Digest = sa.String(64)
Image = sa.LargeBinary(2**24 - 1)


def _table(name: str, *items: Any) -> sa.Table:
    return sa.Table(
        PREFIX + name,
        metadata,
        *items,
        # SQLite would reuse a deleted key, and an erased person's must never name someone else.
        sqlite_autoincrement=items[0].name == "id",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",  # The default would take "ab" and "AB" for one id.
    )


def _key() -> Column[int]:
    return Column("id", sa.Integer, primary_key=True)


def _part_of(name: str, table: str, **options: Any) -> Column[int]:
    """A reference to a row, with which this row is deleted."""
    parent = sa.ForeignKey(f"{PREFIX}{table}.id", ondelete="CASCADE")
    return Column(name, sa.Integer, parent, **{"nullable": False, "index": True, **options})


# One row. Every writer locks it first, which puts all changes in a single order.
state = _table(
    "state",
    _key(),
    Column("salt", Digest, nullable=False),
    Column("pack", sa.Text, nullable=False),
    Column("model", Digest, nullable=False),
    Column("former_models", sa.JSON, nullable=False),
    Column("revision", sa.BigInteger, nullable=False),
    Column("generation", sa.Integer),
    Column("paused", sa.Boolean, nullable=False),
    # How many people have been erased, and how many of those are gone from the files too.
    Column("erased", sa.Integer, nullable=False),
    Column("scrubbed", sa.Integer, nullable=False),
    Column("calibration", sa.JSON(none_as_null=True)),
)

# Small facts by name, each declared with its type in `key_value_store.py`.
notes = _table("notes", Column("name", Word, primary_key=True), Column("value", sa.JSON))

people = _table(
    "people",
    _key(),
    Column("person_id", Id, nullable=False, unique=True),
    # A hash of the id. Ordering by it gives the same sample however the gallery was built.
    Column("lot", sa.BigInteger, nullable=False, index=True),
    Column("enrolled_by", Word, nullable=False),
    Column("deactivated_by", Word),
    Column("deactivated_at", UnixMicroseconds),
    Column("left_at", UnixMicroseconds, index=True),
    # When the source's photo turned NULL, for as long as the last one still serves.
    Column("photoless_at", UnixMicroseconds, index=True),
    # When they vanished from the source in a mass removal, for as long as that removal is held.
    Column("missing_since", UnixMicroseconds, index=True),
    # Consent to be matched at all; and consent to aging and learning.
    Column("consent", sa.Boolean, nullable=False),
    Column("refresh_consent", sa.Boolean, nullable=False),
    Column("born_on", sa.Date),
    Column("name", sa.Text),
    Column("groups", DelimitedStrings),
    # The id and the name, folded here because every database folds case in its own way.
    Column("search", sa.Text),
    Column("learn_after", UnixMicroseconds),
    # The newest real photo that serves, copied here so that planning a run reads one table.
    Column("newest", sa.Integer),
    Column("newest_on", sa.Date),
)

templates = _table(
    "templates",
    _key(),
    _part_of("person", "people"),
    Column("kind", Word, nullable=False),
    Column("digest", Digest),
    Column("place", Digest),
    Column("taken_on", sa.Date),
    Column("taken_at", UnixMicroseconds),
    Column("aged_from", sa.Integer, index=True),
    Column("years", sa.Integer),
    Column("landmarks", sa.LargeBinary, nullable=False),
    # How recognisable it is, and any reason that it may not serve. An aged one has its source's.
    Column("grade", sa.Double),
    Column("unfit", Word, index=True),
    Column("added_by", Word),
    Column("added_at", UnixMicroseconds),
    # Why it is waiting to be deleted or restored. It does not serve meanwhile.
    Column("suspended", Word),
    Column("suspended_at", UnixMicroseconds, index=True),
    # The evidence for its kind, and the key of the template that it matched when it was learned.
    Column("basis", Word),
    Column("parent", sa.Integer),
    # For a provisional template, its progress towards promotion.
    Column("evidence", sa.JSON(none_as_null=True)),
    # For an original whose id has passed to another face, the details that its holder had.
    Column("holder_details", sa.JSON(none_as_null=True)),
)

photos = _table(
    "photos",
    _part_of("template", "templates", primary_key=True, index=False),
    Column("jpeg", Image, nullable=False),
)

vectors = _table(
    "vectors",
    _part_of("template", "templates", primary_key=True, index=False),
    Column("model", Digest, primary_key=True),
    Column("vector", sa.LargeBinary, nullable=False),
)

# A generation with no `published_at` is the draft that a run is writing, or was killed writing.
generations = _table(
    "generations",
    _key(),
    Column("method", Id, nullable=False),
    Column("years", Word, nullable=False),
    Column("parent", sa.Integer),
    Column("published_at", UnixMicroseconds),
    Column("superseded_at", UnixMicroseconds),
)

# What came of aging each person in each generation: a template, or the reason for having none.
attempts = _table(
    "attempts",
    _part_of("generation", "generations", primary_key=True, index=False),
    _part_of("person", "people", primary_key=True),
    _part_of("source", "templates"),
    Column("years", sa.Integer, nullable=False),
    Column("method", Id, nullable=False),
    _part_of("template", "templates", nullable=True),
    Column("reason", Word),
)

captures = _table(
    "captures",
    _key(),
    _part_of("person", "people"),
    Column("digest", Digest, nullable=False),
    Column("taken_at", UnixMicroseconds, nullable=False),
    Column("confirmed_by", Word, nullable=False),
    Column("outcome", Word, nullable=False, index=True),
    Column("reason", Word),
    Column("score", sa.Double),
    Column("template", sa.Integer),
    Column("seen_at", UnixMicroseconds, nullable=False, index=True),
    # To undo an operator's decision: the previous outcome, and the template that it displaced.
    Column("decided_from", Word),
    Column("displaced", sa.Integer),
)

# The templates from which each part of `state.calibration` was computed. There is no foreign key,
# because a row whose template has been deleted is what shows that the calibration is outdated.
calibration_inputs = _table(
    "calibration_inputs",
    Column("scope", Word, primary_key=True),
    Column("template", sa.Integer, primary_key=True, autoincrement=False),
)

# Whose templates changed at each revision, so that an index can catch up. Person 0 is everyone.
changes = _table(
    "changes",
    Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
    Column("person", sa.Integer, primary_key=True, autoincrement=False),
)

events = _table(
    "events",
    _key(),
    Column("at", UnixMicroseconds, nullable=False),
    Column("actor", Id, nullable=False),
    Column("action", Word, nullable=False, index=True),
    Column("person_id", Id, index=True),
    Column("detail", sa.JSON, nullable=False),
)

# Salted hashes of the ids that an operator erased, so that a sync does not bring them back.
# The stamps are those of their last link, by which a new holder of the id is noticed.
erasures = _table(
    "erasures",
    Column("alias", Digest, primary_key=True),
    Column("row_stamp", sa.BigInteger),
    Column("photo_stamp", sa.BigInteger),
)

# The entries of the homes' journals that this database has seen.
journalled = _table("journalled", Column("entry", Word, primary_key=True))

# The homes that use this database. See `homes.py`.
homes = _table(
    "homes",
    Column("home_id", Word, primary_key=True),
    Column("name", sa.Text, nullable=False),
    Column("storage_id", Digest, nullable=False),
    Column("entry_count", sa.BigInteger, nullable=False),
    Column("dismissed", sa.Boolean, nullable=False),
)

problems = _table(
    "problems", Column("name", Word, primary_key=True), Column("cause", sa.Text, nullable=False)
)

# How each person last looked in the host's table, including people whom we refused.
links = _table(
    "links",
    Column("person_id", Id, primary_key=True),
    Column("row_stamp", sa.BigInteger, nullable=False),
    Column("photo_stamp", sa.BigInteger, nullable=False),
    Column("problems", sa.JSON(none_as_null=True)),
    Column("content_stamp", sa.BigInteger),
)

# Rows of the host's capture table that were read and are recent enough to be listed again.
seen_rows = _table(
    "seen_rows", Column("stamp", sa.BigInteger, primary_key=True, autoincrement=False)
)

# Each vector that write-back put in the host, by hash, and the value that it replaced.
written = _table(
    "written",
    Column("person_id", Id, primary_key=True),
    Column("digest", Digest, primary_key=True),
    Column("previous", sa.JSON(none_as_null=True)),
)

leases = _table(
    "leases",
    Column("name", Word, primary_key=True),
    Column("holder", sa.JSON, nullable=False),
    Column("expires_at", UnixMicroseconds, nullable=False),
)

tokens = _table(
    "tokens",
    Column("name", Id, primary_key=True),
    Column("role", Word, nullable=False),
    Column("digest", Digest, nullable=False, unique=True),
    Column("created_at", UnixMicroseconds, nullable=False),
    Column("revoked_at", UnixMicroseconds),
    Column("group", sa.Text),
)

# These three are described in `access_log.py`.
door_log = _table(
    "door_log",
    _key(),
    Column("at", UnixMicroseconds, nullable=False, index=True),
    Column("door", Id, nullable=False),
    _part_of("person", "people", nullable=True, index=False),
    Column("outcome", Word, nullable=False),
    Column("score", sa.Double),
    Column("threshold", sa.Double, nullable=False),
    Column("hint", Word),
    Column("kind", Word),
    sa.Index(f"ix_{PREFIX}door_log_person", "person", "at"),
    sa.Index(f"ix_{PREFIX}door_log_outcome", "outcome", "at", "person"),
)

door_days = _table(
    "door_days",
    Column("day", sa.Date, primary_key=True),
    Column("door", Id, primary_key=True),
    Column("outcome", Word, primary_key=True),
    Column("attempts", sa.Integer, nullable=False),
)

door_trends = _table(
    "door_trends",
    _part_of("person", "people", primary_key=True, index=False, autoincrement=False),
    Column("last_at", UnixMicroseconds, nullable=False),
    Column("trouble", Word, index=True),
    Column("recent", sa.JSON, nullable=False),
    Column("matches", sa.Integer, nullable=False),
    Column("usual", sa.Double, nullable=False),
)
