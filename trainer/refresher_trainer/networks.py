"""The networks of CycleGAN (Zhu and others, 2017) and pix2pixHD (Wang and others, 2018)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Norm(nn.Module):
    """Instance normalisation, with no weights and no running statistics."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or x.is_cuda:
            return F.instance_norm(x)
        # The same sum, five times faster on a CPU because it keeps the channels-last layout.
        if len(x) == 1:
            return F.batch_norm(x, None, None, training=True)
        return torch.cat([self.forward(each) for each in x.split(1)])


class _Reflect(torch.autograd.Function):
    """Reflection padding that stays channels-last, and sums its gradient in a fixed order."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, p: int) -> Tensor:
        ctx.p, (n, c, h, w) = p, x.shape
        y = x.new_empty(n, h + 2 * p, w + 2 * p, c).permute(0, 3, 1, 2)
        y[:, :, p:-p, p:-p] = x
        for side in (y, y.mT):
            side[:, :, :p] = side[:, :, p + 1 : 2 * p + 1].flip(2)
            side[:, :, -p:] = side[:, :, -2 * p - 1 : -p - 1].flip(2)
        return y

    @staticmethod
    def backward(ctx: Any, y: Tensor) -> tuple[Tensor, None]:
        p, y = ctx.p, y.clone()
        for side in (y, y.mT):
            side[:, :, p + 1 : 2 * p + 1] += side[:, :, :p].flip(2)
            side[:, :, -2 * p - 1 : -p - 1] += side[:, :, -p:].flip(2)
        return y[:, :, p:-p, p:-p], None


class ReflectedConv(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__(inputs, outputs, kernel, padding=kernel // 2, padding_mode="reflect")

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)
        padded = _Reflect.apply(x, self.kernel_size[0] // 2)  # type: ignore[no-untyped-call, unused-ignore]
        return F.conv2d(padded, self.weight, self.bias)


def activated(layer: nn.Module) -> nn.Sequential:
    return nn.Sequential(layer, Norm(), nn.ReLU(inplace=True))


def halve(width: int) -> nn.Module:
    return activated(nn.Conv2d(width, 2 * width, 3, 2, 1))


def double(width: int) -> nn.Module:
    return activated(nn.ConvTranspose2d(2 * width, width, 3, 2, 1, output_padding=1))


def initialise(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, 0, 0.02)
            nn.init.zeros_(layer.get_parameter("bias"))


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(ReflectedConv(width, width, 3), Norm()) for _ in "12"
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.second(self.first(x).relu_()))


class ResnetGenerator(nn.Module):
    """CycleGAN's generator (two halvings) and pix2pixHD's global generator (four)."""

    def __init__(self, inputs: int, width: int, halvings: int, blocks: int) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(halvings)]
        self.features = nn.Sequential(
            activated(ReflectedConv(inputs, width, 7)),
            *map(halve, widths),
            *(Block(2 * widths[-1]) for _ in range(blocks)),
            *map(double, reversed(widths)),
        )
        self.to_image = ReflectedConv(width, 3, 7)
        initialise(self)

    def forward(self, x: Tensor) -> Tensor:
        return torch.tanh(self.to_image(self.features(x)))


class LocalEnhancer(nn.Module):
    """pix2pixHD's full-size network, around a global generator that runs at half size."""

    def __init__(self, inputs: int, width: int, halvings: int, blocks: int) -> None:
        super().__init__()
        self.coarse = ResnetGenerator(inputs, width, halvings, blocks)
        self.encode = nn.Sequential(
            activated(ReflectedConv(inputs, width // 2, 7)), halve(width // 2)
        )
        self.decode = nn.Sequential(
            *(Block(width) for _ in range(3)), double(width // 2), ReflectedConv(width // 2, 3, 7)
        )
        initialise(self)

    def parts(self) -> dict[str, nn.Module]:
        return {"global": self.coarse, "local": nn.ModuleList([self.encode, self.decode])}

    def forward(self, x: Tensor) -> Tensor:
        return torch.tanh(self.decode(self.encode(x) + self.coarse.features(shrink(x))))


def shrink(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)


def soften(maps: Tensor) -> Tensor:
    """A 1-2-1 blur in both directions."""
    x = F.pad(maps, (1, 1, 1, 1))
    x = torch.add(x[..., :-2] + x[..., 2:], x[..., 1:-1], alpha=2)
    return torch.add(x[..., :-2, :] + x[..., 2:, :], x[..., 1:-1, :], alpha=2) / 16


def strain(offsets: Tensor) -> Tensor:
    """How far a warp stretches and shears, given as offsets on a grid from -1 to 1."""
    steps = offsets.diff(dim=2).square().mean() + offsets.diff(dim=3).square().mean()
    return steps * offsets.shape[-1] ** 2 / 4


class PatchGan(nn.Module):
    """The 70x70 discriminator. Returns its four hidden layers, then its scores."""

    def __init__(self, inputs: int, width: int, padding: int = 1) -> None:
        super().__init__()
        widths = (inputs, width, 2 * width, 4 * width, 8 * width)
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(widths[i], widths[i + 1], 4, 2 if i < 3 else 1, padding),
                Norm() if i else nn.Identity(),
                nn.LeakyReLU(0.2),
            )
            for i in range(4)
        )
        self.layers.append(nn.Conv2d(widths[-1], 1, 4, 1, padding))
        initialise(self)

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := layer(x) for layer in self.layers]


class ImagePool(nn.Module):
    """Earlier fakes, so that a discriminator does not forget them."""

    def __init__(self, capacity: int, size: int) -> None:
        super().__init__()
        self.images = nn.Buffer(torch.zeros(capacity, 3, size, size))
        self.filled = 0  # Not a tensor, which would have to be fetched from a GPU to be read.

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.filled)

    def set_extra_state(self, state: Tensor) -> None:
        self.filled = int(state)

    def forward(self, fakes: Tensor) -> Tensor:
        shown = fakes.detach().float().clone()
        for fake in shown if len(self.images) else ():
            if self.filled < len(self.images):
                self.images[self.filled] = fake
                self.filled += 1
            elif torch.rand(()) < 0.5:
                stored = self.images[int(torch.randint(len(self.images), ()))]
                older = stored.clone()
                stored.copy_(fake)
                fake.copy_(older)
        return shown
