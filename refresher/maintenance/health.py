"""The gallery's state, whether it is ready, and what is overdue."""

from collections import Counter
from datetime import datetime

from refresher import files, model_loader
from refresher.errors import Uncalibrated
from refresher.integration import sync
from refresher.job_context import Context
from refresher.maintenance import reenrollment_priority, run_status, schedule_monitor
from refresher.reports import Counts, Readiness, Status, StatusSummary
from refresher.store import (
    aging_results,
    captures,
    health_alerts,
    key_value_store,
    people,
    personal_data,
    suspensions,
    sync_state,
)
from refresher.store.person_stats_cache import UNKNOWN
from refresher.store.template_types import AGED, HELD, PROVISIONAL, REAL
from refresher.store.transactions import Transaction
from refresher.vision import sample_images
from refresher.vision.model_cards import ModelCard

# Each band's youngest and oldest photo, in years.
AGE_BANDS = {
    "under 3 years": (0, 2),
    "3 to 4 years": (3, 4),
    "5 to 9 years": (5, 9),
    "10 years or more": (10, 999),
    "undated": (UNKNOWN, UNKNOWN),
}


def status(ctx: Context, needs_listed: int, needs_skipped: int) -> Status:
    settings, part = ctx.settings, slice(needs_skipped, needs_skipped + needs_listed)
    with ctx.read() as tx:
        urgent = reenrollment_priority.most_urgent(
            tx, ctx.census.current(tx), ctx.door_log_start(), part
        )
        return Status(
            **vars(counts(ctx, tx)),
            engine=model_loader.compiler_for(settings.engine, settings.cache).name,
            pack=tx.state.pack,
            thresholds=ctx.thresholds_if_known(tx),
            duplicates=_duplicates(tx),
            needs_photo=list(urgent),
            needs_photo_total=urgent.total,
            suspended=suspensions.count_by_reason(tx),
        )


def counts(ctx: Context, tx: Transaction) -> Counts:
    census = ctx.census.current(tx)
    years = census["photo_years"][census["can_match"]]
    refusals = Counter(each.reason for each in sync_state.standing_problems(tx))
    refusals.update(aging_results.refusal_reasons(tx))
    return Counts(
        **vars(pulse(ctx, tx)),
        people=int(census["active"].sum()),
        inactive=int((census["exists"] & ~census["active"]).sum()),
        templates={kind: int(census[kind].sum()) for kind in (*REAL, AGED)},
        provisional_templates=captures.count_pending(tx, PROVISIONAL),
        people_by_photo_age={
            name: int(((low <= years) & (years <= high)).sum())
            for name, (low, high) in AGE_BANDS.items()
        },
        refusals=dict(refusals),
        last_run_at=key_value_store.LAST_RUN_AT.get(tx),
    )


def pulse(ctx: Context, tx: Transaction) -> StatusSummary:
    return StatusSummary(
        generation=tx.state.generation,
        paused=tx.state.paused,
        held_captures=captures.count_pending(tx, HELD),
        last_sync_at=key_value_store.LAST_SYNC_AT.get(tx),
        next_run_at=schedule_monitor.next_run(tx, ctx.settings),
        run=run_status.latest(tx),
        problems=_problems(tx, ctx),
    )


def readiness(ctx: Context) -> Readiness:
    """Whether a door could be answered now. Asking brings the index up to date."""
    with ctx.read() as tx:
        found = Readiness(not _why_uncalibrated(tx, ctx), _problems(tx, ctx))
    ctx.index.update()
    return found


def warm_up(ctx: Context, card: ModelCard) -> None:
    """Load the models and the index, so that no door waits for them and any fault shows now."""
    if ctx.settings.source:  # So that there is somewhere to report a source that never works.
        ctx.create_if_absent()
    loaded = ctx.models()
    loaded.embed([sample_images.path(sample_images.ASTRONAUT)])
    loaded.ager(card)
    ctx.index.update()
    with ctx.read() as tx:
        ctx.census.current(tx)
    forget_unconfigured(ctx)


def check_doors(ctx: Context) -> None:
    """Do what a door's request would, so that a fault is known before anyone is shut out."""
    ctx.rebuild_search_state()  # A process that was killed after a change may have left this.
    with ctx.watched("doors"):
        ctx.models().embed([sample_images.path(sample_images.ASTRONAUT)])
        ctx.index.update()


def forget_unconfigured(ctx: Context) -> None:
    """A job that has been taken out of the settings will never succeed, and so clear its own."""
    settings = ctx.settings
    gone = [name for name in ("captures", "write_back") if not getattr(settings, name)]
    for name in gone if settings.source else [*gone, *sync.PROBLEMS]:
        ctx.report(name, None)


def _problems(tx: Transaction, ctx: Context) -> list[str]:
    """Those that jobs have reported, and those that no job could: of silence, or of the disk."""
    settings, found = ctx.settings, health_alerts.standing(tx)
    if schedule_monitor.run_is_overdue(tx, settings):
        pause = "; a rollback paused it, until `refresher resume`" if tx.state.paused else ""
        finished = _ago(key_value_store.LAST_RUN_AT.get(tx))
        found.setdefault("refresh", f"a refresh is overdue: the last finished {finished}{pause}")
    if schedule_monitor.sync_is_overdue(tx, settings):
        finished = _ago(key_value_store.LAST_SYNC_AT.get(tx))
        found.setdefault("sync", f"a sync is overdue: the last finished {finished}")
    if schedule_monitor.captures_are_overdue(tx, settings):
        finished = _ago(key_value_store.LAST_CAPTURES_AT.get(tx))
        found.setdefault("captures", f"learning is overdue: the last poll finished {finished}")
    if personal_data.awaits_scrubbing(tx):
        found["erasure"] = "an erasure has not reached the files yet; `refresher run` finishes it"
    if pending := ctx.database.list_pending_homes(tx):
        found["restore"] = (
            "the database has been restored from a backup, and the revocations made since on "
            f"{', '.join(pending)} may be missing. Run any refresher command "
            "there to replay them; for a home that no longer exists, run `refresher dismiss-home`"
        )
    if cause := _why_uncalibrated(tx, ctx):
        found["doors"] = cause
    for folder in {settings.home, (ctx.database.file or settings.home / "_").parent}:
        if folder.exists() and (cause := files.why_unwritable(folder)):
            found["disk"] = f"{folder} cannot be written: {cause}"
    return [f"{name}: {cause}" for name, cause in found.items()]


def _why_uncalibrated(tx: Transaction, ctx: Context) -> str | None:
    try:
        ctx.scoring(tx).thresholds(1, 1)
    except Uncalibrated as error:
        return str(error)
    return None


def _ago(moment: datetime | None) -> str:
    return f"at {moment:%Y-%m-%d %H:%M} UTC" if moment else "never"


def _duplicates(tx: Transaction) -> list[tuple[str, str, float]]:
    pairs = (tx.state.calibration or {}).get("duplicates", [])
    names = people.names_by_lot(tx, [lot for pair in pairs for lot in pair[:2]])
    return [(names[a], names[b], score) for a, b, score in pairs if a in names and b in names]
