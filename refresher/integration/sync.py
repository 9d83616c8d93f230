"""Make the gallery follow the host's table: first who must lose access, and then the rest."""

from collections.abc import Container
from dataclasses import astuple, dataclass, field
from datetime import timedelta
from enum import Enum
from functools import cached_property

from refresher.enrollment import enrollment, erasure
from refresher.integration import photo_audit, sync_revocations, sync_upserts
from refresher.integration.source import Source, SourcePersonSummary, SourceSnapshot
from refresher.job_context import Context
from refresher.parsing.dates import now
from refresher.reports import Progress, Rejection, SyncReport
from refresher.store import health_alerts, key_value_store, personal_data, sync_state
from refresher.store.key_value_store import SyncCacheKey, SyncCheckpoint, SyncCounts, TypedKey
from refresher.store.sync_state import SourceSyncState
from refresher.store.transactions import Transaction

LEASE_WAIT_SECONDS = 60
PROBLEMS = ("sync", "sync_arrivals", "sync_photos", "photo_root", "removals")


class SyncMode(Enum):
    POLL = "ids, flags and dates only"
    SIZES = "also each photo's size, or its file's size and time, and a slice of the photos' bytes"
    QUICK = "the same, but every photo's bytes if there is no updated_at"
    FULL = "every photo's bytes"


class _SourceScan:
    """The host's rows at one moment. Most polls only hash them."""

    def __init__(self, source: Source, first: _SourceScan | None = None) -> None:
        """A sync's first glance asks nothing about photos. Any second one does."""
        self.source, self._first, self.at_photos = source, first and first.began_in, bool(first)
        self.rows = source.glance(at_photos=self.at_photos)
        self._stamp = self.rows.stamp()
        self.note: TypedKey[SyncCheckpoint] = (
            key_value_store.QUICK_SYNC if first else key_value_store.POLL_SYNC
        )
        self.began_in: SyncCacheKey | None = None

    @cached_property
    def listing(self) -> SourceSnapshot:
        listing = self.source.listing(self.rows)
        del self.rows
        return listing

    def repeats(self, tx: Transaction) -> SyncCheckpoint | None:
        """The last pass, if another would find just what it did."""
        last = self.note.get(tx)
        situation = SyncCacheKey(self._stamp, self.source.reading, tx.state.revision)
        self.began_in = self.began_in or situation
        return last if last and last.situation == situation else None

    def settles(self) -> dict[TypedKey[SyncCheckpoint], SyncCacheKey]:
        """The passes that would find nothing after this one. Ask before `listing`."""
        assert self.began_in
        settled = {self.note: self.began_in}
        if self._first and self._first.rows == self.rows.without_photos().stamp():
            settled[key_value_store.POLL_SYNC] = self._first
        return settled


@dataclass
class _Comparison:
    """The host's people, beside how they looked when they were last read."""

    changed: dict[str, SourcePersonSummary]
    same: dict[str, SourcePersonSummary] = field(default_factory=dict)
    same_usable_rows: int = 0


def sync(ctx: Context, depth: SyncMode, *, accept: bool, progress: Progress) -> SyncReport:
    report, unattended = SyncReport(), depth in (SyncMode.POLL, SyncMode.SIZES)
    started_at = now()
    with ctx.watched("sync"):
        source = Source(ctx.settings)
        enrollment.get_default_date(ctx.settings)
        glance = _SourceScan(source)
        ctx.create_if_absent()
        _revoke(ctx, glance, accept, report)

    with ctx.watched("sync_arrivals" if depth is SyncMode.POLL else "sync_photos"):
        ctx.report("photo_root", away := source.share.why_away())
        if not away:
            _retry_returned_files(ctx, source)
        if depth is not SyncMode.POLL and not (away and unattended):
            glance = _SourceScan(source, glance)
            if depth is SyncMode.SIZES:
                photo_audit.audit_next_photos(ctx, source, glance.rows)
        read_all = depth is SyncMode.FULL or (depth is SyncMode.QUICK and not source.has_updated_at)
        read = _admit(ctx, glance, report, progress, read_all=read_all, unattended=unattended)

        with ctx.write() as tx:
            report.erased = sync_revocations.end_grace_periods(tx, source.grace_days)
            accepted_until = None
            if accept:
                accepted_until = sync_revocations.get_accepted_withdrawal_time(tx, started_at)
            if not unattended:
                health_alerts.report(tx, "sync_arrivals", None)
                _add_standing_problems(tx, read, report)
        ctx.delete_suspended(accepted_until)
        erasure.finish(ctx)
        if read:
            enrollment.warn_of_unusable(ctx, read, report)
    return report


def _revoke(ctx: Context, glance: _SourceScan, accept: bool, report: SyncReport) -> None:
    revocations = sync_revocations.Revocations()
    with ctx.read() as tx:
        if not glance.repeats(tx):
            revocations = sync_revocations.find_revocations(tx, glance.listing)
    hold = timedelta(hours=ctx.settings.removal_hold_hours)
    with ctx.write() as tx:
        report.deactivated, report.held_removals = sync_revocations.apply_revocations(
            tx, revocations, hold, accept=accept
        )
        key_value_store.LAST_SYNC_AT.set(tx, now())


def _retry_returned_files(ctx: Context, source: Source) -> None:
    with ctx.read() as tx:
        refused = sync_state.standing_problems(tx)
    if returned := source.share.returned(refused):
        with ctx.write() as tx:
            sync_state.mark_stale(tx, returned)
            key_value_store.forget_syncs(tx)


def _admit(
    ctx: Context,
    glance: _SourceScan,
    report: SyncReport,
    progress: Progress,
    *,
    read_all: bool,
    unattended: bool,
) -> set[str]:
    """Enroll newcomers and changes. Returns the ids whose photos were read."""
    with ctx.read() as tx:
        if (last := glance.repeats(tx)) and not read_all:
            report.unchanged, report.suppressed = last.counts.unchanged, last.counts.suppressed
            report.rejected += [Rejection(*each) for each in last.rejected]
            return set()
        settled, listing = glance.settles(), glance.listing
        erased = personal_data.kept_out(tx, listing.people)
        found = _compare(tx, glance, erased)
    report.rejected += listing.rejected
    report.suppressed = len(erased)

    changed, reread = found.changed, found.same if read_all else {}
    report.unchanged += 0 if read_all else found.same_usable_rows
    total = len(changed) + len(reread)
    if changed:
        with ctx.lease("sync", 0 if unattended else LEASE_WAIT_SECONDS):
            fetched = glance.source.fetch(changed.values())
            sync_upserts.enroll_fetched(ctx, fetched, report, lambda done: progress(done, total))
    if reread:  # Outside the lease, so that newcomers need not wait while every photo is read.
        fetched = glance.source.fetch(reread.values())
        sync_upserts.enroll_fetched(
            ctx, fetched, report, lambda done: progress(len(changed) + done, total)
        )

    counts = SyncCounts(report.unchanged + report.enrolled, len(erased))
    with ctx.write() as tx:
        _list_new_holders(tx, glance, erased)
        for note, situation in settled.items():
            note.set(tx, SyncCheckpoint(situation, counts, list(map(astuple, listing.rejected))))
    return {*changed, *reread}


def _compare(tx: Transaction, glance: _SourceScan, erased: Container[str]) -> _Comparison:
    # Everyone counts as changed until their link shows otherwise.
    found = _Comparison({k: each for k, each in glance.listing.people.items() if k not in erased})
    for link in sync_state.everyone(tx):
        listed = found.changed.get(link.person_id)
        if listed and _is_same(glance, listed, link.row_stamp, link.photo_stamp):
            found.same[link.person_id] = found.changed.pop(link.person_id)
            found.same_usable_rows += listed.rows - sum(not p.is_of_a_detail for p in link.problems)
    return found


def _is_same(
    glance: _SourceScan, listed: SourcePersonSummary, row: int | None, photo: int | None
) -> bool:
    return listed.row_stamp == row and (not glance.at_photos or listed.photo_stamp == photo)


def _list_new_holders(
    tx: Transaction, glance: _SourceScan, erased: dict[str, personal_data.Stamps]
) -> None:
    """An erased id is written down again only once its row has changed."""
    listed, states = glance.listing.people, []
    for person_id, (row, photo) in erased.items():
        if row is not None and not _is_same(glance, listed[person_id], row, photo):
            rejection = Rejection(person_id, "", "erased", enrollment.ERASED_MESSAGE)
            states.append(SourceSyncState(person_id, 0, 0, [rejection]))
    sync_state.save(tx, states)


def _add_standing_problems(tx: Transaction, read: set[str], report: SyncReport) -> None:
    for each in sync_state.standing_problems(tx):
        if each.person_id not in read:
            (report.warnings if each.is_of_a_detail else report.rejected).append(each)
