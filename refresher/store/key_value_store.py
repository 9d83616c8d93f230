"""Small facts that one job leaves for another, or for its own next pass. Each has a type."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

import sqlalchemy as sa
from pydantic import TypeAdapter

from refresher.reports import LatestRun
from refresher.store.schema import notes
from refresher.store.transactions import Transaction


class TypedKey[Value]:
    """It is kept as JSON, so its name and its fields' names are a stored format."""

    def __init__(self, name: str, kind: type[Value]) -> None:
        self._name, self._json = name, TypeAdapter(kind)

    def get(self, tx: Transaction) -> Value | None:
        stored = tx.scalar(sa.select(notes.c.value).filter_by(name=self._name))
        return None if stored is None else self._json.validate_python(stored)

    def set(self, tx: Transaction, value: Value) -> None:
        self.clear(tx)
        tx.insert(
            notes, [{"name": self._name, "value": self._json.dump_python(value, mode="json")}]
        )

    def clear(self, tx: Transaction) -> None:
        tx.execute(notes.delete().filter_by(name=self._name))


@dataclass(frozen=True)
class Daemon:
    """What the last daemon to start undertook to do."""

    cron: str
    timezone: str
    polls: float | None
    """Seconds between its polls, if it has a source or captures."""


class SyncCacheKey(NamedTuple):
    """While these stay the same, another sync would find what the last did."""

    rows: int
    """A hash of the rows that the host listed."""
    reading: int
    """A hash of the settings that say how rows are read."""
    revision: int


@dataclass(frozen=True)
class SyncCounts:
    unchanged: int
    suppressed: int


@dataclass(frozen=True)
class SyncCheckpoint:
    """What a sync saw, and what one that sees the same should report."""

    situation: SyncCacheKey
    counts: SyncCounts
    rejected: list[tuple[str, str, str, str]]
    """The fields of a `Rejection`, for each row with a bad id or flag."""


class WriteBackCacheKey(NamedTuple):
    """While these stay the same, the host has nothing new to be told."""

    revision: int
    paused: bool
    config: str
    rate: float


@dataclass(frozen=True)
class WriteBackCheckpoint:
    situation: WriteBackCacheKey | Literal[False]
    """False if the pass did not finish."""


@dataclass(frozen=True)
class CaptureCursor:
    query: str
    start: int | str
    """The `capture_id`, or the day, from which the next poll of that query lists rows."""
    lowest: int | None = None
    """The lowest `capture_id` in the table. A lower one means that the ids have restarted."""
    ceiling: int | None = None
    """Rows from here up are from before such a restart."""


class PlaceholderScanCursor(NamedTuple):
    """How far the search for placeholders has got."""

    revision: int
    newest: int
    """The key of the newest template."""


class RunRecord(NamedTuple):
    lease: str
    """The token of the lease that it held."""
    run: LatestRun


SCREENED = TypedKey("screened", PlaceholderScanCursor)
CALIBRATED_REVISION = TypedKey("calibrated_revision", int)
"""The gallery revision at which the calibration was last known to be current."""
UPGRADE_PENDING = TypedKey("upgrade_pending", bool)
"""Set by a migration, until the stored templates have been graded and reassessed."""

DAEMON = TypedKey("daemon", Daemon)
SCHEDULED_SINCE = TypedKey("scheduled_since", datetime)
LAST_RUN_AT = TypedKey("last_run_at", datetime)
LATEST_RUN = TypedKey("latest_run", RunRecord)
RESUMED_AT = TypedKey("resumed_at", datetime)

POLL_SYNC = TypedKey("poll_sync", SyncCheckpoint)
QUICK_SYNC = TypedKey("quick_sync", SyncCheckpoint)
LAST_SYNC_AT = TypedKey("last_sync_at", datetime)
REMOVALS_SHOWN_UNTIL = TypedKey("removals_shown_until", datetime)
"""The time of the newest held removal that an operator has been shown."""
PHOTO_AUDIT_CURSOR = TypedKey("photo_audit_cursor", int)
"""The index, among the source's sorted ids, of the next person whose photo bytes are read."""
# How many there were before a fall that was too sudden to trust, or 0.
ACTIVE_BEFORE = TypedKey("active_before", int)
CONSENTING_BEFORE = TypedKey("consenting_before", int)

CAPTURE_CURSOR = TypedKey("capture_cursor", CaptureCursor)
LAST_CAPTURES_AT = TypedKey("last_captures_at", datetime)
WRITE_BACK = TypedKey("write_back", WriteBackCheckpoint)
RELOAD_OWED = TypedKey("reload_owed", bool)


def forget_syncs(tx: Transaction) -> None:
    """Make the next sync look at the rows again, even if the host has not changed."""
    for note in (POLL_SYNC, QUICK_SYNC):
        note.clear(tx)
