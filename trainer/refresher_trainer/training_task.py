"""What the training loop needs from each kind of model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Interval
from pydantic import ConfigDict, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from refresher.model_loader import Models
from refresher.vision.alignment import CropGeometry
from refresher_trainer.dataset import FaceDataset

Losses = dict[str, Tensor]
Feed = Callable[[np.random.Generator, int], list[Tensor]]
"""Makes a batch of a given size on the CPU. It may be called on any thread."""
Share = Annotated[float, Interval(ge=0, le=1)]
Beta = Annotated[float, Interval(ge=0, lt=1)]


@dataclass(frozen=True)
class TrainingConfig:
    """Settings that every kind of model has. Each kind extends it."""

    __pydantic_config__ = ConfigDict(allow_inf_nan=False)

    steps: PositiveInt
    batch: PositiveInt
    learning_rate: PositiveFloat
    betas: tuple[Beta, Beta] = (0.5, 0.999)
    decay_from: Share = 0.5
    """The share of training after which the learning rate falls linearly to zero."""
    stop_below: NonNegativeFloat = 0
    """Stop at a step whose losses sum to less. The edge paper stops its translator at 1."""


@dataclass(frozen=True)
class Stage:
    """A part of training with its own budget and learning-rate schedule."""

    name: str
    steps: int
    step: Callable[..., Losses]
    """Takes what `feed` makes."""
    feed: Feed | None = None
    decays: bool = True
    stop_below: float = 0


@dataclass(frozen=True)
class ExportSpec:
    """What a finished job exports."""

    method: str
    frame: CropGeometry
    graphs: dict[str, tuple[nn.Module, tuple[Tensor, ...]]]
    """Each network, with example inputs from real faces."""
    use: dict[str, Any] = field(default_factory=dict)
    pretrained: tuple[str, ...] = ()
    """Other people's models that took part in training."""
    data_notes: dict[str, str] = field(default_factory=dict)


class Job(nn.Module):
    """Networks and their optimisers. A step's randomness comes from PyTorch's CPU generator."""

    def __init__(
        self, faces: FaceDataset, recipe: TrainingConfig, device: torch.device, models: Models
    ) -> None:
        super().__init__()
        self.faces, self.device, self.recipe, self.models = faces, device, recipe, models
        self.optimisers: dict[str, torch.optim.Optimizer] = {}
        self.slowed: dict[str, float] = {}
        """Networks that learn at only this share of the recipe's rate."""
        self.build()

    def build(self) -> None:
        """Make the networks, and `optimise` them."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    def stages(self) -> list[Stage]:
        return [Stage(self.name, self.recipe.steps, self.step, stop_below=self.recipe.stop_below)]

    def step(self) -> Losses:
        """The one stage of a job that has no more."""
        raise NotImplementedError

    def sheet(self) -> list[Tensor]:
        """Rows of images that show how training is going."""
        raise NotImplementedError

    def product(self) -> ExportSpec:
        raise NotImplementedError

    def optimise(self, **networks: nn.Module) -> None:
        """Move everything to the device, and give each of these networks its own Adam."""
        self.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for name, network in networks.items():
            self.optimisers[name] = torch.optim.Adam(
                network.parameters(), self.recipe.learning_rate, self.recipe.betas, fused=True
            )

    def descend(self, loss: Tensor, names: Iterable[str], *, retain_graph: bool = False) -> None:
        """Update the named networks, and only them, to lower `loss`."""
        optimisers = [self.optimisers[name] for name in names]
        weights = [weight for each in optimisers for weight in each.param_groups[0]["params"]]
        loss.backward(inputs=weights, retain_graph=retain_graph)
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()


def follow(average: nn.Module, network: nn.Module, decay: float) -> None:
    """Move a running average of a network's weights towards them."""
    weights = [weight.detach() for weight in network.parameters()]
    torch._foreach_lerp_(list(average.parameters()), weights, 1 - decay)


class PixelRangeAdapter(nn.Module):
    """A network that works in [-1, 1], as engines run it: on pixels from 0 to 255."""

    def __init__(self, network: nn.Module, *, makes_images: bool = False) -> None:
        super().__init__()
        self.network, self.makes_images = network, makes_images

    def forward(self, pixels: Tensor) -> Tensor:
        output: Tensor = self.network(pixels / 127.5 - 1)
        return (output + 1) * 127.5 if self.makes_images else output


def squared_error(scores: Tensor, target: float) -> Tensor:
    """The least-squares GAN loss."""
    return (scores.float() - target).square().mean()
