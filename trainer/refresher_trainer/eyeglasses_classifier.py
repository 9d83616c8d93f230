"""Tell who wears spectacles, with no labels.

Older people wear them more often, so a generator that is not shown like with like learns to draw
them. An edge across the bridge of the nose is a noisy sign; a linear probe trained on the clearest
cases cleans it up.
"""

import numpy as np
import torch

from refresher.vision.alignment import CropGeometry
from refresher_engines import Array
from refresher_trainer.dataset import FaceDataset, as_tensor
from refresher_trainer.loop import mixed_precision
from refresher_trainer.prepare import FRAMINGS
from refresher_trainer.pretrained import ResNet

FRAME = CropGeometry(96, *FRAMINGS["tight"])
EYE_GAP = FRAME.size * FRAME.eye_gap


def wearers(faces: FaceDataset, device: torch.device) -> Array:
    """Whether each face wears them."""
    cached = faces.folder / "spectacles.npy"
    if (
        not cached.exists()
        or cached.stat().st_mtime < (faces.folder / "faces.json").stat().st_mtime
    ):
        crops = faces.reframed("crops", FRAME)
        features = np.hstack([_eye_features(crops, device), faces.array("vectors")])
        np.save(cached, _probe(features, _bridge_edges(crops)))
    return np.asarray(np.load(cached))


def _bridge_edges(crops: Array) -> Array:
    unit = EYE_GAP / 8
    x, y = FRAME.points[:2].mean(0)
    rows, columns = slice(int(y - 2 * unit), int(y + unit)), slice(int(x - unit), int(x + unit))
    bridge = np.log(crops[:, rows, columns].mean(3) + 20)
    return np.asarray(np.median(np.abs(bridge[:, 2:] - bridge[:, :-2]), axis=2).max(1))


def _eye_features(crops: Array, device: torch.device) -> Array:
    resnet, eye_line = ResNet().frozen().to(device), FRAME.points[0, 1]
    strip = slice(int(eye_line - 0.4 * EYE_GAP), int(eye_line + 0.6 * EYE_GAP))
    with torch.no_grad(), mixed_precision(device):
        pooled = [
            resnet(as_tensor(crops[start : start + 64, strip], device))[-1].mean((2, 3))
            for start in range(0, len(crops), 64)
        ]
    return torch.cat(pooled).float().cpu().numpy()


def _probe(features: Array, scores: Array) -> Array:
    x = np.c_[(features - features.mean(0)) / (features.std(0) + 1e-6), np.ones(len(features))]
    for surely_worn in (0.92, 0.88, 0.86):
        worn = scores >= np.quantile(scores, surely_worn)
        known = worn | (scores < np.quantile(scores, 0.6))
        ridge = x[known].T @ x[known] + 300 * np.eye(x.shape[1])
        scores = x @ np.linalg.solve(ridge, x[known].T @ worn[known])
    return np.asarray(scores > 0.35)
