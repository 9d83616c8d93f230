"""The main job: pick who is due, age them, embed, check, publish."""

from collections.abc import Iterator
from functools import partial

from refresher.batch_processing import BATCH_SIZE, batched
from refresher.job_context import Context
from refresher.matching import calibration
from refresher.model_loader import AgingJob
from refresher.parsing.dates import now
from refresher.reports import Progress, RunReport
from refresher.runs import planning
from refresher.runs.generation_writer import Draft
from refresher.runs.identity_validation import IdentityValidator, Outcome
from refresher.runs.planning import AgingTask, Plan
from refresher.store import captures, generations, key_value_store, templates
from refresher.store.leases import Lease
from refresher.store.transactions import Transaction
from refresher.vision.model_cards import ModelCard

PEOPLE_PER_COMMIT = 16 * BATCH_SIZE


def refresh(
    ctx: Context,
    lease: Lease,
    years: int | str,
    card: ModelCard,
    *,
    scheduled: bool,
    progress: Progress,
) -> RunReport:
    ctx.rebuild_search_state()
    with ctx.read() as tx:
        if scheduled and tx.state.paused:
            return RunReport(tx.state.generation, paused=True)
        plan = planning.plan(tx, years, card.version)
        report = _report(ctx, tx, plan)
        likeness = (
            None if plan.is_empty else IdentityValidator(tx, ctx.scoring(tx), ctx.thresholds(tx))
        )

    if likeness:
        ctx.models().ager(card)  # A method that cannot run here must fail before a draft exists.
        draft = Draft(ctx, lease, report.generation, card, str(years), plan)
        progress(done := 0, len(plan.due))
        for outcomes in batched(_age(ctx, card, plan.due), PEOPLE_PER_COMMIT):
            draft.add(outcomes, likeness, report)
            progress(done := done + len(outcomes), len(plan.due))
        del likeness  # It holds a copy of every original, which the new index need not sit beside.
        draft.publish(report)

    with ctx.write() as tx:
        lease.check(tx)
        generations.drop_draft(tx)
        generations.expire(tx)
        captures.expire_records(tx)
        key_value_store.LAST_RUN_AT.set(tx, now())
        if tx.state.generation == report.generation and not scheduled:
            generations.resume(tx)
    ctx.delete_suspended()
    ctx.expire_door_log()
    return report


def preview(ctx: Context, years: int | str, card: ModelCard) -> RunReport:
    with ctx.read() as tx:
        plan = planning.plan(tx, years, card.version)
        report = _report(ctx, tx, plan)
    report.aged += len(plan.due)
    report.dry_run = True
    return report


def rollback(ctx: Context, wanted: int | None) -> int | None:
    """Serve an earlier generation, stop any run under way, and pause scheduled ones."""
    with ctx.write() as tx:
        target = generations.rollback_target(tx, wanted)
        tx.record("rollback", left=tx.state.generation, generation=target)
        generations.drop_draft(tx)
        calibration.compute_calibration(tx, target, tx.state.model).save(tx)
        generations.switch(tx, target, paused=True)
    return target


def resume(ctx: Context) -> None:
    """Lift a rollback's pause. Runs that were missed meanwhile are not made up."""
    with ctx.write() as tx:
        if tx.state.paused:
            generations.resume(tx)
            key_value_store.RESUMED_AT.set(tx, now())
            tx.record("resume", generation=tx.state.generation)


def _report(ctx: Context, tx: Transaction, plan: Plan) -> RunReport:
    counts = plan.resumed_aged, plan.unchanged, plan.retired
    return RunReport(tx.state.generation, *counts, plan.skipped, ctx.thresholds_if_known(tx))


def _age(ctx: Context, card: ModelCard, due: list[AgingTask]) -> Iterator[Outcome]:
    def work() -> Iterator[tuple[list[AgingTask], list[AgingJob]]]:
        for batch in batched(due):
            with ctx.read() as tx:
                faces = templates.faces(tx, [each.source for each in batch])
            present = [each for each in batch if each.source in faces]
            jobs = [AgingJob(faces[each.source], each.from_age, each.years) for each in present]
            yield present, jobs

    for batch, results in ctx.stream(partial(ctx.models().age, card), work()):
        yield from zip(batch, results, strict=True)
