"""Pair a face with a real, older one that is like it in all but age."""

import numpy as np
import torch
from torch import Tensor

from refresher.errors import RefresherError
from refresher_engines import Array
from refresher_trainer.dataset import FaceDataset, draw

MIN_CHOICE = 6


class AttributeMatcher:
    """Matches spectacles, gender, smile and race, so that none of them is learned as age."""

    def __init__(self, faces: FaceDataset, spectacles: Array) -> None:
        gender, race = (np.unique(t, return_inverse=True)[1] for t in (faces.gender, faces.race))
        self._traits = [spectacles, gender, _smiles(faces.array("contours")), race]

    def among(self, rows: Array, source: int) -> Array:
        """Those of `rows` that are most like the face in row `source`."""
        for trait in self._traits:
            narrower = rows[trait[rows] == trait[source]]
            rows = narrower if len(narrower) >= MIN_CHOICE else rows
        return rows


class Pairs:
    def __init__(
        self, faces: FaceDataset, decade: Array, usable: Array, alike: AttributeMatcher
    ) -> None:
        self._decade, self._usable, self._alike = decade, usable & (decade >= 0), alike
        self._targets = torch.tensor(np.unique(decade[self._usable])[1:])
        if not len(self._targets):
            raise RefresherError(f"{faces.folder} needs adults from at least two decades of age")

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """The rows of some faces, and of their older partners."""
        pairs = []
        for target in draw(self._targets, count).tolist():
            source = _pick(np.flatnonzero(self._usable & (self._decade < target)))
            older = np.flatnonzero(self._usable & (self._decade == target))
            pairs.append((source, _pick(self._alike.among(older, source))))
        sources, reals = torch.tensor(pairs).T
        return sources, reals


def sharpest(crops: Array, decade: Array, share: float) -> Array:
    """Whether each face is in the sharpest `share` of its decade."""
    grey = crops[:, :, ::4, 1].astype(np.int16)
    sharpness = np.abs(np.diff(grey, 2, axis=1)).mean((1, 2)) / (grey.std((1, 2)) + 10)
    floors = {each: np.quantile(sharpness[decade == each], 1 - share) for each in set(decade)}
    return np.asarray(sharpness >= [floors[each] for each in decade])


def _smiles(contours: Array) -> Array:
    """Each face's third, from the glummest to the broadest smile, by the corners of the mouth."""
    left, right, middle = contours[:, 48], contours[:, 54], contours[:, 62]
    smile = (right - left)[:, 0] / 2 + (middle - (left + right) / 2)[:, 1]
    return np.asarray(np.digitize(smile, np.quantile(smile, (1 / 3, 2 / 3))))


def _pick(rows: Array) -> int:
    return int(draw(torch.from_numpy(rows), 1))
