"""Compare sets of faces with real older ones, for everyone and for each gender and race."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from refresher_engines import Array
from refresher_trainer.scoring import metrics
from refresher_trainer.scoring.feature_extraction import EVERYONE, FaceFeatures

BIN_COUNTS = (5, 10, 15, 25, 50)
SEEDS = 20
MIN_GROUP = 5
REAL, UNEDITED = "real target-age faces", "unedited inputs"


@dataclass(frozen=True)
class Score:
    row: str
    group: str
    faces: int
    ndb_over_k: dict[int, float]
    js: dict[int, float]
    ndb_over_k_sd: dict[int, float]
    js_sd: dict[int, float]
    kid: float
    age_shift: float
    age_shift_se: float
    identity_cosine: float | None
    pixel_change: float | None
    hair_level: float | None
    line_energy: float | None


class Edit(NamedTuple):
    """The same faces, in the same order."""

    before: FaceFeatures
    after: FaceFeatures


def compare(reference: FaceFeatures, real: FaceFeatures, edits: dict[str, Edit]) -> list[Score]:
    """A score for each set in each group that is large enough. `edits` must hold `UNEDITED`."""
    inputs = edits[UNEDITED].before
    sets = {REAL: real} | {name: edit.after for name, edit in edits.items()}
    distances = _Distances(reference, sets)
    traits = {trait for label in inputs.labels for trait in (label.gender, label.race) if trait}

    def score(name: str, group: str) -> Score:
        seen = sets[name]
        rows = seen.within(group)
        if name == REAL:
            young = inputs.ages[inputs.within(group)]
            shifts, likeness, change = seen.ages[rows] - young.mean(), None, None
            error = np.hypot(_standard_error(shifts), _standard_error(young))
        else:
            before = edits[name].before
            shifts = (seen.ages - before.ages)[rows]
            error = _standard_error(shifts)
            likeness = _mean((seen.vectors * before.vectors).sum(1)[rows], 3)
            change = _mean(
                np.array(list(map(_distance, seen.crops, before.crops, strict=True)))[rows], 1
            )
        ndb, js, ndb_sd, js_sd = distances.ndb_and_js(name, group)
        return Score(
            name,
            group,
            int(rows.sum()),
            ndb,
            js,
            ndb_sd,
            js_sd,
            kid=distances.kid(name, group),
            age_shift=round(float(shifts.mean()), 1),
            age_shift_se=round(float(error), 1),
            identity_cosine=likeness,
            pixel_change=change,
            hair_level=_mean(seen.hair_levels[rows], 1),
            line_energy=_mean(seen.line_energies[rows], 2),
        )

    return [
        score(name, group)
        for group in (EVERYONE, *sorted(traits))
        for name, seen in sets.items()
        if all(each.within(group).sum() >= MIN_GROUP for each in (seen, reference, inputs))
    ]


class _Distances:
    """How far each set is from the reference."""

    def __init__(self, reference: FaceFeatures, sets: dict[str, FaceFeatures]) -> None:
        self._reference, self._sets = reference, sets
        counts = [count for count in BIN_COUNTS if count <= len(reference.labels)]
        self._sortings = {
            count: [self._sort(count, seed) for seed in range(SEEDS)] for count in counts
        }

    def _sort(self, count: int, seed: int) -> tuple[Array, dict[str, Array]]:
        """Cluster the reference. Returns each of its faces' bins, and each set's."""
        bins = metrics.Bins(self._reference.pixels, count, seed)
        others = {name: bins.assign(seen.pixels) for name, seen in self._sets.items()}
        return bins.assign(self._reference.pixels), others

    def ndb_and_js(self, name: str, group: str) -> list[dict[int, float]]:
        """Both means over the seeds, then both standard deviations, each by the number of bins."""
        theirs, ours = self._reference.within(group), self._sets[name].within(group)
        runs = np.array([
            [metrics.ndb_and_js(real[theirs], sets[name][ours], count) for real, sets in sortings]
            for count, sortings in self._sortings.items()
        ])  # fmt: skip
        figures = np.vstack([runs.mean(1).T, runs.std(1, ddof=1).T]).round(4)
        return [dict(zip(self._sortings, row, strict=True)) for row in figures.tolist()]

    def kid(self, name: str, group: str) -> float:
        real = self._reference.features
        ours, theirs = (
            (seen.features[seen.within(group)] - real.mean(0)) / (real.std(0) + 1e-6)
            for seen in (self._sets[name], self._reference)
        )
        return round(metrics.kid(ours, theirs), 4)


def _distance(image: Array, other: Array) -> float:
    """In grey levels."""
    return float(np.abs(image - other.astype(np.int16)).mean())


def _standard_error(values: Array) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def _mean(values: Array, digits: int) -> float | None:
    """Of the faces that could be measured."""
    known = values[~np.isnan(values)]
    return round(float(known.mean()), digits) if len(known) else None
