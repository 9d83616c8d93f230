"""Turn labelled photos into aligned crops, with steady landmarks and identity vectors."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from refresher.batch_processing import attempt, in_threads
from refresher.errors import RefresherError, Refused
from refresher.model_loader import Models
from refresher.vision.alignment import MIRRORED, CropGeometry, invert, move, resize, warp
from refresher.vision.dense_landmarks import MIRRORED_CONTOUR, five_points
from refresher.vision.detection import detect
from refresher.vision.face_crops import Face
from refresher.vision.image_io import Photo
from refresher_engines import Array
from refresher_trainer import labels
from refresher_trainer.landmark_labeller import Teacher

# Eye gap and eye line. `tight` is FairFace's own framing; `face` takes in the forehead; `wide` is
# 1.5 times the face's box; `head` takes in the hair and the neck.
FRAMINGS = {
    "tight": (0.375, 0.29),
    "face": (0.34, 0.34),
    "wide": (0.24, 0.40),
    "head": (0.175, 0.40),
}
VIEW_SIZE = 160
VIEWS = [CropGeometry(VIEW_SIZE, 0.2 + 0.025 * i, 0.38 + 0.017 * i) for i in range(6)]


class Aligner:
    """Trades time for landmarks that are steadier than one pass of the detector gives."""

    def __init__(self, models: Models) -> None:
        self._detector = models.pack.detector(models.compiler)
        self._recogniser = models.recogniser
        self._estimator = models.estimator
        self.teacher = models.teacher_file
        finder = Teacher(self.teacher, models.compiler) if self.teacher else models.toolkit.contours
        self._find_contours = finder.find

    def align(self, label: labels.Label, frame: CropGeometry, *, masked: bool) -> dict[str, Array]:
        """One row of each array of a training set."""
        if masked and not label.mask:
            raise Refused("missing", "the mask cell is empty, and other rows have masks")
        image = Photo(label.photo).pixels(4 * frame.size)
        faces = (
            detect(self._detector, [image], 160, 0.7)[0] or detect(self._detector, [image], 640)[0]
        )
        if not faces:
            raise Refused("no_face", "no face was found")
        points = self._average_over_views(image, faces[0].points)
        contour = self._average_with_mirror(image, points)
        face = Face(image, (points + five_points(contour)) / 2)
        matrix = frame.matrix(face.points)
        row = {
            "crops": frame.cut(image, face.points),
            "vectors": self._recogniser.embed([face])[0],
            "points": move(face.points, matrix).astype(np.float32),
            "contours": move(contour, matrix).astype(np.float32),
            "ages": np.array(label.ages or self._estimator.estimate([face]).repeat(2).round()),
        }
        if label.mask:
            row["masks"] = warp(_read_mask(label.mask, image), matrix, frame.size, border=0)
        return row

    def _average_with_mirror(self, image: Array, points: Array) -> Array:
        flip = np.array([[-1, 0, image.shape[1] - 1], [0, 1, 0]])
        mirrored = Face(cv2.flip(image, 1), move(points, flip)[MIRRORED])
        contour, other = self._find_contours([Face(image, points), mirrored])
        return np.asarray((contour + move(other, flip)[MIRRORED_CONTOUR]) / 2)

    def _average_over_views(self, image: Array, rough: Array) -> Array:
        matrices = [view.matrix(rough) for view in VIEWS]
        for matrix in matrices[1::2]:
            matrix[0] = (0, 0, VIEW_SIZE - 1) - matrix[0]
        views = [warp(image, matrix, VIEW_SIZE, border=0) for matrix in matrices]
        answers = [
            move(faces[0].points, invert(matrices[i]))[MIRRORED if i % 2 else slice(None)]
            for i, faces in enumerate(detect(self._detector, views, VIEW_SIZE))
            if faces
        ]
        return np.mean(answers, axis=0) if answers else rough


def _read_mask(path: Path, image: Array) -> Array:
    """Skin and hair at the image's size, and as a third channel, where the image is."""
    mask, (height, width) = Photo(path).pixels(), image.shape[:2]
    if abs(np.log(mask.shape[0] / mask.shape[1] * width / height)) > 0.03:
        raise Refused("bad_row", f"the mask {path} is not the shape of its photo")
    return np.asarray(resize(mask, width, height) | np.array([0, 0, 255], np.uint8))


def prepare(
    source: Path,
    out: Path,
    frame: CropGeometry,
    credit: str,
    models: Models,
) -> tuple[int, list[str]]:
    """Write a training set to `out`. Returns its size and why each other photo was left out."""
    entries, problems = labels.read(source)
    aligner = Aligner(models)
    align = partial(aligner.align, frame=frame, masked=any(label.mask for label in entries))
    aligned = in_threads(partial(attempt, align), ((label, label) for label in entries))
    out.mkdir(parents=True, exist_ok=True)
    arrays: dict[str, Array] = {}
    kept: list[labels.Label] = []
    described = []
    for label, face in tqdm(aligned, total=len(entries), disable=None):
        if isinstance(face, Refused):
            problems.append(f"{label.photo}: {face}")
            continue
        described.append((*face.pop("ages").tolist(), label.gender, label.race))
        for name, values in face.items():
            if name not in arrays:
                shape = (len(entries), *values.shape)
                arrays[name] = np.lib.format.open_memmap(
                    out / f"{name}.npy", "w+", values.dtype, shape
                )
            arrays[name][len(kept)] = values
        kept.append(label)
    if not kept:
        raise RefresherError(f"no photo in {source} is usable; the first: {problems[0]}")

    description = {
        "credit": credit,
        "frame": asdict(frame),
        "arrays": list(arrays),
        "detector": models.pack.detector_file.name,
        "recogniser": {"file": models.pack.recogniser_file.name, "model": models.pack.model},
        "contour_model": aligner.teacher.name if aligner.teacher else "contours",
        "labels": described,
        "traits": {
            trait: [row for row, label in enumerate(kept) if trait in label.traits]
            for trait in labels.TRAITS
        },
    }
    (out / "faces.json").write_text(json.dumps(description))
    return len(kept), problems
