"""What the `small` presets of the two published methods train in place of the papers' networks."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from refresher_trainer.networks import soften
from refresher_trainer.resizing import enlarged
from refresher_trainer.unet import UNet, coder, levelled, silent_head


def light_body(inputs: int, width: int, size: int, *, steered: bool = False) -> UNet:
    return UNet(inputs, [width * n for n in (1, 2, 3, 4)], 3, size, steered=steered)


class RelightingGenerator(nn.Module):
    """Ages a picture by scaling its light: finely in brightness, and broadly in colour."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.body = light_body(3, width, size)
        self.detail, self.tint = silent_head(width, 4), silent_head(2 * width, 3)

    def forward(self, images: Tensor) -> Tensor:
        fine, middle, *_ = self.body(levelled(images))
        detail = soften(F.pixel_shuffle(self.detail(fine), 2).float())
        tint = enlarged(self.tint(middle).float(), 4)
        # A photo with no colour gets none.
        colourful = (8 * images.diff(dim=1).abs().mean((1, 2, 3), keepdim=True)).clamp(max=0.3)
        shade = tint.mean(1, keepdim=True)
        change = 0.6 * torch.tanh(0.3 * (detail + shade + colourful * (tint - shade)))
        return images + change * (images + 1.3)


class PositionalPatchDiscriminator(nn.Module):
    """A patch discriminator that knows where on the face it is looking.

    It has no instance norm, which would hide from it how many lines there are.
    """

    def __init__(self, width: int, channels: int, size: int) -> None:
        super().__init__()
        halvings = max(1, int(math.log2(size / 16)))
        widths, side = [channels, *(width * 2**i for i in range(halvings))], size // 2**halvings
        self.down = nn.ModuleList(nn.Conv2d(a, b, 4, 2, 1) for a, b in pairwise(widths))
        self.position = nn.Parameter(0.3 * torch.randn(1, widths[-1], side, side))
        self.mix = nn.Conv2d(widths[-1], widths[-1], 3, 1, 1)
        self.score = silent_head(widths[-1], 1)
        for conv in (*self.down, self.mix):
            nn.init.kaiming_normal_(conv.get_parameter("weight"), 0.2)
        nn.init.constant_(self.score.get_parameter("bias"), 0.5)

    def forward(self, x: Tensor) -> list[Tensor]:
        for conv in self.down:
            x = F.leaky_relu(conv(x), 0.2)
        x = F.leaky_relu(self.mix(x + (self.position + self.position.flip(3)).to(x.dtype)), 0.2)
        return [self.score(0.2 * x)]


class ConditionalUNetGenerator(nn.Module):
    """Draws a face from pix2pixHD's four channels. Every block sees the whole identity vector."""

    def __init__(self, width: int, size: int, vector_length: int) -> None:
        super().__init__()
        self.vector_length, self.identity = vector_length, coder(vector_length)
        self.body = light_body(1, width, size, steered=True)
        self.detail, self.colour = silent_head(width, 4), silent_head(2 * width, 3)

    def forward(self, maps: Tensor) -> Tensor:
        code = self.identity(maps[:, 3].flatten(1)[:, : self.vector_length])
        fine, middle, *_ = self.body(1.5 * (maps[:, :1] + 1), code)
        detail = soften(F.pixel_shuffle(self.detail(fine), 2).float())
        return torch.tanh(detail + enlarged(self.colour(middle).float(), 4))
