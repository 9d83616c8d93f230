"""The inspector: whether a crop is a real, upright face, how recognisable it is, and why not."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor, nn

from refresher.vision.alignment import CropGeometry, chain, warp
from refresher.vision.face_crops import Face
from refresher.vision.quality import FLAWS
from refresher_engines import Array
from refresher_trainer import attribute_matching, pretrained
from refresher_trainer.dataset import as_tensor
from refresher_trainer.image_degradation import SPOILERS, Spoiler, spoil
from refresher_trainer.negative_samples import decoy
from refresher_trainer.prepare import FRAMINGS
from refresher_trainer.training_task import (
    ExportSpec,
    Job,
    Losses,
    PixelRangeAdapter,
    Share,
    Stage,
    TrainingConfig,
)

FRAME = CropGeometry(64, 0.36, 0.33)
SPOILED_IN = CropGeometry(128, *FRAMINGS["face"])
UNSPOILED_GRADE = 0.96  # About what the recogniser would say, at no cost.
NO_FLAW = -100  # What cross entropy ignores.


@dataclass(frozen=True)
class QualityConfig(TrainingConfig):
    decoy_share: Share = 0.25
    spoiled_share: Share = 0.6
    """Of the real faces."""
    sharpest_share: Share = 0.7
    """Only these are spoiled or called good. A face that is poor already would teach neither."""


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = pretrained.ResNet()
        self.head = nn.Linear(pretrained.ResNet.WIDTHS[-1], 2 + len(FLAWS))

    def forward(self, images: Tensor) -> Tensor:
        return torch.as_tensor(self.head(self.features(images)[-1].mean((2, 3))).float())


class QualityJob(Job):
    recipe: QualityConfig

    def build(self) -> None:
        self.inspector = Network()
        self.optimise(inspector=self.inspector)
        faces = self.faces
        races = np.unique(faces.race, return_inverse=True)[1]
        sharp = attribute_matching.sharpest(faces.crops, races, self.recipe.sharpest_share)
        self._good = np.flatnonzero(sharp & ~_hidden_eyes(faces.crops, faces.frame))
        self._vector = lru_cache(None)(lambda row: self._embed(self._face(row)))

    def stages(self) -> list[Stage]:
        return [Stage(self.name, self.recipe.steps, self._improve, self._feed)]

    def _improve(self, images: Tensor, real: Tensor, grade: Tensor, flaw: Tensor) -> Losses:
        answer = self.inspector(images)
        misgraded = F.smooth_l1_loss(answer[:, 1].sigmoid(), grade, reduction="none", beta=0.1)
        misnamed = F.cross_entropy(answer[:, 2:], flaw, reduction="none")
        losses = {
            "real": F.binary_cross_entropy_with_logits(answer[:, 0], real),
            "grade": 10 * (misgraded * real).mean(),
            "flaw": (misnamed * (1 - grade)).mean(),
        }
        self.descend(torch.stack(list(losses.values())).sum(), ["inspector"])
        return losses

    def _feed(self, random: Generator, count: int) -> list[Tensor]:
        faces, *labels = zip(*(self._example(random) for _ in range(count)), strict=True)
        crops = np.stack([_roughly_cut(face, random) for face in faces])
        return [as_tensor(crops), *map(torch.tensor, labels)]

    def _example(self, random: Generator) -> tuple[Face, float, float, int]:
        """A picture; whether it is a face; what the recogniser keeps of it; and its flaw."""
        if random.random() < self.recipe.decoy_share:
            face = decoy(self._face(int(random.integers(len(self.faces)))), random)
            spoiled = random.random() < 0.15
            return spoil(face, _any_spoiler(random), random) if spoiled else face, 0.0, 0.0, NO_FLAW
        row = int(random.choice(self._good))
        if random.random() >= self.recipe.spoiled_share:
            return spoil(self._face(row), None, random), 1.0, UNSPOILED_GRADE, NO_FLAW
        spoiler = _any_spoiler(random)
        face, flaw = spoil(self._face(row), spoiler, random), list(FLAWS).index(SPOILERS[spoiler])
        return face, 1.0, max(0.0, float(self._embed(face) @ self._vector(row))), flaw

    def _face(self, row: int) -> Face:
        return Face(np.asarray(self.faces.crops[row]), self.faces.frame.points).within(SPOILED_IN)

    def _embed(self, face: Face) -> Array:
        return np.asarray(self.models.recogniser.embed([face])[0])

    def _examples(self, count: int) -> Tensor:
        return self._feed(np.random.default_rng(0), count)[0].to(self.device)

    def sheet(self) -> list[Tensor]:
        """From the least usable picture to the most."""
        images = self._examples(96)
        return list(images[self.inspector(images)[:, :2].sigmoid().prod(1).argsort()].split(16))

    def product(self) -> ExportSpec:
        graph = PixelRangeAdapter(self.inspector), ((self._examples(8) + 1) * 127.5,)
        teacher = self.models.pack.recogniser_file.name
        notes = {"grades_model_labelled_by": teacher}
        return ExportSpec("quality", FRAME, {"inspector": graph}, {}, (pretrained.RESNET,), notes)


def _any_spoiler(random: Generator) -> Spoiler:
    return list(SPOILERS)[random.integers(len(SPOILERS))]


def _roughly_cut(face: Face, random: Generator) -> Array:
    """As if by landmarks that are a little off, and mirrored half of the time."""
    size = FRAME.size
    slip: Array = cv2.getRotationMatrix2D(
        (size / 2,) * 2, random.normal(0, 4), random.lognormal(0, 0.06)
    )
    slip[:, 2] += random.normal(0, 0.025 * size, 2)
    crop = warp(face.image, chain(FRAME.matrix(face.points), slip), size)
    return crop[:, ::-1] if random.random() < 0.5 else crop


def _hidden_eyes(crops: Array, frame: CropGeometry) -> Array:
    """Whether each face is much darker at its eyes than below them, as it is in sunglasses."""
    gap, line = frame.size * frame.eye_gap, frame.size * frame.eye_line
    across = np.s_[int(frame.size / 2 - 0.65 * gap) : int(frame.size / 2 + 0.65 * gap)]
    eyes, cheeks = (
        np.median(crops[:, int(line + top * gap) : int(line + bottom * gap), across, 0], (1, 2))
        for top, bottom in ((-0.1, 0.2), (0.5, 0.8))
    )
    return np.asarray(eyes < 0.55 * cheeks)


JOB = QualityJob
PRESETS = {"small": QualityConfig(1200, 64, 1e-3, (0.9, 0.99), 0.2)}
