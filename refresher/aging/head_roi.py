"""The part of a photo that holds the head, no larger than its lines and hairs need to be drawn."""

import cv2

from refresher.vision.alignment import CropGeometry, eye_gap, footprint, invert, rescale, resize
from refresher.vision.face_crops import Face
from refresher_engines import Array

MAX_EYE_GAP = 280


class HeadRoi:
    def __init__(self, whole: Face, frame: CropGeometry) -> None:
        corner, far = footprint(invert(frame.matrix(whole.points)), frame.size, whole.image)
        self._whole, self._box = whole, (slice(corner[1], far[1]), slice(corner[0], far[0]))
        self.face = Face(whole.image[self._box], whole.points - corner)
        if (scale := MAX_EYE_GAP / eye_gap(whole.points)) < 1:
            image = resize(self.face.image, *((far - corner) * scale).round().astype(int))
            self.face = Face(image, rescale(self.face.points, self.face.image, image))

    def finish(self, painted: Array) -> Face:
        """The whole photo, with what was painted on a copy of this part."""
        image = self._whole.image.copy()
        part = image[self._box]
        if painted.shape == part.shape:
            part[:] = painted
        else:  # Only the change is enlarged, so the photo stays sharp.
            change = cv2.subtract(painted, self.face.image, dtype=cv2.CV_16S)
            change = cv2.resize(change, part.shape[1::-1], interpolation=cv2.INTER_CUBIC)
            cv2.add(part, change, part, dtype=cv2.CV_8U)
        return Face(image, self._whole.points)
