"""Models that took no part in training, to read age and identity."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from refresher.errors import RefresherError
from refresher.vision import model_packs, sample_images
from refresher.vision.alignment import planes
from refresher.vision.detection import Session
from refresher.vision.face_crops import Face
from refresher_engines import Array, Compiler
from refresher_trainer import landmark_labeller

AGE_FRAME = replace(landmark_labeller.FRAME, size=96)


class EvaluationModels:
    def __init__(self, folder: Path, compiler: Compiler) -> None:
        from insightface.model_zoo.attribute import Attribute

        file = folder / "genderage.onnx"
        if not file.is_file():
            raise RefresherError(f"the judges' pack {folder} has no genderage.onnx")
        self.identity = model_packs.locate(str(folder), folder).recogniser(compiler)
        self._stock = Attribute(str(file), Session(file, lambda blob: []))
        self._engine = compiler.load(
            file, lambda: [self._feed(sample_images.batch(AGE_FRAME))], exact=True
        )

    def ages(self, faces: Sequence[Face]) -> Array:
        crops = planes([AGE_FRAME.cut(face.image, face.points) for face in faces])
        return np.asarray(self._engine.run(self._feed(crops))[0][:, 2] * 100)

    def _feed(self, batch: Array) -> Array:
        return np.asarray((batch - self._stock.input_mean) / self._stock.input_std)
