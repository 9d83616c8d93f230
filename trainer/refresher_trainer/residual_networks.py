"""The generator and critics of our own method."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from refresher_trainer import augment
from refresher_trainer.networks import soften
from refresher_trainer.resizing import enlarged
from refresher_trainer.unet import UNet, coder, levelled, silent_head

DECADES = 6  # The twenties to the seventies and over.
SHADOW_RICHNESS = 0.9
DULLING = 0.05
MAX_SHADE = 0.16  # Of a pixel's light, at a gap of 30 years.
MAX_SHIFT = 0.06  # Of the crop's half-width, likewise.


def oval(size: int, width: float, height: float, edge: float) -> Tensor:
    """One on the face, fading to zero over `edge` at an outline with these half-axes."""
    grid = augment.square_grid(size)
    radius = ((grid.real.abs() / width) ** 3 + (grid.imag.abs() / height) ** 3) ** (1 / 3)
    fade = ((1 - radius) / edge).clamp(0, 1)
    return fade * fade * (3 - 2 * fade)


class Generator(nn.Module):
    """From an image and two ages to a colour change and a warp, both zero for a gap of zero.

    The colour change can only lighten or darken, and is too smooth to draw a line,
    which on a large photo would be a streak.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.ages = coder(2)
        self.body = UNet(3, (16, 40, 64), 4, size, steered=True)
        self.shade, self.warp = silent_head(16, 1), silent_head(40, 2)
        self.mask = nn.Buffer(oval(size, 0.96, 1.02, 0.2), persistent=False)

    def forward(self, images: Tensor, ages: Tensor) -> tuple[Tensor, Tensor]:
        fine, middle, _ = self.body(levelled(images), self.ages((ages - 45) / 20))
        scale = ((ages[:, 1] - ages[:, 0]) / 30)[:, None, None, None] * self.mask
        warp = enlarged(soften(self.warp(middle).float().tanh()), 4)
        shade = MAX_SHADE * enlarged(soften(self.shade(fine).float().tanh()), 2)
        # The face keeps its overall tone.
        shade = shade - (shade * self.mask).mean((2, 3), keepdim=True) / self.mask.mean()
        light = images + 1
        # The constant gives dark skin as much modelling as pale skin.
        shading = shade * light * (0.7 + 0.3 / (light.mean(1, keepdim=True) + 0.2))
        grey = light.mean(1, keepdim=True)
        # Shadows on skin are richer in colour than the skin. Plain darkening looks like a bruise.
        shading = shading + (light - grey) * (F.relu(-shade) * SHADOW_RICHNESS - DULLING)
        return shading * scale, warp * scale * MAX_SHIFT


def apply_change(images: Tensor, change: Tensor, warp: Tensor) -> Tensor:
    grid = augment.square_grid(images.shape[-1]).to(images.device) + torch.complex(*warp.unbind(1))
    return augment.sample(images + change, grid, "border")


class ResidualPixelAdapter(nn.Module):
    """The generator as engines run it: 0-255 in, grey levels and pixels out."""

    def __init__(self, generator: Generator, warp_gain: float) -> None:
        super().__init__()
        self.generator, self.warp_gain = generator, warp_gain

    def forward(self, pixels: Tensor, ages: Tensor) -> tuple[Tensor, Tensor]:
        change, warp = self.generator(pixels / 127.5 - 1, ages)
        # Once red can rise no further, lightening the other two would turn skin blue.
        headroom = ((255 - pixels.amax(1, keepdim=True)) / 30).clamp(0, 1)
        lightened = change.mean(1, keepdim=True) > 0
        change = torch.where(lightened, change * headroom, change)
        warp = F.avg_pool2d(warp, 5, 1, 2)  # Stronger, it has to be smoother, or the jaw is lumpy.
        return change * 127.5, warp * (self.warp_gain * pixels.shape[-1] / 2)


def critic(*layers: tuple[int, int, int, int]) -> nn.Module:
    """A patch discriminator with one output per decade, from (in, out, kernel, stride) layers."""
    network = nn.Sequential()
    for inputs, outputs, kernel, stride in layers:
        network.append(spectral_norm(nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2)))
        network.append(nn.LeakyReLU(0.2))
    return network.append(spectral_norm(nn.Conv2d(layers[-1][1], DECADES, 3, 1, 1)))
