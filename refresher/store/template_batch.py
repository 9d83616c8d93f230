"""Templates as arrays, ready to be scored."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from refresher.store.template_types import ORIGINAL
from refresher.store.vectors import as_matrix
from refresher_engines import Array


class TemplateBatch(NamedTuple):
    """A template has a row in each array."""

    persons: Array
    kinds: Array
    grades: Array
    vectors: Array

    @classmethod
    def of(cls, rows: Sequence[Sequence[Any]]) -> TemplateBatch:
        """From rows of SQL that start with these four. One not yet graded counts as good."""
        persons, kinds, grades, blobs, *_ = zip(*rows, strict=True) if rows else ((),) * 4
        graded = np.nan_to_num(np.array(grades, np.float32), nan=1)
        return cls(np.array(persons), np.array(kinds, str), graded, as_matrix(blobs))

    @classmethod
    def of_originals(cls, vectors: Array) -> TemplateBatch:
        """Good photos, each of a different person."""
        count = len(vectors)
        return cls(np.arange(count), np.full(count, ORIGINAL), np.ones(count, np.float32), vectors)

    @classmethod
    def join(cls, stacks: Iterable[TemplateBatch]) -> TemplateBatch:
        """All of them, sorted by person."""
        if not (parts := [np.concatenate(part) for part in zip(*stacks, strict=True)]):
            return cls.of([])
        whole = cls(*parts)
        # Ties are broken by the vectors themselves, so the database's row order does not matter.
        return whole.rows(np.lexsort((whole.vectors[:, 0], whole.persons)))

    @property
    def size(self) -> int:
        return len(self.persons)

    def rows(self, chosen: Array | slice) -> TemplateBatch:
        return TemplateBatch(*(part[chosen] for part in self))

    def only(self, kind: str) -> TemplateBatch:
        return self.rows(self.kinds == kind)

    def one_each(self) -> TemplateBatch:
        return self.rows(np.unique(self.persons, return_index=True)[1])
