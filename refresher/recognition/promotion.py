"""Promote a provisional template once its face has kept presenting the person's second factor.

A stolen badge is normally cancelled before that. And while the badge's owner still uses it, each
of their captures restarts the count of an impostor's template.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter

from refresher.matching.score_normalisation import PROVISIONAL_WEIGHT
from refresher.matching.thresholds import ThresholdPolicy
from refresher.recognition.capture_assessment import AnalysedCapture
from refresher.store import captures, template_states, templates
from refresher.store.template_batch import TemplateBatch
from refresher.store.template_types import PROVISIONAL
from refresher.store.transactions import Row, Transaction

MIN_CONFIRMED_DAYS = 3
MIN_SPAN_DAYS = 14


@dataclass(frozen=True)
class Evidence:
    """The value of `templates.evidence`. Captures may be recorded in any order of time."""

    confirmed_at: tuple[datetime, ...] = ()
    """One time for each day, in UTC, on which the template's face was captured."""
    contradicted_at: datetime | None = None
    """When a different face last matched the person. No earlier confirmation counts."""

    @classmethod
    def from_row(cls, row: Row) -> Evidence:
        return _EVIDENCE_JSON.validate_python(row.evidence or {})

    def to_json(self) -> dict[str, Any]:
        return dict(_EVIDENCE_JSON.dump_python(self, mode="json"))

    def add_confirmation(self, timestamp: datetime) -> Evidence:
        if self.contradicted_at and timestamp <= self.contradicted_at:
            return self
        timestamps = sorted((*self.confirmed_at, timestamp.astimezone(UTC)))
        latest_by_day = {confirmed.date(): confirmed for confirmed in timestamps}
        return Evidence(tuple(latest_by_day.values()), self.contradicted_at)

    def add_contradiction(self, timestamp: datetime) -> Evidence:
        latest = max(timestamp, self.contradicted_at or timestamp)
        return Evidence(tuple(at for at in self.confirmed_at if at > latest), latest)

    def is_sufficient(self) -> bool:
        days = [timestamp.date() for timestamp in self.confirmed_at]
        return len(days) >= MIN_CONFIRMED_DAYS and (days[-1] - days[0]).days >= MIN_SPAN_DAYS


_EVIDENCE_JSON = TypeAdapter(Evidence)


def record_evidence(
    tx: Transaction,
    policy: ThresholdPolicy,
    capture: AnalysedCapture,
    timestamp: datetime,
    stored: Sequence[Row],
) -> list[int]:
    """Count `capture` for or against each provisional template, and return the keys promoted.

    Args:
        timestamp: When the capture counts as having been made.
        stored: The owner's trusted real and provisional templates.
    """
    if capture.failed_verification or not any(row.kind == PROVISIONAL for row in stored):
        return []
    batch = TemplateBatch.of(stored)
    scores = policy.space.scores(capture.analysis.template.vector[None], batch)[0]
    match_threshold = policy.verify_on_originals()
    strong_threshold = policy.get_strong_match_threshold()
    if scores.max() < match_threshold:
        return []
    is_trusted_face = scores[batch.kinds != PROVISIONAL].max() >= strong_threshold

    promoted_keys = []
    for row, score in zip(stored, scores.tolist(), strict=True):
        if row.kind != PROVISIONAL:
            continue
        similarity, evidence = score / PROVISIONAL_WEIGHT, Evidence.from_row(row)
        if similarity >= max(strong_threshold, capture.top_impostor_score):
            evidence = evidence.add_confirmation(timestamp)
        elif similarity < match_threshold or is_trusted_face:
            evidence = evidence.add_contradiction(timestamp)
        templates.set_evidence(tx, row.id, evidence.to_json())
        if evidence.is_sufficient():
            template_states.promote_templates(tx, [row.id])
            captures.record_promotion(tx, row.id)
            promoted_keys.append(row.id)
    return promoted_keys
