"""Answer the doors: who is this, and is this who they say they are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from refresher.batch_processing import batched
from refresher.errors import InvalidRequest, Refused
from refresher.job_context import Context
from refresher.matching.score_normalisation import ScoreNormaliser, space_of
from refresher.model_loader import ProbeEmbedding
from refresher.parsing.dates import now
from refresher.parsing.names import read_name
from refresher.recognition import probe_embedding
from refresher.recognition.access_log_writer import AccessLogWriter, PendingAccessEvent
from refresher.recognition.probe_embedding import VECTORS_AT_ONCE, FusedProbe
from refresher.reports import Candidate, Identification, Verification
from refresher.store import active_templates, people
from refresher.store.active_templates import TRUSTED_KINDS, VERIFICATION_KINDS
from refresher.store.template_batch import TemplateBatch
from refresher.store.template_types import REAL
from refresher.store.transactions import Transaction
from refresher.vision.image_io import Box
from refresher_engines import Array

MAX_CANDIDATES = 1000
CLEAR_LEAD = 0.04
"""Over the next person. Any less, and another frame could as well have named them."""
NEAR_MISS = 0.1
"""A miss by less is put down to the nearest person in the door log."""


class DoorOptions(TypedDict, total=False):
    door: str | None
    """Records the attempt under this name."""
    group: str | None
    """Only its members may match."""
    box: Sequence[float] | str | None
    """Where the face is: left, top, width and height, in pixels of the upright photo."""


@dataclass(frozen=True)
class QueryOptions:
    logbook: AccessLogWriter
    name: str | None
    group: str | None
    box: Box | None

    @classmethod
    def of(
        cls,
        logbook: AccessLogWriter,
        door: str | None = None,
        group: str | None = None,
        box: Sequence[float] | str | None = None,
    ) -> QueryOptions:
        if group is not None and not (group := read_name("group", group)):
            raise InvalidRequest("the group is blank; leave it out to search everyone")
        return cls(logbook, read_name("door", door), group, None if box is None else Box.of(box))

    def answer[Answer: (Identification, Verification)](
        self, answer: Answer, person: int | None, approach: FusedProbe, space: ScoreNormaliser
    ) -> Answer:
        sight = approach.sight
        answer = replace(answer, frames=approach.frames, hint=None if answer.match else sight.hint)
        if self.name:
            vector = sight.vector if isinstance(sight, ProbeEmbedding) else None
            self.logbook.add(PendingAccessEvent(now(), self.name, person, answer, vector, space))
        return answer


def identify(
    ctx: Context, probes: Iterable[object], top: int, door: QueryOptions, *, burst: bool = False
) -> Iterator[Identification]:
    if not 1 <= top <= MAX_CANDIDATES:
        raise InvalidRequest(f"top must be from 1 to {MAX_CANDIDATES}, not {top}")
    for batch in probe_embedding.look(ctx, probes, door.box, burst=burst):
        with ctx.index.current() as (tx, index):
            seen, scoring = batch.approaches(ctx, tx, index.dimension), ctx.scoring(tx)
            members, size = None, (ctx.index.people, ctx.index.real_templates)
            if door.group:
                members, curve, own = ctx.index.group(tx, door.group)
                index = own or index
                threshold = scoring.in_group(len(members), curve, *size)
            else:
                threshold = scoring.identify(*size)
            usable = [each.sight.vector for each in seen if isinstance(each.sight, ProbeEmbedding)]
            nearest = index.nearest(np.array(usable), max(top, 2), members) if usable else []
            names = people.names(tx, {key for found in nearest for key in found})
        results = iter(nearest)
        for approach in seen:
            miss = Identification(approach.label, None, None, threshold, [], tx.state.generation)
            found = {} if isinstance(approach.sight, Refused) else next(results)
            candidates = [Candidate(names[key], _tidy(score)) for key, score in found.items()]
            if isinstance(approach.sight, Refused):
                answer = _refused(miss, approach.sight)
            elif members is not None and not members:
                answer = _refused(miss, Refused("empty_group", "nobody in this group can match"))
            else:
                answer = _choose(replace(miss, candidates=candidates[:top]), candidates)
            is_near = answer.score is not None and answer.score >= threshold - NEAR_MISS
            yield door.answer(answer, next(iter(found)) if is_near else None, approach, index.space)


def _choose(miss: Identification, candidates: list[Candidate]) -> Identification:
    if not candidates:
        return miss
    best, *others = candidates
    miss = replace(miss, score=best.score)
    if best.score < miss.threshold:
        return miss
    if any(best.score - other.score < CLEAR_LEAD for other in others):
        return _refused(miss, Refused("ambiguous", "two people fit about equally well"))
    return replace(miss, person_id=best.person_id)


def verify(
    ctx: Context,
    person_id: str,
    probes: Iterable[object],
    door: QueryOptions,
    *,
    burst: bool = False,
) -> Iterator[Verification]:
    for batch in probe_embedding.look(ctx, probes, door.box, burst=burst):
        with ctx.read() as tx:
            claim = _ClaimedIdentity(ctx, tx, person_id, door.group)
            seen = batch.approaches(ctx, tx, claim.dimension)
        for approach in seen:
            yield door.answer(claim.check(approach), claim.person.id, approach, claim.space)


class _ClaimedIdentity:
    """The person whom a visitor claims to be, as one transaction sees them."""

    def __init__(self, ctx: Context, tx: Transaction, person_id: str, group: str | None) -> None:
        self.person = person = people.one(tx, person_id)
        scoring = ctx.scoring(tx)
        theirs = TemplateBatch.join(active_templates.of_people(tx, [person.id], VERIFICATION_KINDS))
        self.space, self._barred = scoring.space, None
        if person.deactivated_at:
            self._barred = Refused("inactive", "this person is deactivated")
        elif not person.consent:
            self._barred = Refused("no_consent", "this person has not consented to be matched")
        elif group and group not in person.groups:
            self._barred = Refused("not_in_group", "this person may not use this group's doors")
        elif not theirs.size:
            self._barred = Refused("no_photo", "this person has no usable photo; enroll a new one")
        else:
            self._theirs = self.space.templates(theirs)
        threshold = scoring.verify(max(1, int(np.isin(theirs.kinds, REAL).sum())))
        self._miss = Verification("", person.person_id, False, None, threshold, tx.state.generation)
        self.dimension: int | None = theirs.vectors.shape[1] or None

    def check(self, approach: FusedProbe) -> Verification:
        miss, sight = replace(self._miss, photo=approach.label), self._barred or approach.sight
        if isinstance(sight, Refused):
            return _refused(miss, sight)
        score = _tidy((self._theirs @ self.space.probes(sight.vector[None])[0]).max())
        return replace(miss, match=score >= miss.threshold, score=score)


def score_everyone(
    ctx: Context, vectors: Iterable[Array], *, verifying: bool
) -> tuple[list[str], Iterator[Array]]:
    kinds = VERIFICATION_KINDS if verifying else TRUSTED_KINDS
    with ctx.read() as tx:
        served, space = (
            TemplateBatch.join(active_templates.of_everyone(tx, kinds)),
            space_of(tx.state),
        )
        keys, starts = np.unique(served.persons, return_index=True)
        names = people.names(tx, keys.tolist())

    def rows() -> Iterator[Array]:
        templates = space.templates(served).T
        for some in batched(vectors, VECTORS_AT_ONCE):
            scores = space.probes(np.array(some)) @ templates
            yield from np.maximum.reduceat(scores, starts, axis=1)

    return [names[key] for key in keys.tolist()], rows()


def _refused[Answer: (Identification, Verification)](miss: Answer, why: Refused) -> Answer:
    return replace(miss, reason=why.reason, detail=why.detail)


def _tidy(score: float) -> float:
    """Without the last digits, which vary with how FAISS happens to add."""
    return round(float(score), 4)
