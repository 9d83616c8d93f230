"""Our own method's generator: the shape and shading that years add to a face that has its lines."""

import copy
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from refresher.aging.residual import freedom
from refresher.aging.wrinkle_synthesis import draw_lines
from refresher.vision.alignment import CropGeometry
from refresher.vision.face_crops import Face
from refresher_engines import Array
from refresher_trainer import attribute_matching, augment, eyeglasses_classifier, pretrained
from refresher_trainer.dataset import as_tensor, draw
from refresher_trainer.networks import soften, strain
from refresher_trainer.prepare import FRAMINGS
from refresher_trainer.residual_networks import (
    DECADES,
    Generator,
    ResidualPixelAdapter,
    apply_change,
    critic,
    oval,
)
from refresher_trainer.resizing import resized
from refresher_trainer.training_task import (
    ExportSpec,
    Job,
    Losses,
    Share,
    TrainingConfig,
    follow,
    squared_error,
)

FRAME = CropGeometry(96, *FRAMINGS["tight"])
# The critics see faces small, so that age has to show in shape and shading, not in grain.
CRITIC_SIZES = (48, 64)
LINED_YEARS = 30
# Landmarks that keep their distances, or the face would frown, squint or lose its smile.
HELD_TOGETHER = (
    (21, 39), (22, 42), (21, 22), (21, 17), (22, 26),
    (37, 41), (38, 40), (43, 47), (44, 46),
    (48, 62), (54, 62), (62, 66),
)  # fmt: skip


@dataclass(frozen=True)
class ResidualConfig(TrainingConfig):
    age_weight: NonNegativeFloat = 0.8
    seen_per_year: NonNegativeFloat = 0.75
    """How much older our age estimator should find a face, for each year asked for."""
    identity_weight: NonNegativeFloat = 4.0
    cosine_per_year: NonNegativeFloat = 0.0035
    """How much likeness to the source may be lost free of charge."""
    change_weight: NonNegativeFloat = 60.0
    texture_weight: NonNegativeFloat = 20.0
    """Charges for fine detail, which would be mottling on a large photo."""
    bend_weight: NonNegativeFloat = 6.0
    expression_weight: NonNegativeFloat = 12.0
    average_decay: Share = 0.995
    sharpest_share: Share = 0.75
    """Blurred photos teach little of age, so only this share of each decade is used."""
    warp_gain: NonNegativeFloat = 1.45
    """Applied at export. Critics settle for shading, where a person looks for sagging too."""
    gap_for_years: tuple[tuple[float, float], ...] = (
        (0, 0),
        (10, 15),
        (20, 25),
        (30, 30),
        (40, 34),
        (60, 40),
    )
    """The gap that the generator is asked for in use. It leads while there are few lines."""


class ResidualJob(Job):
    recipe: ResidualConfig

    def build(self) -> None:
        faces = self.faces
        self.generator = Generator(FRAME.size)
        self.average = copy.deepcopy(self.generator).requires_grad_(False)
        self.critics = nn.ModuleList([
            critic((3, 24, 4, 2), (24, 48, 4, 2), (48, 64, 4, 2)),
            critic((128, 64, 1, 1), (64, 64, 3, 1)),
            critic((256, 96, 1, 1)),
        ])  # fmt: skip
        self.resnet = pretrained.ResNet().frozen()
        self.recogniser = pretrained.sface(self.models, FRAME)
        self.estimator = pretrained.age_estimator(self.models, FRAME)
        # Critics see no background, so the generator has no reason to touch it.
        self.window = nn.Buffer(oval(FRAME.size, 0.95, 1.1, 0.15), persistent=False)
        self.optimise(generator=self.generator, critics=self.critics)

        self._crops = faces.reframed("crops", FRAME)
        contours = augment.on_grid(faces.reframed("contours", FRAME), FRAME)
        self._contours = torch.view_as_complex(torch.tensor(contours).float())
        self._decade = (faces.ages // 10 - 2).long().clamp(max=DECADES - 1)
        decade = self._decade.numpy()
        usable = attribute_matching.sharpest(self._crops, decade, self.recipe.sharpest_share)
        alike = attribute_matching.AttributeMatcher(
            faces, eyeglasses_classifier.wearers(faces, self.device)
        )
        self._pairs = attribute_matching.Pairs(faces, decade, usable, alike)
        self._layers = cache(self._find_layers)

    def step(self) -> Losses:
        count, recipe = self.recipe.batch, self.recipe
        rows, real_rows = self._pairs.draw(count)
        sources, reals = self._images(rows), self._images(real_rows)
        ages = self.faces.ages[torch.stack([rows, real_rows], 1)] + augment.uniform(-4, 4, count, 1)
        ages, decade = ages.to(self.device), self._decade[real_rows].to(self.device)
        gap = (ages[:, 1] - ages[:, 0]).clamp(min=5)
        fakes, change, warp = self._age(self.generator, rows, ages)

        size = CRITIC_SIZES[int(torch.randint(len(CRITIC_SIZES), ()))]
        fake_views = self._views(fakes, size)
        with torch.no_grad():
            # Real young faces, offered as old, make the critics judge age and not just realism.
            real_views = self._views(torch.cat([reals, sources[: count // 2]]), size)
        # Charged as for a gap of 30 years, so that long gaps are not squeezed more than short ones.
        change, warp = (each * (30 / gap)[:, None, None, None] for each in (change, warp))
        fooling = [squared_error(scores, 1) for scores in self._judge(fake_views, decade)]
        losses = {
            "adversarial": torch.stack(fooling).mean(),
            "age": self._age_error(sources, fakes, gap),
            "identity": self._likeness_lost(sources, fakes, gap),
            "change": change.square().mean(),
            "texture": (change - soften(soften(change))).abs().mean(),
            "bend": strain(warp),
            "expression": self._expression_lost(rows, warp),
        }
        weighted = [x * getattr(recipe, f"{name}_weight", 1) for name, x in losses.items()]
        self.descend(torch.stack(weighted).sum(), ["generator"])
        follow(self.average, self.generator, recipe.average_decay)
        return losses | {"critics": self._train_critics(fake_views, real_views, decade)}

    def _train_critics(self, fakes: list[Tensor], reals: list[Tensor], decade: Tensor) -> Tensor:
        count = len(decade)
        views = [torch.cat([a.detach(), b]) for a, b in zip(fakes, reals, strict=True)]
        errors = []
        for scores in self._judge(views, torch.cat([decade, decade, decade[: count // 2]])):
            fake, old, young = scores.tensor_split([count, 2 * count])
            errors.append(
                squared_error(old, 1) + (squared_error(fake, 0) + squared_error(young, 0)) / 2
            )
        loss = torch.stack(errors).mean()
        self.descend(loss, ["critics"])
        return loss

    def _age_error(self, sources: Tensor, fakes: Tensor, gap: Tensor) -> Tensor:
        """Every face should age as much as it was asked to, whoever's it is."""
        some = len(gap) // 2
        # A new view each time, or a pattern that only this estimator sees would do.
        grid = _jostled_grid(some) * augment.uniform(0.9, 1.05, 1)
        size = int(torch.randint(40, FRAME.size, ()))

        def read(images: Tensor) -> Tensor:
            images = resized(images[:some], size)
            return torch.as_tensor(self.estimator(augment.sample(images, grid)))[:, 0]

        wanted = self.recipe.seen_per_year * gap[:some]
        return F.smooth_l1_loss(
            (read(fakes) - read(sources)) / wanted, torch.ones_like(wanted), beta=0.3
        )

    def _likeness_lost(self, sources: Tensor, fakes: Tensor, gap: Tensor) -> Tensor:
        some = slice(-max(1, len(gap) // 4), None)
        likeness = F.cosine_similarity(self.recogniser(sources[some]), self.recogniser(fakes[some]))
        return F.relu(1 - self.recipe.cosine_per_year * gap[some] - likeness).mean()

    def _expression_lost(self, rows: Tensor, warp: Tensor) -> Tensor:
        ends = self._contours[rows][:, torch.tensor(HELD_TOGETHER)]
        return augment.sample(warp, ends).diff(dim=3).abs().mean()

    def _age(
        self, generator: Generator, rows: Tensor, ages: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """These faces aged as the product would age them; and the generator's colour and warp."""
        lines, colourable, movable = (
            torch.tensor(np.stack(layer), device=self.device).float()
            for layer in zip(*map(self._layers, rows.tolist()), strict=True)
        )
        images = self._images(rows)
        change, warp = generator(images, ages)
        depth = ((ages[:, 1] - ages[:, 0]) / LINED_YEARS).clamp(max=1.5)[:, None, None, None]
        lined = images + lines * depth
        return apply_change(lined, change * colourable, warp * movable), change, warp

    def _find_layers(self, row: int) -> tuple[Array, ...]:
        """The lines that 30 years add to a face, and where its colour and its shape may change."""
        face, age = (
            Face(self.faces.crops[row], self.faces.frame.points),
            float(self.faces.ages[row]),
        )
        toolkit, lined = self.models.toolkit, np.array(face.image)
        (head,) = toolkit.heads.find([face])
        draw_lines(
            lined, head, toolkit.atlas, toolkit.atlas.fit([head])[0], (age, age + LINED_YEARS)
        )
        lines = (FRAME.cut(lined, face.points) / 127.5 - self._crops[row] / 127.5).transpose(
            2, 0, 1
        )
        return tuple(x.astype(np.float16) for x in (lines, *freedom(head, FRAME)[:, None]))

    def _images(self, rows: Tensor) -> Tensor:
        return as_tensor(self._crops[rows.numpy()], self.device)

    def _views(self, images: Tensor, size: int) -> list[Tensor]:
        # A random zoom, turn, shift and flip keep the generator from fitting the critics' strides.
        images = augment.sample(images * self.window, _jostled_grid(len(images)), "zeros")
        images = resized(images, size).contiguous(memory_format=torch.channels_last)
        return [images * 2, *self.resnet(images)[1:]]

    def _judge(self, views: list[Tensor], decade: Tensor) -> list[Tensor]:
        everyone = torch.arange(len(decade), device=self.device)
        return [c(view)[everyone, decade] for c, view in zip(self.critics, views, strict=True)]

    def sheet(self) -> list[Tensor]:
        rows = draw(self.faces.between(20, 39), 10)
        now = self.faces.ages[rows].to(self.device)
        return [
            self._age(self.average, rows, torch.stack([now, now + gap], 1))[0]
            for gap in (0, 10, 20, 30, 40)
        ]

    def product(self) -> ExportSpec:
        pixels = (self._images(self._pairs.draw(8)[0]) + 1) * 127.5
        ages = torch.stack([torch.linspace(20, 45, 8), torch.linspace(70, 50, 8)], 1)
        graphs = {
            "generator": (ResidualPixelAdapter(self.average, self.recipe.warp_gain), (pixels, ages))
        }
        use = {"gap_for_years": self.recipe.gap_for_years}
        return ExportSpec("residual", FRAME, dict(graphs), use, (pretrained.RESNET, "SFace"))


def _jostled_grid(count: int) -> Tensor:
    shape = (count, 1, 1)
    zoom = torch.polar(augment.uniform(0.88, 1.08, *shape), 0.08 * torch.randn(shape))
    grid = augment.square_grid(FRAME.size) * zoom + 0.04 * torch.randn(shape, dtype=torch.cfloat)
    return torch.where(torch.rand(shape) < 0.5, grid, grid.flip(2))


JOB = ResidualJob
PRESETS = {"small": ResidualConfig(4000, 8, 8e-4, (0.5, 0.99), 0.6)}
