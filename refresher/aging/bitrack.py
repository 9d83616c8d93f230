"""BiTrackGAN: hops between age groups, blended to give the years asked for."""

from collections.abc import Sequence

import numpy as np

from refresher.aging.auxiliary_models import AuxiliaryModels
from refresher.aging.compositing import as_crops, light_gained, repaint
from refresher.aging.edit_masks import EditMasks
from refresher.errors import Refused
from refresher.vision import sample_images
from refresher.vision.alignment import planes
from refresher.vision.face_crops import Face
from refresher.vision.model_cards import ModelCard
from refresher_engines import Array

GROUPS = "ABC"
# How far past the last group a request may reach, and still be answered with that group.
OVERSHOOT_YEARS = 5
BROADEST = 0.8  # In eye gaps. A wider shift in tone would part the face from the neck.
GAIN = 1.2  # Makes up for what is left out: colour, highlights, eyes and hair.
LEAST_HOP = 1 / 3  # The raw output makes a second hop, whole, if more of it than this is wanted.


def route(group_ages: Sequence[float], age: float, years: int) -> list[tuple[str, float]]:
    """The hops that move a face by `years`, each with the share of it to use.

    A face starts in the group nearest its age, of those that leave it far enough to go.
    """
    direction = 1 if years > 0 else -1
    groups = range(len(group_ages))[::direction]
    last_age = group_ages[groups[-1]]
    starts = [
        group
        for group in groups[:-1]
        if abs(last_age - group_ages[group]) + OVERSHOOT_YEARS >= abs(years)
    ]
    if not starts or (age + years - last_age) * direction > OVERSHOOT_YEARS:
        raise Refused(
            "unsupported_gap",
            f"bitrack spans ages {min(group_ages):.0f} to {max(group_ages):.0f}, "
            f"so it cannot go {years:+} years from {age:.0f}",
        )
    start = min(starts, key=lambda group: abs(group_ages[group] - age))
    hops, remaining = [], float(abs(years))
    for group in range(start, groups[-1], direction):
        length = abs(group_ages[group + direction] - group_ages[group])
        if remaining > 0:
            hops.append((GROUPS[group] + GROUPS[group + direction], min(1.0, remaining / length)))
        remaining -= length
    return hops


class BiTrack:
    def __init__(self, card: ModelCard, toolkit: AuxiliaryModels) -> None:
        self.frame, self._group_ages = card.frame, card.use["group_ages"]
        self._heads = toolkit.heads
        self._generators = {
            hop: toolkit.compiler.load(card.graph(hop), lambda: [sample_images.batch(card.frame)])
            for hop in card.files
        }

    def check(self, age: float, years: int) -> None:
        route(self._group_ages, age, years)

    def age(self, faces: Sequence[Face], ages: Array, years: Array) -> list[Face]:
        gained = GAIN * light_gained(*self._travel(faces, self._routes(ages, years)))
        return [
            repaint(
                head.face, self.frame, light, EditMasks(head, self.frame).colourable(), BROADEST
            )
            for head, light in zip(self._heads.find(faces), gained, strict=True)
        ]

    def raw(self, faces: Sequence[Face], ages: Array, years: Array) -> list[Face]:
        whole = [
            {hop: 1.0 for i, (hop, share) in enumerate(hops.items()) if not i or share > LEAST_HOP}
            for hops in self._routes(ages, years)
        ]
        return as_crops(self._travel(faces, whole)[1], self.frame)

    def _routes(self, ages: Array, years: Array) -> list[dict[str, float]]:
        return [dict(route(self._group_ages, *wish)) for wish in zip(ages, years, strict=True)]

    def _travel(self, faces: Sequence[Face], routes: list[dict[str, float]]) -> tuple[Array, Array]:
        """The faces' crops, before and after their hops."""
        before = planes([self.frame.cut(face.image, face.points) for face in faces])
        after = before.copy()
        for hop in ("AB", "BC", "CB", "BA"):
            if rows := [i for i, hops in enumerate(routes) if hop in hops]:
                shares = np.array([routes[i][hop] for i in rows])[:, None, None, None]
                after[rows] += shares * (self._generators[hop].run(after[rows])[0] - after[rows])
        return before, after


METHOD = BiTrack
