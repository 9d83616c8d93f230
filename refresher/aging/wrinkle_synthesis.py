"""Age skin: deepen the face's own lines, and add those that it has yet to get."""

import cv2
import numpy as np

from refresher.aging import image_filters
from refresher.aging.image_filters import DARKEST, LUMA
from refresher.aging.wrinkle_atlas import Atlas, AtlasRegistration
from refresher.vision.face_parsing import BEARD, HAIR, SKIN, SPECTACLES, ParsedFace
from refresher_engines import Array

# The depth of lines at each age, in log luminance. Forehead, eyes and the folds beside the mouth
# come early; cheeks, lips and chin come late.
AGES = (18, 25, 35, 45, 55, 65, 80, 100)
EARLY = (0, 0.004, 0.018, 0.036, 0.054, 0.068, 0.086, 0.1)
LATE = (0, 0.001, 0.005, 0.015, 0.03, 0.048, 0.072, 0.09)
OWN_LINES = 10  # How much a face's own creases deepen, for each unit of early depth.
OWN_WIDTHS = (0.012, 0.05)  # In eye gaps.
MID_TONE = 150


def draw_lines(
    image: Array, head: ParsedFace, atlas: Atlas, fit: AtlasRegistration, ages: tuple[float, float]
) -> None:
    """Age the skin in `image`, a copy of the head's own."""
    early, late = (float(np.diff(np.interp(ages, AGES, depths))[0]) for depths in (EARLY, LATE))
    late *= _frontality(head.contour)
    crown = head.contour[27] + 0.6 * (head.contour[27] - head.contour[8])
    head, box = head.around(np.vstack([head.contour, crown]), 0.05)
    photo, masks = head.face.image, head.masks
    clear = (masks[SKIN] - masks[HAIR]) * (1 - 0.8 * masks[BEARD]) - 2 * masks[SPECTACLES]
    where = head.lift(image_filters.ramp(clear, 0.3, 0.9)) * image_filters.bare(
        head.contour, photo.shape
    )

    own = image_filters.lines_on(photo, where, head.gap, *OWN_WIDTHS)
    colour = cv2.mean(photo, (where > 0.5).astype(np.uint8))
    # The same step in light shows less on dark skin.
    boost = float(np.clip((MID_TONE / (LUMA @ colour[:3] + 1)) ** 0.7, 0.85, 1.8))
    lines = atlas.lines(head, fit, early * boost, late * boost) * where
    lines += OWN_LINES * early * own.clip(-0.1, 0.04)
    gain = image_filters.relighting(photo, lines, colour)
    image[box] = cv2.add((photo + np.float32(DARKEST)) * gain, (-DARKEST,) * 4, dtype=cv2.CV_8U)


def _frontality(contour: Array) -> float:
    """From one, down to a third for a face turned so far that a cheek's lines would stretch."""
    left, right = np.linalg.norm(contour[[2, 14]] - contour[30], axis=1)
    return float(np.interp(abs(left - right) / (left + right), (0.2, 0.55), (1, 1 / 3)))
