"""Decide how far a confirmed door capture is trusted: learned, provisional, held or rejected."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from refresher.errors import Refused
from refresher.matching.thresholds import ThresholdPolicy
from refresher.model_loader import Analysis
from refresher.store.template_batch import TemplateBatch
from refresher.store.template_types import HELD, LEARNED, ORIGINAL, PROVISIONAL, REJECTED
from refresher.store.transactions import Row

MIN_INTEROCULAR_DISTANCE_PX = 20
REVIEW_SCORE_MARGIN = 0.08
"""A capture that fails a score check by less than this is held for review, not rejected."""
MIN_ORIGINAL_FRACTION = 0.5
"""However it matches, a capture must score this fraction of the 1:1 threshold on an original."""
MIN_INTERVAL = timedelta(days=7)
BURST_INTERVAL = timedelta(minutes=1)
"""Captures this close together are frames of one burst, of which the best is kept."""
TOO_SOON = f"a capture within {MIN_INTERVAL.days} days of it is already learned"

_Scores = list[tuple[Row, float]]
"""Each of the person's templates, with the capture's score on it."""


@dataclass(frozen=True)
class AnalysedCapture:
    analysis: Analysis
    taken_at: datetime
    top_impostor_score: float
    """Its best score on anyone other than the person whom it names, or -1 if insignificant."""
    failed_verification: bool = False
    """The door refused it, so at best it is held for review."""


@dataclass(frozen=True)
class Assessment:
    outcome: str
    """`LEARNED`, `PROVISIONAL`, `HELD` or `REJECTED`."""
    score: float | None
    error: Refused | None = None
    """Why it is held or rejected."""
    parent_key: int | None = None
    """The captured template whose match justified it. None if an original did."""
    superseded_keys: Sequence[int] = ()
    """Poorer frames of the same burst."""


def assess_capture(
    policy: ThresholdPolicy, capture: AnalysedCapture, stored: Sequence[Row]
) -> Assessment:
    """Assess `capture` against `stored`: its owner's trusted real and provisional templates."""
    if error := _check_quality(capture.analysis):
        return Assessment(REJECTED, None, error)
    # Another frame of the same burst would match trivially, so it is no evidence.
    references = [row for row in stored if not is_same_burst(row, capture.taken_at)]
    embedding = capture.analysis.template.vector[None]
    score_row = policy.space.scores(embedding, TemplateBatch.of(references))[0]
    scores = list(zip(references, score_row.tolist(), strict=True))
    best_score = float(score_row.max())

    outcome, error = _check_scores(policy, capture, scores)
    if outcome == REJECTED or capture.failed_verification:
        return Assessment(outcome, best_score, error)

    # A provisional template neither delays nor replaces a trusted one.
    competing = [row for row in stored if row.kind == LEARNED or row.kind == outcome]
    if is_too_soon(competing, capture.taken_at):
        return Assessment(REJECTED, best_score, Refused("too_soon", TOO_SOON))
    same_burst = [row for row in competing if is_same_burst(row, capture.taken_at)]
    quality_score = capture.analysis.quality.grade
    if any(row.kind != outcome or (row.grade or 0) >= quality_score for row in same_burst):
        error = Refused("too_soon", "as good a frame of this burst is already learned")
        return Assessment(REJECTED, best_score, error)
    if outcome == HELD:
        return Assessment(HELD, best_score, error)

    parent = _select_parent(policy, scores, outcome)
    parent_key = None if parent.kind == ORIGINAL else parent.id
    return Assessment(outcome, best_score, None, parent_key, [row.id for row in same_burst])


def is_too_soon(stored: Sequence[Row], taken_at: datetime) -> bool:
    """Return whether one of the `stored` captures, from another burst, is near `taken_at`."""
    return any(BURST_INTERVAL < abs(row.taken_at - taken_at) < MIN_INTERVAL for row in stored)


def is_same_burst(row: Row, taken_at: datetime) -> bool:
    return bool(row.kind != ORIGINAL and abs(row.taken_at - taken_at) <= BURST_INTERVAL)


def _check_quality(analysis: Analysis) -> Refused | None:
    if error := analysis.quality.refusal(to_learn=True):
        return error
    if analysis.eye_gap < MIN_INTEROCULAR_DISTANCE_PX:
        return Refused("low_quality", "the face is too small to learn from")
    return None


def _check_scores(
    policy: ThresholdPolicy, capture: AnalysedCapture, scores: _Scores
) -> tuple[str, Refused | None]:
    """Return the outcome that `scores` justify, and the error if that is held or rejected."""
    threshold, best = policy.verify_on_originals(), max(score for _, score in scores)
    impostor_score = capture.top_impostor_score
    original_score = max(score for row, score in scores if row.kind == ORIGINAL)

    if best < threshold - REVIEW_SCORE_MARGIN:
        return REJECTED, Refused("no_match", f"it scores {best:.2f}, and needs {threshold:.2f}")
    if impostor_score > best:
        detail = f"it scores {best:.2f}, but {impostor_score:.2f} on someone else"
        outcome = HELD if impostor_score - best < REVIEW_SCORE_MARGIN else REJECTED
        return outcome, Refused("fits_other", detail)
    if best < threshold:
        return HELD, Refused("near_miss", f"it scores {best:.2f}, and needs {threshold:.2f}")
    if capture.failed_verification:
        return HELD, Refused("near_miss", f"it scores {best:.2f}, and failed at the door")
    if original_score < MIN_ORIGINAL_FRACTION * threshold:
        detail = f"it scores only {original_score:.2f} on the enrolled photo"
        return HELD, Refused("drifted", detail)
    if _list_supporting(policy, scores, LEARNED):
        return LEARNED, None
    return PROVISIONAL, None


def _list_supporting(policy: ThresholdPolicy, scores: _Scores, outcome: str) -> list[Row]:
    """Return the templates whose score alone justifies `outcome`, `LEARNED` or `PROVISIONAL`."""
    if outcome == PROVISIONAL:
        threshold = policy.verify_on_originals()
        return [row for row, score in scores if score >= threshold]
    threshold = policy.get_trust_threshold()
    return [row for row, score in scores if score >= threshold and row.kind != PROVISIONAL]


def _select_parent(policy: ThresholdPolicy, scores: _Scores, outcome: str) -> Row:
    """Prefer an original, and then the oldest capture, since those are least often withdrawn."""
    supporting = _list_supporting(policy, scores, outcome)
    return min(supporting, key=lambda row: (row.kind != ORIGINAL, row.id))
