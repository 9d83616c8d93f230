"""Take the lines from a face, and clean them for storing."""

import cv2
import numpy as np

from refresher.aging import image_filters
from refresher.vision.alignment import CropGeometry, move, warp
from refresher_engines import Array
from refresher_trainer.dataset import FaceDataset

BERTH = 0.025  # In eye gaps. No trace of a donor's lips or lashes may go with their lines.
GRAIN = 0.4
FINE, BROAD = 0.002, 0.065  # The band that is stored, in eye gaps.


def clear_skin(mask: Array, contour: Array, berth: float = 0) -> Array:
    """Skin with no hair, feature or shadowed outline on it."""
    seen = (mask[..., 0].astype(np.float32) - mask[..., 1]).clip(0) / 255
    inside = image_filters.ramp(
        image_filters.blur(seen, 0.05 * image_filters.gap_of(contour)), 0.7, 0.98
    )
    return np.asarray(inside * image_filters.bare(contour, mask.shape, berth))


def extract(faces: FaceDataset, row: int, frame: CropGeometry) -> Array:
    """A face's lines, and where its skin is clear, as two planes."""
    matrix = frame.matrix(faces.frame.points)
    crop = cv2.warpAffine(faces.crops[row], matrix, (frame.size,) * 2, flags=cv2.INTER_LANCZOS4)
    mask = warp(faces.array("masks")[row], matrix, frame.size)
    clear = clear_skin(mask, move(faces.array("contours")[row], matrix), BERTH)
    return np.stack(
        [image_filters.lines_on(crop, clear, frame.size * frame.eye_gap, FINE, BROAD), clear]
    )


def equalise(lines: Array, clear: Array, frame: CropGeometry) -> Array:
    """Lines of even depth, with a root mean square of about 1, whatever light they were seen in."""
    gap = frame.size * frame.eye_gap
    overall = np.sqrt(np.square(lines).sum() / (clear.sum() + 1e-6)) + 1e-6
    nearby = np.sqrt(
        image_filters.blur(np.square(lines), 0.2 * gap)
        / (image_filters.blur(clear, 0.2 * gap) + 1e-3)
    )
    even = lines / (0.6 * nearby + 0.4 * overall)
    # Highlights belong to the donor's lighting, and hard shadows too.
    even = np.where(even > 0, 2 * np.tanh(even / 2), 5 * np.tanh(even / 5))
    even -= image_filters.blur_within(even, clear, 0.16 * gap) * clear
    # The grain between the lines is too faint to survive their scaling, so it is evened apart.
    grain = even - image_filters.blur(even, 0.012 * gap)
    even += (
        GRAIN * clear * grain / (np.sqrt(image_filters.blur(np.square(grain), 0.03 * gap)) + 0.1)
    )
    above_eyes = (frame.size * frame.eye_line - np.arange(frame.size)[:, None]) / gap
    return np.asarray(even * image_filters.ramp(above_eyes, 1.1, 0.85), np.float32)
