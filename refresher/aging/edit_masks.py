"""Where on its crop a face may be changed: only its flesh, and never its eyes or teeth."""

import cv2
import numpy as np

from refresher.aging import image_filters
from refresher.vision.alignment import CropGeometry, move
from refresher.vision.dense_landmarks import EYES, INNER_LIPS
from refresher.vision.face_parsing import BEARD, HAIR, SKIN, SPECTACLES, ParsedFace
from refresher_engines import Array


class EditMasks:
    """Each answer is a plane from zero to one."""

    def __init__(self, head: ParsedFace, frame: CropGeometry) -> None:
        self._masks, self.gap = head.masks_in(frame), frame.size * frame.eye_gap
        self.contour = move(head.contour, frame.matrix(head.face.points))
        self._eyes = [self.contour[eye] for eye in EYES]

    def colourable(self) -> Array:
        masks = self._masks
        bare = masks[..., SKIN] - masks[..., HAIR] - 2 * masks[..., SPECTACLES]
        openings = self._region([*self._eyes, self.contour[INNER_LIPS]], 0.03, 0.02)
        return np.asarray(
            image_filters.blur(image_filters.ramp(bare, 0.4, 0.9), 0.02 * self.gap) * (1 - openings)
        )

    def movable(self) -> Array:
        masks, gap = self._masks, self.gap
        flesh = image_filters.blur(cv2.max(masks[..., SKIN], masks[..., BEARD]), 0.06 * gap)
        frames = image_filters.ramp(
            image_filters.blur(masks[..., SPECTACLES], 0.18 * gap), 0.01, 0.13
        )
        eyes = self._region(self._eyes, 0.05, 0.07)
        return np.asarray(image_filters.ramp(flesh, 0.05, 0.5) * (1 - frames) * (1 - 0.8 * eyes))

    def smile(self) -> Array:
        """Round a mouth that shows its teeth."""
        parting = np.linalg.norm(self.contour[66] - self.contour[62]) / self.gap
        around = image_filters.ramp(
            self._region([self.contour[[48, 51, 54, 9, 7]]], 0, 0.25), 0.02, 0.4
        )
        return float(np.interp(parting, (0.05, 0.15), (0, 1))) * around

    def _region(self, outlines: list[Array], margin: float, softness: float) -> Array:
        plane = np.zeros(self._masks.shape[:2], np.float32)
        for outline in outlines:
            image_filters.draw(plane, outline, 1, margin * self.gap)
        return image_filters.blur(plane, softness * self.gap)
