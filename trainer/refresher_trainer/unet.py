"""A small U-Net that a CPU can train: the body of every generator in a `small` preset."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from refresher_trainer.resizing import enlarged

CODE_WIDTH = 64


def levelled(images: Tensor) -> Tensor:
    """Without their mean colour and at one contrast, so that any skin and light look alike."""
    x = images - images.mean((2, 3), keepdim=True)
    return 0.7 * x / (x.abs().mean((1, 2, 3), keepdim=True) + 0.1)


def coder(inputs: int) -> nn.Module:
    """From a few numbers to the code that steers a `UNet`."""
    return nn.Sequential(
        nn.Linear(inputs, CODE_WIDTH), nn.SiLU(), nn.Linear(CODE_WIDTH, CODE_WIDTH), nn.SiLU()
    )


def silent_head(inputs: int, outputs: int) -> nn.Conv2d:
    """A last layer that starts by giving zeros."""
    head = nn.Conv2d(inputs, outputs, 3, 1, 1)
    for weight in head.parameters():
        nn.init.zeros_(weight)
    return head


class _Block(nn.Module):
    def __init__(self, width: int, steered: bool) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(width, width, 3, 1, 1), nn.Conv2d(width, width, 3, 1, 1)
        self.film = nn.Linear(CODE_WIDTH, 2 * width) if steered else None

    def forward(self, x: Tensor, code: Tensor | None) -> Tensor:
        hidden = self.first(x)
        if self.film:
            scale, shift = self.film(code)[..., None, None].chunk(2, 1)
            hidden = torch.addcmul(shift, hidden, 1 + scale)
        return torch.add(x, self.second(F.leaky_relu(hidden, 0.2)), alpha=0.5)


class UNet(nn.Module):
    """Returns features of these `widths` at 1/2, 1/4 and so on of the image's `size`.

    It learns where things lie on an aligned face, so it takes only that size.
    """

    def __init__(
        self, inputs: int, widths: Sequence[int], blocks: int, size: int, *, steered: bool = False
    ) -> None:
        super().__init__()
        self.down = nn.ModuleList([nn.Conv2d(inputs, widths[0], 4, 2, 1)])
        self.down.extend(nn.Conv2d(fine, coarse, 3, 2, 1) for fine, coarse in pairwise(widths))
        side = size // 2 ** len(widths)
        self.position = nn.Parameter(0.2 * torch.randn(1, widths[-1], side, side))
        self.blocks = nn.ModuleList(_Block(widths[-1], steered) for _ in range(blocks))
        upwards = list(pairwise(reversed(widths)))
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for coarse, fine in upwards)
        self.up = nn.ModuleList(nn.Conv2d(fine, fine, 3, 1, 1) for _, fine in upwards)
        for conv in (*self.down, *self.up):
            nn.init.kaiming_normal_(conv.get_parameter("weight"), 0.2)

    def forward(self, x: Tensor, code: Tensor | None = None) -> list[Tensor]:
        *skips, x = (x := F.leaky_relu(conv(x), 0.2) for conv in self.down)
        x = x + (self.position + self.position.flip(3)).to(x.dtype)
        for block in self.blocks:
            x = block(x, code)
        features = [x]
        for narrow, up, skip in zip(self.narrow, self.up, reversed(skips), strict=True):
            features.append(F.leaky_relu(up(enlarged(narrow(features[-1]), 2) + skip), 0.2))
        return features[::-1]
