"""Make the manual's pictures of aged faces, from generated people."""

from pathlib import Path

import numpy as np
from datasets import FACES, PACKS

from refresher import model_loader
from refresher.aging.compositing import as_crops
from refresher.aging.methods import DEFAULT_METHOD
from refresher.cli.demo import captioned
from refresher.settings import Settings
from refresher.vision import image_io
from refresher.vision.alignment import CropGeometry, rescale
from refresher.vision.face_crops import Face

IMAGES = Path(__file__).parents[1] / "docs" / "images"
HEAD, FACE = CropGeometry(300, 0.24, 0.46), CropGeometry(300, 0.34, 0.34)
PEOPLE = ["portraits/photos/0906.jpg", "portraits/photos/0975.jpg", "portraits/photos/0826.jpg"]
AGE = 25
ORIGINAL = "original (a generated person)"


def face_in(photo):
    (found,) = loaded.finder.find([FACES / photo])
    image = found.photo.pixels()
    return Face(image, rescale(found.face.points, found.face.image, image))


def aged(face, method, years, raw=False):
    return (
        loaded.ager(model_loader.method_card(method)).age([face], [AGE], [years], raw=raw)[0].face
    )


def by_default(face):
    return {ORIGINAL: face} | {
        f"{n:+} years": aged(face, DEFAULT_METHOD, n) for n in (10, 20, 30, 40)
    }


def by_bitrack(face):
    return {ORIGINAL: face} | {
        f"{name}, {'raw' if raw else 'blended'}": aged(face, "bitrack", years, raw)
        for name, years in (("one hop", 20), ("two hops", 42))
        for raw in (True, False)
    }


def by_edge(face):
    method = loaded.ager(model_loader.method_card("edge")).method
    stages = method.stages([face], np.array([40]))
    pictures = as_crops(np.vstack([stages.edges, stages.aged_edges, stages.drawn]), method.frame)
    named = dict(zip(("edges", "aged edges", "drawing (raw)"), pictures, strict=True))
    return {ORIGINAL: face, **named, "blended, +40 years": aged(face, "edge", 40)}


def row(panels, frame):
    return np.hstack([captioned(face.within(frame).image, text) for text, face in panels.items()])


if __name__ == "__main__":
    loaded = model_loader.load(Settings.load(pack=PACKS["opencv"]))
    for name, people, panels, frame in (
        ("before-after", PEOPLE, by_default, HEAD),
        ("bitrack", PEOPLE[:2], by_bitrack, FACE),
        ("edge", PEOPLE[:2], by_edge, FACE),
    ):
        picture = np.vstack([row(panels(face_in(photo)), frame) for photo in people])
        (IMAGES / f"{name}.jpg").write_bytes(image_io.encode(picture, synthetic=True))
