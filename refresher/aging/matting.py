"""From a small hair mask to the hair's own pixels."""

import cv2
import numpy as np

from refresher.aging.image_filters import LUMA, blur, ramp
from refresher.vision.face_parsing import ParsedFace
from refresher_engines import Array

TELLING_CONTRAST = 25  # Grey levels. Hair that differs less from what is behind it is hard to cut.


def attached(hair: Array, across: Array, down: Array) -> Array:
    """Only sure hair that reaches this head, and its fringes: no neighbour's, and no dark cloth."""
    _, pieces = cv2.connectedComponents((hair > 0.6).astype(np.uint8))
    ours = np.unique(pieces[(hair > 0.93) & (np.hypot(across / 1.4, (down + 0.3) / 1.5) < 1)])
    kept = cv2.dilate(np.isin(pieces, ours).astype(np.float32), np.ones((5, 5), np.uint8))
    return np.asarray(hair * blur(kept, 1))


def matte(head: ParsedFace, small: Array, hair: Array) -> tuple[Array, Array]:
    """How much of each pixel is hair, and that hair's grey level.

    Near the mask's edge a pixel's colour says more than the mask: it lies somewhere between the
    colour of the sure hair nearby, and that of what is surely not.
    """
    ours, theirs = (
        blur(small * weight[..., None], 1.6) / (blur(weight, 1.6)[..., None] + 1e-5)
        for weight in (ramp(hair, 0.75, 0.95) + 1e-3 * hair, ramp(hair, 0.2, 0.04) + 1e-4)
    )
    spread = np.square(ours - theirs).sum(2) + TELLING_CONTRAST**2
    direction = (ours - theirs) / spread[..., None]
    by_mask = TELLING_CONTRAST**2 / spread * ramp(hair, 0.6, 0.95)
    photo = head.face.image
    products = cv2.multiply(photo, head.lift(direction), dtype=cv2.CV_32F)
    along = cv2.transform(products, np.ones((1, 3)))
    by_colour = (along + head.lift(by_mask - (direction * theirs).sum(2))).clip(0, 1)
    surely, possibly = head.lift(ramp(blur(hair, 1), 0.9, 0.99)), head.lift(ramp(hair, 0.1, 0.5))
    cover = np.maximum(surely, by_colour * possibly)
    # Away from the middle, a light pixel is more likely skin showing through than sheen.
    own, nearby = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), head.lift(ours @ LUMA)
    middle = head.lift(ramp(blur(hair, 2), 0.8, 0.98))
    return cover, middle * own + (1 - middle) * np.minimum(own, 1.2 * nearby)


def texture(head: ParsedFace) -> tuple[Array, Array]:
    """The grey level without single hairs, and how strongly they show in it."""
    light = cv2.cvtColor(head.face.image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    smooth = blur(light, max(0.7, 0.008 * head.gap))
    return smooth, blur(cv2.absdiff(light, smooth), 0.03 * head.gap) / (smooth + 20)
