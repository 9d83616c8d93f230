"""How high strangers score: a curve from the chance of a false match to the score that gives it."""

import numpy as np

from refresher_engines import Array

# A curve is the score that this share of different-person pairs exceeds, from 1 in 2 to 1 in 10^12.
SHARES = 10 ** -np.arange(0.25, 12.01, 0.25)
BINS = 4000
# The tail is followed for as long as this many pairs lie beyond, and extended from there.
RELIABLE_PAIRS = 200
SLOPE_SPAN = 30
# Scores grow as (-ln share) to this power: 0.5 is about a normal tail, 1 an exponential one.
TAIL_POWER = 0.6

Curve = list[float]


def histogram(scores: Array) -> Array:
    bins = ((scores.ravel() + 1) * (BINS / 2)).astype(np.int32)
    return np.bincount(bins.clip(0, BINS - 1, out=bins), minlength=BINS)


def fit(counts: Array, reliable_pairs: int = RELIABLE_PAIRS) -> Curve:
    """The curve for a histogram of different-person scores."""
    beyond = counts[::-1].cumsum() / counts.sum()
    lower_edges = np.linspace(-1, 1, BINS + 1)[-2::-1]
    deepest = min(reliable_pairs / counts.sum(), 0.01)
    anchors = np.array([deepest * SLOPE_SPAN, deepest])
    low, high = np.interp(anchors, beyond, lower_edges)
    slope = (high - low) / np.diff(_depth(anchors))
    extended = high + slope * (_depth(SHARES) - _depth(anchors[1]))
    scores = np.where(deepest <= SHARES, np.interp(SHARES, beyond, lower_edges), extended)
    return list(scores.round(4).tolist())


def stricter(*curves: Curve) -> Curve:
    """An empty one says nothing."""
    return [max(scores) for scores in zip(*filter(None, curves), strict=True)]


def threshold(curve: Curve, rate: float, chances: int = 1) -> float:
    """The score that lets `rate` of strangers through when each has this many chances."""
    share = -np.expm1(np.log1p(-rate) / max(chances, 1))
    return round(min(float(np.interp(-np.log(share), -np.log(SHARES), curve)), 0.99), 4)


def rate_at(curve: Curve, score: float, chances: int) -> float:
    """The share of strangers who reach `score` when each has this many chances."""
    share = np.exp(np.interp(score, curve, np.log(SHARES)))
    return float(-np.expm1(chances * np.log1p(-share)))


def _depth(shares: Array) -> Array:
    return np.asarray((-np.log(shares)) ** TAIL_POWER)
