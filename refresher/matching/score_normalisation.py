"""What a score is. It is an inner product, so that FAISS finds the best one exactly."""

import json
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from refresher.store.template_batch import TemplateBatch
from refresher.store.template_types import AGED, PROVISIONAL
from refresher.store.transactions import Row
from refresher.vision.recognition import unit
from refresher_engines import Array

BUILT_IN = Path(__file__).with_name("built_in.json")
AGED_WEIGHT = 0.93
"""An aged photo is a guess, and must beat the real ones to count. More would raise thresholds."""
PROVISIONAL_WEIGHT = 0.8
"""The thresholds are calibrated without provisional templates, so those must add few matches."""
PROJECTION_RAMP, OFFSET_RAMP = 16, 1
"""The excess eigenvalues at which a nuisance direction is fully projected out, and fully offset.

Projection changes every score, so it is introduced slowly. Until it is complete, the templates
that lie along the direction have a score offset instead, which can only lower their scores.
"""
CROWD_WEIGHT = 1.3
"""Above one, because a crowd's scores on one of their own are more spread as well as higher."""
GOOD_GRADE, GRADE_WEIGHT = 0.93, 0.8
MAX_HANDICAP = 0.5


@cache
def built_in(model: str) -> dict[str, Any]:
    return dict(json.loads(BUILT_IN.read_bytes()).get(model, {}))


@dataclass(frozen=True)
class ScoreNormaliser:
    """A score is a cosine about the average face, less the template's handicap."""

    model: str
    centre: tuple[float, ...] = ()
    habits: tuple[tuple[float, ...], ...] = ()
    """Nuisance directions. The squared length of each is the fraction that is projected out."""
    provisional_habits: tuple[tuple[float, ...], ...] = field(default=(), compare=False)
    """The nuisance directions with provisional templates included. They are never projected out,
    and only lower the scores of provisional templates, so they do not affect an index."""

    @classmethod
    def of(cls, model: str, known: dict[str, Any]) -> ScoreNormaliser:
        directions = (
            tuple(map(tuple, known.get(key, ()))) for key in ("habits", "provisional_habits")
        )
        return cls(model, tuple(known.get("centre", ())), *directions)

    def directions(self, vectors: Array) -> Array:
        """Unit vectors, of only what tells one face from another."""
        offsets = vectors - self._centre
        if self.habits:
            offsets = offsets - offsets @ self._habits.T @ self._habits
        return unit(offsets)

    def probes(self, vectors: Array) -> Array:
        """The last value, a one, picks up a template's handicap."""
        return np.pad(self.directions(vectors), ((0, 0), (0, 1)), constant_values=1)

    def templates(self, stack: TemplateBatch) -> Array:
        """With a handicap of h, a cosine c scores (c - h) / (1 - h), so that one stays one."""
        directions = self.directions(stack.vectors)
        handicaps = self._handicaps(directions, stack)
        kind_masks = [stack.kinds == AGED, stack.kinds == PROVISIONAL]
        weights = np.select(kind_masks, [AGED_WEIGHT, PROVISIONAL_WEIGHT], 1) / (1 - handicaps)
        return np.asarray(np.c_[directions, -handicaps] * weights[:, None].astype(np.float32))

    def scores(self, probes: Array, stack: TemplateBatch) -> Array:
        return np.asarray(self.probes(probes) @ self.templates(stack).T)

    def _handicaps(self, directions: Array, batch: TemplateBatch) -> Array:
        """The cosine that a stranger gets for nothing: as a look-alike, or from as poor a photo."""
        handicaps = GRADE_WEIGHT * (GOOD_GRADE - batch.grades).clip(0)
        if (known := built_in(self.model)).get("crowds"):
            likeness = (directions @ self._crowds.T).max(1)
            handicaps += CROWD_WEIGHT * (likeness - known["leeway"]).clip(0)
        offsets = _compute_nuisance_offsets(directions, self._habits)
        if (is_provisional := batch.kinds == PROVISIONAL).any():
            nuisance = np.array(self.provisional_habits, np.float32)
            offsets = np.maximum(
                offsets, is_provisional * _compute_nuisance_offsets(directions, nuisance)
            )
        handicaps = handicaps + offsets
        return np.asarray(handicaps.clip(max=MAX_HANDICAP), np.float32)

    @cached_property
    def _centre(self) -> Array:
        return np.array(self.centre or 0, np.float32)

    @cached_property
    def _habits(self) -> Array:
        return np.array(self.habits, np.float32)

    @cached_property
    def _crowds(self) -> Array:
        """The means of some unlabelled clusters of faces, of hundreds of people each."""
        return np.asarray(_built_in_crowds(self.model) - self._centre)


PLAIN = ScoreNormaliser("")
"""On good photos its scores are plain cosines, as a host's are."""


def space_of(state: Row) -> ScoreNormaliser:
    return ScoreNormaliser.of(state.model, state.calibration or built_in(state.model))


@cache
def _built_in_crowds(model: str) -> Array:
    return np.array(built_in(model)["crowds"], np.float32)


def _compute_nuisance_offsets(directions: Array, nuisance: Array) -> Array:
    """Return the cosine that an impostor in the same conditions has with each of `directions`."""
    if not len(nuisance):
        return np.zeros(len(directions), np.float32)
    projected_fractions = (nuisance**2).sum(1)
    gains = np.minimum(PROJECTION_RAMP / OFFSET_RAMP, 1 / projected_fractions)
    return np.asarray((directions @ nuisance.T) ** 2 @ gains)
