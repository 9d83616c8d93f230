"""Draw jostled faces from age groups, on any thread, for the two published methods."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor

from refresher.aging.aging_pipeline import Method
from refresher.aging.methods import DEFAULT_METHOD
from refresher.errors import InvalidRequest
from refresher.model_loader import Models, method_card
from refresher.vision.alignment import CropGeometry, chain, move, scale_of, warp
from refresher.vision.dense_landmarks import MIRRORED_CONTOUR
from refresher.vision.face_crops import Face
from refresher_engines import Array
from refresher_trainer import attribute_matching
from refresher_trainer.dataset import FaceDataset, as_tensor
from refresher_trainer.prepare import FRAMINGS

MOST_ENLARGEMENT = 1.15
AGED_FACES_KEPT = 4096


class Sample(NamedTuple):
    crop: Array
    contour: Array
    row: int


class AugmentationParams(NamedTuple):
    matrix: Array
    mirrored: bool
    look: Array
    """A colour matrix."""


def crops_of(samples: Sequence[Sample]) -> Tensor:
    return as_tensor(np.stack([sample.crop for sample in samples]))


class AgeGroupSampler:
    def __init__(
        self,
        faces: FaceDataset,
        spans: Sequence[Sequence[float]],
        frame: CropGeometry,
        models: Models,
    ) -> None:
        self._faces, self._frame, self._models = faces, frame, models
        self._to_frame = frame.matrix(faces.frame.points)
        zoom = scale_of(self._to_frame)
        if zoom > MOST_ENLARGEMENT or faces.frame.eye_gap > frame.eye_gap * MOST_ENLARGEMENT:
            framing = {gap: name for name, (gap, _) in FRAMINGS.items()}[frame.eye_gap]
            raise InvalidRequest(
                f"{faces.folder} has crops too small or too tight for this recipe; "
                f"prepare it with --size {frame.size} --framing {framing}"
            )
        self._contours = faces.array("contours")
        self.rows = [faces.between(*span).numpy() for span in spans]
        self.ages = [round(faces.ages[rows].mean().item(), 1) for rows in self.rows]
        self._alike: attribute_matching.AttributeMatcher | None = None
        self._usable = np.ones(len(faces), bool)
        self._aged = lru_cache(AGED_FACES_KEPT)(self._age)

    def match(self, alike: attribute_matching.AttributeMatcher, usable: Array) -> None:
        """From now on draw only `usable` faces, and ones that are like each other."""
        self._alike, self._usable = alike, usable
        self.rows = [rows[usable[rows]] if usable[rows].any() else rows for rows in self.rows]

    def decades(self) -> list[Array]:
        """The rows of each decade of life, with the teens in the 20s and the oldest in the 70s."""
        decade = (self._faces.ages.numpy() // 10).clip(2, 7)
        return [np.flatnonzero(self._usable & (decade == each)) for each in np.unique(decade)]

    def draw(self, random: Generator, count: int, aged_share: float = 0) -> list[Sequence[Sample]]:
        """A batch from each group. `aged_share` of the oldest are the youngest, aged by us."""
        return list(zip(*(self._one_each(random, aged_share) for _ in range(count)), strict=True))

    def _one_each(self, random: Generator, aged_share: float) -> list[Sample]:
        first, view = self.pick(random, self.rows[0]), self.view(random)
        rows = [first, *(self._partner(random, first, rows) for rows in self.rows[1:])]
        samples = [self.cut(row, view) for row in rows]
        if random.random() < aged_share:
            samples[-1] = self.cut(first, view, aged=True)
        return samples

    def pick(self, random: Generator, rows: Array) -> int:
        """One of `rows`; once matched, from each gender equally often."""
        if self._alike:
            genders = self._faces.gender[rows]
            rows = rows[genders == random.choice(np.unique(genders))]
        return int(random.choice(rows))

    def view(self, random: Generator) -> AugmentationParams:
        size, mirrored = self._frame.size, random.random() < 0.5
        middle, turn, zoom = (size / 2, size / 2), random.normal(0, 2.5), random.uniform(0.97, 1.07)
        jostle: Array = cv2.getRotationMatrix2D(middle, turn, zoom)
        jostle[:, 2] += random.normal(0, 0.012 * size, 2)
        if mirrored:
            jostle[0] = (0, 0, size - 1) - jostle[0]
        # Another camera, or an old print: more or less contrast, and at times no colour.
        mix = np.full((3, 3), 1 / 3) if random.random() < 0.15 else np.eye(3)
        contrast = random.uniform(0.8, 1.1)
        look = np.c_[mix * contrast, np.full(3, random.uniform(0, 200) * (1 - contrast))]
        return AugmentationParams(chain(self._to_frame, jostle), mirrored, look)

    def cut(self, row: int, view: AugmentationParams, *, aged: bool = False) -> Sample:
        image = self._aged(row) if aged else self._faces.crops[row]
        crop = cv2.transform(warp(image, view.matrix, self._frame.size), view.look)
        contour = move(self._contours[row], view.matrix)
        return Sample(crop, contour[MIRRORED_CONTOUR] if view.mirrored else contour, row)

    def _partner(self, random: Generator, row: int, rows: Array) -> int:
        return int(random.choice(self._alike.among(rows, row) if self._alike else rows))

    @cached_property
    def _method(self) -> Method:
        return self._models.ager(method_card(DEFAULT_METHOD)).method

    def _age(self, row: int) -> Array:
        face = Face(np.array(self._faces.crops[row]), self._faces.frame.points)
        ages = np.array([self.ages[0]])
        return self._method.age([face], ages, self.ages[-1] - ages)[0].image
