"""Find the parts of a head: its outline's landmarks, and its skin, hair, beard and spectacles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from refresher.vision import sample_images
from refresher.vision.alignment import (
    CropGeometry,
    chain,
    eye_gap,
    invert,
    lay,
    move,
    planes,
    scaling,
    warp,
)
from refresher.vision.dense_landmarks import LandmarkDetector
from refresher.vision.face_crops import Face
from refresher.vision.model_cards import ModelCard
from refresher.vision.quality import chance
from refresher_engines import Array, Compiler

SKIN, HAIR, BEARD, SPECTACLES = range(4)


@dataclass(frozen=True)
class ParsedFace:
    face: Face
    contour: Array
    masks: Array
    """Small planes of the chance of skin, hair, beard and spectacles."""
    to_masks: Array
    """The matrix from the image to the masks."""

    @cached_property
    def gap(self) -> float:
        return eye_gap(self.face.points)

    def lift(self, small: Array) -> Array:
        """A picture that lies as the masks do, laid over the image."""
        return lay(small, invert(self.to_masks), self.face.image.shape[1::-1])

    def small(self) -> Array:
        """The image, lying as the masks do."""
        return warp(self.face.image, self.to_masks, self.masks.shape[-1])

    def masks_in(self, frame: CropGeometry) -> Array:
        """The masks as they lie on this face's crop, with the channel last."""
        matrix = chain(invert(self.to_masks), frame.matrix(self.face.points))
        return warp(cv2.merge(list(self.masks)), matrix, frame.size)

    def around(self, points: Array, margin: float) -> tuple[ParsedFace, tuple[slice, slice]]:
        """The part that holds these points, with a margin in eye gaps; and where that part lies."""
        size = np.array(self.face.image.shape[1::-1])
        corner = np.clip(points.min(0) - margin * self.gap, 0, size - 2).astype(int)
        far = np.clip(points.max(0) + margin * self.gap, corner + 2, size).astype(int)
        box = np.s_[corner[1] : far[1], corner[0] : far[0]]
        to_masks = np.c_[self.to_masks[:, :2], move(corner, self.to_masks)]
        face = Face(self.face.image[box], self.face.points - corner)
        return ParsedFace(face, self.contour - corner, self.masks, to_masks), box


class FaceParser:
    def __init__(self, contours: LandmarkDetector, compiler: Compiler) -> None:
        card = ModelCard.load("masks")
        self.frame, self._contours = card.frame, contours
        self._engine = compiler.load(card.graph("masks"), lambda: [sample_images.batch(card.frame)])

    def find(self, faces: Sequence[Face]) -> list[ParsedFace]:
        (odds,) = self._engine.run(planes([self.frame.cut(f.image, f.points) for f in faces]))
        masks = chance(odds)
        reduce = scaling(masks.shape[-1] / self.frame.size)
        return [
            ParsedFace(face, contour, own, chain(self.frame.matrix(face.points), reduce))
            for face, contour, own in zip(faces, self._contours.find(faces), masks, strict=True)
        ]
