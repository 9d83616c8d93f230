"""Spoil a photo of an upright face as doors do, anywhere from slightly to past recognition."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from refresher.aging import image_filters
from refresher.vision.face_crops import Face
from refresher_engines import Array


class AugmentationCanvas:
    """A float copy of a face. Places on it are complex: the eyes are at -0.5 and 0.5."""

    def __init__(self, face: Face, random: Generator) -> None:
        self.image: Array = face.image.astype(np.float32)
        self.random = random
        left, right, *others = face.points @ (1, 1j)
        self._origin, self._across = (left + right) / 2, right - left
        self.gap = abs(self._across)
        self.nose, *self.mouth = ((point - self._origin) / self._across for point in others)

    def colour(self, lightest: float = 255) -> Array:
        colour = self.random.uniform(0, lightest, 3)
        return np.asarray(colour.mean() + self.random.random() * (colour - colour.mean()))

    def either(self, *options: Any) -> Any:
        return options[self.random.integers(len(options))]

    def mottling(self, strength: float, coarsest: int = 2, finest: int = 9) -> Array:
        """A smooth random factor, around one."""
        noise = self.random.normal(0, strength, self.random.integers(coarsest, finest, 2))
        smooth = cv2.resize(noise, self.image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        return np.exp(smooth, dtype=np.float32)[..., None]

    def paint(self, outline: Any, colour: Array, opacity: float = 1, line: float = 0) -> None:
        """Fill a polygon, or with `line`, draw a curve that many eye gaps wide."""
        places = self._origin + self._across * np.asarray(outline)
        cover = np.zeros(self.image.shape[:2], np.float32)
        margin = line * self.gap / 2
        image_filters.draw(cover, np.c_[places.real, places.imag], opacity, margin, filled=not line)
        self.image += (colour - self.image) * image_filters.blur(cover, 0.6)[..., None]

    def pixels(self) -> Array:
        return self.image.round().clip(0, 255).astype(np.uint8)


def oval(centre: complex, width: float, height: float, roundness: float = 1) -> Array:
    """From its centre and half sizes. At a low `roundness` it is nearly a box."""
    turn = np.exp(1j * np.linspace(0, 2 * np.pi, 28))
    x, y = (np.sign(part) * np.abs(part) ** roundness for part in (turn.real, turn.imag))
    return np.asarray(centre + width * x + 1j * height * y)


def darken(pad: AugmentationCanvas) -> None:
    random = pad.random
    gain, gamma = np.exp(random.uniform(-3.2, -0.6)), random.choice([1, random.uniform(1, 2.5)])
    pad.image = 255 * gain ** (1 / gamma) * (pad.image / 255) ** gamma
    _add_grain(pad, random.uniform(0, 9))


def overexpose(pad: AugmentationCanvas) -> None:
    random = pad.random
    gain = np.exp(random.uniform(0.1, 1.5)) * pad.mottling(random.uniform(0, 0.3), 2, 4)
    pad.image = (pad.image * gain + random.choice([0, random.uniform(0, 130)])).clip(0, 255)


def defocus(pad: AugmentationCanvas) -> None:
    pad.image = image_filters.blur(pad.image, pad.random.uniform(0.015, 0.13) * pad.gap)


def shake(pad: AugmentationCanvas) -> None:
    random, kernel = pad.random, np.zeros((2 * int(pad.gap / 2) + 1,) * 2, np.float32)
    angle = random.choice([0, random.uniform(0, np.pi)])
    reach = random.uniform(0.03, 0.35) * pad.gap * np.array([np.cos(angle), np.sin(angle)])
    image_filters.draw(kernel, len(kernel) // 2 + np.array([-reach, reach]), 1, 0, filled=False)
    pad.image = cv2.filter2D(pad.image, -1, kernel / kernel.sum())


def shrink(pad: AugmentationCanvas) -> None:
    random, size = pad.random, pad.image.shape[1::-1]
    share = random.uniform(5, 20) / pad.gap
    pad.image = cv2.resize(pad.image, None, None, share, share, cv2.INTER_AREA)
    photograph(pad)
    enlarging = random.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_NEAREST])
    pad.image = cv2.resize(pad.image, size, interpolation=int(enlarging))


def add_sunglasses(pad: AugmentationCanvas) -> None:
    random = pad.random
    shape = random.uniform(0.3, 0.48), random.uniform(0.18, 0.4), random.uniform(0.3, 1)
    tint, drop = pad.colour(pad.either(30, 80)), random.uniform(-0.03, 0.14) * 1j
    opacity = pad.either(1, random.uniform(0.7, 1))
    for side in (-1, 1):
        pad.paint(oval(0.52 * side + drop, *shape), tint * pad.mottling(0.4), opacity)
        pad.paint([0.9 * side, 1.15 * side - 0.1j], tint, line=0.06)
    pad.paint([-0.2 - 0.05j, 0.2 - 0.05j], tint, line=random.uniform(0.02, 0.15))


def add_mask(pad: AugmentationCanvas) -> None:
    random, middle = pad.random, pad.nose.real
    top = pad.nose.imag + random.uniform(-0.4, 0.15)
    half = np.array([0.2 + 1j * top, 1.1 + 1j * (top + random.uniform(0, 0.3)), 1 + 1.4j, 0.4 + 2j])
    cloth = pad.either(pad.colour(), (170, 205, 230), (240, 240, 240), (25, 25, 25))
    outline = np.r_[half, -half.conj()[::-1]] * random.uniform(0.85, 1.1) + middle / 2
    pad.paint(outline, cloth * pad.mottling(random.uniform(0, 0.15), 2, 14))


def add_cap(pad: AugmentationCanvas) -> None:
    random, x = pad.random, np.linspace(-1.4, 1.4, 9)
    brim = x + 1j * (random.uniform(-0.65, 0.1) + random.uniform(-0.1, 0.15) * x**2)
    pad.paint([*(brim + 0.3j), 1 - 2j, -1 - 2j], np.zeros(3), random.uniform(0, 0.6))
    cloth = pad.colour(pad.either(60, 255)) * pad.mottling(random.uniform(0, 0.2))
    pad.paint([*brim, 1 - 2j, -1 - 2j], cloth)


def obstruct(pad: AugmentationCanvas) -> None:
    """A hand, a phone or a door frame."""
    random = pad.random
    centre = random.uniform(0.3, 1.3) * np.exp(2j * np.pi * random.random()) + 0.5j
    width, height = random.uniform(0.4, 1.2, 2)
    outline = oval(centre, width, height, random.uniform(0.2, 1))
    pad.paint(outline, random.choice([pad.colour(), pad.image.mean((0, 1))]) * pad.mottling(0.15))


def photograph(pad: AugmentationCanvas) -> None:
    """What any camera or old print does: a cast or no colour, less contrast, grain, and JPEG."""
    random = pad.random
    if random.random() < 0.25:
        pad.image[:] = pad.image.mean(2, keepdims=True)
    if random.random() < 0.4:
        cast = random.uniform(0.85, 1.1, 3) * random.uniform(0.75, 1.05)
        pad.image = (pad.image * cast + random.uniform(0, 25)).astype(np.float32)
    _add_grain(pad, pad.either(0, random.exponential(3)))
    _, data = cv2.imencode(
        ".jpg", pad.pixels(), (cv2.IMWRITE_JPEG_QUALITY, int(random.integers(45, 99)))
    )
    pad.image = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR), np.float32)


def _add_grain(pad: AugmentationCanvas, strength: float) -> None:
    shape = (*pad.image.shape[:2], pad.random.choice([1, 3]))
    pad.image = (pad.image + strength * pad.random.standard_normal(shape)).astype(np.float32)


Spoiler = Callable[[AugmentationCanvas], None]
# Each with the flaw that it causes, from `vision.quality.FLAWS`.
SPOILERS: dict[Spoiler, str] = {
    darken: "dark",
    overexpose: "glare",
    defocus: "blurred",
    shake: "blurred",
    shrink: "blurred",
    add_sunglasses: "covered",
    add_mask: "covered",
    add_cap: "covered",
    obstruct: "covered",
}


def spoil(face: Face, spoiler: Spoiler | None, random: Generator) -> Face:
    pad = AugmentationCanvas(face, random)
    if spoiler:
        spoiler(pad)
    photograph(pad)
    return Face(pad.pixels(), face.points)
