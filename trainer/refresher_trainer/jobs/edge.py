"""Edge-map aging: a CycleGAN ages the edge map, and pix2pixHD draws the face from it."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from refresher.aging.edge_maps import BLACK
from refresher.errors import InvalidRequest
from refresher_trainer import pix2pixhd_losses, pretrained
from refresher_trainer.age_group_sampler import crops_of
from refresher_trainer.edge_batch_sampler import EdgeBatchSampler, EdgeConfig, colours_of
from refresher_trainer.edge_generator import EdgeGenerator, flow
from refresher_trainer.jobs.cycle import CycleJob, paper_generator
from refresher_trainer.lightweight_networks import ConditionalUNetGenerator
from refresher_trainer.networks import LocalEnhancer, ResnetGenerator, shrink
from refresher_trainer.resizing import resized
from refresher_trainer.training_task import ExportSpec, Losses, PixelRangeAdapter, Stage, follow

FEATURE_SIZE = 96


class Renderer(nn.Module):
    """From three edge channels and the tiled identity to a face, in 0-255 once exported."""

    def __init__(self, recipe: EdgeConfig, vector_length: int) -> None:
        super().__init__()
        kind = LocalEnhancer if recipe.local_enhancer else ResnetGenerator
        self.network = (
            ConditionalUNetGenerator(recipe.renderer_width, recipe.size, vector_length)
            if recipe.light
            else kind(4, recipe.renderer_width, recipe.renderer_halvings, recipe.renderer_blocks)
        )

    def forward(self, maps: Tensor) -> Tensor:
        return torch.as_tensor((self.network(maps) + 1) * 127.5)


class EdgeJob(CycleJob):
    recipe: EdgeConfig

    def build(self) -> None:
        recipe = self.recipe
        if len(recipe.groups) != 2:
            raise InvalidRequest("groups must be two age ranges")
        if recipe.light and recipe.local_enhancer:
            raise InvalidRequest("local_enhancer needs the paper's networks; set light=false")
        self._colours = colours_of(recipe)
        self.build_cycle("AB" if recipe.interior_edges else "", self._translator)
        self.average = deepcopy(self.G).requires_grad_(False)

        vectors = self.faces.array("vectors")
        self._feed = EdgeBatchSampler(recipe, self.groups, vectors)
        self.renderer = Renderer(recipe, vectors.shape[1])
        self.critics = pix2pixhd_losses.Critics(recipe.critic_width, recipe.scales)
        self.perception = pretrained.age_features(self.models) if recipe.light else pretrained.Vgg()
        network = self.renderer.network
        self._parts = network.parts() if isinstance(network, LocalEnhancer) else {"whole": network}
        self.optimise(**self._parts, critics=self.critics)

    def _translator(self, hop: str) -> nn.Module:
        recipe = self.recipe
        if recipe.light:
            return EdgeGenerator(recipe.width, recipe.size, self._colours[hop[-1]])
        return paper_generator(recipe)

    def stages(self) -> list[Stage]:
        recipe, feed = self.recipe, self._feed.for_renderer
        translator = Stage(
            "translator",
            recipe.translator_steps if self.G else 0,
            self._train_translator,
            self._feed.for_translator,
            stop_below=recipe.stop_below,
        )
        enhancing = [
            Stage("global", recipe.steps, self._train_global, feed),
            Stage("frozen", recipe.frozen_steps, partial(self._train, ["local"]), feed, False),
        ]
        renderer = Stage("renderer", recipe.steps, partial(self._train, list(self._parts)), feed)
        stages = [*(enhancing if recipe.local_enhancer else []), renderer, translator]
        return [stage for stage in stages if stage.steps]

    def for_spotter(self, images: Tensor) -> Tensor:
        fields = flow(images)
        # Noise hides the difference between a few whole lines and many faint ones.
        return fields + 0.35 * torch.randn(fields.shape).to(fields.device)

    def _train_translator(self, young: Tensor, old: Tensor) -> Losses:
        losses = self.train_cg("AB", young, old)
        follow(self.average, self.G, self.recipe.average_decay)
        return losses

    def _train_global(self, maps: Tensor, real: Tensor, twins: Tensor) -> Losses:
        maps, real = shrink(maps), shrink(real)
        return self._improve(["global"], maps, real, self._parts["global"](maps), twins)

    def _train(self, parts: Sequence[str], maps: Tensor, real: Tensor, twins: Tensor) -> Losses:
        return self._improve(parts, maps, real, self.renderer.network(maps), twins)

    def _improve(
        self, parts: Sequence[str], maps: Tensor, real: Tensor, fake: Tensor, twins: Tensor
    ) -> Losses:
        on_fake, on_real = self.critics(maps, fake.float()), self.critics(maps, real)
        losses = {
            "fooling": pix2pixhd_losses.fooling(on_fake),
            "matching": pix2pixhd_losses.matching(on_fake, on_real),
            "perceptual": pix2pixhd_losses.perceptual(self._perceive(fake), self._perceive(real)),
        }
        if weight := self.recipe.pixel_weight:
            losses["pixels"] = weight * pix2pixhd_losses.pixels(fake - real)
        if weight := self.recipe.change_weight:
            losses["change"] = weight * pix2pixhd_losses.change(fake, real, twins)
        self.descend(torch.stack(list(losses.values())).sum(), parts, retain_graph=True)
        losses["critics"] = pix2pixhd_losses.criticism(on_fake, on_real)
        self.descend(losses["critics"], ["critics"])
        return losses

    def _perceive(self, images: Tensor) -> list[Tensor]:
        return list(self.perception(resized(images, FEATURE_SIZE) if self.recipe.light else images))

    def sheet(self) -> list[Tensor]:
        """Young faces, their maps, the faces redrawn; then the aged maps and the aged faces."""
        samples, young = self._feed.young(6)
        rows, young = [crops_of(samples)], young.to(self.device)
        for maps in [young, self.average["AB"](young).sign()] if self.G else [young]:
            rows += [maps, self.renderer.network(self._feed.renderer_input(samples, maps))]
        return rows

    def product(self) -> ExportSpec:
        recipe, (samples, maps) = self.recipe, self._feed.young(2)
        graphs: dict[str, tuple[nn.Module, tuple[Tensor, ...]]] = {
            hop: (PixelRangeAdapter(generator, makes_images=True), ((maps + 1) * 127.5,))
            for hop, generator in self.average.items()
        }
        graphs["renderer"] = (self.renderer, (self._feed.renderer_input(samples, maps),))
        use = {
            "age_direction": self._feed.age_direction.tolist(),
            "draws_without_identity": recipe.blank_share > 0,
            "gain": recipe.gain,
            "group_ages": self.groups.ages,
            "canny": recipe.canny,
            "colours": list(self._colours.values()) if self.G else (BLACK, BLACK),
            "recogniser": self.faces.description["recogniser"],
        }
        helper = pretrained.RESNET if recipe.light else pretrained.VGG
        return ExportSpec("edge", recipe.frame, graphs, use, (helper,), self.notes)


def _with_ablation(name: str, recipe: EdgeConfig) -> dict[str, EdgeConfig]:
    return {name: recipe, f"{name}-no-interior": replace(recipe, interior_edges=False)}


# 200 epochs: of 51,000 faces for the renderer, and of 28,000 for the translator.
PAPER = EdgeConfig(
    10_200_000, 1, 2e-4, translator_steps=5_600_000, groups=((18, 28), (60, 120)),
    generators_first=True,
)  # fmt: skip
SMALL = EdgeConfig(
    4000, 2, 1e-3, (0.5, 0.99), translator_steps=2000, groups=((18, 28), (60, 120)), size=192,
    framing="face", width=16, discriminator_width=32, cycle_weight=0.2, pool=0,
    generators_first=True, generator_pace=0.25, light=True, other_share=0.65, matched=True,
    aged_share=0.8, canny=(50, 120), renderer_width=24, critic_width=12, ageless=True,
    blank_share=0.15, pixel_weight=8, twin_share=0.5, change_weight=400, average_decay=0.997,
    gain=1.7,
)  # fmt: skip

JOB = EdgeJob
PRESETS = _with_ablation("small", SMALL) | _with_ablation("paper", PAPER)
