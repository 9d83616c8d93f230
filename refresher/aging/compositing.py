"""Carry a change made on an aligned crop back to the photo, at the photo's own size."""

from functools import cache

import cv2
import numpy as np

from refresher.aging import image_filters
from refresher.vision.alignment import (
    CropGeometry,
    chain,
    covered,
    invert,
    lay,
    remap,
    scale_of,
    scaling,
)
from refresher.vision.face_crops import Face
from refresher_engines import Array

SMOOTHED_FROM = 1.5  # Times the crop's size.
UNSEEN_COLOUR = 0.25  # Grey levels.
UNSEEN_SHIFT = 0.002  # In the crop's pixels.


def add_colour(face: Face, frame: CropGeometry, colour: Array) -> None:
    """Add three planes of grey levels, which fade to zero at the crop's edge, to its image."""
    patch, to_patch = _under(face, frame, np.abs(colour).max(0) > UNSEEN_COLOUR)
    if patch.size:
        cv2.add(patch, _lift(colour, to_patch, patch), patch, dtype=cv2.CV_8U)


def bend(face: Face, frame: CropGeometry, warp: Array) -> None:
    """Take each pixel of its image from these x and y offsets, given in the crop's pixels."""
    patch, to_patch = _under(face, frame, np.abs(warp).max(0) > UNSEEN_SHIFT)
    if patch.size:
        offsets = _lift(np.tensordot(to_patch[:, :2].astype("f"), warp, 1), to_patch, patch)
        how = cv2.INTER_CUBIC if scale_of(to_patch) > SMOOTHED_FROM else cv2.INTER_LINEAR
        patch[:] = remap(patch, offsets, how | cv2.WARP_RELATIVE_MAP)


def _under(face: Face, frame: CropGeometry, where: Array) -> tuple[Array, Array]:
    """The part of the image that lies under `where` on the crop, and the matrix to that part."""
    to_image = invert(frame.matrix(face.points))
    box = cv2.boundingRect(where.view(np.uint8))
    (left, top), (right, bottom) = covered(to_image, box, face.image, 2 * scale_of(to_image) + 1)
    to_image[:, 2] -= (left, top)
    return face.image[top:bottom, left:right], to_image


def _lift(planes: Array, to_patch: Array, patch: Array) -> Array:
    if scale_of(to_patch) > SMOOTHED_FROM:
        planes = np.array([cv2.resize(each, None, None, 2, 2, cv2.INTER_CUBIC) for each in planes])
        to_patch = chain(scaling(0.5), to_patch)
    return cv2.merge([lay(plane, to_patch, patch.shape[1::-1]) for plane in planes])


def light_gained(before: Array, after: Array) -> Array:
    """In log luminance, between two batches of pictures given as planes."""
    light = np.einsum("c,...chw->...hw", image_filters.LUMA, np.stack([before, after]).clip(0))
    return np.asarray(np.diff(np.log(light + image_filters.DARKEST), axis=0)[0])


def repaint(face: Face, frame: CropGeometry, light: Array, where: Array, broadest: float) -> Face:
    """Add the light that a crop gained: only `where`, and less its blur by `broadest` eye gaps."""
    crop, where = frame.cut(face.image, face.points), where * _feather(frame)
    light = light - image_filters.blur_within(light, where, broadest * frame.size * frame.eye_gap)
    gain = image_filters.relighting(
        crop, light * where, cv2.mean(crop, (where > 0.5).astype(np.uint8))
    )
    colour = (crop + np.float32(image_filters.DARKEST)) * (gain - 1)
    painted = Face(face.image.copy(), face.points)
    add_colour(painted, frame, colour.transpose(2, 0, 1))
    return painted


def as_crops(pictures: Array, frame: CropGeometry) -> list[Face]:
    """A network's pictures, given as planes, each as a face of its own."""
    images = pictures.round().clip(0, 255).transpose(0, 2, 3, 1).astype(np.uint8, order="C")
    return [Face(image, frame.points) for image in images]


@cache
def _feather(frame: CropGeometry) -> Array:
    """One in the middle of the crop, falling smoothly to zero at its edge."""
    along = np.arange(frame.size, dtype=np.float32)
    fade = image_filters.ramp(np.minimum(along, along[::-1]) / frame.size, 0, 0.1)
    return np.outer(fade, fade)
