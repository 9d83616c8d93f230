"""Face detectors: OpenCV's YuNet, and SCRFD through insightface's class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from types import SimpleNamespace
from typing import Protocol

import cv2
import numpy as np

from refresher.vision import sample_images
from refresher.vision.alignment import CropGeometry, planes, resize
from refresher_engines import Array, Compiler, Engine, signature

MIN_SCORE = 0.5
MAX_OVERLAP = 0.3


@dataclass(frozen=True)
class Detection:
    box: Array
    """Left, top, right, bottom."""
    points: Array
    """Eyes, nose and mouth corners, left to right in the image."""
    score: float

    @property
    def width(self) -> float:
        return float(self.box[2] - self.box[0])


class Detector(Protocol):
    def detect(self, squares: Sequence[Array]) -> list[list[Detection]]:
        """The faces in each of some square images of one size, a multiple of 32."""


def detect(
    detector: Detector, images: Sequence[Array], size: int, fill: float = 1.0
) -> list[list[Detection]]:
    """The faces in each image, widest first, seen on a `size` px square that it spans `fill` of."""
    squares, placements = [], []
    for image in images:
        scale = size * fill / max(image.shape[:2])
        height, width = (max(1, round(side * scale)) for side in image.shape[:2])
        left, top = (size - width) // 2, (size - height) // 2
        square = np.zeros((size, size, 3), np.uint8)
        square[top : top + height, left : left + width] = resize(image, width, height)
        squares.append(square)
        placements.append((np.array([left, top]), scale))

    def restore(face: Detection, offset: Array, scale: float) -> Detection:
        box = (face.box.reshape(2, 2) - offset) / scale
        return Detection(box.ravel(), (face.points - offset) / scale, face.score)

    return [
        sorted((restore(face, *placement) for face in faces), key=lambda face: -face.width)
        for faces, placement in zip(detector.detect(squares), placements, strict=True)
    ]


class _EnginePerSize:
    """Compiles a detector for each input size when that size is first needed."""

    def __init__(self, model: Path, compiler: Compiler, feed: Callable[[Array], Array]) -> None:
        self._model, self._compiler, self._feed = model, compiler, feed
        self._engines: dict[int, Engine] = {}
        self._lock = Lock()

    def __getitem__(self, size: int) -> Engine:
        def probe() -> list[Array]:
            return [self._feed(sample_images.batch(CropGeometry(size, 0.15, 0.45))[:1])]

        with self._lock:
            if size not in self._engines:
                self._engines[size] = self._compiler.load(self._model, probe, size=size, exact=True)
            return self._engines[size]


class YuNet:
    STRIDES = (8, 16, 32)

    def __init__(self, model: Path, compiler: Compiler) -> None:
        self._engines = _EnginePerSize(model, compiler, lambda rgb: rgb[:, ::-1].copy())

    def detect(self, squares: Sequence[Array]) -> list[list[Detection]]:
        size = len(squares[0])
        outputs = self._engines[size].run(planes([square[..., ::-1] for square in squares]))
        classes, objects, boxes, points = (np.hstack(outputs[i : i + 3]) for i in (0, 3, 6, 9))
        scores = np.sqrt(np.clip(classes * objects, 0, 1))[..., 0]
        cells = np.vstack([
            np.c_[np.indices((n, n))[::-1].reshape(2, -1).T, np.full(n * n, size // n)]
            for n in (size // stride for stride in self.STRIDES)
        ])  # fmt: skip
        return [self._decode(cells, *image) for image in zip(scores, boxes, points, strict=True)]

    @staticmethod
    def _decode(cells: Array, scores: Array, boxes: Array, points: Array) -> list[Detection]:
        hits = np.flatnonzero(scores > MIN_SCORE)
        scores, boxes, origin, stride = scores[hits], boxes[hits], cells[hits, :2], cells[hits, 2:]
        extent = np.exp(boxes[:, 2:]) * stride
        corner = (origin + boxes[:, :2]) * stride - extent / 2
        points = (points[hits].reshape(-1, 5, 2) + origin[:, None]) * stride[:, None]
        rectangles = np.hstack([corner, extent]).tolist()
        return [
            Detection(np.append(corner[i], corner[i] + extent[i]), points[i], float(scores[i]))
            for i in cv2.dnn.NMSBoxes(rectangles, scores.tolist(), MIN_SCORE, MAX_OVERLAP)
        ]


class Session:
    """Presents an engine to insightface's classes as if it were an ONNX Runtime session."""

    def __init__(self, model: Path, run: Callable[[Array], list[Array]]) -> None:
        self.inputs, self.outputs = signature(model)
        self._run = run

    def get_inputs(self) -> list[SimpleNamespace]:
        return self.inputs

    def get_outputs(self) -> list[SimpleNamespace]:
        return self.outputs

    def run(self, names: list[str], feed: dict[str, Array]) -> list[Array]:
        return self._run(*feed.values())


class Scrfd:
    def __init__(self, model: Path, compiler: Compiler) -> None:
        from insightface.model_zoo.scrfd import SCRFD

        engines = _EnginePerSize(model, compiler, lambda rgb: (rgb - 127.5) / 128)
        session = Session(model, lambda blob: engines[blob.shape[-1]].run(blob))
        session.inputs[0].shape[2:] = [None, None]  # We compile it for whichever size we need.
        self._model = SCRFD(session=session)

    def detect(self, squares: Sequence[Array]) -> list[list[Detection]]:
        found = (
            self._model.detect(cv2.cvtColor(square, cv2.COLOR_RGB2BGR), square.shape[:2])
            for square in squares
        )
        return [
            [Detection(box[:4], five, float(box[4])) for box, five in zip(*faces, strict=True)]
            for faces in found
        ]
