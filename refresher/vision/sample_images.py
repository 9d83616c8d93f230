"""Real portraits that our dependencies ship, for the demo and for checking compiled engines."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from refresher.vision.alignment import ARCFACE_POINTS, CropGeometry, move, planes, similarity
from refresher.vision.image_io import Photo
from refresher_engines import Array

ASTRONAUT = ("skimage", "data/astronaut.png")
GROUP = ("insightface", "data/images/t1.jpg")

# Where the eyes are, so that these faces can be cut out before any detector is trusted.
EYES = (
    (ASTRONAUT, ((204, 101), (247, 104))),
    (GROUP, ((491, 319), (542, 333))),
    (GROUP, ((86, 331), (127, 306))),
    (GROUP, ((760, 395), (802, 401))),
    (GROUP, ((1149, 327), (1193, 323))),
)


def path(sample: tuple[str, str]) -> Path:
    package, name = sample
    spec = find_spec(package)
    assert spec and spec.origin, f"{package} is a required dependency"
    return Path(spec.origin).parent / name


@cache
def faces() -> list[tuple[Array, Array]]:
    """Each sample face, as its image and five rough landmarks."""
    images = {sample: Photo(path(sample)).pixels() for sample in (ASTRONAUT, GROUP)}
    return [
        (images[sample], move(ARCFACE_POINTS, similarity(ARCFACE_POINTS[:2], np.array(eyes))))
        for sample, eyes in EYES
    ]


def batch(frame: CropGeometry) -> Array:
    return planes([frame.cut(image, points) for image, points in faces()])
