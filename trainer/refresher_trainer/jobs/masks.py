"""A small network that finds a head's skin, hair, beard and spectacles."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from refresher.vision.alignment import CropGeometry, chain, move, resize
from refresher.vision.dense_landmarks import MIRRORED_CONTOUR
from refresher.vision.face_parsing import HAIR
from refresher_engines import Array
from refresher_trainer import appearance_augmentation, augment, mask_labels, pretrained
from refresher_trainer.appearance_augmentation import Labels
from refresher_trainer.dataset import as_tensor
from refresher_trainer.labels import TRAITS
from refresher_trainer.landmark_regressor import convolution
from refresher_trainer.prepare import FRAMINGS
from refresher_trainer.resizing import enlarged
from refresher_trainer.training_task import (
    ExportSpec,
    Job,
    Losses,
    PixelRangeAdapter,
    TrainingConfig,
)

FRAME = CropGeometry(192, *FRAMINGS["head"])
SOURCE = CropGeometry(224, *FRAMINGS["head"])
DECODER_WIDTHS = (12, 24, 32, 48, 64)
LOSS_WEIGHTS = (1, 3, 4, 4)  # Skin, hair, beard, spectacles: the smaller, the heavier.
RARE_TRAITS = {"covered": 6, "beard": 2}


class Decoder(nn.Module):
    """From MobileNetV3's features to the four masks' log-odds, at half the image's size."""

    def __init__(self) -> None:
        super().__init__()
        widths = DECODER_WIDTHS
        self.skips = nn.ModuleList(
            map(_pointwise, pretrained.MobileNet.WIDTHS, widths, strict=True)
        )
        self.narrow = nn.ModuleList(map(_pointwise, widths[1:], widths[:-1], strict=True))
        self.mix = nn.ModuleList(convolution(width, width) for width in widths[1:])
        # Heads are aligned, so where a pixel lies says much about what it is.
        self.position = nn.Parameter(0.5 * torch.randn(1, widths[3], *[FRAME.size // 16] * 2))
        self.head = nn.Conv2d(widths[0], 4, 3, 1, 1)
        nn.init.constant_(self.head.get_parameter("bias"), -1.5)

    def forward(self, features: list[Tensor]) -> Tensor:
        *finer, x = (skip(each) for skip, each in zip(self.skips, features, strict=True))
        finer[3] = finer[3] + self.position
        for level in reversed(range(len(finer))):
            x = self.narrow[level](self.mix[level](x))
            x = F.relu(finer[level] + enlarged(x, 2))
        return 2 * torch.as_tensor(self.head(x)).float()


def _pointwise(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs))


class MaskJob(Job):
    def build(self) -> None:
        faces = self.faces
        self._given, self._crops, self._contours = (
            faces.reframed(name, SOURCE) for name in ("masks", "crops", "contours")
        )
        self._traits = {trait: faces.having(trait) for trait in TRAITS}
        self.parser = nn.Sequential(pretrained.MobileNet(), Decoder())
        self.optimise(encoder=self.parser[0], decoder=self.parser[1])
        self.slowed["encoder"] = 0.2

        # The young and the long-haired are scarce among portraits, and are whom we age.
        long_hair = self._given[:, SOURCE.size // 2 :, :, HAIR].mean((1, 2)) > 10
        weights = 1 + 2 * (faces.ages.numpy() < 45) + long_hair
        for trait, extra in RARE_TRAITS.items():
            weights += extra * self._traits[trait]
        self._weights = torch.tensor(weights).float()

    def step(self) -> Losses:
        images, masks, known = self._draw(self.recipe.batch)
        errors = F.binary_cross_entropy_with_logits(self.parser(images), masks, reduction="none")
        each = (errors * known).mean((0, 2, 3))
        self.descend(each @ each.new_tensor(LOSS_WEIGHTS), ["encoder", "decoder"])
        return dict(zip(("skin", "hair", "beard", "spectacles"), each, strict=True))

    def _draw(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Images; and at half their size, their masks and how far those are known."""
        random = np.random.default_rng(int(torch.randint(2**31, ())))
        rows = torch.multinomial(self._weights, count, replacement=True).tolist()
        images, *labels = zip(*(self._example(row, random) for row in rows), strict=True)
        masks, known = (
            torch.tensor(np.stack(each), device=self.device).permute(0, 3, 1, 2) for each in labels
        )
        batch = as_tensor(np.stack(images), self.device)
        batch[count // 3 :] = augment.degrade(batch[count // 3 :])
        return batch, masks, known

    def _example(self, row: int, random: np.random.Generator) -> tuple[Array, Array, Array]:
        traits = [trait for trait, having in self._traits.items() if having[row]]
        crop, given, contour = self._jostled(row, random)
        labels, image = mask_labels.label(crop, given, contour, traits), crop.astype(np.float32)
        if "covered" in traits:
            if random.random() < 0.4:
                appearance_augmentation.blacken_covering(image, labels, random)
        else:
            if (chance := random.random()) < 0.12:
                appearance_augmentation.replace_backdrop(image, labels, self._scenery(random))
            elif chance < 0.27:
                backdrop = appearance_augmentation.hair_coloured(image, labels, random)
                appearance_augmentation.replace_backdrop(image, labels, backdrop)
            if random.random() < 0.14:
                appearance_augmentation.cover_head(image, labels, self._scenery(random), random)
        appearance_augmentation.recolour(image, labels, random)
        if "spectacles" not in traits and random.random() < 0.3:
            appearance_augmentation.add_spectacles(image, labels, random)
        if random.random() < 0.3:
            image = _cut_close(image, labels, random)
        half = FRAME.size // 2
        return (
            image.clip(0, 255).astype(np.uint8),
            resize(labels.masks, half, half),
            resize(labels.known, half, half),
        )

    def _jostled(self, row: int, random: np.random.Generator) -> tuple[Array, Array, Array]:
        """A face's crop, masks and contour, a little turned and stretched, and perhaps mirrored."""
        middle, mirrored = np.full(2, (FRAME.size - 1) / 2), random.random() < 0.5
        jostle = (np.eye(2) + random.normal(0, 0.05, (2, 2))) * (-1 if mirrored else 1, 1)
        shift = middle - jostle @ middle + random.normal(0, 3, 2)
        matrix = chain(FRAME.matrix(SOURCE.points), np.c_[jostle, shift])
        size, contour = (FRAME.size, FRAME.size), move(self._contours[row], matrix)
        return (
            cv2.warpAffine(self._crops[row], matrix, size, borderMode=cv2.BORDER_REPLICATE),
            cv2.warpAffine(self._given[row], matrix, size),
            contour[MIRRORED_CONTOUR] if mirrored else contour,
        )

    def _scenery(self, random: np.random.Generator) -> Array:
        """An enlarged corner of some portrait, with no head in it: backdrop or clothes."""
        for _ in range(20):
            row, side = random.integers(len(self._crops)), int(random.integers(30, 70))
            y, x = random.integers(0, SOURCE.size - side, 2)
            part = np.s_[row, y : y + side, x : x + side]
            if self._given[part][..., :2].mean() < 2 and self._given[part][..., 2].mean() > 200:
                tiled = np.pad(self._crops[part], ((0, side), (0, side), (0, 0)), "reflect")
                return resize(tiled, FRAME.size, FRAME.size).astype(np.float32)
        return np.full((FRAME.size, FRAME.size, 3), random.uniform(0, 255, 3), np.float32)

    def sheet(self) -> list[Tensor]:
        """Faces, their labels, and the network's answers. Beards are blue, and spectacles white."""
        images, masks, _ = self._draw(10)
        pictures = (
            F.interpolate(each[:, :3] + each[:, 3:], scale_factor=2) * 2 - 1
            for each in (masks, self.parser(images).sigmoid())
        )
        return [images, *pictures]

    def product(self) -> ExportSpec:
        example = (self._draw(4)[0] + 1) * 127.5
        graphs = {"masks": (PixelRangeAdapter(self.parser), (example,))}
        return ExportSpec("masks", FRAME, dict(graphs), pretrained=(pretrained.MOBILENET,))


def _cut_close(image: Array, labels: Labels, random: np.random.Generator) -> Array:
    """As if the photo ended near the face, as a badge's does. Its edge is smeared outwards."""
    reach = labels.gap * (np.array([1.2, 0.8, 1.2, 1.7]) + random.uniform(0, 1.2, 4))
    box = np.tile(labels.eyes.mean(0), 2) + reach * (-1, -1, 1, 1)
    left, top, right, bottom = box.clip(0, FRAME.size).astype(int).tolist()
    margins = np.array([(top, FRAME.size - bottom), (left, FRAME.size - right), (0, 0)])
    labels.known = np.pad(labels.known[top:bottom, left:right], margins)
    return np.pad(image[top:bottom, left:right], margins, "edge")


JOB = MaskJob
PRESETS = {"small": TrainingConfig(6000, 12, 3e-3, (0.9, 0.99), 0.3)}
