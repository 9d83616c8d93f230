"""Redress a portrait, so that a thousand of them teach a network more than their own looks.

Each function changes a float RGB image in 0-255, and its `Labels`, in place.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from refresher.aging import image_filters
from refresher.vision.dense_landmarks import EYES, JAW
from refresher.vision.face_parsing import BEARD, HAIR, SKIN, SPECTACLES
from refresher_engines import Array


@dataclass
class Labels:
    masks: Array
    """Height by width by skin, hair, beard and spectacles, from 0 to 1."""
    known: Array
    """Of the same shape: how far each value may be trusted."""
    contour: Array

    @property
    def eyes(self) -> Array:
        return np.array([self.contour[eye].mean(0) for eye in EYES])

    @property
    def gap(self) -> float:
        return float(np.linalg.norm(self.eyes[1] - self.eyes[0]))

    def hide(self, cover: Array) -> None:
        self.masks *= 1 - cover[..., None]
        self.known[:] = np.maximum(self.known, cover[..., None])


def recolour(image: Array, labels: Labels, random: Generator) -> None:
    """Darken hair and skin, which official portraits have too light, and vary the rest."""
    bare = labels.masks[..., SKIN]
    beard = cv2.GaussianBlur(labels.masks[..., BEARD], (0, 0), 0.05 * labels.gap)
    hair = np.maximum(labels.masks[..., HAIR] - bare, 0.8 * beard)
    rest = (1 - bare - hair).clip(0, 1)
    if random.random() < 0.5:
        tint = (1, random.uniform(0.7, 1), random.uniform(0.5, 1))
        _paint(image, image * np.array(tint, np.float32) * random.uniform(0.2, 0.9), hair)
    if random.random() < 0.3:
        _paint(
            image,
            image * np.array((1, 0.9, 0.85), np.float32) * random.uniform(0.45, 0.9),
            bare - hair,
        )
    if random.random() < 0.35:
        mixed = image[..., random.permutation(3)] * np.float32(random.uniform(0.25, 1.2))
        _paint(image, mixed, rest)


def replace_backdrop(image: Array, labels: Labels, scenery: Array) -> None:
    head = (labels.masks[..., SKIN] + labels.masks[..., HAIR] + labels.masks[..., BEARD]).clip(0, 1)
    _paint(image, scenery, 1 - image_filters.ramp(head, 0.2, 0.8))


def hair_coloured(image: Array, labels: Labels, random: Generator) -> Array:
    """A backdrop out of focus, which only its want of strands tells from the hair."""
    hair = labels.masks[..., HAIR, None]
    colour = (image * hair).sum((0, 1)) / (hair.sum() + 1) * random.lognormal(0, 0.1, 3)
    blotches = random.lognormal(random.normal(0, 0.3), 0.3, random.integers(3, 12, 2))
    mottling = cv2.resize(blotches, image.shape[:2], interpolation=cv2.INTER_CUBIC)
    return np.asarray(colour * mottling[..., None], np.float32)


def blacken_covering(image: Array, labels: Labels, random: Generator) -> None:
    """Real cloth, as dark as hair."""
    outline = np.vstack([labels.contour[JAW], labels.eyes - np.array([0, labels.gap])])
    near = np.zeros(image.shape[:2], np.float32)
    image_filters.draw(near, cv2.convexHull(outline.astype(np.float32))[:, 0], 1, 0.55 * labels.gap)
    cloth = image_filters.blur(near, 0.05 * labels.gap) * (1 - labels.masks[..., SKIN])
    _paint(image, image.mean(2, keepdims=True) * np.float32(random.uniform(0.1, 0.4)), cloth)


def cover_head(image: Array, labels: Labels, cloth: Array, random: Generator) -> None:
    """Put on a cap, or a scarf that leaves only the face."""
    cover = cv2.GaussianBlur(_covering(labels, random).astype(np.float32), (0, 0), 0.7)
    creases = random.normal(1, 0.2, random.integers(3, 14, 2))
    folds = cv2.resize(creases, cover.shape, interpolation=cv2.INTER_CUBIC)
    plain = random.uniform(0, 255, 3) ** 2 / 255 if random.random() < 0.5 else random.uniform(8, 45)
    rounded = 0.5 + 0.6 * cv2.GaussianBlur(cover, (0, 0), 0.2 * labels.gap)
    fabric = cloth if random.random() < 0.3 else np.ones(3) * plain
    _paint(image, (fabric * (folds * rounded)[..., None]).astype(np.float32), cover)
    labels.hide(cover)


def _covering(labels: Labels, random: Generator) -> Array:
    centre, gap, size = labels.eyes.mean(0), labels.gap, len(labels.masks)
    y, x = np.indices((size, size), np.float32)
    x, y = (x - centre[0]) / gap, (y - centre[1]) / gap
    head = labels.masks[..., SKIN] + labels.masks[..., HAIR] > 0.5
    brim = -random.uniform(0.5, 0.95) + random.uniform(-0.1, 0.2) * x**2 + random.normal(0, 0.1) * x

    def hull(points: Array, margin: float) -> Array:
        outline = cv2.convexHull(points.astype(np.float32))[:, 0]
        return image_filters.draw(np.zeros((size, size), np.float32), outline, 1, margin)

    if random.random() < 0.4:
        cap = hull(np.argwhere(head | (x**2 + y**2 < 1))[:, ::-1], 0.12 * gap)
        return np.asarray(cap * (y < brim))
    shoulders = (np.abs(x) < 1.2 + random.uniform(0.1, 0.5) * y) & (y > 0)
    scarf, jaw = hull(np.argwhere(head | shoulders)[:, ::-1], 0.12 * gap), labels.contour[JAW]
    face = hull(np.vstack([jaw, jaw[[0, -1]] - (0, 2 * gap)]), 0) * (y > brim + 0.4 * x**2)
    return np.asarray(scarf * (1 - face))


def add_spectacles(image: Array, labels: Labels, random: Generator) -> None:
    lenses, bars = _spectacle_paths(labels, random)
    size, fine = len(image), 3  # Drawn larger, for frames thinner than a pixel.
    drawn = np.zeros((size * fine, size * fine), np.float32)
    margin, dark = max(1, random.uniform(0.01, 0.05) * labels.gap * fine), random.random() < 0.15
    for paths, filled in ((lenses, dark), (bars, False)):
        for path in paths:
            points = (np.c_[path.real, path.imag] + 0.5) * fine
            image_filters.draw(drawn, points, 1, margin, filled=filled)
    frames = cv2.resize(drawn, (size, size), interpolation=cv2.INTER_AREA)

    darkest, lightest = (0, 50) if dark or random.random() < 0.6 else (20, 220)
    colour = random.uniform(darkest, lightest, 3)
    colour = colour.mean() + random.uniform(0, 1) * (colour - colour.mean())
    gleam = cv2.resize(random.lognormal(0, 0.4, (24, 24)), (size, size))[..., None]
    _paint(image, (colour * gleam).astype(np.float32), frames * random.uniform(0.7, 1))
    frames = (2 * cv2.GaussianBlur(frames, (0, 0), 0.6)).clip(0, 1)
    labels.hide(frames)
    labels.masks[..., SPECTACLES] = frames


def _spectacle_paths(labels: Labels, random: Generator) -> tuple[Array, Array]:
    """The two rims, and the arms and bridge, as complex numbers x + iy."""
    left, right = labels.eyes @ (1, 1j)
    across, turn = right - left, np.exp(1j * np.linspace(0, 2 * np.pi, 40))
    power = random.uniform(0.4, 1)  # From a rounded box to an ellipse.
    x, y = (np.sign(part) * np.abs(part) ** power for part in (turn.real, turn.imag))
    width, height = random.uniform(0.34, 0.45), random.uniform(0.18, 0.38)
    drop, hinge = 1j * random.uniform(-0.02, 0.14), -1j * random.uniform(0.1, 0.6) * height
    centres = np.array([[left - 0.04 * across], [right + 0.04 * across]]) + drop * across
    ears = labels.contour[[0, 16]] @ (1, 1j) + across * np.array([-0.1 - 0.1j, 0.1 - 0.1j])
    hinges = centres + across * (hinge + np.array([-width, width]))
    bars = np.r_[ears[0], hinges.ravel(), ears[1]].reshape(3, 2)
    return centres + across * (width * x + 1j * height * y), bars


def _paint(image: Array, colour: Array, where: Array) -> None:
    image += (colour - image) * where.clip(0, 1)[..., None]
