"""A small network that corrects a detector's five landmarks and says whether a face is upright."""

import torch
import torch.nn.functional as F
from torch import Tensor

from refresher.vision.alignment import MIRRORED, CropGeometry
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

FRAME = CropGeometry(64, 0.41, 0.29)
LAYERS = ((16, 2), (32, 2), (32, 1), (64, 2), (64, 1), (96, 2), (96, 1))
TOPPLED_SHARE = 0.15


class LandmarkJob(Job):
    def build(self) -> None:
        # Five points, then the log-odds of an upright face.
        template = F.pad(torch.tensor(FRAME.points).flatten(), (0, 1))
        self.refiner = LandmarkRegressor(template, FRAME.size, LAYERS, 160)
        self.optimise(refiner=self.refiner)
        self._crops = JitteredCropSampler(self.faces, FRAME, self.faces.array("points"), MIRRORED)

    def step(self) -> Losses:
        images, points, upright = self._draw(self.recipe.batch)
        answer = self.refiner(images)
        losses = {
            "pixels": (distances(answer[:, :10], points).mean(1) * upright).mean(),
            "upright": F.binary_cross_entropy_with_logits(answer[:, 10], upright),
        }
        self.descend(losses["pixels"] + losses["upright"], ["refiner"])
        return losses

    def _draw(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        rows = draw(torch.arange(len(self.faces)), count)
        toppled = torch.rand(count) < TOPPLED_SHARE
        # Errors are mostly small, which is also where accuracy matters most.
        roughness = augment.uniform(0.2, 1.3, count)
        images, points = self._crops.draw(rows, roughness, toppled, self.device)
        return images, points, (~toppled).float().to(self.device)

    def sheet(self) -> list[Tensor]:
        images = self._draw(48)[0]
        return list(dotted(images, self.refiner(images)[:, :10].view(-1, 5, 2)).split(12))

    def product(self) -> ExportSpec:
        example = (self._draw(8)[0] + 1) * 127.5
        return ExportSpec(
            "landmarks", FRAME, {"refiner": (PixelRangeAdapter(self.refiner), (example,))}
        )


JOB = LandmarkJob
PRESETS = {"small": TrainingConfig(10_000, 96, 2e-3, (0.9, 0.99), 0.25)}
