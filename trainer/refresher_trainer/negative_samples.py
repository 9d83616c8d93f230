"""Pictures that a detector may take for an upright face, and that are not one."""

import cv2
import numpy as np
from numpy.random import Generator

from refresher.vision.alignment import eye_gap
from refresher.vision.face_crops import Face
from refresher_engines import Array
from refresher_trainer.image_degradation import AugmentationCanvas, oval, photograph

SKIN_TONES = np.array([(250, 215, 185), (225, 175, 135), (175, 120, 85), (105, 70, 50)])


def decoy(face: Face, random: Generator) -> Face:
    """One that is laid out, and partly made, from this face."""
    pad = AugmentationCanvas(face, random)
    kind = random.choice(6, p=(0.3, 0.15, 0.12, 0.15, 0.14, 0.14))
    if kind == 0:
        turn = random.choice([180, 180, 180, 90, 270]) + random.normal(0, 12)
        pad.image = _viewed(face, random, turn, random.uniform(0.75, 1.3), 0.2)
    elif kind == 1:  # An ear, hair, a collar or the backdrop.
        pad.image = _viewed(face, random, random.uniform(0, 360), random.uniform(2.2, 5), 1.2)
    else:
        (_clutter, _spotted_ball, _cartoon, _animal)[kind - 2](pad)
    photograph(pad)
    return Face(pad.pixels(), face.points)


def _viewed(face: Face, random: Generator, turn: float, zoom: float, slip: float) -> Array:
    middle = face.points.mean(0)
    offset = random.normal(0, slip * eye_gap(face.points), 2)
    matrix: Array = cv2.getRotationMatrix2D((middle + offset).tolist(), turn, zoom)
    matrix[:, 2] -= offset
    image = cv2.warpAffine(face.image, matrix, face.image.shape[1::-1], None, 1, cv2.BORDER_REFLECT)
    return image.astype(np.float32)


def _complexion(pad: AugmentationCanvas) -> Array:
    tone = pad.random.choice(SKIN_TONES) * pad.random.uniform(0.9, 1.05, 3)
    return np.asarray(tone if pad.random.random() < 0.6 else pad.colour())


def _clutter(pad: AugmentationCanvas) -> None:
    """Overlapping shaded leaves, which have the statistics of food, flowers and machinery."""
    random = pad.random
    palette = np.array([pad.colour(), pad.colour(), pad.colour(70), _complexion(pad)])
    pad.image[:] = palette[0] * pad.mottling(0.3)
    for size in np.geomspace(1.2, 0.05, random.integers(4, 26)):
        width, height = size * random.uniform(0.2, 1, 2)
        leaf = oval(0, width, height, random.uniform(0.3, 1.6))
        place = complex(*random.normal(0, 0.8, 2)) + 0.4j
        shade = random.choice(palette) * pad.mottling(0.3, 3, 25)
        pad.paint(place + leaf * np.exp(6j * random.random()), shade)


def _spotted_ball(pad: AugmentationCanvas) -> None:
    """With dark spots near where a face has them."""
    random = pad.random
    pad.image[:] = pad.colour() * pad.mottling(random.uniform(0, 0.3))
    ball = _complexion(pad)
    pad.paint(oval(0.4j, *random.uniform(0.9, 1.6, 2)), ball * pad.mottling(random.uniform(0, 0.2)))
    anywhere = random.normal(0, 0.6, (random.integers(0, 7), 2)) @ (1, 1j) + 0.4j
    for place in (-0.5, 0.5, np.mean(pad.mouth), *anywhere):
        spot = oval(place + complex(*random.normal(0, 0.1, 2)), *random.uniform(0.06, 0.35, 2))
        pad.paint(spot, ball * random.uniform(0.1, 0.7), random.uniform(0.6, 1))
    pad.image = cv2.GaussianBlur(pad.image, (0, 0), random.uniform(0.2, 2))


def _cartoon(pad: AugmentationCanvas) -> None:
    """A drawing, a smiley, or the silhouette that stands for "no photo"."""
    random, ink, tone = pad.random, pad.colour(80), _complexion(pad)
    pad.image[:] = pad.colour()
    head = oval(0.3j, random.uniform(1, 1.5), random.uniform(1.3, 1.9), random.uniform(0.7, 1))
    line = random.uniform(0.02, 0.09)
    pad.paint(head, tone * pad.mottling(pad.either(0, 0.08), 2, 4))
    if random.random() < 0.15:
        return
    if random.random() < 0.7:
        pad.paint(head[head.imag < random.uniform(-0.9, -0.2)], pad.colour(140))
    if random.random() < 0.5:
        pad.paint(head, ink, line=line)
    eye, pupil, style = random.uniform(0.12, 0.32, 2), random.uniform(0.06, 0.16), random.random(2)
    arc = np.linspace(-1, 1, 9) + 1j * (1 - np.linspace(-1, 1, 9) ** 2) * random.uniform(-0.1, 0.6)
    for side in (-0.5, 0.5):
        if style[0] < 0.6:
            pad.paint(oval(side, *eye), np.full(3, 250))
            pad.paint(oval(side, *eye)[14:], ink, line=line)
        if style[1] < 0.6:
            pad.paint(side - 0.1j - eye[1] * 1j + 0.25 * arc.conj(), ink, line=line)
        pad.paint(oval(side, pupil, pupil), ink)
    nose = [0.15j, pad.nose - 0.12, pad.nose + 0.1]
    pad.paint(nose, tone * 0.7, pad.either(0.0, 1.0, 1.0), pad.either(0, line))
    lips = np.mean(pad.mouth) + arc * random.uniform(0.2, 0.6)
    red = pad.either(ink, (180, 50, 50))
    pad.paint(lips, red, line=pad.either(0, line, 2 * line))


def _animal(pad: AugmentationCanvas) -> None:
    """Fur, with round eyes and a snout."""
    random, size = pad.random, pad.image.shape[1::-1]
    coat = random.choice([_complexion(pad), pad.colour()]) * random.uniform(0.5, 1)
    pad.image[:] = coat * pad.mottling(random.uniform(0.1, 0.4), 3, 16)
    snout = random.uniform(0.45, 0.95) * 1j
    pad.paint(oval(snout + 0.25j, 0.5, 0.4), np.full(3, 225), random.uniform(0, 0.7))
    streaks = random.lognormal(0, random.uniform(0.05, 0.3), (160, random.integers(6, 40)))
    middle, outwards = (size[0] / 2, size[1] / 2), cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    fur = cv2.warpPolar(streaks, size, middle, size[0], outwards | cv2.WARP_FILL_OUTLIERS)
    pad.image *= np.nan_to_num(fur, nan=1).clip(0.3, 3)[..., None]
    (width, height), dark = random.uniform(0.12, 0.28, 2), pad.colour(40)
    iris = random.choice([(150, 150, 70), (170, 120, 50), (50, 30, 20)])
    for side in (-0.5, 0.5):
        pad.paint(oval(side, width + 0.04, height + 0.04), dark)
        pad.paint(oval(side, width, height), iris * pad.mottling(0.3, 8, 30))
        pad.paint(oval(side, width * random.uniform(0.2, 0.7), 0.8 * height), dark)
        pad.paint([snout, snout + 0.3j, snout + 0.42j + 0.6 * side], dark, 0.6, 0.04)
    nose = pad.either(dark, (190, 120, 105)) * pad.mottling(0.2, 8, 30)
    pad.paint(snout + np.array([-0.2 - 0.1j, 0.2 - 0.1j, 0.15j]) * random.uniform(0.7, 1.6), nose)
    pad.image = cv2.GaussianBlur(pad.image, (0, 0), random.uniform(0.3, 1.2))
