"""The recipe of `edge`, and the edge maps that its two networks are fed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from refresher.aging import edge_maps
from refresher.aging.edge_maps import BLACK, GREEN, RED, Colour
from refresher.vision.alignment import planes
from refresher.vision.recognition import unit
from refresher_engines import Array
from refresher_trainer.age_group_sampler import AgeGroupSampler, Sample, crops_of
from refresher_trainer.dataset import as_images, as_tensor
from refresher_trainer.jobs.cycle import CycleGanConfig
from refresher_trainer.training_task import Share

# The renderer will be run on generated edges, so it must not rely on any one being there.
STRICTNESS, LOST_EDGES = (0.8, 1.25), 0.03


@dataclass(frozen=True)
class EdgeConfig(CycleGanConfig):
    """`steps` are the renderer's."""

    translator_steps: NonNegativeInt = 0
    average_decay: Share = 0
    """Not in the paper: export a running average of the translator, which is steadier."""
    canny: tuple[float, float] = (50, 150)
    interior_edges: bool = True
    """False is the paper's ablation. There is then nothing to age, so only the renderer trains."""
    shared_colour: bool = False
    """Draw both groups' interior edges red, so that colour cannot tell them apart."""
    renderer_width: PositiveInt = 64
    renderer_halvings: PositiveInt = 4
    renderer_blocks: PositiveInt = 9
    critic_width: PositiveInt = 64
    scales: PositiveInt = 2
    local_enhancer: bool = False
    """The global network trains alone at half size, and is then held for `frozen_steps`."""
    frozen_steps: NonNegativeInt = 510_000
    identity_noise: NonNegativeFloat = 0.3
    """The vector comes from the photo to be drawn; noise keeps it from giving the age away."""
    ageless: bool = False
    """Not in the paper: take the direction from young to old out of every vector."""
    blank_share: Share = 0
    """Not in the paper: draw this share of faces with no vector, as for another pack."""
    pixel_weight: NonNegativeFloat = 0
    gain: NonNegativeFloat = 1
    """Not in the paper: deepens what is added to a photo. A renderer in doubt draws faintly."""
    twin_share: Share = 0
    """Not in the paper: this share of the renderer's draws are a young face and its aged twin."""
    change_weight: NonNegativeFloat = 0
    """Not in the paper: a loss on the difference between the twins, which is all that is used."""


def colours_of(recipe: EdgeConfig) -> dict[str, Colour]:
    """Of each group's interior edges."""
    return {"A": RED, "B": RED if recipe.shared_colour else GREEN}


class EdgeBatchSampler:
    def __init__(self, recipe: EdgeConfig, groups: AgeGroupSampler, vectors: Array) -> None:
        self._recipe, self._groups, self._vectors = recipe, groups, vectors
        self._decades = groups.decades()
        young, old = (vectors[rows].mean(0, dtype=float) for rows in groups.rows)
        self.age_direction = unit(old - young).round(4) * recipe.ageless

    def for_translator(self, random: Generator, count: int) -> list[Tensor]:
        drawn = self._groups.draw(random, count, self._recipe.aged_share)
        groups = zip(drawn, colours_of(self._recipe).values(), strict=True)
        return [as_tensor(self._maps(samples, colour)) for samples, colour in groups]

    def for_renderer(self, random: Generator, count: int) -> list[Tensor]:
        """The renderer's input; the faces to draw; and where each is the one before it, aged."""
        samples: list[Sample] = []
        recipe, maps, twins = self._recipe, [], []
        while len(samples) < count:
            drawn = self._one_or_twins(random)
            young, *aged = self._maps(drawn, RED, random.uniform(*STRICTNESS))
            # As when the translator ages a map, only the interior edges differ.
            edges = [young, *(np.maximum(young[..., 2:], x * (x[..., 2:] == 0)) for x in aged)]
            kept = random.random((*young.shape[:2], 1)) > LOST_EDGES
            vector = self._identities(drawn[:1])
            vector = unit(vector + recipe.identity_noise * unit(random.normal(size=vector.shape)))
            vector *= random.random() >= recipe.blank_share
            samples += drawn
            maps += [self._condition((each * kept)[None], vector) for each in edges]
            inside = edge_maps.face_mask(drawn[0].contour, recipe.size)
            twins += [np.zeros_like(inside), inside][: len(drawn)]
        crops = crops_of(samples)
        return [x[:count] for x in (torch.cat(maps), crops, torch.tensor(np.array(twins))[:, None])]

    def _one_or_twins(self, random: Generator) -> list[Sample]:
        """A young face and its aged twin; or real ones, from each decade equally often."""
        groups, view = self._groups, self._groups.view(random)
        if random.random() < self._recipe.twin_share:
            row = groups.pick(random, groups.rows[0])
            return [groups.cut(row, view), groups.cut(row, view, aged=True)]
        decade = self._decades[random.integers(len(self._decades))]
        return [groups.cut(groups.pick(random, decade), view)]

    def _maps(self, samples: Sequence[Sample], colour: Colour, strictness: float = 1) -> Array:
        low, high = (threshold * strictness for threshold in self._recipe.canny)
        interior = colour if self._recipe.interior_edges else BLACK
        return np.stack(
            [edge_maps.edge_map(s.crop, s.contour, (low, high), interior) for s in samples]
        )

    def _identities(self, samples: Sequence[Sample]) -> Array:
        vectors = self._vectors[[sample.row for sample in samples]]
        return edge_maps.without(vectors, self.age_direction)

    @staticmethod
    def _condition(edges: Array, vectors: Array) -> Tensor:
        maps = torch.tensor(edge_maps.renderer_input(planes(edges), vectors))
        return maps.contiguous(memory_format=torch.channels_last)

    def young(self, count: int) -> tuple[Sequence[Sample], Tensor]:
        """The same young faces each time, and their edge maps."""
        samples, _ = self._groups.draw(np.random.default_rng(0), count)
        return samples, as_tensor(self._maps(samples, RED))

    def renderer_input(self, samples: Sequence[Sample], maps: Tensor) -> Tensor:
        return self._condition(as_images(maps), self._identities(samples)).to(maps.device)
