"""A prepared training set, and random draws from it."""

import json
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from refresher.errors import RefresherError
from refresher.vision.alignment import CropGeometry, move, warp
from refresher_engines import Array, cache


class FaceDataset:
    def __init__(self, folder: Path) -> None:
        try:
            self.description = json.loads((folder / "faces.json").read_text())
        except FileNotFoundError:
            raise RefresherError(f"{folder} was not made by `refresher train prepare`") from None
        self.fingerprint = cache.sha256(folder / "faces.json")[:12]
        youngest, oldest, gender, race = zip(*self.description.pop("labels"), strict=True)
        self.folder = folder
        self.frame = CropGeometry(**self.description["frame"])
        self.youngest, self.oldest = torch.tensor(youngest), torch.tensor(oldest)
        self.ages = (self.youngest + self.oldest) / 2
        self.gender, self.race = np.array(gender), np.array(race)
        self.crops = self.array("crops")

    def __len__(self) -> int:
        return len(self.ages)

    def array(self, name: str) -> Array:
        """`crops`, `points`, `vectors`, `contours` or `masks`: a row a face, read on demand."""
        if name not in self.description["arrays"]:
            remedy = " from a table with a mask column" if name == "masks" else ""
            raise RefresherError(f"{self.folder} has no {name}; prepare it again{remedy}")
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r")[: len(self)])

    def having(self, trait: str) -> Array:
        """Whether each face was labelled with this trait."""
        return np.isin(np.arange(len(self)), self.description.get("traits", {}).get(trait, []))

    def between(self, youngest: float, oldest: float) -> Tensor:
        """The rows of the faces aged from `youngest` to `oldest`, inclusive.

        A face labelled with a range, such as a decade, is one if the range covers half of those.
        """
        shared = self.oldest.clamp(max=oldest + 1) - self.youngest.clamp(min=youngest)
        inside = (self.ages >= youngest) & (self.ages < oldest + 1)
        rows = (inside | (shared >= (oldest + 1 - youngest) / 2)).nonzero()[:, 0]
        if not len(rows):
            raise RefresherError(f"{self.folder} has no faces aged {youngest:g} to {oldest:g}")
        return rows

    def images(self, rows: Tensor, device: torch.device) -> Tensor:
        return as_tensor(self.crops[rows.numpy()], device)

    def reframed(self, name: str, frame: CropGeometry) -> Array:
        """A whole array of pictures or of points, as it would be if prepared in `frame`."""
        matrix = frame.matrix(self.frame.points)
        if name in ("points", "contours"):
            return move(self.array(name).reshape(-1, 2), matrix).reshape(len(self), -1, 2)
        return np.stack([warp(picture, matrix, frame.size) for picture in self.array(name)])


def as_tensor(images: Array, device: torch.device | None = None) -> Tensor:
    """8-bit NHWC images as the NCHW batch in [-1, 1] that the networks take."""
    return torch.tensor(images, device=device).permute(0, 3, 1, 2).float() / 127.5 - 1


def as_images(batch: Tensor) -> Array:
    return (
        ((batch.float() + 1) * 127.5).round().clamp(0, 255).byte().permute(0, 2, 3, 1).cpu().numpy()
    )


def draw(rows: Tensor, count: int) -> Tensor:
    return rows[torch.randint(len(rows), (count,))]


def mirror_some(images: Tensor) -> Tensor:
    chosen = (torch.rand(len(images), 1, 1, 1) < 0.5).to(images.device)
    return torch.where(chosen, images.flip(3), images)
