"""The recogniser: a face in, a unit vector out."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from refresher.errors import Refused
from refresher.vision import sample_images
from refresher.vision.alignment import ARCFACE, planes
from refresher.vision.detection import Session
from refresher.vision.face_crops import Face
from refresher_engines import Array, Compiler


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32)


def checked_unit(vector: Array, size: int | None) -> Array:
    """A vector from outside, at unit length, if it could be a face's."""
    if vector.ndim != 1 or len(vector) != (size or len(vector)):
        raise Refused(
            "bad_vector", f"expected {size or 'a list of'} numbers, not shape {vector.shape}"
        )
    if vector.dtype.kind not in "fiu" or not np.isfinite(vector).all() or not vector.any():
        raise Refused("bad_vector", "a vector must hold finite numbers, not all zero")
    return unit(vector / np.abs(vector).max())


class Recogniser:
    def __init__(self, model: Path, compiler: Compiler, *, takes_raw_pixels: bool) -> None:
        self._mean, self._spread = 0.0, 1.0
        if not takes_raw_pixels:
            from insightface.model_zoo.arcface_onnx import ArcFaceONNX

            # Only insightface knows which of its models normalise pixels inside the graph.
            stock = ArcFaceONNX(str(model), Session(model, lambda blob: []))
            self._mean, self._spread = stock.input_mean, stock.input_std
        self._engine = compiler.load(model, lambda: [self._feed(sample_images.batch(ARCFACE))])

    @cached_property
    def size(self) -> int:
        """How many numbers a vector has."""
        return int(self.embed([Face(np.zeros((112, 112, 3), np.uint8), ARCFACE.points)]).shape[1])

    def embed(self, faces: Sequence[Face]) -> Array:
        return unit(self._run(self._crops(faces)))

    def embed_both_ways(self, faces: Sequence[Face]) -> Array:
        """With each face's mirror image, which cancels some of the pose and the light."""
        crops = self._crops(faces)
        return unit(
            self._run(np.concatenate([crops, crops[..., ::-1]])).reshape(2, len(faces), -1).sum(0)
        )

    def embed_frames(self, faces: Sequence[Face], grades: Sequence[float]) -> Array:
        """For frames that will be averaged: the best both ways, and every other one mirrored."""
        crops, order = self._crops(faces), np.argsort(np.negative(grades), kind="stable")
        crops[order[1::2]] = crops[order[1::2], ..., ::-1]
        vectors = self._run(np.concatenate([crops, crops[order[:1], ..., ::-1]]))
        vectors[order[0]] += vectors[-1]
        return unit(vectors[:-1])

    def _crops(self, faces: Sequence[Face]) -> Array:
        return planes([ARCFACE.cut(face.image, face.points, cv2.BORDER_CONSTANT) for face in faces])

    def _run(self, crops: Array) -> Array:
        return self._engine.run(self._feed(crops))[0]

    def _feed(self, batch: Array) -> Array:
        return (batch - self._mean) / self._spread if self._mean else batch
