"""All that a run does: follow the host, finish any erasure, and refresh."""

from refresher import refresh
from refresher.enrollment import erasure
from refresher.integration import sync
from refresher.integration.source import Source
from refresher.job_context import Context
from refresher.maintenance import health, run_status
from refresher.reports import Progress, RunReport
from refresher.vision.model_cards import ModelCard


def run(
    ctx: Context, years: int | str, card: ModelCard, *, scheduled: bool, progress: Progress
) -> RunReport:
    if ctx.settings.source and not ctx.database.exists():
        Source(ctx.settings)  # A query that fails must not leave an empty gallery behind.
        ctx.create_if_absent()
    with ctx.lease(run_status.LEASE) as lease:
        log, synced = run_status.RunLog(ctx, lease, years, card.folder.name), None
        health.forget_unconfigured(ctx)
        if ctx.settings.source:
            depth = sync.SyncMode.FULL if scheduled else sync.SyncMode.QUICK
            with log.stage("syncing", progress) as step:
                synced = sync.sync(ctx, depth, accept=False, progress=step)
        with log.stage("aging", progress) as step, ctx.watched("refresh"):
            erasure.finish(ctx)
            report = refresh.refresh(ctx, lease, years, card, scheduled=scheduled, progress=step)
        log.finish(report)
    report.sync = synced
    return report
