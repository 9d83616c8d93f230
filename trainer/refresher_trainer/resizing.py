"""Bilinear resizing of square pictures, with a gradient that is the same every time."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor


def enlarged(x: Tensor, factor: int) -> Tensor:
    if x.is_cuda:
        return resized(x, x.shape[-1] * factor)
    return torch.as_tensor(F.interpolate(x, scale_factor=factor, mode="bilinear"))


def resized(x: Tensor, size: int) -> Tensor:
    """Without aliasing."""
    if x.is_cuda:
        return by_products(x, size)
    return torch.as_tensor(F.interpolate(x, size, mode="bilinear", antialias=True))


def by_products(x: Tensor, size: int) -> Tensor:
    """CUDA's own kernel sums its gradient in no fixed order. Two matrix products have one."""
    weights = _weights(x.shape[-1], size, x.device)
    with torch.autocast(x.device.type, enabled=False):
        y = weights @ x.float() @ weights.T
    return y.to(x.dtype, memory_format=torch.channels_last)


@cache
def _weights(given: int, wanted: int, device: torch.device) -> Tensor:
    rows = torch.eye(given)[None, None]
    return F.interpolate(rows, (wanted, given), mode="bilinear", antialias=True)[0, 0].to(device)
