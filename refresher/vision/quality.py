"""Is this a real, upright face, and how much of it could a recogniser use?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from refresher.errors import Refused
from refresher.vision import sample_images
from refresher.vision.alignment import planes
from refresher.vision.face_crops import Face
from refresher.vision.model_cards import ModelCard
from refresher_engines import Array, Compiler

# What spoils a face, in the order of the inspector's outputs, and how to say so.
FLAWS = {
    "dark": "too dark",
    "glare": "overexposed",
    "blurred": "too blurred",
    "covered": "partly covered",
}
REAL_FROM = 0.99
"""Photos of faces, even poor ones, come out far surer than the clutter that fools a detector."""
# The lowest grades that are enrolled; learned; and learned when something hides the face.
LEAST, LEAST_LEARNED, LEAST_COVERED = 0.78, 0.86, 0.92


@dataclass(frozen=True)
class Quality:
    real: float
    """The chance that it is a photo of a person's face, the right way up."""
    grade: float
    """The cosine expected between its vector and that of a good photo taken at the same moment."""
    flaw: str
    """What most lowers the grade."""

    @property
    def hint(self) -> str | None:
        return self.flaw if self.grade < LEAST_LEARNED else None

    def refusal(self, *, to_learn: bool = False) -> Refused | None:
        """Why it may not be stored. Doors offer many photos, so learning can be choosy."""
        if self.real < REAL_FROM:
            return Refused("no_face", "it is not clearly a photo of an upright face")
        least = (LEAST_COVERED if self.flaw == "covered" else LEAST_LEARNED) if to_learn else LEAST
        if self.grade < least:
            return Refused("low_quality", f"the face is {FLAWS[self.flaw]}")
        return None


class QualityEstimator:
    def __init__(self, compiler: Compiler) -> None:
        card = ModelCard.load("quality")
        self._frame = card.frame
        self._engine = compiler.load(
            card.graph("inspector"), lambda: [sample_images.batch(card.frame)], exact=True
        )

    def inspect(self, faces: Sequence[Face]) -> list[Quality]:
        if not faces:
            return []
        (odds,) = self._engine.run(planes([self._frame.cut(f.image, f.points) for f in faces]))
        chances, flaws = chance(odds[:, :2].astype(float)).round(3).tolist(), odds[:, 2:].argmax(1)
        return [
            Quality(real, grade, list(FLAWS)[flaw])
            for (real, grade), flaw in zip(chances, flaws, strict=True)
        ]


def chance(log_odds: Array) -> Array:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)
