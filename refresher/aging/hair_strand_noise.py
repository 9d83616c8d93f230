"""Decide which hairs turn grey first."""

from functools import cache

import cv2
import numpy as np

from refresher.aging.image_filters import blur, log_light
from refresher.vision.alignment import remap
from refresher_engines import Array

RELATIVE = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
TILE = 512
STRAND_WIDTH = 0.003  # In eye gaps, as are the two below.
STRAND_REACH = 0.1
LOCK_WIDTH = 0.02


def strands(photo: Array, gap: float) -> Array:
    """A rank for each pixel, with a spread of 1, that is alike along a hair and unlike across it.

    Strands that already catch the light rank first. Black hair shows few, so more are drawn along
    the way it runs.
    """
    light, width = log_light(photo), max(0.5, STRAND_WIDTH * gap)
    seen = blur(light, 0.8 * width) - blur(light, max(1.5, 3 * width))
    contrast = cv2.sqrt(blur(seen * seen, 0.08 * gap))
    noise = _noise(*light.shape)
    locks = blur(noise, LOCK_WIDTH * gap) * np.float32(0.3 * LOCK_WIDTH * gap / width)
    drawn = _combed(blur(noise, width) + locks, light, gap)
    # Where the photo shows its own strands clearly, they lead.
    rank = (seen / (0.7 * contrast + 0.04)).clip(-1.5, 1.5) + 0.7 * drawn
    return np.asarray(rank / (cv2.sqrt(blur(rank * rank, 0.15 * gap)) + 1e-3))


@cache
def _tile() -> Array:
    return np.random.default_rng(0).standard_normal((TILE, TILE), np.float32)


def _noise(height: int, width: int) -> Array:
    return np.tile(_tile(), (-(-height // TILE), -(-width // TILE)))[:height, :width]


def _combed(noise: Array, light: Array, gap: float) -> Array:
    """Smear noise along the hair: far where it is straight, and hardly where it curls."""
    smooth = blur(light, max(0.7, 0.003 * gap))
    dx, dy = cv2.Scharr(smooth, -1, 1, 0), cv2.Scharr(smooth, -1, 0, 1)
    # Every gradient gets about one vote, or the hair's outline would outvote its strands.
    power = dx * dx + dy * dy
    vote = 1 / (power + np.float32(0.02))
    wide = max(8, 0.06 * gap)  # Wider than JPEG's blocks, whose edges are all that black hair has.
    cos, sin = (blur(each * vote, wide) for each in (dx * dx - dy * dy, 2 * dx * dy))
    agreement, angle = cv2.cartToPolar(cos, sin)
    straightness = (2.2 * agreement / (blur(power * vote, wide) + 0.02)).clip(0.15, 1)
    along = cv2.merge(cv2.polarToCart(straightness, angle / 2 + np.float32(np.pi / 2)))

    # Each pass trebles the length of the smear.
    reach = 2 / 3 * STRAND_REACH * gap
    while reach > 0.8:
        ahead, behind = (remap(noise, along * step, RELATIVE) for step in (reach, -reach))
        noise, reach = behind + noise + ahead, reach / 3
    return np.asarray(noise / (cv2.sqrt(blur(noise * noise, 0.06 * gap)) + 1e-6))
