"""Grey the hair, beard and brows, each as far as its age calls for."""

import cv2
import numpy as np

from refresher.aging import image_filters
from refresher.aging.hair_recolouring import HairMatte, whiten
from refresher.aging.image_filters import LUMA, blur, blur_within, ramp
from refresher.aging.matting import attached, matte, texture
from refresher.vision.alignment import invert, move, scale_of, similarity
from refresher.vision.dense_landmarks import BROWS, EYES, LIPS
from refresher.vision.face_parsing import BEARD, HAIR, SKIN, SPECTACLES, ParsedFace
from refresher_engines import Array

# The share of hairs that are grey at each age.
AGES = (18, 30, 36, 42, 48, 55, 62, 70, 85, 120)
GREY = (0, 0.002, 0.012, 0.055, 0.15, 0.31, 0.48, 0.66, 0.85, 0.95)
LEAST_TURNED = 0.015  # Fewer white hairs than this do not show.
MOST_TURNED = 0.62  # Dark hair shows too little of its form for more to look like hair.
TEMPLES_AHEAD, BEARD_AHEAD, BROWS_AHEAD = 5, 1, -15  # Years.
# Eyes, nose and mouth corners, in eye gaps from the point between the eyes.
PLACES = np.array([(-0.5, 0), (0.5, 0), (0, 0.57), (-0.41, 1.15), (0.41, 1.15)])
GREY_FROM = 100  # Grey levels.
DYED_BY = 30  # Grey levels. Shade under a blue sky gives less.

Ages = tuple[float, float]


def grey_hair(image: Array, head: ParsedFace, ages: Ages) -> None:
    """Grey the hair in `image`, a copy of the head's own, from the first age to the second."""
    if max(turned(ages), turned(ages, TEMPLES_AHEAD)) < LEAST_TURNED:
        return
    small = head.small().astype(np.float32)
    silver, complexion = _colours(small, head.masks[SKIN])
    _grey_scalp(image, head, small, ages, silver)
    # Beard and brows lie in the face's shade, and its skin shows through them.
    _grey_face(image, head, small, ages, 0.7 * silver + 0.25 * complexion)


def turned(ages: Ages, ahead: float = 0) -> float:
    """The share of hairs that turn grey between two ages."""
    now, then = np.interp(np.add(ages, ahead), AGES, GREY)
    return min(float(then - now), MOST_TURNED)


def _colours(small: Array, on_skin: Array) -> tuple[Array, Array]:
    """The colour of white hair in this picture's light, and the skin's colour."""
    pixels = small[on_skin >= 0.5 * on_skin.max()]
    # Dark skin in good light has highlights. In poor light nothing has.
    level = min(0.6 * float(np.quantile(pixels @ LUMA, 0.98)) + 70, 205)
    complexion = pixels.mean(0) + 1
    return level * (0.83 + 0.17 * complexion / (complexion @ LUMA)), complexion


def _grey_scalp(image: Array, head: ParsedFace, small: Array, ages: Ages, silver: Array) -> None:
    across, down = _places(head)
    arms = head.masks[SPECTACLES] * ramp(down, -0.7, -0.4)
    hair = attached(head.masks[HAIR], across, down) * (1 - arms)
    seen = ramp(across, 2.75, 2.1) * ramp(down, 3.3, 2.2) * ramp(down, -2.28, -2.1)
    present = np.argwhere(hair * seen > 0.3)[:, ::-1]
    if not len(present) or _keeps_its_colour(small[hair >= min(0.6, hair.max())]):
        return
    temples = ramp(across, 0.6, 1.1) * ramp(down, -1.3, -0.6) * ramp(down, 0.9, 0.3)
    share = turned(ages) + temples * (turned(ages, TEMPLES_AHEAD) - turned(ages))
    # The ends of long hair grew years ago.
    share *= seen * (1 - 0.45 * ramp(down, 0.3, 2.5))
    # Fading towards the edge hides the mask's mistakes, and keeps it from looking cut out.
    share *= 0.15 + 0.85 * ramp(blur(hair, 1), 0.42, 0.88)
    head, box = head.around(move(present, invert(head.to_masks)), 0.15)
    cover, light = matte(head, small, hair)
    # A backdrop of the hair's colour is smoother than the hair. Black hides strands too, though.
    smooth, rough = texture(head)
    usual = float((rough * cover).sum() / (cover.sum() + 1e-3)) + 1e-4
    stranded = np.maximum(ramp(rough, 0.2 * usual, 0.5 * usual), ramp(smooth, 45, 25))
    whiten(image[box], head.gap, HairMatte(cover, light, head.lift(share) * stranded), silver)


def _grey_face(image: Array, head: ParsedFace, small: Array, ages: Ages, silver: Array) -> None:
    """Beard and brows lie on skin, and are told from it by being darker."""
    masks = head.masks
    beard = ramp(masks[BEARD], 0.15, 0.6)
    if turned(ages, BROWS_AHEAD) < LEAST_TURNED and beard.max() < 0.1:
        return
    clear = ramp(masks[SKIN] - masks[HAIR] - 2 * beard - masks[SPECTACLES], 0.7, 0.95)
    tone = blur_within(small @ LUMA, clear, 0.35 * head.gap * scale_of(head.to_masks))
    whiskers = move(np.argwhere(beard > 0.1)[:, ::-1], invert(head.to_masks))
    head, box = head.around(np.vstack([*(head.contour[brow] for brow in BROWS), whiskers]), 0.16)

    smooth, rough = texture(head)
    darker = 1 - smooth / (head.lift(tone) + 1)
    brows, off_features = _zones(head)
    brows *= head.lift(ramp(masks[SPECTACLES], 0.25, 0.05))
    beard = head.lift(beard) * ramp(rough, 0.008, 0.032)  # A shadow is dark too, but smooth.
    cover = np.maximum(brows, beard) * ramp(darker, 0.15, 0.6) * off_features
    share = turned(ages, BROWS_AHEAD) * (1 - beard) + turned(ages, BEARD_AHEAD) * beard
    light = cv2.cvtColor(head.face.image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    whiten(image[box], head.gap, HairMatte(cover, light, share), silver)


def _zones(head: ParsedFace) -> tuple[Array, Array]:
    """Where the brows may be; and where the eyes, lips and nostrils are not."""
    contour, gap, shape = head.contour, head.gap, head.face.image.shape[:2]
    brows, off_features = np.zeros(shape, np.float32), np.ones(shape, np.float32)
    lower = 0.015 * (contour[8] - contour[27])  # The landmarks follow a brow's upper edge.
    for brow, eye in zip(BROWS, EYES, strict=True):
        image_filters.draw(brows, contour[brow] + lower, 1, 0.07 * gap, filled=False)
        image_filters.draw(off_features, contour[eye], 0, 0.07 * gap)
    image_filters.draw(off_features, contour[LIPS], 0, 0.012 * gap)
    image_filters.draw(off_features, contour[30:36], 0, 0.035 * gap)
    return blur(brows, 0.02 * gap), blur(off_features, 0.012 * gap)


def _places(head: ParsedFace) -> tuple[Array, Array]:
    """How far each pixel of the masks is to the side of the eyes' middle, and below it."""
    to_places = similarity(move(head.face.points, head.to_masks), PLACES).astype(np.float32)
    y, x = np.indices(head.masks.shape[1:], np.float32)
    across, down = (a * x + b * y + c for a, b, c in to_places)
    return np.abs(across), down


def _keeps_its_colour(pixels: Array) -> bool:
    """Hair that is green or blue, which is a choice; or that is grey already."""
    red, green, blue = pixels.mean(0)
    return bool(max(green, blue) - red > DYED_BY or (green > GREY_FROM and red - blue < 10))
