"""Look at a set of faces once, with every judge and measure."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from refresher.batch_processing import batched
from refresher.model_loader import Models
from refresher.vision.alignment import CropGeometry
from refresher.vision.face_crops import Face
from refresher.vision.face_parsing import HAIR, SKIN, SPECTACLES
from refresher_engines import Array
from refresher_trainer.dataset import as_tensor
from refresher_trainer.labels import Label
from refresher_trainer.prepare import FRAMINGS
from refresher_trainer.pretrained import ResNet
from refresher_trainer.scoring import appearance_metrics
from refresher_trainer.scoring.evaluation_models import EvaluationModels

CROP, SMALL_CROP = (CropGeometry(size, *FRAMINGS["tight"]) for size in (128, 48))
EVERYONE = "all"


@dataclass(frozen=True)
class FaceFeatures:
    """One row a face."""

    labels: Sequence[Label]
    crops: Array
    pixels: Array
    """Small crops, for NDB and JS."""
    features: Array
    """ResNet-18's, for KID."""
    ages: Array
    vectors: Array
    hair_levels: Array
    line_energies: Array

    def within(self, group: str) -> Array:
        return np.array([group in (EVERYONE, label.gender, label.race) for label in self.labels])


class FeatureExtractor:
    def __init__(self, models: Models, judges: Path) -> None:
        self._judges, self._heads = EvaluationModels(judges, models.compiler), models.toolkit.heads
        self._resnet = ResNet().frozen()

    def see(
        self, labels: Sequence[Label], faces: Sequence[Face], sources: Sequence[Face] | None = None
    ) -> FaceFeatures:
        """Aged faces come with their `sources`, so that both are measured in the same places."""
        batches = map(self._see_batch, batched(faces), batched(sources or faces), strict=True)
        return FaceFeatures(labels, *map(np.concatenate, zip(*batches, strict=True)))

    def _see_batch(self, faces: list[Face], sources: list[Face]) -> tuple[Array, ...]:
        crops, pixels, whole = (
            np.stack([frame.cut(face.image, face.points) for face in faces])
            for frame in (CROP, SMALL_CROP, appearance_metrics.FRAME)
        )
        with torch.no_grad():
            features = self._resnet(as_tensor(crops, torch.device("cpu")))[-1].mean((2, 3)).numpy()
        masks = np.stack(
            [head.masks_in(appearance_metrics.FRAME) for head in self._heads.find(sources)]
        )
        bare = masks[..., SKIN] - masks[..., HAIR] - masks[..., SPECTACLES]
        return (
            crops,
            pixels,
            features,
            self._judges.ages(faces),
            self._judges.identity.embed(faces),
            np.array(
                list(map(appearance_metrics.hair_level, whole, masks[..., HAIR], strict=True))
            ),
            np.array(list(map(appearance_metrics.line_energy, whole, bare, strict=True))),
        )
