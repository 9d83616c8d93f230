"""Turn a share of the hairs in a picture white."""

from dataclasses import dataclass

import cv2
import numpy as np

from refresher.aging.hair_strand_noise import strands
from refresher.aging.image_filters import LUMA, blur, tinted
from refresher_engines import Array


@dataclass(frozen=True)
class HairMatte:
    """Planes of the picture's size."""

    cover: Array
    """How much of each pixel is hair."""
    light: Array
    """That hair's grey level."""
    share: Array
    """The share of its hairs that turn white."""


def whiten(image: Array, gap: float, hair: HairMatte, silver: Array) -> None:
    """Change `image`, in which the eyes are `gap` pixels apart."""
    cover, light, share = hair.cover, hair.light, hair.share.clip(1e-4, 0.97)
    # A small photo cannot show single hairs, only their blend.
    sharpness = float(np.interp(gap, (30, 85, 125, 256), (0.35, 0.5, 0.75, 0.95)))
    odds = cv2.log(share / (1 - share)) * (1 + 0.35 * sharpness**2) ** 0.5
    rank = strands(image, gap)
    white = cover / (1 + cv2.exp(-odds - sharpness * rank))

    # White hair keeps the old hair's sheen and shadows, but scatters light into them.
    usual = float((light * cover).sum() / (cover.sum() + 1e-3))
    shade = cv2.min(cv2.pow((blur(light, 0.006 * gap) + 16) / (usual + 16), 0.85), 1.3)
    level = float(silver @ LUMA)
    gained = (
        white
        * cover
        * np.maximum((0.88 + 0.08 * sharpness * rank) * level * shade - light, 0.08 * light)
    )

    # The hairs between the white ones lose their warmth too.
    faded = white + (cover - white) * cv2.min(share, 0.75)
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) * faded + gained
    kept = cv2.multiply(image, cv2.merge([1 - faded] * 3), dtype=cv2.CV_32F)
    image[:] = cv2.add(kept, tinted(grey, silver / level), dtype=cv2.CV_8U)
