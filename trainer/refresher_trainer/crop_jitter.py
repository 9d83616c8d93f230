"""Crops as badly framed as a detector frames them, for networks that find landmarks."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from refresher.vision.alignment import CropGeometry
from refresher_engines import Array
from refresher_trainer import augment
from refresher_trainer.dataset import FaceDataset


class JitteredCropSampler:
    """Works in complex coordinates that run from -1 to 1 across an image."""

    def __init__(
        self,
        faces: FaceDataset,
        frame: CropGeometry,
        points: Array,
        mirrored: Sequence[int] | Array,
    ) -> None:
        self._faces, self._size, self._mirrored = faces, frame.size, list(mirrored)
        self._points = torch.view_as_complex(torch.tensor(augment.on_grid(points, faces.frame)))
        self._zoom, self._shift = augment.reframing(frame, faces.frame)

    def draw(
        self, rows: Tensor, roughness: Tensor, toppled: Tensor, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """These faces, and their points in pixels. A roughness of 1 is a detector's."""
        count, size = len(rows), self._size
        angle = torch.where(
            toppled,
            augment.uniform(1.1, 2 * math.pi - 1.1, count),
            0.22 * roughness * torch.randn(count),
        )
        zoom = self._zoom * torch.polar(torch.exp(0.12 * roughness * torch.randn(count)), angle)
        slip = 0.17 * roughness * torch.randn(count, dtype=torch.cfloat)
        # Pushing the middle of the face sideways stands in for turning the head.
        turn = torch.complex(0.16 * torch.randn(count), 0.06 * torch.randn(count))
        stretch = augment.uniform(-0.06, 0.14, count)
        reach = abs(self._zoom)

        def bend(z: Tensor) -> Tensor:
            z = (z - self._shift) / reach
            bump = torch.exp(-(z.real.square() + 0.3 * z.imag.square()) / 0.45)
            return reach * (turn[:, None] * bump + stretch[:, None] * z.real)

        shift = self._shift + reach * slip
        grid = augment.square_grid(size).view(1, -1) * zoom[:, None] + shift[:, None]
        grid = (grid + bend(grid)).view(count, size, size)
        points = target = self._points[rows]
        for _ in range(8):
            points = target - bend(points)
        points = torch.view_as_real((points - shift[:, None]) / zoom[:, None])

        half = count // 2
        grid[:half] = grid[:half].flip(2)
        points[:half] = points[:half, self._mirrored] * torch.tensor([-1, 1])
        padding = "border" if torch.rand(()) < 0.5 else "reflection"
        images = augment.degrade(augment.sample(self._faces.images(rows, device), grid, padding))
        return images, ((points + 1) / 2 * size - 0.5).to(device)


def dotted(images: Tensor, points: Tensor) -> Tensor:
    """The images with their points marked in green."""
    for image, own in zip(
        images, points.round().long().clamp(0, images.shape[-1] - 1), strict=True
    ):
        image[:, own[:, 1], own[:, 0]] = image.new_tensor([[-1], [1], [-1]])
    return images
