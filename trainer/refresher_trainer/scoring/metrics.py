"""How far one set of images is from another."""

import faiss
import numpy as np

from refresher_engines import Array

Z_AT_5_PERCENT = 1.96
MANY_DIMENSIONS = 1000


class Bins:
    """K-means cells of real images' pixels (Richardson and Weiss, 2018)."""

    def __init__(self, real: Array, count: int, seed: int) -> None:
        size = real[0].size
        chosen = size // 6 if size > MANY_DIMENSIONS else size
        self._dimensions = np.random.default_rng(seed).permutation(size)[:chosen]
        self._cells = faiss.Kmeans(
            chosen,
            count,
            niter=100,
            seed=seed,
            min_points_per_centroid=1,
            max_points_per_centroid=10**6,
        )
        self._cells.train(self._flat(real))

    def assign(self, images: Array) -> Array:
        return np.asarray(self._cells.assign(self._flat(images))[1])

    def _flat(self, images: Array) -> Array:
        return np.ascontiguousarray(
            images.reshape(len(images), -1)[:, self._dimensions], np.float32
        )


def ndb_and_js(real_bins: Array, other_bins: Array, count: int) -> tuple[float, float]:
    """The share of bins whose counts differ at p < 0.05, and the Jensen-Shannon divergence.

    It takes the bin, out of `count`, of each real image and of each other one.
    """
    real, other = (np.bincount(bins, minlength=count) for bins in (real_bins, other_bins))
    p, q = real / real.sum(), other / other.sum()
    pooled = (real + other) / (real.sum() + other.sum())
    error = np.sqrt(pooled * (1 - pooled) * (1 / real.sum() + 1 / other.sum()))
    middle = (p + q) / 2
    js = sum((x[x > 0] * np.log(x[x > 0] / middle[x > 0])).sum() for x in (p, q)) / 2
    return float(np.mean(np.abs(p - q) > Z_AT_5_PERCENT * error)), float(js)


def kid(x: Array, y: Array) -> float:
    """The unbiased squared MMD under a cubic kernel (Binkowski and others, 2018)."""

    def kernel(a: Array, b: Array) -> Array:
        return np.asarray((a.astype(float) @ b.T / a.shape[1] + 1) ** 3)

    def within(a: Array) -> float:
        k = kernel(a, a)
        return float((k.sum() - k.trace()) / (len(a) * (len(a) - 1)))

    return within(x) + within(y) - 2 * float(kernel(x, y).mean())
