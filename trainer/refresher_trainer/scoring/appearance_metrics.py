"""Measure what an age judge's small crop cannot see: grey hair, and lines on the forehead."""

import cv2
import numpy as np

from refresher.aging import image_filters
from refresher.vision.alignment import CropGeometry
from refresher_engines import Array
from refresher_trainer.prepare import FRAMINGS

FRAME = CropGeometry(366, *FRAMINGS["head"])  # The eyes are 64 px apart, as in a gallery.
GAP = FRAME.size * FRAME.eye_gap
LINE_WIDTHS = (0.0075, 0.05)  # In eye gaps.
FOREHEAD_HALF_WIDTH, FOREHEAD_FROM, FOREHEAD_TO = 0.55, 0.45, 0.85  # Eye gaps, upwards.
LEAST_AREA = 0.1 * GAP**2


def hair_level(crop: Array, hair: Array) -> float:
    """The mean grey level where `hair`, a mask from 0 to 1, is sure; NaN if hardly anywhere."""
    sure = hair > 0.8
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
    return float(grey[sure].mean()) if sure.sum() > LEAST_AREA else np.nan


def line_energy(crop: Array, bare: Array) -> float:
    """The RMS of band-passed log luminance on the forehead, in percent; NaN if it is hidden."""
    y, x = np.indices(bare.shape)
    up = (FRAME.size * FRAME.eye_line - y) / GAP
    forehead = (np.abs(x - FRAME.size / 2) < FOREHEAD_HALF_WIDTH * GAP) & (up > FOREHEAD_FROM)
    clear = (bare > 0.8).astype(np.float32)
    inside = forehead & (up < FOREHEAD_TO) & (image_filters.blur(clear, 0.04 * GAP) > 0.95)
    if inside.sum() < LEAST_AREA:
        return np.nan
    return 100 * float(
        np.sqrt(np.square(image_filters.lines_on(crop, clear, GAP, *LINE_WIDTHS)[inside]).mean())
    )
