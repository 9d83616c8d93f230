"""An 8-bit copy of an index's rows. A lone search is bound by memory, so it reads this instead.

Rounding moves no score by more than a known amount. So a shortlist is scored again exactly, and
used only if that proves that no row outside it could have had a place.
"""

from typing import Any

import faiss
import numpy as np

from refresher_engines import Array

LEVELS = 127
SPREAD = 16
"""The last value of a row is much the largest, so it is shared among this many."""
SHORTLISTS = (12, 150)
"""The lengths to try, for each place."""
LONGEST = 0.1
"""Of the rows. A longer shortlist costs more than it saves."""
ROWS_AT_ONCE = 4096


class QuantisedIndex:
    def __init__(self, rows: Array) -> None:
        kind = faiss.ScalarQuantizer.QT_8bit_direct_signed
        self._codes: Any = faiss.IndexScalarQuantizer(
            rows.shape[1] - 1 + SPREAD, kind, faiss.METRIC_INNER_PRODUCT
        )
        self._codes.codes.resize(len(rows) * self._codes.code_size)  # So that it never grows.
        self._codes.codes.resize(0)
        # A later row may not fit. That costs speed alone, because its error is measured too.
        self._step = _step(rows[:, :-1], rows[:, -1:] / SPREAD**0.5)
        self._worst_error = self._longest = 0.0
        self.add(rows)

    def add(self, rows: Array) -> None:
        for start in range(0, len(rows), ROWS_AT_ONCE):
            codes, error, length = _rounded(_spread(rows[start : start + ROWS_AT_ONCE]), self._step)
            self._codes.add(codes)
            self._worst_error = max(self._worst_error, error)
            self._longest = max(self._longest, length)

    def remove(self, places: Array) -> None:
        self._codes.remove_ids(faiss.IDSelectorBatch(places))

    def search(self, query: Array, rows: Array, depth: int) -> tuple[Array, Array] | None:
        """The best scores among the same `rows`, and their places; or None if it cannot be sure."""
        step = _step(spread := _spread(query))
        codes, error, length = _rounded(spread, step)
        doubt = length * self._worst_error + error * (self._longest + self._worst_error) + 1e-5
        for count in (each * depth for each in SHORTLISTS if each * depth <= LONGEST * len(rows)):
            rough, (places,) = self._codes.search(codes, count)
            places.sort()  # Ties then fall as they do in a full search.
            scores, best = faiss.knn(query, rows[places], depth, faiss.METRIC_INNER_PRODUCT)
            if scores[0, -1] > rough[0, -1] * step * self._step + doubt:
                return scores, places[best]
        return None


def _spread(rows: Array) -> Array:
    """Inner products are unchanged."""
    return np.hstack([rows[:, :-1], np.repeat(rows[:, -1:] / SPREAD**0.5, SPREAD, axis=1)])


def _step(*parts: Array) -> float:
    return float(max(max(part.max(), -part.min()) for part in parts)) / LEVELS


def _rounded(rows: Array, step: float) -> tuple[Array, float, float]:
    """The rows in whole steps, the length of the worst row's error, and that of the longest row."""
    codes = np.rint(rows / step).clip(-LEVELS, LEVELS)
    error, length = (np.einsum("ij,ij->i", x, x).max() ** 0.5 for x in (rows - codes * step, rows))
    return codes, float(error), float(length)
