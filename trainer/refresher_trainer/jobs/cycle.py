"""CycleGAN training between named domains, shared by both published methods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from annotated_types import Ge, MultipleOf
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm
from torch.utils.checkpoint import checkpoint

from refresher.aging.methods import DEFAULT_METHOD
from refresher.vision.alignment import CropGeometry
from refresher_trainer import attribute_matching, eyeglasses_classifier, pretrained
from refresher_trainer.age_group_sampler import AgeGroupSampler
from refresher_trainer.lightweight_networks import PositionalPatchDiscriminator
from refresher_trainer.networks import ImagePool, PatchGan, ResnetGenerator
from refresher_trainer.prepare import FRAMINGS
from refresher_trainer.resizing import resized
from refresher_trainer.training_task import Job, Losses, Share, TrainingConfig, squared_error
from refresher_trainer.unet import levelled

SHARPEST_SHARE = 0.6
FEATURE_SIZES = (60, 73)  # A new size each time keeps a generator from fitting the strides.

Views = Sequence[Tensor]
"""What a discriminator is shown of a batch: its pictures, then any features of them."""


@dataclass(frozen=True)
class CycleGanConfig(TrainingConfig):
    groups: tuple[tuple[float, float], ...] = ()
    """Youngest and oldest age of each group."""
    size: Annotated[int, Ge(64), MultipleOf(32)] = 256
    framing: Literal["tight", "face", "wide", "head"] = "wide"
    width: PositiveInt = 64
    blocks: PositiveInt = 9
    discriminator_width: PositiveInt = 64
    cycle_weight: NonNegativeFloat = 10
    identity_mapping_weight: NonNegativeFloat = 0
    pool: NonNegativeInt = 50
    generators_first: bool = False
    """CycleGAN's own order. Algorithm 1 of BiTrackGAN updates the discriminators first."""
    recompute: bool = False
    """Hold one generator's activations at a time, at the cost of running each twice."""
    generator_pace: Share = 1
    """Not in the papers: generators learn at this share of the discriminators' rate."""
    light: bool = False
    """Not in the papers: networks that a CPU can train."""
    age_features: bool = False
    """Not in the papers: discriminators also judge the features of our age estimator."""
    other_share: Share = 0
    """Not in the papers: the share of a discriminator's fakes that are the other group's faces.

    It keeps the discriminator's mind on age, and makes the generators overshoot a little.
    """
    matched: bool = False
    """Not in the papers: sharp faces only, shown with ones like them in all but age."""
    aged_share: Share = 0
    """Not in the papers: this share of the old group is young faces aged by our own method."""

    @property
    def frame(self) -> CropGeometry:
        return CropGeometry(self.size, *FRAMINGS[self.framing])


def paper_generator(recipe: CycleGanConfig) -> nn.Module:
    return ResnetGenerator(3, recipe.width, 2, recipe.blocks)


class Discriminator(nn.Module):
    def __init__(self, recipe: CycleGanConfig, patches: nn.Module) -> None:
        super().__init__()
        self.patches = patches
        self.heads = nn.ModuleList(
            nn.Sequential(
                spectral_norm(nn.Conv2d(width, 64, 1)),
                nn.LeakyReLU(0.2),
                spectral_norm(nn.Conv2d(64, 1, 3, 1, 1)),
            )
            for width in (pretrained.ResNet.WIDTHS[1:] if recipe.age_features else ())
        )

    def forward(self, views: Views) -> list[Tensor]:
        images, *features = views
        scores = [head(x) for head, x in zip(self.heads, features, strict=True)]
        return [self.patches(images)[-1], *scores]


class CycleJob(Job):
    """A chain of domains such as "ABC", with a generator each way between neighbours.

    A path such as "ABC" or "CBA" names a composition of generators, which adds no weights.
    """

    recipe: CycleGanConfig

    def build_cycle(self, domains: str, generator: Callable[[str], nn.Module]) -> None:
        """`generator` makes the network for a hop."""
        faces, recipe = self.faces, self.recipe
        self.groups = AgeGroupSampler(faces, recipe.groups, recipe.frame, self.models)
        if recipe.matched:
            sharp = attribute_matching.sharpest(
                faces.crops, (faces.ages // 10).numpy(), SHARPEST_SHARE
            )
            self.groups.match(
                attribute_matching.AttributeMatcher(
                    faces, eyeglasses_classifier.wearers(faces, self.device)
                ),
                sharp,
            )
        self.G = nn.ModuleDict({hop: generator(hop) for hop in both_ways(domains)})
        self.D = nn.ModuleDict({d: Discriminator(recipe, self._patch_critic()) for d in domains})
        self.pools = nn.ModuleDict({d: ImagePool(recipe.pool, recipe.size) for d in domains})
        self.age_features = pretrained.age_features(self.models) if recipe.age_features else None
        self.optimise(**self.G, **self.D)
        self.slowed = dict.fromkeys(self.G, recipe.generator_pace)

    def _patch_critic(self) -> nn.Module:
        width = self.recipe.discriminator_width
        if not self.recipe.light:
            return PatchGan(3, width)
        shown = self.for_spotter(torch.zeros(1, 3, self.recipe.size, self.recipe.size))
        return PositionalPatchDiscriminator(width, *shown.shape[1:3])

    @property
    def notes(self) -> dict[str, str]:
        """What the model card must say of the data."""
        share = self.recipe.aged_share
        said = f"{share:.0%} of the oldest group: young faces, aged by the {DEFAULT_METHOD} method"
        return {"synthetic": said} if share else {}

    def translate(self, path: str, images: Tensor) -> Tensor:
        saving = self.recipe.recompute and self.training
        for hop in hops(path):
            run = partial(checkpoint, self.G[hop], use_reentrant=False) if saving else self.G[hop]
            images = run(images).float()
        return images

    def train_cg(self, path: str, s_x: Tensor, s_y: Tensor) -> Losses:
        """TrainCG of Algorithm 1, between the first and last domains of `path`."""
        # Neither half changes the other's generators before using them, so fakes are made once.
        fake_y, fake_x = self.translate(path, s_x), self.translate(path[::-1], s_y)
        halves = [self.train_dis, self.train_gen]
        first, second = halves[::-1] if self.recipe.generators_first else halves
        return first(path, s_x, s_y, fake_x, fake_y) | second(path, s_x, s_y, fake_x, fake_y)

    def train_dis(
        self, path: str, s_x: Tensor, s_y: Tensor, fake_x: Tensor, fake_y: Tensor
    ) -> Losses:
        X, Y = path[0], path[-1]
        batches = [s_x, s_y, self.pools[X](fake_x), self.pools[Y](fake_y)]
        with torch.no_grad():
            real_x, real_y, shown_x, shown_y = zip(
                *(view.chunk(4) for view in self._views(torch.cat(batches))), strict=True
            )
        loss = self._discriminator_loss(Y, real_y, shown_y, real_x)
        loss = loss + self._discriminator_loss(X, real_x, shown_x, real_y)
        self.descend(loss, [X, Y])
        return {f"D_{path}": loss}

    def train_gen(
        self, path: str, s_x: Tensor, s_y: Tensor, fake_x: Tensor, fake_y: Tensor
    ) -> Losses:
        X, Y, back = path[0], path[-1], path[::-1]
        fooling = self._error(self.D[Y](self._views(fake_y)), 1)
        fooling = fooling + self._error(self.D[X](self._views(fake_x)), 1)
        cycle = F.l1_loss(self.translate(back, fake_y), s_x)
        cycle = cycle + F.l1_loss(self.translate(path, fake_x), s_y)
        losses = {f"G_{path}": fooling, f"cycle_{path}": self.recipe.cycle_weight * cycle}
        if weight := self.recipe.identity_mapping_weight:
            same = F.l1_loss(self.translate(path, s_y), s_y)
            losses[f"same_{path}"] = weight * (same + F.l1_loss(self.translate(back, s_x), s_x))
        self.descend(torch.stack(list(losses.values())).sum(), both_ways(path))
        return losses

    def for_spotter(self, images: Tensor) -> Tensor:
        """What a light discriminator is shown of an image."""
        return levelled(images)

    def _discriminator_loss(self, domain: str, real: Views, fake: Views, other: Views) -> Tensor:
        share = self.recipe.other_share
        shown = [real, fake, other] if share else [real, fake]
        scores = self.D[domain]([torch.cat(each) for each in zip(*shown, strict=True)])
        reals, fakes, *others = zip(*(each.chunk(len(shown)) for each in scores), strict=True)
        loss = self._error(reals, 1) + (1 - share) * self._error(fakes, 0)
        return loss + share * self._error(others[0], 0) if share else loss

    def _views(self, images: Tensor) -> Views:
        images = images.contiguous(memory_format=torch.channels_last)
        views = [self.for_spotter(images) if self.recipe.light else images]
        if self.age_features:
            small = resized(images, int(torch.randint(*FEATURE_SIZES, ())))
            views += self.age_features(small)[1:]
        return views

    @staticmethod
    def _error(scores: Sequence[Tensor], target: float) -> Tensor:
        return torch.stack([squared_error(each, target) for each in scores]).mean()


def hops(path: str) -> list[str]:
    return [start + end for start, end in pairwise(path)]


def both_ways(path: str) -> list[str]:
    return hops(path) + hops(path[::-1])
