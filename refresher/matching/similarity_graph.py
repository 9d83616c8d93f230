"""Decide which of one id's photos show the same face, by following chains of matches."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from refresher.matching.score_normalisation import ScoreNormaliser
from refresher.store.template_batch import TemplateBatch


class SimilarityGraph[Key]:
    """A graph of photos, in which those that match are adjacent.

    Photos that are decades apart may not match directly, but are connected through those between.
    """

    def __init__(
        self, normaliser: ScoreNormaliser, threshold: float, rows: Mapping[Key, Sequence[Any]]
    ) -> None:
        """`rows` maps each photo's key to its row for a `TemplateBatch`."""
        batch = TemplateBatch.of([row[:4] for row in rows.values()])
        self._keys = list(rows)
        matches = normaliser.scores(batch.vectors, batch) >= threshold
        self._edges = matches | matches.T

    def add_edges(self, key: Key, other_keys: Iterable[Key]) -> None:
        index, mask = self._keys.index(key), self._make_mask(other_keys)
        self._edges[index, mask] = self._edges[mask, index] = True

    def find_connected(self, start: Iterable[Key], through: Iterable[Key]) -> set[Key]:
        """Return the keys in `through` that a path inside `through` connects to `start`."""
        reached, allowed = self._make_mask(start), self._make_mask(through)
        while (frontier := self._edges[reached].any(0) & allowed & ~reached).any():
            reached |= frontier
        return set(compress(self._keys, reached & allowed))

    def find_adjacent(self, start: Iterable[Key]) -> set[Key]:
        """Return the keys that match one of `start` directly."""
        return set(compress(self._keys, self._edges[self._make_mask(start)].any(0)))

    def _make_mask(self, keys: Iterable[Key]) -> np.ndarray:
        selected = set(keys)
        return np.array([key in selected for key in self._keys])
