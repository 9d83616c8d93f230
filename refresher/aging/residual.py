"""Our own method, for any number of years: lines on the skin, grey hair, then the face's shape."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from refresher.aging.auxiliary_models import AuxiliaryModels
from refresher.aging.compositing import add_colour, bend
from refresher.aging.edit_masks import EditMasks
from refresher.aging.hair_greying import grey_hair
from refresher.aging.head_roi import HeadRoi
from refresher.aging.wrinkle_synthesis import draw_lines
from refresher.errors import Refused
from refresher.vision import sample_images
from refresher.vision.alignment import CropGeometry, planes
from refresher.vision.face_crops import Face
from refresher.vision.face_parsing import ParsedFace
from refresher.vision.model_cards import ModelCard
from refresher_engines import Array

YOUNGEST, OLDEST, LONGEST_GAP = 20, 80, 55
RAW_SIZE = 512


def generator_ages(ages: Array, gaps: Array) -> Array:
    """Source and target ages, slid into the range that the generator was trained on."""
    gaps = np.minimum(gaps, LONGEST_GAP)
    sources = np.clip(ages, YOUNGEST, OLDEST - gaps)
    return np.stack([sources, sources + gaps], axis=1).astype(np.float32)


class ResidualAgingMethod:
    def __init__(self, card: ModelCard, toolkit: AuxiliaryModels) -> None:
        self._frame, self._heads, self._atlas = card.frame, toolkit.heads, toolkit.atlas
        self.frame = replace(self._heads.frame, size=RAW_SIZE)
        self._years, self._gaps = zip(*card.use["gap_for_years"], strict=True)

        def probe() -> list[Array]:
            crops = sample_images.batch(card.frame)
            return [crops, generator_ages(np.full(len(crops), 30), np.linspace(10, 40, len(crops)))]

        self._generator = toolkit.compiler.load(card.graph("generator"), probe)

    def check(self, age: float, years: int) -> None:
        if years < 0:
            raise Refused("unsupported_gap", "residual only ages; bitrack and edge can rejuvenate")

    def age(self, faces: Sequence[Face], ages: Array, years: Array) -> list[Face]:
        canvases = [HeadRoi(face, self._heads.frame) for face in faces]
        heads = self._heads.find([canvas.face for canvas in canvases])
        fits, shapes = self._atlas.fit(heads), self._shapes(heads, ages, years)
        aged = []
        for canvas, head, fit, (colour, warp), age, gap in zip(
            canvases, heads, fits, shapes, ages, years, strict=True
        ):
            image = head.face.image.copy()
            if gap:
                draw_lines(image, head, self._atlas, fit, (age, age + gap))
                grey_hair(image, head, (age, age + gap))
            add_colour(Face(image, head.face.points), self._frame, colour)
            aged.append(canvas.finish(image))
            bend(aged[-1], self._frame, warp)
        return aged

    def raw(self, faces: Sequence[Face], ages: Array, years: Array) -> list[Face]:
        """Its masks are part of this method, so this is its result on the crop that they cover."""
        return [face.within(self.frame) for face in self.age(faces, ages, years)]

    def _shapes(
        self, heads: Sequence[ParsedFace], ages: Array, years: Array
    ) -> list[tuple[Array, Array]]:
        crops = planes([self._frame.cut(head.face.image, head.face.points) for head in heads])
        gaps = np.interp(years, self._years, self._gaps)
        colours, warps = self._generator.run(crops, generator_ages(ages, gaps))
        allowed = np.array([freedom(head, self._frame) for head in heads])
        return list(zip(colours * allowed[:, :1], warps * allowed[:, 1:], strict=True))


def freedom(head: ParsedFace, frame: CropGeometry) -> Array:
    """Where on its crop a face may change colour, and where it may move."""
    flesh = EditMasks(head, frame)
    smile = flesh.smile()  # Sagging would turn it into a grimace.
    return np.array([flesh.colourable() * (1 - 0.35 * smile), flesh.movable() * (1 - 0.8 * smile)])


METHOD = ResidualAgingMethod
