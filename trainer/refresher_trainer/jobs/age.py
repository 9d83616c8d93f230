"""A small age estimator, for people with no birth date."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from refresher_trainer import augment, pretrained
from refresher_trainer.dataset import draw, mirror_some
from refresher_trainer.training_task import (
    ExportSpec,
    Job,
    Losses,
    PixelRangeAdapter,
    TrainingConfig,
)

SIZE = 96


class Estimator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = pretrained.ResNet()
        self.head = nn.Linear(pretrained.ResNet.WIDTHS[-1], 1)

    def forward(self, images: Tensor) -> Tensor:
        years = self.head(self.features(images)[-1].mean((2, 3)))
        return torch.as_tensor(42 + 12 * years.float())


class AgeJob(Job):
    def build(self) -> None:
        self.estimator = Estimator()
        self.optimise(estimator=self.estimator)
        # Rare ages are drawn more often, or the estimate would cling to the commonest.
        decades = (self.faces.ages // 10).long()
        self._weights = decades.bincount()[decades].float().rsqrt()

    def step(self) -> Losses:
        rows = torch.multinomial(self._weights, self.recipe.batch, replacement=True)
        ages = self.estimator(self._views(rows))[:, 0]
        loss = F.smooth_l1_loss(ages, self.faces.ages[rows].to(self.device), beta=5)
        self.descend(loss, ["estimator"])
        return {"years": loss}

    def _views(self, rows: Tensor) -> Tensor:
        shape = (len(rows), 1, 1)
        zoom = torch.polar(augment.uniform(0.9, 1.05, *shape), 0.05 * torch.randn(shape))
        grid = augment.square_grid(SIZE) * zoom + 0.05 * torch.randn(shape, dtype=torch.cfloat)
        return augment.degrade(
            augment.sample(mirror_some(self.faces.images(rows, self.device)), grid)
        )

    def sheet(self) -> list[Tensor]:
        """Faces from the one that looks youngest to the one that looks oldest."""
        images = self._views(draw(torch.arange(len(self.faces)), 48))
        return list(images[self.estimator(images)[:, 0].argsort()].split(12))

    def product(self) -> ExportSpec:
        example = (self._views(draw(torch.arange(len(self.faces)), 8)) + 1) * 127.5
        graphs = {"estimator": (PixelRangeAdapter(self.estimator), (example,))}
        frame = replace(self.faces.frame, size=SIZE)
        return ExportSpec("age", frame, dict(graphs), pretrained=(pretrained.RESNET,))


JOB = AgeJob
PRESETS = {"small": TrainingConfig(2000, 48, 1e-3, (0.9, 0.99), 0.2)}
