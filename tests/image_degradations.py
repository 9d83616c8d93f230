"""Poor conditions at a door, simulated on a portrait. They share no code with training's."""

import cv2
import numpy as np

from refresher.vision import image_io
from refresher.vision.alignment import eye_gap


def _layout(face):
    """Each pixel's place, in eye gaps across and down from between the eyes."""
    y, x = np.indices(face.image.shape[:2])
    left, right = face.points[:2] @ (1, 1j)
    place = (x + 1j * y - (left + right) / 2) * abs(right - left) / (right - left)
    return place.real / eye_gap(face.points), place.imag / eye_gap(face.points)


def _covered(face, where, colour):
    return np.where(where[..., None], colour, face.image)


def dark(face, random):
    return face.image * random.uniform(0.08, 0.2) + random.normal(0, 3, face.image.shape)


def glare(face, random):
    return face.image * random.uniform(1.8, 2.6) + 40


def sunglasses(face, random):
    x, y = _layout(face)
    lenses = ((abs(x) - 0.5) / 0.42) ** 2 + ((y - 0.04) / 0.3) ** 2 < 1
    return _covered(face, lenses | ((abs(x) < 1.1) & (abs(y + 0.08) < 0.04)), 12)


def cap(face, random):
    x, y = _layout(face)
    return _covered(face, (y < random.uniform(-0.4, -0.15)) & (abs(x) < 1.3), (20, 30, 70))


def mask(face, random):
    x, y = _layout(face)
    return _covered(face, (y > 0.4) & (x**2 + ((y - 0.7) / 1.15) ** 2 < 1), (180, 210, 235))


def motion(face, random):
    length = round(random.uniform(0.15, 0.35) * eye_gap(face.points))
    return cv2.blur(face.image, (length, 1))


def distant(face, random):
    """Enlarged by the camera from a face about 20 to 35 px wide."""
    share = random.uniform(8, 14) / eye_gap(face.points)
    small = cv2.resize(face.image, None, None, share, share, cv2.INTER_AREA)
    return cv2.resize(small, face.image.shape[1::-1], interpolation=cv2.INTER_CUBIC)


def blinds(face, random):
    """Sun through slats."""
    x, y = _layout(face)
    lit = np.sin((y + 0.3 * x) * 2 * np.pi / 0.9 + random.uniform(0, 1))
    return face.image * (0.85 + 0.3 * np.tanh(2 * lit))[..., None]


def fisheye(face, random):
    """A face close to a doorbell's wide lens."""
    nose, reach = face.points[2], 2 * eye_gap(face.points)
    offsets = np.indices(face.image.shape[:2])[::-1].transpose(1, 2, 0) - nose
    radius = np.linalg.norm(offsets, axis=2, keepdims=True) / reach
    places = nose + offsets * np.minimum(0.62 + 0.38 * radius, 1)
    return cv2.remap(face.image, places.astype("f"), None, 1, borderMode=cv2.BORDER_REPLICATE)


def infrared(face, random):
    """A night camera's lamp: waxy skin, a bright middle and shining pupils."""
    x, y = _layout(face)
    lit = 255 * (face.image[..., 0] / 255) ** 0.6 * np.exp(-(x**2 + (y - 0.5) ** 2) / 4)
    lit[(abs(x) - 0.5) ** 2 + y**2 < 0.05**2] = 255
    return (lit + random.normal(0, 4, lit.shape))[..., None].repeat(3, 2)


def condensation(face, random):
    """Patches of mist on the lens, which scatter the light."""
    size = face.image.shape[1::-1]
    mist = cv2.resize(random.uniform(0, 0.9, (5, 5)), size, interpolation=cv2.INTER_CUBIC)
    scattered = 0.6 * cv2.GaussianBlur(face.image, (0, 0), 0.12 * eye_gap(face.points)) + 90
    return face.image + (scattered - face.image) * mist.clip(0, 1)[..., None]


KNOWN = [dark, glare, sunglasses, cap, mask, motion, distant, fisheye, blinds]
HELD_OUT = [infrared, condensation]
"""Nothing was trained or tuned on these."""


def spoiled(condition, face, seed=0):
    return condition(face, np.random.default_rng(seed)).clip(0, 255).astype(np.uint8)


def frames_from(path, random):
    """Five frames of one photo, each with its own blur, light, grain and framing."""
    image, frames = image_io.Photo(path).pixels(), []
    for _ in range(5):
        matrix = cv2.getRotationMatrix2D(
            (125, 125), random.uniform(-10, 10), random.uniform(0.6, 1.1)
        )
        matrix[:, 2] += random.uniform(-15, 15, 2)
        frame = cv2.warpAffine(image, matrix, (250, 250), borderMode=cv2.BORDER_REPLICATE)
        frame = cv2.blur(frame, tuple(int(random.integers(1, top)) for top in (11, 5)))
        frame = frame * 2 ** random.uniform(-2.2, 0.8) + random.normal(0, 3, frame.shape)
        frames.append(image_io.encode(frame.clip(0, 255).astype(np.uint8)))
    return frames


def simulate_visits(path, random, visit_count=6):
    """Return photos of usable quality, each with its own framing, exposure and sensor noise."""
    image, visits = image_io.Photo(path).pixels(), []
    for _ in range(visit_count):
        angle, scale = random.uniform(-10, 10), random.uniform(0.8, 1.1)
        matrix = cv2.getRotationMatrix2D((125, 125), angle, scale)
        frame = cv2.warpAffine(image, matrix, (250, 250), borderMode=cv2.BORDER_REPLICATE)
        frame = frame * 2 ** random.uniform(-0.5, 0.2) + random.normal(0, 2, frame.shape)
        visits.append(image_io.encode(frame.clip(0, 255).astype(np.uint8)))
    return visits
