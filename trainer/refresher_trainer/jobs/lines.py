"""Lines for any face: a few generated faces' own, and a network that lays them on its folds."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from refresher.aging import image_filters
from refresher.errors import RefresherError
from refresher.vision.alignment import CropGeometry
from refresher.vision.dense_landmarks import MIRRORED_CONTOUR
from refresher_trainer import augment, wrinkle_maps
from refresher_trainer.dataset import as_tensor, draw
from refresher_trainer.networks import strain
from refresher_trainer.registration_network import (
    ANCHORS,
    Atlas,
    RegistrationNetwork,
    RegistrationPixelAdapter,
    look_up,
)
from refresher_trainer.resizing import resized
from refresher_trainer.training_task import ExportSpec, Job, Losses, TrainingConfig

FRAME = CropGeometry(96, 0.32, 0.37)
MAP_SIZE = 400
MAX_MAPS = 64
FOLD_WIDTHS = (0.02, 0.09)  # In eye gaps.


@dataclass(frozen=True)
class WrinkleConfig(TrainingConfig):
    stretch_weight: NonNegativeFloat = 3
    anchor_weight: NonNegativeFloat = 15
    """Keeps the slide off the landmarks, which are in their places already."""


class LinesJob(Job):
    """Learns with no labels: faces are well laid when their folds agree with the average face's."""

    recipe: WrinkleConfig

    def build(self) -> None:
        self._donors = np.flatnonzero(self.faces.having("deep_lines")).tolist()
        if not 0 < len(self._donors) <= MAX_MAPS:
            raise RefresherError(
                f"{self.faces.folder} has {len(self._donors)} faces with the trait deep_lines; "
                f"give it to between 1 and {MAX_MAPS}"
            )
        crops, masks, contours = (
            self.faces.reframed(name, FRAME) for name in ("crops", "masks", "contours")
        )
        gap = FRAME.size * FRAME.eye_gap
        shading = np.stack([
            image_filters.lines_on(crop, wrinkle_maps.clear_skin(mask, contour), gap, *FOLD_WIDTHS)
            for crop, mask, contour in zip(crops, masks, contours, strict=True)
        ])  # fmt: skip
        folds = torch.tensor(shading / (shading.std((1, 2), keepdims=True) + 1e-3))[:, None]
        points = torch.tensor(augment.on_grid(contours, FRAME)).float()

        # Each face, and then each one's mirror image.
        images = as_tensor(crops, self.device)
        self._images = torch.cat([images, images.flip(3)])
        self._folds = torch.cat([folds, folds.flip(3)]).clamp(-3, 3).to(self.device)
        mirrored = points[:, MIRRORED_CONTOUR] * torch.tensor([-1, 1])
        self._contours = torch.cat([points, mirrored]).to(self.device)
        self._standard = self._contours.mean(0)
        self.fitter = RegistrationNetwork(self._standard.cpu().double().numpy())
        self.average = nn.Buffer(torch.zeros(1, 1, FRAME.size, FRAME.size))
        self.optimise(fitter=self.fitter)

    def step(self) -> Losses:
        rows = draw(torch.arange(len(self._images)), self.recipe.batch)
        # Found landmarks are a little off, and the slide should make up for that too.
        contours = self._contours[rows] + 0.006 * torch.randn(len(rows), 68, 2).to(self.device)
        where, slide = self.fitter(augment.degrade(self._images[rows]), contours)
        laid = self._lay(self._folds[rows], where)
        mean = laid.detach().mean(0, keepdim=True)
        self.average.lerp_((mean + mean.flip(3)) / 2, 0.02)
        anchors = self._standard[ANCHORS].T[None, :, None].expand(len(rows), -1, -1, -1)
        losses = {
            "folds": 1 - F.cosine_similarity(laid.flatten(1), self.average.flatten(1)).mean(),
            "stretch": strain(slide),
            "anchors": look_up(slide, anchors).square().mean(),
            # Otherwise every face could drift the same way, and the average with them.
            "drift": slide.mean(0).square().mean(),
        }
        self.descend(
            losses["folds"]
            + self.recipe.stretch_weight * losses["stretch"]
            + self.recipe.anchor_weight * (losses["anchors"] + 10 * losses["drift"]),
            ["fitter"],
        )
        return losses

    @staticmethod
    def _lay(pictures: Tensor, where: Tensor) -> Tensor:
        """Pictures in the crop's framing, as they lie on the standard face."""
        return look_up(pictures, resized(where, pictures.shape[-1]))

    def sheet(self) -> list[Tensor]:
        """The average face's folds, then faces laid by their landmarks, and by the network too."""
        rows = draw(torch.arange(len(self._images)), 11)
        where, slide = self.fitter(self._images[rows], self._contours[rows])
        first = self.average.expand(1, 3, -1, -1) / 2
        return [
            torch.cat([first, self._lay(self._images[rows], each)])
            for each in (where - slide, where)
        ]

    def product(self) -> ExportSpec:
        rows, large = torch.tensor(self._donors), replace(FRAME, size=MAP_SIZE)
        where = self.fitter(self._images[rows], self._contours[rows])[0].cpu()
        lines = np.stack([wrinkle_maps.extract(self.faces, row, large) for row in self._donors])
        laid = self._lay(torch.tensor(lines), where).numpy()
        maps = np.stack([wrinkle_maps.equalise(lines, clear, large) for lines, clear in laid])
        contours = (self._contours[rows] + 1) / 2 * FRAME.size - 0.5
        graphs = {
            "fitter": (
                RegistrationPixelAdapter(self.fitter),
                ((self._images[rows] + 1) * 127.5, contours),
            ),
            "atlas": (Atlas(torch.tensor(maps)), (torch.eye(max(2, len(maps)), len(maps)),)),
        }
        use = {"contours": contours.double().round(decimals=1).tolist()}
        return ExportSpec("lines", FRAME, dict(graphs), use)


JOB = LinesJob
PRESETS = {"small": WrinkleConfig(1500, 32, 2e-3, (0.9, 0.99), 0.3)}
