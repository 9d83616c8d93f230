"""Turn what a door sends, one photo or a burst of frames, into one vector."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from refresher.batch_processing import BATCH_SIZE, attempt, batched, in_threads
from refresher.errors import InvalidRequest, Refused
from refresher.files import PhotoSource
from refresher.job_context import Context
from refresher.matching.thresholds import ThresholdPolicy
from refresher.model_loader import ProbeEmbedding
from refresher.parsing import photo_conversion
from refresher.parsing.enrollment_records import label
from refresher.store.transactions import Transaction
from refresher.vision.image_io import Box
from refresher.vision.recognition import checked_unit, unit
from refresher_engines import Array

Probe = PhotoSource | Array
"""A photo, or a vector from the gallery's own recogniser."""

MAX_FRAMES = 10
VECTORS_AT_ONCE = 256
TELLING_GRADE = 0.78
"""A poorer frame may fail to match the rest even though it shows the same person."""
BEST_GRADE = 0.95


@dataclass(frozen=True)
class FusedProbe:
    label: str
    sight: ProbeEmbedding | Refused
    frames: list[int]
    """The positions of the frames that were used, the best first."""


@dataclass(frozen=True)
class Batch:
    probes: Sequence[Probe]
    sights: list[ProbeEmbedding | Refused]
    model: str
    box: Box | None
    is_burst: bool = False

    def approaches(self, ctx: Context, tx: Transaction, size: int | None) -> list[FusedProbe]:
        """`size` is how many numbers a vector must have, if that is known."""
        seen = self.sights
        if self.model != tx.state.model:  # The pack was changed while these were being embedded.
            seen = _embed(ctx, self.probes, self.box, tx, is_burst=self.is_burst).sights
        if self.is_burst and not size:
            size = ctx.models(tx.state).recogniser.size
        seen = [
            each if isinstance(each, Refused) else attempt(_checked, each, size) for each in seen
        ]
        labels = ["(vector)" if isinstance(p, np.ndarray) else label(p) for p in self.probes]
        if self.is_burst:
            return [_fused(ctx.scoring(tx), labels[0], seen)]
        return [
            FusedProbe(name, each, [] if isinstance(each, Refused) else [0])
            for name, each in zip(labels, seen, strict=True)
        ]


def look(ctx: Context, given: Iterable[object], box: Box | None, *, burst: bool) -> Iterator[Batch]:
    few = isinstance(given, Sequence) and len(given) <= BATCH_SIZE // 4
    probes = map(photo_conversion.as_probe, given)
    if burst:
        if not 0 < len(frames := next(batched(probes, MAX_FRAMES + 1), [])) <= MAX_FRAMES:
            raise InvalidRequest(f"a burst has 1 to {MAX_FRAMES} frames")
        yield _embed(ctx, frames, box, is_burst=len(frames) > 1)
    elif few:
        yield _embed(ctx, list(probes), box)
    else:
        work = (
            (None, batch)
            for are_vectors, run in groupby(probes, lambda each: isinstance(each, np.ndarray))
            for batch in batched(run, VECTORS_AT_ONCE if are_vectors else BATCH_SIZE // 2)
        )
        yield from (batch for _, batch in in_threads(lambda some: _embed(ctx, some, box), work))


def _embed(
    ctx: Context,
    probes: Sequence[Probe],
    box: Box | None,
    tx: Transaction | None = None,
    *,
    is_burst: bool = False,
) -> Batch:
    models = ctx.models(tx.state if tx else None)
    photos = [probe for probe in probes if not isinstance(probe, np.ndarray)]
    see = models.see_burst if is_burst else models.see
    seen = iter(see(photos, box=box) if photos else ())
    sights = [
        ProbeEmbedding(probe) if isinstance(probe, np.ndarray) else next(seen) for probe in probes
    ]
    return Batch(probes, sights, models.pack.model, box, is_burst)


def _checked(sight: ProbeEmbedding, size: int | None) -> ProbeEmbedding:
    return replace(sight, vector=checked_unit(sight.vector, size))


def _fused(scoring: ThresholdPolicy, name: str, seen: list[ProbeEmbedding | Refused]) -> FusedProbe:
    """One vector has one chance, however many frames made it, so the thresholds still hold.

    Nothing here looks at who is enrolled.
    """
    usable = {at: each for at, each in enumerate(seen) if isinstance(each, ProbeEmbedding)}
    if not usable:
        refusals = [each for each in seen if isinstance(each, Refused)]
        kinds = Counter((each.reason, each.hint) for each in refusals)
        return FusedProbe(
            name, max(refusals, key=lambda r: (bool(r.hint), kinds[r.reason, r.hint])), []
        )
    vectors = np.array([each.vector for each in usable.values()])
    grades = np.array([each.grade for each in usable.values()])
    signal = grades.clip(0.1, BEST_GRADE) ** 2
    weights = (signal / (1 - signal)) ** 2  # Squared, because poor frames err in the same way.
    directions = scoring.space.directions(vectors)
    alike = directions @ directions.T >= min(scoring.same_person(), 0.6)
    chosen = alike[(alike @ weights).argmax()]
    if (~chosen & (grades >= TELLING_GRADE)).sum() >= chosen.sum():
        return FusedProbe(name, Refused("several_faces", "the frames show different people"), [])
    frames = sorted(np.array(list(usable))[chosen].tolist(), key=lambda at: -usable[at].grade)
    return FusedProbe(
        name, replace(usable[frames[0]], vector=unit(weights * chosen @ vectors)), frames
    )
