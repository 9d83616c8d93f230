"""The 68 landmarks that outline a face's jaw, brows, nose, eyes and lips."""

from collections.abc import Sequence

import numpy as np

from refresher.vision import sample_images
from refresher.vision.alignment import invert, move, planes
from refresher.vision.face_crops import Face
from refresher.vision.model_cards import ModelCard
from refresher_engines import Array, Compiler

JAW, LIPS, INNER_LIPS = slice(0, 17), slice(48, 60), slice(60, 68)
BROWS = (slice(17, 22), slice(22, 27))
EYES = (slice(36, 42), slice(42, 48))
MIRRORED_CONTOUR = np.r_[
    16:-1:-1, 26:16:-1, 27:31, 35:30:-1, 45:41:-1, 47, 46, 39:35:-1, 41, 40,
    54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1,
]  # fmt: skip


def five_points(contour: Array) -> Array:
    return np.array([*(contour[eye].mean(0) for eye in EYES), *contour[[30, 48, 54]]])


class LandmarkDetector:
    def __init__(self, compiler: Compiler) -> None:
        card = ModelCard.load("contours")
        self._frame = card.frame
        self._engine = compiler.load(
            card.graph("contours"), lambda: [sample_images.batch(card.frame)], exact=True
        )

    def find(self, faces: Sequence[Face]) -> Array:
        """Each face's 68 points, in its image."""
        (found,) = self._engine.run(planes([self._frame.cut(f.image, f.points) for f in faces]))
        return np.array([
            move(points.reshape(68, 2), invert(self._frame.matrix(face.points)))
            for face, points in zip(faces, found, strict=True)
        ])  # fmt: skip
