"""Learn from door captures that a second factor has confirmed."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from refresher.batch_processing import by_weight
from refresher.errors import InvalidRequest, Refused
from refresher.files import digest
from refresher.job_context import Context
from refresher.matching.thresholds import ThresholdPolicy
from refresher.model_loader import Analysis
from refresher.parsing import photo_conversion
from refresher.parsing.dates import now
from refresher.parsing.enrollment_records import Capture, capture_time, label
from refresher.parsing.ids import clean_id, shown
from refresher.recognition import promotion
from refresher.recognition.capture_assessment import (
    REVIEW_SCORE_MARGIN,
    TOO_SOON,
    AnalysedCapture,
    Assessment,
    assess_capture,
    is_too_soon,
)
from refresher.recognition.promotion import Evidence
from refresher.reports import LearnReport, Progress, Rejection, Verification
from refresher.store import captures, people, template_states, templates
from refresher.store.captures import Decision
from refresher.store.template_states import Transition
from refresher.store.template_types import (
    BY_MATCH,
    HELD,
    LEARNED,
    ORIGINAL,
    PROVISIONAL,
    REAL,
    REJECTED,
)
from refresher.store.templates import TemplateMetadata
from refresher.store.transactions import Row, Transaction
from refresher.vision import image_io

SECOND_FACTORS = ("badge", "pin", "operator")
MAX_LEARNED = 8
MAX_PROVISIONAL = 3


@dataclass(frozen=True)
class CaptureOrigin:
    """Where a set of captures comes from."""

    is_door: bool = False
    """A door can claim any `taken_at`, so its captures count towards promotion by our clock."""
    group: str | None = None
    """The only group whose members the captures may be of."""
    failed_verification: bool = False


@dataclass(frozen=True)
class _Candidate:
    capture: Capture
    digest: str
    data: bytes


class _DuplicateCaptureError(Exception):
    """This capture has been decided before."""


def learn_captures(
    ctx: Context, inputs: Iterable[Capture | Rejection], origin: CaptureOrigin, progress: Progress
) -> LearnReport:
    """Assess and store each capture in `inputs`. Rejections in it are passed on to the report."""
    return _LearningJob(ctx, origin).run(inputs, progress)


def select_frame(
    answer: Verification, frames: Sequence[object], confirmed_by: str
) -> Capture | None:
    """Return the best photo of a verification that matched or narrowly failed, if it has one."""
    if answer.score is None or answer.score < answer.threshold - REVIEW_SCORE_MARGIN:
        return None
    for probe in (photo_conversion.as_probe(frames[index]) for index in answer.frames):
        if not isinstance(probe, np.ndarray):
            return Capture(answer.person_id, probe, now(), confirmed_by)
    return None


def check_may_learn(person: Row, usable: Sequence[Row]) -> None:
    """Raise `Refused` unless templates may be added for `person`, who has the `usable` ones."""
    if person.deactivated_at:
        raise Refused("inactive", "this person is deactivated")
    if not (person.consent and person.refresh_consent):
        raise Refused("no_consent", "this person has not consented to learning")
    if not any(row.kind == ORIGINAL for row in usable):
        raise Refused("no_photo", "this person has no usable enrolled photo to compare it with")


def thin_templates(tx: Transaction, person_key: int, new_key: int) -> None:
    """Delete the template that must make way for the one with `new_key`, if there is one."""
    if surplus_key := select_surplus(tx, person_key, new_key):
        template_states.delete_templates(tx, Transition.THIN, [surplus_key])


def select_surplus(tx: Transaction, person_key: int, new_key: int) -> int | None:
    """Return a template of the same kind as `new_key` to remove, if that kind is over capacity.

    Learned templates stay spread over time. Provisional ones are kept by their evidence.
    """
    stored = templates.of_people(tx, [person_key], (LEARNED, PROVISIONAL))[person_key]
    kind = next((row.kind for row in stored if row.id == new_key), None)
    rows = [row for row in stored if row.kind == kind and not row.suspended]
    rows.sort(key=lambda row: row.taken_at)
    if len(rows) <= (MAX_LEARNED if kind == LEARNED else MAX_PROVISIONAL):
        return None
    if excluded := [row for row in rows if row.unfit]:
        return int(excluded[0].id)
    if kind == PROVISIONAL:
        others = (row for row in rows if row.id != new_key)
        return int(min(others, key=lambda row: len(Evidence.from_row(row).confirmed_at)).id)
    gaps = {b.id: b.taken_at - a.taken_at for a, b in pairwise(rows[:-1]) if b.id != new_key}
    return int(min(gaps, key=gaps.__getitem__))


class _LearningJob:
    def __init__(self, ctx: Context, origin: CaptureOrigin) -> None:
        self._ctx, self._origin, self._report = ctx, origin, LearnReport()
        self._added_kinds: dict[int, str] = {}
        """The kind of each template that this job has added and not superseded, by key."""

    def run(self, inputs: Iterable[Capture | Rejection], progress: Progress) -> LearnReport:
        ctx, report, models = self._ctx, self._report, self._ctx.models()
        candidates = self._iter_candidates(self._validate_inputs(inputs), progress)
        batches = by_weight(candidates, lambda candidate: len(candidate.data))
        work = ((batch, [candidate.data for candidate in batch]) for batch in batches)
        for batch, results in ctx.stream(models.analyse, work):
            impostor_scores = _find_top_impostor_scores(ctx, batch, results)
            with ctx.write() as tx:
                policy = ctx.scoring(tx)
                for candidate, result, score in zip(batch, results, impostor_scores, strict=True):
                    with self._report_rejection(candidate.capture):
                        self._decide_capture(tx, policy, candidate, result, score)
        report.learned = len(self._added_kinds)
        report.provisional = list(self._added_kinds.values()).count(PROVISIONAL)
        with ctx.write() as tx:
            captures.expire_records(tx)
        return report

    def _validate_inputs(self, inputs: Iterable[Capture | Rejection]) -> list[Capture]:
        """Return the valid captures in time order, since each is assessed against earlier ones."""
        valid = []
        for capture in inputs:
            if isinstance(capture, Rejection):
                self._report.rejected.append(capture)
            elif not isinstance(capture, Capture):
                raise InvalidRequest(f"expected a Capture, not {type(capture).__name__}")
            else:
                capture = replace(capture, photo=photo_conversion.as_source(capture.photo))
                with self._report_rejection(capture):
                    valid.append(_normalise_capture(capture))
        return sorted(valid, key=lambda capture: capture.taken_at)

    def _iter_candidates(self, valid: list[Capture], progress: Progress) -> Iterator[_Candidate]:
        """Most captures come too soon after the last one learned, and need never be decoded."""
        for done_count, capture in enumerate(valid, 1):
            with self._report_rejection(capture):
                data = image_io.read(capture.photo)
                candidate = _Candidate(capture, digest(data), data)
                with self._ctx.read() as tx:
                    self._check_eligibility(tx, candidate)
                yield candidate
            progress(done_count, len(valid))

    def _check_eligibility(self, tx: Transaction, candidate: _Candidate) -> tuple[Row, list[Row]]:
        """Return the person and their usable templates, or raise if `candidate` can have no use."""
        capture, origin = candidate.capture, self._origin
        person = people.by_id(tx, [capture.person_id]).get(capture.person_id)
        if not person:
            raise Refused("unknown_person", "nobody is enrolled with this id")
        if origin.group and origin.group not in person.groups:
            raise Refused("not_in_group", "this person may not use this group's doors")
        stored = _load_templates(tx, person)
        check_may_learn(person, usable := list(filter(templates.is_usable, stored)))
        is_stored = any(row.digest == candidate.digest for row in stored)
        if is_stored or captures.was_decided(tx, person.id, candidate.digest):
            raise _DuplicateCaptureError
        if person.born_on and capture.taken_at.date() < person.born_on:
            detail = f"taken_at {capture.taken_at:%Y-%m-%d} is before they were born"
            raise Refused("bad_date", detail)
        if person.learn_after and capture.taken_at <= person.learn_after:
            raise Refused("forgotten", "it was taken before this person's learning was undone")
        # Even a capture that is too soon to store is evidence about a provisional template.
        needs_analysis = origin.failed_verification or any(
            row.kind == PROVISIONAL for row in usable
        )
        learned = [row for row in usable if row.kind == LEARNED]
        if not needs_analysis and is_too_soon(learned, capture.taken_at):
            raise Refused("too_soon", TOO_SOON)
        return person, usable

    def _decide_capture(
        self,
        tx: Transaction,
        policy: ThresholdPolicy,
        candidate: _Candidate,
        result: Analysis | Refused,
        top_impostor_score: float,
    ) -> None:
        person, usable = self._check_eligibility(tx, candidate)  # Earlier ones are now decided.
        if isinstance(result, Refused):
            self._record_decision(tx, person, candidate, Assessment(REJECTED, None, result), None)
            return
        taken_at, origin = candidate.capture.taken_at, self._origin
        capture = AnalysedCapture(result, taken_at, top_impostor_score, origin.failed_verification)
        counted_at = now() if origin.is_door else taken_at

        if promoted_keys := promotion.record_evidence(tx, policy, capture, counted_at, usable):
            for key in promoted_keys:
                thin_templates(tx, person.id, key)
                tx.record("promote", person.person_id, photo=key)
            self._report.promoted += len(promoted_keys)
            usable = list(filter(templates.is_usable, _load_templates(tx, person)))

        assessment, template_key = assess_capture(policy, capture, usable), None
        if assessment.outcome != REJECTED:
            is_provisional = assessment.outcome == PROVISIONAL
            metadata = TemplateMetadata(
                person.id,
                assessment.outcome,
                result.quality.grade,
                candidate.digest,
                taken_on=taken_at.date(),
                taken_at=taken_at,
                basis=BY_MATCH,
                parent=assessment.parent_key,
                evidence=Evidence().add_confirmation(counted_at).to_json()
                if is_provisional
                else None,
            )
            (template_key,) = template_states.add_templates(
                tx, Transition.LEARN, [(result.template, metadata)]
            )
        self._record_decision(tx, person, candidate, assessment, template_key)

    def _record_decision(
        self,
        tx: Transaction,
        person: Row,
        candidate: _Candidate,
        assessment: Assessment,
        template_key: int | None,
    ) -> None:
        capture, outcome, error = candidate.capture, assessment.outcome, assessment.error
        decision = Decision(
            person=person.id,
            digest=candidate.digest,
            taken_at=capture.taken_at,
            confirmed_by=capture.confirmed_by,
            outcome=outcome,
            reason=error.reason if error else None,
            score=assessment.score,
            template=template_key,
        )
        captures.add_decision(tx, decision)
        if error:
            rejections = self._report.held if outcome == HELD else self._report.rejected
            rejections.append(_make_rejection(capture, error))
        elif template_key:
            template_states.delete_templates(tx, Transition.THIN, assessment.superseded_keys)
            thin_templates(tx, person.id, template_key)
            for key in assessment.superseded_keys:
                self._added_kinds.pop(key, None)
            self._added_kinds[template_key] = outcome
            detail = {
                "score": round(assessment.score or 0, 3),
                "confirmed_by": capture.confirmed_by,
            }
            tx.record("learn", person.person_id, **detail, provisional=outcome == PROVISIONAL)
        captures.trim_records(tx, person.id)

    @contextmanager
    def _report_rejection(self, capture: Capture) -> Iterator[None]:
        """If `capture` is rejected or a duplicate, leave the block and add that to the report."""
        try:
            yield
        except _DuplicateCaptureError:
            self._report.repeated += 1
        except Refused as error:
            self._report.rejected.append(_make_rejection(capture, error))


def _load_templates(tx: Transaction, person: Row) -> list[Row]:
    return templates.of_people(tx, [person.id], (*REAL, PROVISIONAL))[person.id]


def _normalise_capture(capture: Capture) -> Capture:
    factor = str(capture.confirmed_by).strip().casefold()
    if factor not in SECOND_FACTORS:
        raise Refused("unconfirmed", f"confirmed_by must be one of {', '.join(SECOND_FACTORS)}")
    taken_at = capture_time(capture.taken_at, None)
    return Capture(clean_id(capture.person_id), capture.photo, taken_at, factor)


def _find_top_impostor_scores(
    ctx: Context, batch: list[_Candidate], results: list[Analysis | Refused]
) -> list[float]:
    """Return each capture's best score on anyone but the person it names.

    In a large gallery everyone has a look-alike, so a score that chance explains becomes -1.
    """
    analysed = {
        index: result for index, result in enumerate(results) if isinstance(result, Analysis)
    }
    with ctx.index.current() as (tx, search_index):
        existing = people.by_id(tx, [candidate.capture.person_id for candidate in batch])
        owners = [getattr(existing.get(batch[i].capture.person_id), "id", 0) for i in analysed]
        embeddings = np.array([result.template.vector for result in analysed.values()])
        scores = dict(zip(analysed, search_index.best_other(embeddings, owners), strict=True))
        threshold = ctx.scoring(tx).get_other_person_threshold(ctx.index.people)
    significant = {index: float(score) for index, score in scores.items() if score >= threshold}
    return [significant.get(index, -1) for index in range(len(batch))]


def _make_rejection(capture: Capture, error: Refused) -> Rejection:
    return Rejection.of(shown(capture.person_id), label(capture.photo), error)
