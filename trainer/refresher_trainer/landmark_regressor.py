"""A small network that reads a few numbers off a face, whatever its lighting."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


def evenly_lit(images: Tensor) -> Tensor:
    images = images - images.mean((2, 3), keepdim=True)
    return images / (images.abs().mean((1, 2, 3), keepdim=True) + 0.05)


class LandmarkRegressor(nn.Module):
    """Returns `template` plus a correction, in the crop's pixels."""

    def __init__(
        self, template: Tensor, size: int, layers: Sequence[tuple[int, int]], hidden: int
    ) -> None:
        """`layers` has the width and stride of each convolution."""
        super().__init__()
        widths, strides = zip(*layers, strict=True)
        self.body = nn.Sequential(*map(convolution, (3, *widths), widths, strides, strict=False))
        features = widths[-1] * (size // 2 ** strides.count(2)) ** 2
        self.head = nn.Sequential(
            nn.Flatten(), nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, len(template))
        )
        self.template = nn.Buffer(template.float())

    def forward(self, images: Tensor) -> Tensor:
        return torch.as_tensor(self.template + 4 * self.head(self.body(evenly_lit(images))).float())


def distances(answers: Tensor, points: Tensor) -> Tensor:
    return (answers.view(points.shape) - points).square().sum(2).add(0.01).sqrt()
