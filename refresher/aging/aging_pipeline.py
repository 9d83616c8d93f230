"""Age faces by any method, estimating their present age where it is not known."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Protocol

import numpy as np

from refresher.batch_processing import attempt, on_usable
from refresher.errors import Refused
from refresher.parsing.dates import whole_years
from refresher.vision import sample_images
from refresher.vision.alignment import CropGeometry, planes
from refresher.vision.face_crops import Face
from refresher.vision.model_cards import ModelCard
from refresher_engines import Array, Compiler

ADULT = 18
MAX_AGE = 120


def is_minor(born_on: date | None, taken_on: date | None) -> bool:
    """Whether a photo is known to be of a child. An undated one was taken today at latest."""
    return born_on is not None and whole_years(born_on, taken_on or date.today()) < ADULT


@dataclass(frozen=True)
class AgedFace:
    face: Face
    from_age: float


class Method(Protocol):
    """What each row of `methods.METHODS` provides. It takes a model card and `AuxiliaryModels`."""

    frame: CropGeometry
    """The crop that `raw` gives."""

    def check(self, age: float, years: int) -> None:
        """Raise `Refused` if this method cannot move a face of this age by this many years."""

    def age(self, faces: Sequence[Face], ages: Array, years: Array) -> list[Face]:
        """Each face, at its image's own size."""

    def raw(self, faces: Sequence[Face], ages: Array, years: Array) -> list[Face]:
        """The method's own output on its aligned crop, with nothing masked or blended."""


class AgeEstimator:
    def __init__(self, compiler: Compiler) -> None:
        card = ModelCard.load("age")
        self._frame = card.frame
        self._engine = compiler.load(
            card.graph("estimator"), lambda: [sample_images.batch(card.frame)]
        )

    def estimate(self, faces: Sequence[Face]) -> Array:
        crops = planes([self._frame.cut(face.image, face.points) for face in faces])
        # It has only seen adults, so a lower reading says nothing.
        return np.asarray(np.maximum(self._engine.run(crops)[0][:, 0], ADULT))


class AgingPipeline:
    def __init__(self, method: Method, estimator: AgeEstimator) -> None:
        self.method, self._estimator = method, estimator

    def age(
        self,
        faces: Sequence[Face],
        known_ages: Sequence[float | None],
        years: Sequence[int],
        *,
        raw: bool = False,
    ) -> list[AgedFace | Refused]:
        ages, gaps = np.array(known_ages, float), np.array(years)
        if unknown := [i for i, age in enumerate(known_ages) if age is None]:
            ages[unknown] = self._estimator.estimate([faces[i] for i in unknown]).round()

        make = self.method.raw if raw else self.method.age

        def age_rows(rows: list[int]) -> list[AgedFace]:
            aged = make([faces[row] for row in rows], ages[rows], gaps[rows])
            return list(map(AgedFace, aged, ages[rows].tolist(), strict=True))

        def checked(row: int) -> int:
            if min(ages[row], ages[row] + years[row]) < ADULT:
                raise Refused("minor", f"faces are not changed from or to an age under {ADULT}")
            self.method.check(float(ages[row]), years[row])
            return row

        return on_usable(age_rows, [attempt(checked, row) for row in range(len(faces))])
