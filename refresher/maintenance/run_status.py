"""Keep the latest run's state in SQL, so that every process gives the same account of it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from refresher.errors import LeaseConflictError, RefresherError, cause_of
from refresher.job_context import Context
from refresher.parsing.dates import now
from refresher.reports import LatestRun, Progress, RunReport
from refresher.store import key_value_store, leases
from refresher.store.transactions import Transaction

LEASE = "run"


class RunLog:
    def __init__(self, ctx: Context, lease: leases.Lease, years: int | str, method: str) -> None:
        self._ctx, self._lease = ctx, lease
        self._run = LatestRun("", now(), ctx.actor, years, method)

    @contextmanager
    def stage(self, name: str, progress: Progress) -> Iterator[Progress]:
        def logged(done: int, total: int) -> None:
            self._write(done=done, total=total)
            progress(done, total)

        self._write(state=name, done=0, total=0)
        try:
            yield logged
        except Exception as error:
            state = "stopped" if isinstance(error, LeaseConflictError) else "failed"
            with suppress(RefresherError):  # The gallery itself may be what failed.
                self._write(state=state, ended_at=now(), cause=cause_of(error))
            raise

    def finish(self, report: RunReport) -> None:
        self._write(
            state="paused" if report.paused else "finished",
            ended_at=now(),
            aged=report.aged,
            unchanged=report.unchanged,
            skipped=len(report.skipped),
        )

    def _write(self, **changes: Any) -> None:
        self._run = replace(self._run, **changes)
        with self._ctx.write() as tx:
            self._lease.check(tx)
            key_value_store.LATEST_RUN.set(
                tx, key_value_store.RunRecord(self._lease.token, self._run)
            )


def latest(tx: Transaction) -> LatestRun | None:
    if not (record := key_value_store.LATEST_RUN.get(tx)):
        return None
    if record.run.ended_at:
        return record.run
    if (holder := leases.living_holder(tx, LEASE)) and holder["token"] == record.lease:
        return replace(record.run, running=True)
    return replace(record.run, state="interrupted")
