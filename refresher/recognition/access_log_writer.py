"""Write the door log behind the answers, so that a door never waits for it."""

import atexit
import logging
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean

from refresher import timeouts
from refresher.batch_processing import batched
from refresher.job_context import Context
from refresher.matching.score_normalisation import ScoreNormaliser
from refresher.matching.thresholds import OTHER_FACE_FRACTION
from refresher.reports import Identification, Verification
from refresher.store import access_log, active_templates, people
from refresher.store.access_log import FAILING, MATCHES, SLIDING, Record, Trend
from refresher.store.template_batch import TemplateBatch
from refresher.store.template_types import AGED, LEARNED, ORIGINAL, PROVISIONAL
from refresher.store.transactions import KEYS_PER_QUERY, Row
from refresher_engines import Array

log = logging.getLogger(__name__)

WRITE_SECONDS = 0.5
EXPIRE_SECONDS = 600
LAST_WAIT_SECONDS = 5
MAX_WAITING = 50_000
RECENT, FAILING_MISSES = 10, 3
LATEST, CLOSE_MARGIN, SLIDE = 3, 0.08, 0.03
SLOWEST_AVERAGE = 50
# A match is put down to the first of these kinds that would have been enough.
CREDIT = {
    ORIGINAL: access_log.MATCH,
    LEARNED: access_log.ONLY_LEARNED,
    PROVISIONAL: access_log.ONLY_LEARNED,
    AGED: access_log.ONLY_AGED,
}
BARRED = ("inactive", "no_consent", "not_in_group")


@dataclass(frozen=True)
class PendingAccessEvent:
    """An attempt that waits to be written. Its vector is not."""

    at: datetime
    door: str
    person: int | None
    answer: Identification | Verification
    vector: Array | None
    space: ScoreNormaliser


class AccessLogWriter:
    def __init__(self, ctx: Context) -> None:
        self._ctx, self._waiting = ctx, deque[PendingAccessEvent](maxlen=MAX_WAITING)
        self._starting, self._writing = threading.Lock(), threading.Lock()
        self._has_writer, self._has_failed, self._expire_at = False, False, 0.0

    def add(self, seen: PendingAccessEvent) -> None:
        if not self._ctx.settings.door_log_days:
            return
        with self._starting:
            self._waiting.append(seen)
            if not self._has_writer:
                self._has_writer = True
                atexit.register(self.flush)
                threading.Thread(target=self._keep_writing, daemon=True).start()

    def flush(self) -> None:
        """Write what is waiting, unless that takes more than a few seconds."""
        if self._waiting or self._writing.locked():
            with suppress(TimeoutError):
                timeouts.within(LAST_WAIT_SECONDS, self._write_waiting, waiting_for=self)
                if not self._has_failed:
                    return
            log.warning("some attempts are not in the door log yet: the database is not writable")

    def _keep_writing(self) -> None:
        while True:
            time.sleep(WRITE_SECONDS)
            self._write_waiting()
            with self._starting:
                if not self._waiting:
                    self._has_writer = False
                    return atexit.unregister(self.flush)

    def _write_waiting(self) -> None:
        with self._writing:
            taken = deque(self._waiting.popleft() for _ in range(len(self._waiting)))
            if not taken:
                return
            try:
                with self._ctx.watched("door_log"):
                    for some in batched(list(taken), KEYS_PER_QUERY):
                        _write(self._ctx, some)
                        for _ in some:
                            taken.popleft()
                    if time.monotonic() >= self._expire_at:
                        with self._ctx.write() as tx:
                            more = access_log.expire(tx, self._ctx.door_log_start())
                        self._expire_at = time.monotonic() + EXPIRE_SECONDS * (not more)
            except Exception as error:  # It is now a problem, and they are tried again.
                log.debug("door log: %r", error)
                self._waiting.extendleft(reversed(taken))
            self._has_failed = bool(taken)


def _write(ctx: Context, waiting: list[PendingAccessEvent]) -> None:
    named = {each.person for each in waiting if each.person}
    with ctx.read() as tx:
        model, theirs = tx.state.model, active_templates.dated(tx, named)
    records = [_record(model, each, theirs.get(each.person or 0, [])) for each in waiting]
    with ctx.write() as tx:
        present = people.names(tx, named)  # The rest have been erased meanwhile.
        records = [each for each in records if not each.person or each.person in present]
        access_log.add(tx, records)
        trends = access_log.trends(tx, present.keys())
        for each in records:
            if each.person and each.outcome not in (access_log.OTHER_FACE, *BARRED):
                _follow(trends.setdefault(each.person, Trend(each.person, each.at)), each)
        access_log.save_trends(tx, trends.values())


def _record(model: str, seen: PendingAccessEvent, templates: list[Row]) -> Record:
    answer, best = seen.answer, {}
    # This very attempt may have been learned since.
    templates = [row for row in templates if (row.added_at or seen.at) <= seen.at]
    if isinstance(answer, Identification):
        templates = [row for row in templates if row.kind != PROVISIONAL]
    stack = TemplateBatch.of(templates)
    if stack.size and seen.vector is not None and seen.space.model == model:
        scores = seen.space.scores(seen.vector[None], stack)[0].round(4)
        best = {str(kind): float(scores[stack.kinds == kind].max()) for kind in set(stack.kinds)}
    outcome, kind = _outcome(seen, best), max(best, key=best.__getitem__, default=None)
    return Record(
        seen.at, seen.door, seen.person, outcome, answer.score, answer.threshold, answer.hint, kind
    )


def _outcome(seen: PendingAccessEvent, best: dict[str, float]) -> str:
    """`best` is the person's best score for each kind of template."""
    answer = seen.answer
    if answer.match:
        enough = (name for kind, name in CREDIT.items() if best.get(kind, -1) >= answer.threshold)
        return next(enough, access_log.MATCH)
    if answer.reason in (*BARRED, "no_photo", "empty_group"):
        return answer.reason
    if why := answer.hint or answer.reason:
        return why
    is_unlike = answer.score is not None and answer.score < OTHER_FACE_FRACTION * answer.threshold
    return access_log.OTHER_FACE if seen.person and is_unlike else access_log.NO_MATCH


def _follow(trend: Trend, record: Record) -> None:
    margin = None
    if record.outcome in MATCHES and record.score is not None:
        margin = round(record.score - record.threshold, 3)
        trend.matches += 1
        trend.usual += (margin - trend.usual) / min(trend.matches, SLOWEST_AVERAGE)
    trend.last_at, trend.recent = record.at, [*trend.recent, margin][-RECENT:]
    misses, margins = trend.recent.count(None), [m for m in trend.recent if m is not None]
    has_recovered = None not in trend.recent[-LATEST:]
    if misses >= max(FAILING_MISSES, len(trend.recent) / 2) and not has_recovered:
        trend.trouble = FAILING
    elif len(margins) > LATEST and fmean(margins[-LATEST:]) < min(
        CLOSE_MARGIN, trend.usual - SLIDE
    ):
        trend.trouble = SLIDING
    else:
        trend.trouble = None
