"""Where a face's skin is bare, and the lines on it. Training, use and scoring share these."""

from collections.abc import Sequence

import cv2
import numpy as np

from refresher.vision.dense_landmarks import BROWS, EYES, JAW, LIPS
from refresher_engines import Array

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
SUBPIXEL_BITS = 3
DARKEST = 16  # Grey levels. Added before a logarithm, so that noise in shadows is not a line.
HIGHLIGHTS = 0.85
# Red light travels furthest in skin, so a crease is redder than the skin around it.
WARMTH = np.array([0.88, 1.04, 1.1], np.float32)


def blur(image: Array, sigma: float) -> Array:
    """A Gaussian blur. A wide one is made at a smaller size, so that it costs no more."""
    if sigma < 3:
        width = 2 * round(3.2 * sigma) + 1
        return cv2.GaussianBlur(image, (width, width), max(sigma, 0.01))
    size = image.shape[1::-1]
    small = cv2.resize(image, [(side + 1) // 2 for side in size])
    return cv2.resize(blur(small, np.sqrt(sigma**2 - 1) / 2), size)


def blur_within(image: Array, weight: Array, sigma: float) -> Array:
    """A blur that takes nothing from where `weight` is zero."""
    return blur(image * weight, sigma) / (blur(weight, sigma) + 1e-4)


def ramp(values: Array, low: float, high: float) -> Array:
    """Zero at `low`, rising smoothly to one at `high`."""
    share = np.clip((values - low) / (high - low), 0, 1)
    return np.asarray(share * share * (3 - 2 * share))


def log_light(image: Array) -> Array:
    return np.asarray(cv2.log(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) + np.float32(DARKEST)))


def lines_on(image: Array, skin: Array, gap: float, fine: float, broad: float) -> Array:
    """Log luminance on skin alone, band-passed between two widths given in eye gaps."""
    light = log_light(image)
    return np.asarray((blur(light, fine * gap) - blur_within(light, skin, broad * gap)) * skin)


def relighting(photo: Array, lines: Array, complexion: Sequence[float]) -> Array:
    """What to scale each channel of the photo's light by, to add `lines` of log luminance."""
    # Once red can rise no further, lightening the other two would turn skin blue.
    headroom = (255 - photo[..., 0]) * np.float32(1 / 255)
    lines = np.minimum(lines, np.minimum(HIGHLIGHTS * lines, headroom))
    red, _, blue, *_ = complexion  # A photo with no colour gets none.
    warmth = 1 + (WARMTH - 1) * float(np.clip((red - blue) / 30, 0, 1))
    return cv2.exp(tinted(lines, warmth))


def tinted(plane: Array, colour: Array) -> Array:
    return np.asarray(cv2.merge([plane * share for share in colour.tolist()]))


def draw(plane: Array, points: Array, value: float, margin: float, *, filled: bool = True) -> Array:
    """Set the pixels within `margin` of a polygon, or of an open curve."""
    path = [np.round(points * 2**SUBPIXEL_BITS).astype(np.int32)]
    if filled:
        cv2.fillPoly(plane, path, (value,), shift=SUBPIXEL_BITS)
    width = max(1, round(2 * margin))
    return cv2.polylines(plane, path, filled, (value,), width, shift=SUBPIXEL_BITS)


def gap_of(contour: Array) -> float:
    """The distance between the eyes, or what it would be if the face were not turned aside."""
    left, right = (contour[eye].mean(0) for eye in EYES)
    height = np.linalg.norm(contour[LIPS].mean(0) - (left + right) / 2)
    return float(max(np.linalg.norm(right - left), 0.85 * height))


def bare(contour: Array, shape: tuple[int, ...], berth: float = 0) -> Array:
    """One on the face and forehead, and zero beyond them and on eyes, brows, nostrils and lips.

    `berth` keeps that many more eye gaps away from the features.
    """
    gap, up = gap_of(contour), contour[27] - contour[8]
    dome = contour[[17, 19, 24, 26]] + np.outer((0.4, 0.55, 0.55, 0.4), up)
    outline = cv2.convexHull(np.vstack([contour[JAW], dome]).astype(np.float32))[:, 0]
    face = draw(np.zeros(shape[:2], np.float32), outline, 1, 0)
    face = ramp(blur(face, 0.07 * gap), 0.55, 0.95)

    features = np.ones(shape[:2], np.float32)
    for eye, brow in zip(EYES, BROWS, strict=True):
        draw(features, contour[eye] + 0.012 * up, 0, (0.04 + berth / 2) * gap)
        draw(features, contour[brow] - 0.016 * up, 0, (0.06 + berth) * gap, filled=False)
    draw(features, contour[LIPS], 0, (0.02 + berth) * gap)
    wings = contour[[31, 35]] + 0.4 * (contour[[31, 35]] - contour[33]) + 0.05 * up
    nose = np.vstack([wings[0], contour[31:36], wings[1], contour[29]])
    draw(features, nose, 0, (0.04 + berth) * gap)
    return np.asarray(face * ramp(blur(features, 0.018 * gap), 0.35, 0.95))
