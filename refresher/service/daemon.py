"""Start the jobs and the HTTP server, and stop them cleanly."""

import logging
import signal
from contextlib import nullcontext
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from refresher.errors import DatabaseError
from refresher.gallery import Gallery
from refresher.parsing.cron import Schedule
from refresher.parsing.dates import now
from refresher.service import malloc_tuning
from refresher.service.jobs import FIRST_RETRY_SECONDS, Jobs
from refresher.service.server import SHUTDOWN_SECONDS, Listener, listening

log = logging.getLogger(__name__)

POLLS_AT_ONCE = 3
"""One may be importing, and another writing back, while a third shuts people out."""
SIZES_SECONDS = SELF_TEST_SECONDS = 15


class CronTrigger(BaseTrigger):  # type: ignore[misc]
    """APScheduler's own cron trigger starts the week on Monday and mishandles clock changes."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def get_next_fire_time(self, previous: datetime | None, moment: datetime) -> datetime:
        return self._schedule.after(previous or moment).astimezone(UTC)


def serve(gallery: Gallery, listener: Listener | None) -> None:
    """Work until SIGTERM or SIGINT."""
    malloc_tuning.share_between_threads()
    settings, schedule = gallery.settings, Schedule.of(gallery.settings)
    workers = (jobs := Jobs(gallery, schedule)).workers
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: workers.stopping.set())
    try:
        gallery.warm_up()
    except DatabaseError as error:  # Waiting may mend this. Any other fault ends the daemon now.
        log.warning("%s; will keep trying", error)

    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    scheduler.add_job(workers.start, CronTrigger(schedule), [jobs.refresh_if_due])
    with listening(gallery, jobs, listener) if listener else nullcontext():
        scheduler.start()
        workers.repeat(jobs.refresh_if_due, FIRST_RETRY_SECONDS)
        workers.repeat(jobs.check_doors, SELF_TEST_SECONDS)
        if settings.source:
            workers.repeat(jobs.poll_source, settings.poll_seconds, POLLS_AT_ONCE)
            workers.repeat(jobs.poll_photo_sizes, max(SIZES_SECONDS, settings.poll_seconds))
        if settings.captures:
            workers.repeat(jobs.poll_captures, settings.poll_seconds)
        log.info("started; the next refresh is at %s", schedule.after(now()).isoformat())
        workers.stopping.wait()
        log.info("stopping")
        scheduler.shutdown()
    workers.finish(2 * SHUTDOWN_SECONDS)
