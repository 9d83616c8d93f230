"""BiTrackGAN: two cascaded CycleGANs over three age groups, trained bottom-up."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from torch import Tensor, nn

from refresher.errors import InvalidRequest
from refresher_trainer import pretrained
from refresher_trainer.age_group_sampler import crops_of
from refresher_trainer.jobs.cycle import CycleGanConfig, CycleJob, paper_generator
from refresher_trainer.lightweight_networks import RelightingGenerator
from refresher_trainer.training_task import ExportSpec, Losses, PixelRangeAdapter, Stage


@dataclass(frozen=True)
class BiTrackConfig(CycleGanConfig):
    bottom_up: bool = True
    """Without the third step of Algorithm 1, this is Group-GAN; with two groups, a CycleGAN."""


class BiTrackJob(CycleJob):
    recipe: BiTrackConfig

    def build(self) -> None:
        if len(self.recipe.groups) not in (2, 3):
            raise InvalidRequest("groups must be two or three age ranges")
        self.domains = "ABC"[: len(self.recipe.groups)]
        self.build_cycle(self.domains, self._generator)

    def _generator(self, hop: str) -> nn.Module:
        recipe = self.recipe
        return (
            RelightingGenerator(recipe.width, recipe.size)
            if recipe.light
            else paper_generator(recipe)
        )

    def stages(self) -> list[Stage]:
        steps, stop_below = self.recipe.steps, self.recipe.stop_below
        return [Stage(self.name, steps, self.iterate, self._feed, stop_below=stop_below)]

    def iterate(self, *samples: Tensor) -> Losses:
        """One iteration of BottomUpTraining in Algorithm 1."""
        if len(samples) == 2:
            return self.train_cg("AB", *samples)
        s_a, s_b, s_c = samples
        losses = self.train_cg("AB", s_a, s_b)  # CycleGAN 1
        losses |= self.train_cg("BC", s_b, s_c)  # CycleGAN 2
        if self.recipe.bottom_up:
            losses |= self.train_cg("ABC", s_a, s_c)  # BiTrackGAN
        return losses

    def _feed(self, random: Generator, count: int) -> list[Tensor]:
        return list(map(crops_of, self.groups.draw(random, count, self.recipe.aged_share)))

    def _examples(self, count: int) -> list[Tensor]:
        return [group.to(self.device) for group in self._feed(np.random.default_rng(0), count)]

    def sheet(self) -> list[Tensor]:
        """Aging through each state, then rejuvenation."""
        young, *_, old = self._examples(8)
        return [
            self.translate(path[:length], images)
            for path, images in ((self.domains, young), (self.domains[::-1], old))
            for length in range(1, len(path) + 1)
        ]

    def product(self) -> ExportSpec:
        example = (self._examples(2)[0] + 1) * 127.5
        return ExportSpec(
            "bitrack",
            self.recipe.frame,
            {
                hop: (PixelRangeAdapter(generator, makes_images=True), (example,))
                for hop, generator in self.G.items()
            },
            {"group_ages": self.groups.ages},
            (pretrained.RESNET,) if self.age_features else (),
            self.notes,
        )


def _with_baselines(name: str, recipe: BiTrackConfig) -> dict[str, BiTrackConfig]:
    return {
        name: recipe,
        f"{name}-group-gan": replace(recipe, bottom_up=False),
        f"{name}-cyclegan": replace(recipe, groups=recipe.groups[::2]),
    }


# 200 epochs of 200 iterations, on the paper's age groups.
PAPER = BiTrackConfig(40_000, 20, 2e-4, groups=((18, 23), (30, 35), (45, 52)), recompute=True)
SMALL = BiTrackConfig(
    1600, 2, 1.2e-3, (0.5, 0.99), groups=((20, 29), (40, 49), (60, 120)), size=128, framing="face",
    width=16, discriminator_width=16, cycle_weight=2, pool=0, generator_pace=0.5, light=True,
    age_features=True, other_share=0.35, matched=True, aged_share=0.5,
)  # fmt: skip

JOB = BiTrackJob
PRESETS = _with_baselines("small", SMALL) | _with_baselines("paper", PAPER)
