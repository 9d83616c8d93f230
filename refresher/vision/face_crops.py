"""The part of a photo that the gallery keeps: enough to age and embed the face again."""

from dataclasses import dataclass

import numpy as np

from refresher.vision import image_io
from refresher.vision.alignment import CropGeometry, eye_gap, rescale, resize
from refresher_engines import Array

MAX_EYE_GAP = 64
HALF_SIDE_IN_EYE_GAPS = 2.1


@dataclass(frozen=True)
class Face:
    """An image, and where in it the eyes, nose and mouth corners are."""

    image: Array
    points: Array

    def portrait(self) -> Face:
        """Just the head, turned upright, and reduced if it is larger than any model needs."""
        gap = eye_gap(self.points)
        centre, reach = self.points[:3].mean(0), HALF_SIDE_IN_EYE_GAPS * gap
        left, top = np.clip(centre - reach, 0, np.subtract(self.image.shape[1::-1], 1)).astype(int)
        right, bottom = np.maximum(centre + reach, (left + 1, top + 1)).astype(int)
        image, points = self.image[top:bottom, left:right], self.points - (left, top)
        if gap > MAX_EYE_GAP:
            height, width = (max(1, round(side * MAX_EYE_GAP / gap)) for side in image.shape[:2])
            smaller = resize(image, width, height)
            image, points = smaller, rescale(points, image, smaller)
        down = points[3:].mean(0) - points[:2].mean(0)
        return Face(image, points).turned(round(np.arctan2(-down[0], down[1]) / (np.pi / 2)))

    def within(self, frame: CropGeometry) -> Face:
        """Just its crop."""
        return Face(frame.cut(self.image, self.points), frame.points)

    def turned(self, quarters: int) -> Face:
        """Rotated anticlockwise."""
        image, points = self.image, self.points
        for _ in range(quarters % 4):
            points = np.c_[points[:, 1], image.shape[1] - 1 - points[:, 0]]
            image = np.rot90(image)
        return Face(np.ascontiguousarray(image), points)

    def stored(self, *, synthetic: bool = False) -> StoredFace:
        jpeg = image_io.encode(self.image, synthetic=synthetic)
        return StoredFace(jpeg, self.points.astype("<f4").tobytes())


@dataclass(frozen=True)
class StoredFace:
    jpeg: bytes
    landmarks: bytes
    """Five x, y pairs as little-endian float32."""

    @property
    def points(self) -> Array:
        return np.frombuffer(self.landmarks, "<f4").reshape(5, 2)

    def open(self) -> Face:
        return Face(image_io.decode(self.jpeg), self.points)


@dataclass(frozen=True)
class Template:
    """A face ready to be stored."""

    face: StoredFace
    vector: Array
    model: str
