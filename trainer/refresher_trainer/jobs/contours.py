"""A small network that finds the 68 landmarks of an aligned face."""

import torch
from torch import Tensor

from refresher.vision.alignment import CropGeometry
from refresher.vision.dense_landmarks import JAW, MIRRORED_CONTOUR
from refresher_trainer import augment
from refresher_trainer.crop_jitter import JitteredCropSampler, dotted
from refresher_trainer.dataset import draw
from refresher_trainer.landmark_regressor import LandmarkRegressor, distances
from refresher_trainer.training_task import (
    ExportSpec,
    Job,
    Losses,
    PixelRangeAdapter,
    TrainingConfig,
)

FRAME = CropGeometry(96, 0.34, 0.29)
LAYERS = ((16, 2), (32, 2), (32, 1), (64, 2), (64, 1), (96, 2), (96, 1), (128, 2))
JAW_WEIGHT = 0.5  # A point may slide along the jaw and be no worse.


class ContourJob(Job):
    def build(self) -> None:
        template = torch.tensor(self.faces.reframed("contours", FRAME).mean(0)).flatten()
        self.finder = LandmarkRegressor(template, FRAME.size, LAYERS, 256)
        self.optimise(finder=self.finder)
        self._crops = JitteredCropSampler(
            self.faces, FRAME, self.faces.array("contours"), MIRRORED_CONTOUR
        )
        self._weights = torch.ones(68, device=self.device)
        self._weights[JAW] = JAW_WEIGHT

    def step(self) -> Losses:
        images, points = self._draw(self.recipe.batch)
        loss = (distances(self.finder(images), points) * self._weights).mean()
        self.descend(loss, ["finder"])
        return {"pixels": loss}

    def _draw(self, count: int) -> tuple[Tensor, Tensor]:
        rows = draw(torch.arange(len(self.faces)), count)
        # It is given faces whose five landmarks have been refined already.
        roughness = augment.uniform(0.1, 0.45, count)
        return self._crops.draw(rows, roughness, torch.zeros(count).bool(), self.device)

    def sheet(self) -> list[Tensor]:
        images = self._draw(48)[0]
        return list(dotted(images, self.finder(images).view(-1, 68, 2)).split(12))

    def product(self) -> ExportSpec:
        example = (self._draw(8)[0] + 1) * 127.5
        return ExportSpec(
            "contours", FRAME, {"contours": (PixelRangeAdapter(self.finder), (example,))}
        )


JOB = ContourJob
PRESETS = {"small": TrainingConfig(7000, 32, 2e-3, (0.9, 0.99), 0.25)}
