"""The network that lays a standard face over a real one, fold upon fold."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from refresher_engines import Array
from refresher_trainer import augment
from refresher_trainer.landmark_regressor import convolution, evenly_lit
from refresher_trainer.networks import soften
from refresher_trainer.resizing import enlarged

GRID = 48
MAX_SLIDE = 0.1  # Of the crop's half-width.
# The inner lips part and meet, which no smooth surface can follow.
ANCHORS = slice(0, 60)
STIFFNESS = 0.004


def spline(anchors: Array, places: Array) -> Array:
    """The matrix that takes the anchors' new positions to the places', by a thin-plate spline."""

    def terms(points: Array) -> Array:
        squares = np.square(points[:, None] - anchors).sum(2)
        return np.column_stack([squares * np.log(squares + 1e-12), np.ones(len(points)), points])

    count, own = len(anchors), terms(anchors)
    constraints = np.c_[own[:, count:].T, np.zeros((3, 3))]
    system = np.vstack([own + STIFFNESS * np.eye(*own.shape), constraints])
    return np.asarray((terms(places) @ np.linalg.inv(system))[:, :count])


def look_up(images: Tensor, where: Tensor) -> Tensor:
    """The images' values at planes of x and y, which run from -1 to 1."""
    return F.grid_sample(images, where.permute(0, 2, 3, 1), "bilinear", "border", False)


class RegistrationNetwork(nn.Module):
    """For each point of the standard face, finds the same point in a crop.

    The landmarks give a first guess. They say nothing of where a person's folds run, so the
    network looks at the face, and slides the guess over it.
    """

    def __init__(self, standard: Array) -> None:
        super().__init__()
        grid = torch.view_as_real(augment.square_grid(GRID))
        basis = spline(standard[ANCHORS], grid.reshape(-1, 2).numpy())
        self.grid = nn.Buffer(grid.permute(2, 0, 1)[None].clone(), persistent=False)
        self.basis = nn.Buffer(torch.tensor(basis.T).float(), persistent=False)
        self.standard = nn.Buffer(torch.tensor(standard[ANCHORS].T).float(), persistent=False)
        self.fine = nn.Sequential(convolution(3, 16, 2), convolution(16, 32, 2))
        self.position = nn.Parameter(0.1 * torch.randn(1, 32, GRID // 4, GRID // 4))
        self.coarse = nn.Sequential(
            convolution(32, 48, 2), convolution(48, 48), convolution(48, 32)
        )
        self.mix, self.head = convolution(32, 32), nn.Conv2d(32, 2, 3, 1, 1)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.get_parameter("bias"))

    def forward(self, images: Tensor, contours: Tensor) -> tuple[Tensor, Tensor]:
        """Planes of x and y in the crop, and the part of them that is the network's slide."""
        moved = contours[:, ANCHORS].mT - self.standard
        guess = self.grid + (moved @ self.basis).unflatten(2, (GRID, GRID)).float()
        x = self.fine(evenly_lit(look_up(images, guess))) + self.position
        x = self.mix(x + enlarged(self.coarse(x), 2))
        slide = MAX_SLIDE * soften(enlarged(self.head(x).float().tanh(), 4))
        return guess + slide, slide


class RegistrationPixelAdapter(nn.Module):
    """The fitter as engines run it: pixels from 0 to 255, and places in the crop's pixels."""

    def __init__(self, fitter: RegistrationNetwork) -> None:
        super().__init__()
        self.fitter = fitter

    def forward(self, pixels: Tensor, contours: Tensor) -> Tensor:
        half = pixels.shape[-1] / 2
        where = self.fitter(pixels / 127.5 - 1, (contours + 0.5) / half - 1)[0]
        return torch.as_tensor((where + 1) * half - 0.5)


class Atlas(nn.Module):
    """Line maps on the standard face. Given a weight for each, it returns their sum."""

    def __init__(self, maps: Tensor) -> None:
        super().__init__()
        self.maps, self.size = nn.Buffer(maps.flatten(1)), maps.shape[1:]

    def forward(self, weights: Tensor) -> Tensor:
        return torch.unflatten(weights @ self.maps, 1, self.size)
