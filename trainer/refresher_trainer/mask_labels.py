"""Turn a portrait's skin and hair masks, and its traits, into labels for all four masks."""

from collections.abc import Collection

import cv2
import numpy as np

from refresher.vision.dense_landmarks import LIPS
from refresher.vision.face_parsing import BEARD, HAIR, SKIN, SPECTACLES
from refresher_engines import Array
from refresher_trainer.appearance_augmentation import Labels

DOWN = np.array([0, 1])


def label(crop: Array, given: Array, contour: Array, traits: Collection[str]) -> Labels:
    """`given` has skin, hair, and where the photo is, from 0 to 255."""
    skin, hair, seen = np.moveaxis(given.astype(np.float32) / 255, 2, 0)
    masks = np.zeros((*skin.shape, 4), np.float32)
    labels = Labels(masks, np.repeat(seen[..., None], 4, 2), contour)
    masks[..., SKIN] = skin
    # Hair segmenters take hats and scarves for hair. Leaving a fringe dark is the lesser fault.
    masks[..., HAIR] = 0 if "covered" in traits else hair

    jaw = _beard_zone(labels)
    if "beard" in traits:
        masks[..., BEARD] = jaw * _unlike_skin(crop, labels)
        masks[..., HAIR] *= 1 - masks[..., BEARD]
        labels.known[..., SKIN] *= 1 - masks[..., BEARD]
    if "stubble" in traits:  # Left wholly unknown, a shaved jaw on dark skin is taken for a beard.
        labels.known[..., BEARD] *= 1 - 0.4 * jaw
    if "spectacles" in traits:  # Nothing says where real frames lie, so only drawn ones teach.
        (x, y), gap = labels.eyes.mean(0), labels.gap
        rows, columns = np.indices(skin.shape)
        band = (np.abs(rows - y - 0.1 * gap) < 0.55 * gap) & (np.abs(columns - x) < 1.3 * gap)
        labels.known[band, SPECTACLES] = 0
        labels.known[band & (skin > 0.5), SKIN] = 0
    return labels


def _beard_zone(labels: Labels) -> Array:
    """Below the cheeks and the nose, down to just under the jaw, without the lips."""
    contour, gap = labels.contour, labels.gap
    jaw = contour[2:15] + np.sin(np.linspace(0, np.pi, 13))[:, None] * 0.12 * gap * DOWN
    cheeks = (contour[[14, 2]] + contour[[54, 48]]) / 2
    outline = np.vstack([jaw, cheeks[0], contour[35:30:-1] + 0.04 * gap * DOWN, cheeks[1]])
    zone = np.zeros(labels.masks.shape[:2], np.float32)
    cv2.fillPoly(zone, [outline.round().astype(np.int32)], (1,))
    cv2.fillPoly(zone, [contour[LIPS].round().astype(np.int32)], (0,))
    return np.asarray(cv2.GaussianBlur(zone, (0, 0), 0.02 * gap))


def _unlike_skin(crop: Array, labels: Labels) -> Array:
    """Whiskers, whether black or white, are less red than the same face's cheeks."""
    smooth = cv2.GaussianBlur(crop.astype(np.float32), (0, 0), 0.025 * labels.gap)
    redness = smooth[..., 0] - smooth[..., 1:].mean(2)
    cheeks = np.vstack([labels.eyes + step * labels.gap * DOWN for step in (0.4, 0.5, 0.6)])
    x, y = cheeks.round().astype(int).clip(0, len(crop) - 1).T
    return np.asarray(
        ((0.75 - redness / np.maximum(np.median(redness[y, x]), 5)) / 0.25).clip(0, 1)
    )
