"""pix2pixHD's objective (Wang and others, 2018): its critics, and the losses of a drawn face."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from refresher_trainer.networks import PatchGan, shrink, soften
from refresher_trainer.resizing import enlarged
from refresher_trainer.training_task import squared_error

WEIGHT = 10
DETAIL_WEIGHT = 12  # Edges tell of fine detail, and hardly of colour or light.
DEEPEST_FIRST = (1, 1 / 4, 1 / 8, 1 / 16, 1 / 32)  # Weights of the perceptual loss's layers.

Verdicts = list[list[Tensor]]
"""At each scale, a critic's hidden layers and then its scores."""


class Critics(nn.ModuleList):
    def __init__(self, width: int, scales: int) -> None:
        super().__init__(PatchGan(7, width, padding=2) for _ in range(scales))

    def forward(self, maps: Tensor, images: Tensor) -> Verdicts:
        x = torch.cat([maps, images], 1).contiguous(memory_format=torch.channels_last)
        return [critic(x := shrink(x) if i else x) for i, critic in enumerate(self)]


def fooling(on_fake: Verdicts) -> Tensor:
    return _total([squared_error(scale[-1], 1) for scale in on_fake])


def matching(on_fake: Verdicts, on_real: Verdicts) -> Tensor:
    distances = [
        F.l1_loss(ours.float(), theirs.detach().float())
        for fakes, reals in zip(on_fake, on_real, strict=True)
        for ours, theirs in zip(fakes[:-1], reals[:-1], strict=True)
    ]
    return WEIGHT / len(on_fake) * _total(distances)


def perceptual(of_fake: Sequence[Tensor], of_real: Sequence[Tensor]) -> Tensor:
    layers = zip(DEEPEST_FIRST, of_fake[::-1], of_real[::-1], strict=False)
    return WEIGHT * _total([weight * F.l1_loss(a.float(), b.float()) for weight, a, b in layers])


def pixels(error: Tensor) -> Tensor:
    fine = error - enlarged(soften(F.avg_pool2d(error, 4)), 4)
    return error.abs().mean() + DETAIL_WEIGHT * fine.abs().mean()


def change(fake: Tensor, real: Tensor, twins: Tensor) -> Tensor:
    """The error in the ratio of each face's light to that of the one before, where `twins` is."""
    error = (fake.mean(1, keepdim=True) + 1.2).log() - (real.mean(1, keepdim=True) + 1.2).log()
    return (error.diff(dim=0).abs() * twins[1:]).sum() / twins.numel()


def criticism(on_fake: Verdicts, on_real: Verdicts) -> Tensor:
    scales = zip(on_fake, on_real, strict=True)
    return _total([squared_error(r[-1], 1) + squared_error(f[-1], 0) for f, r in scales]) / 2


def _total(losses: list[Tensor]) -> Tensor:
    return torch.stack(losses).sum()
