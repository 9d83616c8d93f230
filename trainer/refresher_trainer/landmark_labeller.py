"""A 68-point landmark model in insightface's format, which labels faces for ours to learn from."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from refresher.errors import RefresherError
from refresher.vision import sample_images
from refresher.vision.alignment import CropGeometry, invert, move
from refresher.vision.detection import Session
from refresher.vision.face_crops import Face
from refresher.vision.model_packs import has_68_points
from refresher_engines import Array, Compiler

# Insightface crops 1.5 times a detector's box, which lands about here.
FRAME = CropGeometry(192, 0.23, 0.44)
BOX = np.array([32, 32, 160, 160])


class Teacher:
    def __init__(self, model: Path, compiler: Compiler) -> None:
        from insightface.model_zoo.landmark import Landmark

        if not model.is_file() or not has_68_points(model):
            raise RefresherError(
                f"{model} is not a 68-point landmark model in insightface's format"
            )
        self._model = stock = Landmark(str(model), Session(model, lambda blob: engine.run(blob)))
        stock.require_pose = False
        engine = compiler.load(
            model,
            lambda: [(sample_images.batch(FRAME) - stock.input_mean) / stock.input_std],
            exact=True,
        )

    def find(self, faces: Sequence[Face]) -> Array:
        """Each face's 68 points, in its image."""
        return np.array([self._find_one(face) for face in faces])

    def _find_one(self, face: Face) -> Array:
        from insightface.app.common import Face as Boxed

        crop = cv2.cvtColor(FRAME.cut(face.image, face.points), cv2.COLOR_RGB2BGR)
        contour = self._model.get(crop, Boxed(bbox=BOX))[:, :2]
        return move(contour, invert(FRAME.matrix(face.points)))
