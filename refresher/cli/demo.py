"""The whole job on portraits that our dependencies ship."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from refresher import files, model_loader
from refresher.aging.methods import DEFAULT_METHOD
from refresher.errors import RefresherError, Refused
from refresher.gallery import Gallery
from refresher.matching.score_normalisation import built_in
from refresher.parsing.enrollment_records import Entry
from refresher.settings import Settings
from refresher.vision import image_io, sample_images
from refresher.vision.alignment import CropGeometry
from refresher_engines import Array

MARKER = ".refresher-demo"
YEARS = 20
PICTURE_YEARS = (0, 10, 20, 30)
HEAD = CropGeometry(240, 0.21, 0.46)
CLOSE_UP = CropGeometry(200, 0.3, 0.4)
DEMO_THRESHOLD = 0.45


def run_demo(settings: Settings, out: Path) -> Iterator[str]:
    """Yields a line for each step."""
    loaded = model_loader.load(settings)
    if out.exists() and any(out.iterdir()):
        if not (out / MARKER).exists():
            raise RefresherError(
                f"{out} is not empty; give the demo a folder of its own with --out"
            )
        for made in ("photos", "home"):
            shutil.rmtree(out / made, ignore_errors=True)
    files.write(out / MARKER, b"")

    astronaut, *others = sample_images.faces()
    portraits = {"astronaut": HEAD.cut(*astronaut), "stranger": CLOSE_UP.cut(*others.pop())}
    portraits |= {f"sample-{number}": CLOSE_UP.cut(*face) for number, face in enumerate(others, 1)}
    paths = {name: out / "photos" / f"{name}.jpg" for name in portraits}
    for name, pixels in portraits.items():
        files.write(paths[name], image_io.encode(pixels))

    fixed = None if built_in(loaded.pack.model) else DEMO_THRESHOLD
    with Gallery.apart(
        settings, out / "home", identify_threshold=fixed, verify_threshold=fixed
    ) as gallery:
        enrolled = gallery.enroll(Entry(name, paths[name]) for name in paths if name != "stranger")
        yield f"Enrolled {enrolled.enrolled} people."
        report = gallery.run(YEARS, DEFAULT_METHOD)
        yield f"Aged {report.aged} by {YEARS} years, and published generation {report.generation}."
        for name, photo in (
            ("the astronaut", sample_images.path(sample_images.ASTRONAUT)),
            ("a stranger", paths["stranger"]),
        ):
            found = gallery.identify(photo)
            scores = f"score {found.score:.2f}, threshold {found.threshold:.2f}"
            yield f"A photo of {name}: {found.person_id or 'unknown'} ({scores})."

    files.write(out / "before-after.jpg", before_and_after(loaded, DEFAULT_METHOD, PICTURE_YEARS))
    yield f"Before and after: {out / 'before-after.jpg'}"
    yield f"Explore with: refresher status --home {out / 'home'}"


def before_and_after(loaded: model_loader.Models, method: str, years: tuple[int, ...]) -> bytes:
    """The astronaut at several ages, side by side."""
    (found,) = loaded.finder.find([sample_images.path(sample_images.ASTRONAUT)])
    if isinstance(found, Refused):
        raise found
    ager, count = loaded.ager(model_loader.method_card(method)), len(years)
    panels = []
    for gap, aged in zip(years, ager.age([found.face] * count, [30] * count, years), strict=True):
        if isinstance(aged, Refused):
            raise aged
        caption = f"{gap:+} years (synthetic)" if gap else "original"
        panels.append(captioned(HEAD.cut(aged.face.image, aged.face.points), caption))
    return image_io.encode(np.hstack(panels), synthetic=True)


def captioned(pixels: Array, caption: str) -> Array:
    panel = Image.fromarray(pixels)
    ImageDraw.Draw(panel).text(
        (8, panel.height - 22), caption, font_size=15, stroke_width=2, stroke_fill="black"
    )
    return np.asarray(panel)
