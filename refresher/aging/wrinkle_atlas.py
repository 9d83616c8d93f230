"""Stored line maps, and where each point of one falls on a given face."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from refresher.aging.image_filters import blur, ramp
from refresher.vision import sample_images
from refresher.vision.alignment import chain, invert, move, planes, remap, scaling, similarity
from refresher.vision.face_parsing import ParsedFace
from refresher.vision.model_cards import ModelCard
from refresher_engines import Array, Compiler

INVERSION_STEPS, INVERSION_RATE = 8, 0.7
# Maps are kept at these eye gaps. A face takes the first that is nearly as large as it is.
GAPS = (16, 23, 32, 45, 64, 90, 128, 180, 256)


@dataclass(frozen=True)
class AtlasRegistration:
    donor: int
    to_map: Array
    """For a grid over the face's crop, x and y in the map, from 0 to 1."""


class Atlas:
    def __init__(self, compiler: Compiler) -> None:
        card = ModelCard.load("lines")
        self._frame, self._contours = card.frame, np.array(card.use["contours"], np.float32)
        choices = np.eye(len(self._contours), dtype=np.float32)

        def probe() -> list[Array]:
            crops = sample_images.batch(card.frame)
            return [crops, self._contours[:1].repeat(len(crops), 0)]

        self._fitter = compiler.load(card.graph("fitter"), probe, exact=True)
        atlas = compiler.load(card.graph("atlas"), lambda: [choices], exact=True)
        self._maps = atlas.run(choices)[0]
        self._sized = cache(self._resize)

    def fit(self, heads: Sequence[ParsedFace]) -> list[AtlasRegistration]:
        crops = planes([self._frame.cut(head.face.image, head.face.points) for head in heads])
        contours = np.array([move(h.contour, self._frame.matrix(h.face.points)) for h in heads])
        (places,) = self._fitter.run(crops, contours.astype(np.float32))
        return [
            AtlasRegistration(
                self._nearest(contour), _inverse((cv2.merge(list(where)) + 0.5) / self._frame.size)
            )
            for contour, where in zip(contours, places, strict=True)
        ]

    def lines(self, head: ParsedFace, fit: AtlasRegistration, early: float, late: float) -> Array:
        """The lines that come early and those that come late, at these depths, over the image."""
        maps = self._sized(fit.donor, next((g for g in GAPS if 1.15 * g > head.gap), GAPS[-1]))
        to_crop = self._frame.matrix(head.face.points)
        to_grid = chain(to_crop, scaling(len(fit.to_map) / self._frame.size))
        places = cv2.warpAffine(
            fit.to_map * len(maps[0]) - 0.5,
            invert(to_grid),
            head.face.image.shape[1::-1],
            borderMode=cv2.BORDER_REPLICATE,
        )
        mixed = cv2.addWeighted(maps[0], early, maps[1], late, 0)
        return cv2.remap(mixed, places, None, cv2.INTER_LINEAR)

    def _nearest(self, contour: Array) -> int:
        misfits = [move(own, similarity(own, contour)) - contour for own in self._contours]
        return int(np.square(misfits).sum((1, 2)).argmin())

    def _resize(self, donor: int, gap: int) -> tuple[Array, Array]:
        """A donor's early and late lines, for a face whose eyes are `gap` pixels apart."""
        stored, size = self._maps[donor], round(gap / self._frame.eye_gap)
        how = cv2.INTER_AREA if size < len(stored) else cv2.INTER_CUBIC
        lines = _crisp(cv2.resize(stored, (size, size), interpolation=how), gap)
        y, x = (np.indices((size, size), np.float32) + 0.5) / size
        across = np.abs(x - 0.5) / self._frame.eye_gap
        early, soft, kept = _zones(across, (y - self._frame.eye_line) / self._frame.eye_gap)
        lines += soft * (1.2 * blur(lines, 0.02 * gap) - lines)
        return lines * kept * early, lines * kept * (1 - early)


def _inverse(where: Array) -> Array:
    """The mapping that undoes `where`, a square grid of x and y from 0 to 1."""
    size = len(where)
    grid = cv2.merge(list((np.indices((size, size), np.float32)[::-1] + 0.5) / size))
    offsets, answer = where - grid, grid.copy()
    for _ in range(INVERSION_STEPS):
        there = remap(offsets, answer * size - 0.5)
        answer += INVERSION_RATE * (grid - answer - there)
    return np.asarray(answer)


def _crisp(lines: Array, gap: float) -> Array:
    """Give each crease the narrow floor that it has in a large photo, which enlarging cannot."""
    if gap < 90:
        return lines
    floor = np.maximum(blur(lines, 0.008 * gap) - lines, 0)
    floor = np.maximum(floor - 0.8 * blur(floor, 0.005 * gap), 0)
    return np.asarray(lines - np.float32(gap / 60) * (floor - blur(floor, 0.01 * gap)))


def _zones(across: Array, down: Array) -> tuple[Array, Array, Array]:
    """What share of the lines here come early in life, are soft folds, and are kept at all.

    Places are in eye gaps from the point between the eyes.
    """

    def patch(x: float, y: float, width: float, height: float) -> Array:
        return ramp(np.hypot((across - x) / width, (down - y) / height), 1.3, 0.6)

    forehead, eyes = ramp(down, -0.35, -0.55), patch(0.62, 0.08, 0.5, 0.22)
    folds = patch(0.46, 0.78, 0.2, 0.3)
    # Furrows between the brows read as a frown, and those on the nose as a sneer. Everyone has
    # their own crease above the eye, and a second looks like make-up.
    kept = (1 - 0.6 * patch(0, -0.25, 0.26, 0.28)) * (1 - 0.8 * patch(0, 0.3, 0.33, 0.55))
    kept *= 1 - 0.8 * patch(0.42, -0.1, 0.34, 0.14)
    # On a smooth cheek, long lines look like dirt.
    jowls = patch(0.65, 1.35, 0.33, 0.42)
    kept *= (1 + 0.4 * eyes) * (1 - 0.45 * patch(0.85, 0.5, 0.3, 0.28)) * (1 - 0.3 * jowls)
    # A donor's grain round the mouth looks like stubble.
    soft = np.maximum.reduce([0.8 * folds, 0.65 * jowls, 0.7 * patch(0, 1.3, 0.42, 0.6)])
    return np.maximum.reduce([forehead, eyes, folds]), soft, kept
