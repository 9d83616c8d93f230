"""When refreshes and syncs are due, and when they are late."""

from datetime import datetime, timedelta

from refresher.job_context import Context
from refresher.parsing.cron import Schedule
from refresher.parsing.dates import now
from refresher.settings import Settings
from refresher.store import key_value_store
from refresher.store.transactions import Transaction

RUN_GRACE = timedelta(hours=1)
POLL_GRACE = timedelta(seconds=25)
# What can be expected of a site that runs us from its own cron and has not said when.
UNSCHEDULED_GRACE = timedelta(days=8)


def announce(ctx: Context, schedule: Schedule) -> None:
    """Record a daemon's schedule, so that `status`, in any process, knows what to expect."""
    polls = ctx.settings.poll_seconds if ctx.settings.source or ctx.settings.captures else None
    with ctx.write() as tx:
        key_value_store.DAEMON.set(
            tx, key_value_store.Daemon(schedule.expression, schedule.zone.key, polls)
        )
        if not key_value_store.SCHEDULED_SINCE.get(tx):
            key_value_store.SCHEDULED_SINCE.set(tx, now())


def run_is_due(ctx: Context, schedule: Schedule, last_tried: datetime | None) -> bool:
    """Whether a scheduled time has come since the last refresh, and since `last_tried`."""
    with ctx.read() as tx:
        since = _counted_from(tx)
    return schedule.after(max(since, last_tried or since)) <= now()


def next_run(tx: Transaction, settings: Settings) -> datetime | None:
    """When a refresh is, or was, next due: by our own settings, or else by the daemon's."""
    cron, timezone = settings.cron, settings.timezone
    if daemon := key_value_store.DAEMON.get(tx):
        cron, timezone = cron or daemon.cron, timezone or daemon.timezone
    return Schedule.parse(cron, timezone).after(_counted_from(tx)) if cron else None


def run_is_overdue(tx: Transaction, settings: Settings) -> bool:
    if due := next_run(tx, settings):
        return now() > due + RUN_GRACE
    last = key_value_store.LAST_RUN_AT.get(tx)
    return last is not None and now() > last + UNSCHEDULED_GRACE


def sync_is_overdue(tx: Transaction, settings: Settings) -> bool:
    if not settings.source:
        return False
    if not (last := key_value_store.LAST_SYNC_AT.get(tx)):
        return True
    if grace := _poll_grace(tx, settings):
        return abs(now() - last) > grace  # The clock may have been put back since.
    if due := next_run(tx, settings):
        return now() > max(due, last) + RUN_GRACE
    return now() > last + UNSCHEDULED_GRACE


def captures_are_overdue(tx: Transaction, settings: Settings) -> bool:
    last, grace = key_value_store.LAST_CAPTURES_AT.get(tx), _poll_grace(tx, settings)
    return bool(settings.captures and last and grace and abs(now() - last) > grace)


def _poll_grace(tx: Transaction, settings: Settings) -> timedelta | None:
    if (daemon := key_value_store.DAEMON.get(tx)) and daemon.polls:
        return max(POLL_GRACE, 3 * timedelta(seconds=max(daemon.polls, settings.poll_seconds)))
    return None


def _counted_from(tx: Transaction) -> datetime:
    start = key_value_store.LAST_RUN_AT.get(tx) or key_value_store.SCHEDULED_SINCE.get(tx) or now()
    return max(start, key_value_store.RESUMED_AT.get(tx) or start)
