"""Write a generation a batch at a time, so that a killed run loses almost nothing."""

from refresher.errors import LeaseConflictError, Refused
from refresher.job_context import Context
from refresher.matching import calibration
from refresher.reports import RunReport, SkippedPerson
from refresher.runs.identity_validation import IdentityValidator, Outcome
from refresher.runs.planning import Plan
from refresher.store import aging_results, generations, template_states, templates
from refresher.store.aging_results import Attempt
from refresher.store.leases import Lease
from refresher.store.template_states import State, Transition, get_state
from refresher.store.template_types import AGED
from refresher.store.templates import TemplateMetadata
from refresher.store.transactions import Row, Transaction
from refresher.vision.face_crops import Template
from refresher.vision.model_cards import ModelCard


class Draft:
    """The generation being written. It serves nothing until it is published."""

    def __init__(
        self,
        ctx: Context,
        lease: Lease,
        parent: int | None,
        card: ModelCard,
        years: str,
        plan: Plan,
    ) -> None:
        self._ctx, self._lease, self._parent, self._method = ctx, lease, parent, card.version
        with ctx.write() as tx:
            self._id = generations.open_draft(tx, card.version, years)
            self._check(tx)
            aging_results.keep_only(tx, self._id, plan.resumed)
            aging_results.carry_over(tx, self._id, plan.carried)

    def add(self, outcomes: list[Outcome], likeness: IdentityValidator, report: RunReport) -> None:
        with self._ctx.read() as tx:
            outcomes = likeness.judge(tx, outcomes)
        with self._ctx.write() as tx:
            self._check(tx)
            # Someone may have been erased, given a new photo or withdrawn consent meanwhile.
            sources = {
                row.id: row
                for row in templates.get_rows(tx, [due.source for due, _ in outcomes])
                if row.refresh_consent and get_state(row) is State.TRUSTED
            }
            outcomes = [(due, result) for due, result in outcomes if due.source in sources]
            made = [
                (result, _origin(sources[due.source], due.years))
                for due, result in outcomes
                if isinstance(result, Template)
            ]
            keys, tried = iter(template_states.add_templates(tx, Transition.AGE, made)), []
            for due, result in outcomes:
                if isinstance(result, Refused):
                    report.skipped.append(
                        SkippedPerson(sources[due.source].person_id, result.reason)
                    )
                    tried.append(Attempt(due.person, due.source, due.years, reason=result.reason))
                else:
                    report.aged += 1
                    tried.append(Attempt(due.person, due.source, due.years, template=next(keys)))
            aging_results.add(tx, self._id, self._method, tried)

    def publish(self, report: RunReport) -> None:
        with self._ctx.read() as tx:
            previous = tx.state.calibration
            calibrated = calibration.compute_calibration(tx, self._id, tx.state.model)
        with self._ctx.write() as tx:
            self._check(tx)
            if tx.state.calibration != previous:  # Another process has changed the normaliser.
                calibrated = calibration.compute_calibration(tx, self._id, tx.state.model)
            calibrated.save(tx)
            generations.publish(tx, self._id)
            report.generation, report.thresholds = self._id, self._ctx.thresholds(tx)
            summary = {
                "aged": report.aged,
                "skipped": len(report.skipped),
                "retired": report.retired,
            }
            tx.record("publish", generation=self._id, method=self._method, **summary)

    def _check(self, tx: Transaction) -> None:
        self._lease.check(tx)
        if (generations.find_draft(tx), tx.state.generation) != (self._id, self._parent):
            raise LeaseConflictError("a rollback stopped this run; nothing of it was published")


def _origin(source: Row, years: int) -> TemplateMetadata:
    return TemplateMetadata(source.person, AGED, source.grade, aged_from=source.id, years=years)
