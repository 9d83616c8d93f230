"""The daemon's background work. A failure is logged and tried again; it never ends the process."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from refresher.errors import LeaseConflictError, ShutdownRequested, cause_of, is_expected
from refresher.gallery import Gallery
from refresher.parsing.cron import Schedule
from refresher.parsing.dates import now
from refresher.parsing.ids import shown
from refresher.reports import Rejection, RunReport, held_removals_message
from refresher.service.workers import Workers

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 5
LONGEST_RETRY_SECONDS = 600
REPEAT_WARNING_SECONDS = 300
REJECTIONS_LOGGED = 20
SIZES_SHARE = 0.05


@dataclass
class RunState:
    """This process's current or last refresh."""

    running: bool = False
    done: int = 0
    total: int = 0
    error: str | None = None
    report: RunReport | None = None


class Jobs:
    def __init__(self, gallery: Gallery, schedule: Schedule) -> None:
        self.workers = Workers()
        self.run_state = RunState()
        self.refusals: Counter[str] = Counter()
        self._gallery, self._schedule = gallery.acting_as("daemon"), schedule
        self._running = threading.Lock()
        self._announced = False
        self._handled_at: datetime | None = None
        self._retry_at, self._retry_after = 0.0, FIRST_RETRY_SECONDS
        self._sizes_at = time.monotonic() + FIRST_RETRY_SECONDS
        self._warned: dict[str, float] = {}

    def poll_source(self, *, sizes: bool = False) -> None:
        with self._surviving("sync"):
            report = self._gallery.poll(self._check_stop, sizes=sizes)
            if report.enrolled or report.deactivated or report.reactivated or report.erased:
                counts = report.enrolled, report.deactivated, report.reactivated, report.erased
                log.info(
                    "sync: %d photos enrolled; %d people deactivated, %d back, %d erased", *counts
                )
            self._log_rejections("sync", report.rejected)
            if report.held_removals:
                self._warn(held_removals_message(report.held_removals))

    def poll_photo_sizes(self) -> None:
        """It costs the host more than a poll does, so it is given a small share of the time."""
        if (started := time.monotonic()) >= self._sizes_at:
            self.poll_source(sizes=True)
            self._sizes_at = started + min(3600, (time.monotonic() - started) / SIZES_SHARE)

    def poll_captures(self) -> None:
        with self._surviving("captures"):
            if self._gallery.exists():
                report = self._gallery.learn(progress=self._check_stop)
                self.refusals.update(each.reason for each in report.rejected)
                if report.learned or report.held:
                    log.info("captures: %d learned, %d held", report.learned, len(report.held))

    def check_doors(self) -> None:
        with self._surviving("the doors' self-test"):
            if self._gallery.exists():
                self._gallery.check_doors()

    def refresh_if_due(self) -> None:
        """Runs once however many times were missed, and again later if it fails."""
        with self._surviving("refresh"):
            if time.monotonic() < self._retry_at or not self._is_due():
                return
            if self._running.acquire(blocking=False):
                self._retry_at = time.monotonic() + self._retry_after
                self._refresh(self._gallery, None, None, scheduled=True)
                self._handled_at, self._retry_at, self._retry_after = now(), 0, FIRST_RETRY_SECONDS

    def start_refresh(self, gallery: Gallery, years: int | str | None, method: str | None) -> None:
        """Start a manual refresh in the background."""

        def work() -> None:
            with self._surviving("refresh"):
                self._refresh(gallery, years, method, scheduled=False)

        elsewhere = (latest := gallery.pulse().run) and latest.running
        if elsewhere or not self._running.acquire(blocking=False):
            raise LeaseConflictError("a refresh is already under way")
        self.run_state = RunState(running=True)
        self.workers.start(work)

    def _is_due(self) -> bool:
        if not self._gallery.exists():
            return False
        if not self._announced:
            self._gallery.announce(self._schedule)
            self._announced = True
        return self._gallery.run_is_due(self._schedule, self._handled_at)

    def _refresh(
        self, gallery: Gallery, years: int | str | None, method: str | None, *, scheduled: bool
    ) -> None:
        """Call with `_running` held; this releases it."""
        state = self.run_state = RunState(running=True)

        def progress(done: int, total: int) -> None:
            state.done, state.total = done, total
            self._check_stop(done, total)

        try:
            state.report = report = gallery.run(
                years, method, scheduled=scheduled, progress=progress
            )
        except Exception as error:
            state.error = cause_of(error)
            if not isinstance(error, LeaseConflictError):
                self._retry_after = min(2 * self._retry_after, LONGEST_RETRY_SECONDS)
            raise
        finally:
            state.running = False
            self._running.release()
        if report.paused:
            log.warning(
                "refresh: skipped, because a rollback paused it; `refresher resume` ends that"
            )
        else:
            counts = report.aged, report.unchanged, len(report.skipped), report.generation
            log.info("refresh: %d aged, %d unchanged, %d skipped; generation %s", *counts)

    def _check_stop(self, done: int, total: int) -> None:
        if self.workers.stopping.is_set():
            raise ShutdownRequested

    def _log_rejections(self, job: str, rejections: Sequence[Rejection]) -> None:
        for each in rejections[:REJECTIONS_LOGGED]:
            self._warn(f"{job}: {each.person_id}: {each.reason}: {each.detail}")

    def _warn(self, message: str) -> None:
        """Log a warning, but not again at every poll."""
        moment = time.monotonic()
        recent = {
            text: at for text, at in self._warned.items() if moment - at < REPEAT_WARNING_SECONDS
        }
        if message not in recent:
            log.warning("%s", shown(message))
        self._warned = {message: moment} | recent

    @contextmanager
    def _surviving(self, job: str) -> Iterator[None]:
        try:
            yield
        except (ShutdownRequested, LeaseConflictError) as reason:
            log.debug("%s: %r", job, reason)
        except Exception as error:
            if is_expected(error):
                self._warn(f"{job} failed, and will be tried again: {error}")
            else:
                log.exception("%s failed, and will be tried again", job)
