"""The translator of `edge`'s `small` preset, and what its discriminators are shown."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from refresher.aging.edge_maps import Colour
from refresher_trainer.lightweight_networks import light_body
from refresher_trainer.networks import soften
from refresher_trainer.resizing import enlarged
from refresher_trainer.unet import silent_head

DIRECTIONS, LINE_SPACING = 8, 5


class EdgeGenerator(nn.Module):
    """Ages an edge map. Everywhere, it says what share of the interior edges to rub out, what
    share of a fixed hatching to draw, and which way that runs.

    In training it draws the whole hatching faintly, which has a gradient, and which looks the same
    through `flow`. In use, its picture passes one half along that share of the lines.
    """

    def __init__(self, width: int, size: int, colour: Colour) -> None:
        super().__init__()
        self.body = light_body(2, width, size // 2)
        self.shares, self.ways = silent_head(width, 2), silent_head(2 * width, 2)
        self.colour = nn.Buffer(torch.tensor(colour).view(1, 3, 1, 1) / 255, persistent=False)
        # A line's direction is half the angle of a vector, so that it is the same either way.
        compass = torch.view_as_real(_turns() ** 2)[..., None, None]
        self.compass = nn.Buffer(compass, persistent=False)
        self.rubbed_from = nn.Buffer(_ranks(enlarged(torch.randn(1, 1, *[size // 8] * 2), 8)))
        self.drawn_from = nn.Buffer(_hatching(size))

    def forward(self, maps: Tensor) -> Tensor:
        white, interior = _apart(maps)
        small = 3 * F.avg_pool2d(torch.cat([white, interior], 1), 2)
        # The face and its mirror image are averaged, so that both sides age alike.
        fine, coarse, *_ = self.body(torch.cat([small, small.flip(3)]))
        shares, mirrored = self.shares(_steady(fine)).float().unflatten(0, (2, -1))
        # No sigmoid: once that is pushed to its flat end, no edge is ever changed again.
        rubbed, drawn = enlarged((shares + mirrored.flip(3)) / 2 + 0.02, 4).chunk(2, 1)
        ways, mirrored = self.ways(_steady(coarse)).unflatten(0, (2, -1))
        ways = ways + torch.cat([mirrored[:, :1], -mirrored[:, 1:]], 1).flip(3)
        rubbed, fits = rubbed.abs(), F.conv2d(ways, self.compass).float()
        if self.training:
            lines = (enlarged(fits.softmax(1), 8) * (self.drawn_from <= 1)).sum(1, keepdim=True)
            interior = torch.lerp(drawn * lines, 1 - rubbed, interior)
        else:
            fits = enlarged(fits / (fits.amax(1, keepdim=True) + 0.1), 8)
            misfits = 20 * (fits.amax(1, keepdim=True) - fits)
            added = (drawn.clamp(max=1) - self.drawn_from - misfits).amax(1, keepdim=True)
            kept = self.rubbed_from - rubbed + 2 * (interior - 1)
            interior = (0.5 + torch.maximum(kept, added)).clamp(0, 1)
        return 2 * (white + (1 - white) * interior * self.colour) - 1


def _apart(maps: Tensor) -> tuple[Tensor, Tensor]:
    """A map's white edges, and its red or green ones, each from nought to one."""
    red, green, white = ((maps + 1) / 2).chunk(3, 1)
    return white, red + green - 2 * white


def _steady(features: Tensor) -> Tensor:
    return features * (features.square().mean(1, keepdim=True) + 0.1).rsqrt()


def _turns() -> Tensor:
    return torch.polar(torch.ones(()), torch.arange(DIRECTIONS) * torch.pi / DIRECTIONS)


def _hatching(size: int) -> Tensor:
    """Wavering hairlines in each direction: the crests of noise that is filtered to run that way.

    Each pixel holds the share from which it is drawn, so that lines grow from their middles.
    """
    down, across = torch.meshgrid([torch.fft.fftfreq(size)] * 2, indexing="ij")
    turns = _turns()
    waves = torch.complex(down, across) * turns[:, None, None] * LINE_SPACING
    passed = (-((waves.real.abs() - 1) / 0.4).square() - (waves.imag / 0.16).square()).exp()
    noise = torch.fft.ifft2(torch.fft.fft2(torch.randn(passed.shape)) * passed).real
    # A line that lies within 45 degrees of level peaks from top to bottom.
    lines = torch.stack([
        (each > each.roll(1, axis)) & (each > each.roll(-1, axis)) & (each > 0)
        for each, axis in zip(noise, (turns.imag.abs() > 0.7).int().tolist(), strict=True)
    ])  # fmt: skip
    return torch.full(noise.shape, 2.0).masked_scatter(lines, _ranks(-noise[lines]))


def flow(maps: Tensor) -> Tensor:
    """At quarter size: how thickly a map's white and interior edges lie, and how the latter run."""
    white, interior = _apart(maps)
    interior = soften(interior)
    level, upright, falling, rising = (
        (interior.roll(step, (2, 3)) - interior).abs() for step in ((1, 0), (0, 1), (1, -1), (1, 1))
    )
    fields = torch.cat([white, 2 * interior, 8 * (level - upright), 6 * (falling - rising)], 1)
    return 3 * soften(F.avg_pool2d(fields, 4))


def _ranks(values: Tensor) -> Tensor:
    """From nought for the least to one for the greatest."""
    return values.flatten().argsort().argsort().view(values.shape) / values.numel()
