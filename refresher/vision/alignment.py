"""Cut faces out of images in the framing that a model expects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from refresher_engines import Array

# Eyes, nose and mouth corners in insightface's 112 px crop. A test holds them equal to its own;
# importing it for them would add half a second to every command.
ARCFACE_POINTS = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655),
     (70.7299, 92.2041)]
)  # fmt: skip
ARCFACE_EYE_GAP = 73.5318 - 38.2946
MIRRORED = [1, 0, 2, 4, 3]
TURNED_UP_TO = 3


def similarity(source: Array, target: Array) -> Array:
    """The least-squares rotation, scale and shift from one set of points to another, as 2x3."""
    a, b = source @ (1, 1j), target @ (1, 1j)
    a_mean, b_mean = a.sum() / len(a), b.sum() / len(b)
    turn = np.vdot(a - a_mean, b - b_mean) / (np.vdot(a - a_mean, a - a_mean) + 1e-12)
    shift = b_mean - turn * a_mean
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def move(points: Array, matrix: Array) -> Array:
    return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])


def invert(matrix: Array) -> Array:
    return cv2.invertAffineTransform(matrix)


def chain(first: Array, second: Array) -> Array:
    """The matrix that moves points by `first`, and then by `second`."""
    return np.asarray(second @ np.vstack([first, (0, 0, 1)]))


def scaling(factor: float) -> Array:
    """From an image to a copy of it resized by `factor`."""
    return np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2]])


def scale_of(matrix: Array) -> float:
    return float(np.hypot(matrix[0, 0], matrix[0, 1]))


def eye_gap(points: Array) -> float:
    """The face's size in pixels: how far apart its eyes would be if it faced the camera."""
    return ARCFACE_EYE_GAP * scale_of(similarity(ARCFACE_POINTS, points))


def footprint(to_image: Array, size: int, image: Array, margin: float = 1) -> Array:
    """The top-left and bottom-right of the part of `image` that a square crop covers."""
    return covered(to_image, (0, 0, size, size), image, margin)


def covered(to_image: Array, part: Sequence[int], image: Array, margin: float) -> Array:
    """The same for a part of the crop, given as left, top, width and height."""
    corners = move(np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * part[2:] + part[:2], to_image)
    box = np.array([corners.min(0) - margin, corners.max(0) + margin])
    return np.asarray(box.clip(0, image.shape[1::-1]), int)


def warp(image: Array, matrix: Array, size: int, border: int = cv2.BORDER_REPLICATE) -> Array:
    """Resample `image` into a square, halving it first for as long as sampling would alias."""
    if (scale := scale_of(matrix)) < 0.5:
        (left, top), (right, bottom) = footprint(invert(matrix), size, image, 4 / max(scale, 1e-3))
        if left < right and top < bottom:
            image, matrix = (
                image[top:bottom, left:right],
                np.c_[matrix[:, :2], matrix @ (left, top, 1)],
            )
    while scale_of(matrix) < 0.1 and min(image.shape[:2]) > 1:  # Cruder, but smoothed below.
        image, matrix = cv2.resize(image, None, fx=0.5, fy=0.5), chain(scaling(2), matrix)
    while scale_of(matrix) < 0.5 and min(image.shape[:2]) > 1:
        image, matrix = cv2.pyrDown(image), matrix * (2, 2, 1)
    return cv2.warpAffine(image, matrix, (size, size), borderMode=border)


def lay(plane: Array, to_image: Array, size: Sequence[int]) -> Array:
    """Lay a small, smooth plane over an image of this width and height.

    Turning it costs ten times what enlarging does, so it is turned while still small.
    """
    factor = max(1, int(scale_of(to_image) / TURNED_UP_TO))
    smaller = [-(-side // factor) for side in size]
    laid = cv2.warpAffine(plane, chain(to_image, scaling(1 / factor)), smaller)
    if factor == 1:
        return laid
    return cv2.resize(laid, None, fx=factor, fy=factor)[: size[1], : size[0]]


def remap(image: Array, places: Array, flags: int = cv2.INTER_LINEAR) -> Array:
    """The image's values at `places`, a float32 picture of x and y."""
    return cv2.remap(image, places, None, flags, None, cv2.BORDER_REPLICATE)


def resize(image: Array, width: int, height: int) -> Array:
    # Halving and then interpolating is as clean as area resampling, at a third of the cost.
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, (width, height))


def rescale(points: Array, before: Array, after: Array) -> Array:
    """Carry points from one image to a resized copy of it."""
    return np.asarray((points + 0.5) * np.divide(after.shape[1::-1], before.shape[1::-1]) - 0.5)


def planes(images: Sequence[Array] | Array) -> Array:
    """Images as the float32 NCHW batch, still 0-255 RGB, that engines take."""
    return np.stack(list(images)).transpose(0, 3, 1, 2).astype(np.float32, order="C")


@dataclass(frozen=True)
class CropGeometry:
    """A square crop with the face upright. Eye gap and eye line are fractions of its side."""

    size: int
    eye_gap: float
    eye_line: float

    @cached_property
    def points(self) -> Array:
        centred = (ARCFACE_POINTS - (56, 51.6)) / ARCFACE_EYE_GAP
        return np.asarray((centred * self.eye_gap + (0.5, self.eye_line)) * self.size)

    def matrix(self, points: Array) -> Array:
        """From an image in which the five landmarks lie at `points`, to this frame."""
        return similarity(points, self.points)

    def cut(self, image: Array, points: Array, border: int = cv2.BORDER_REPLICATE) -> Array:
        return warp(image, self.matrix(points), self.size, border)


ARCFACE = CropGeometry(112, ARCFACE_EYE_GAP / 112, 51.6 / 112)
