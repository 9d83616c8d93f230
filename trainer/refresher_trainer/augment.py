"""Random changes that make a small network indifferent to cameras, scans and framing."""

import torch
import torch.nn.functional as F
from torch import Tensor

from refresher.vision.alignment import CropGeometry, similarity
from refresher_engines import Array


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(*shape)


def square_grid(size: int) -> Tensor:
    """Pixel centres from -1 to 1, as complex numbers x + iy."""
    line = (torch.arange(size) + 0.5) / size * 2 - 1
    return torch.complex(line[None].expand(size, size), line[:, None].expand(size, size))


def on_grid(points: Array, frame: CropGeometry) -> Array:
    """Pixel coordinates in `frame`, as coordinates from -1 to 1."""
    return (points + 0.5) / frame.size * 2 - 1


def reframing(wanted: CropGeometry, given: CropGeometry) -> tuple[complex, complex]:
    """The zoom and shift that take a grid for `wanted` to its place in a crop framed as `given`."""
    matrix = similarity(on_grid(wanted.points, wanted), on_grid(given.points, given))
    return complex(*matrix[:, 0]), complex(*matrix[:, 2])


def sample(images: Tensor, grid: Tensor, padding: str = "reflection") -> Tensor:
    """The images' values at the complex coordinates in `grid`."""
    where = torch.view_as_real(grid).to(images.device)
    return F.grid_sample(images, where, padding_mode=padding, align_corners=False)


def degrade(images: Tensor) -> Tensor:
    """Vary colour, contrast, sharpness and noise."""
    count, size = len(images), images.shape[-1]

    def some(share: float, low: float, high: float, channels: int = 1) -> Tensor:
        chosen = torch.rand(count, 1, 1, 1) < share
        return (chosen * uniform(low, high, count, channels, 1, 1)).to(images.device)

    blurred = F.interpolate(F.avg_pool2d(images, 2), size, mode="bilinear")
    images = torch.lerp(images, blurred, some(0.4, 0.3, 1))
    images = torch.lerp(images, images.mean(1, keepdim=True), some(0.3, 0.5, 2).clamp(max=1))
    images = images * (1 + some(0.8, -0.35, 0.35)) + some(0.8, -0.2, 0.3) + some(0.5, -0.1, 0.1, 3)
    noise = torch.randn(1, 1, size, size).to(images.device)
    return (images + noise * some(0.4, 0, 0.08)).clamp(-1, 1)
