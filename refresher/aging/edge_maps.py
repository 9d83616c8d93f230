"""Edge maps and identity maps, as Wang and others define them. Training and use share these."""

import cv2
import numpy as np

from refresher.vision.recognition import unit
from refresher_engines import Array

WHITE, RED, GREEN, BLACK = (255, 255, 255), (255, 0, 0), (0, 255, 0), (0, 0, 0)
Colour = tuple[int, int, int]

# Jaw, brows, bridge and base of the nose; then eyes and lips, which are closed curves.
OPEN_CURVES = ((0, 17), (17, 22), (22, 27), (27, 31), (31, 36))
CLOSED_CURVES = ((36, 42), (42, 48), (48, 60), (60, 68))
CONTRAST = 50


def edge_map(crop: Array, contour: Array, canny: tuple[float, float], interior: Colour) -> Array:
    """Canny edges joined with the 68 landmarks' curves: white, but `interior` inside the face."""
    inside = face_mask(contour, len(crop))
    grey = cv2.GaussianBlur(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), (3, 3), 0.6).astype(np.float32)
    # Equal contrast, so that fixed thresholds find as much on dark skin and in dim light.
    skin = grey[inside] if inside.any() else grey
    grey = np.clip((grey - skin.mean()) * CONTRAST / (skin.std() + 8) + 128, 0, 255)
    edges = cv2.Canny(grey.astype(np.uint8), *canny) > 0

    drawn = np.zeros_like(crop)
    drawn[edges] = WHITE
    drawn[edges & inside] = interior
    points = contour.round().astype(np.int32)
    for curves, closed in ((OPEN_CURVES, False), (CLOSED_CURVES, True)):
        cv2.polylines(drawn, [points[start:end] for start, end in curves], closed, WHITE)
    return drawn


def face_mask(contour: Array, size: int) -> Array:
    """The landmarks' hull, extended over the forehead, which they leave out."""
    forehead = contour[17:27] + 0.4 * (contour[27] - contour[8])
    hull = cv2.convexHull(np.vstack([contour, forehead]).round().astype(np.int32))
    return np.asarray(cv2.fillConvexPoly(np.zeros((size, size), np.uint8), hull, (1,)) > 0)


def without(vectors: Array, direction: Array) -> Array:
    """Unit vectors with nothing left along `direction`, a unit vector or zeros."""
    return unit(vectors - np.outer(vectors @ direction, direction))


def renderer_input(edges: Array, vectors: Array) -> Array:
    """NCHW edge maps in 0-255, turned white again and joined by their identity maps: 4 channels."""
    size = edges.shape[-1]
    white = np.where(edges.max(1, keepdims=True) > 127.5, 1, -1).repeat(3, axis=1)
    # A unit vector's values are tiny; scaled, they vary as much as the edges do.
    scaled = vectors * np.sqrt(vectors.shape[1])
    tiled = np.stack([np.resize(vector, (1, size, size)) for vector in scaled])
    return np.concatenate([white, tiled], axis=1).astype(np.float32)
