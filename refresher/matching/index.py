"""An exact FAISS index whose ids are people, and its checksummed file."""

import json
import os
import zlib
from collections.abc import Collection, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from refresher import files
from refresher.matching import gpu
from refresher.matching.quantised_index import QuantisedIndex
from refresher.matching.score_normalisation import ScoreNormaliser
from refresher.store.template_batch import TemplateBatch
from refresher_engines import Array

FILE_FORMAT = 2
SKETCH_FROM_ROWS = 50_000
SKETCH_AFTER_SEARCHES = 3
"""Making one takes as long as tens of searches, which a single command would never win back."""


class Index:
    """Not thread-safe: FAISS needs a lock around changes, and on a GPU around searches too."""

    def __init__(self, space: ScoreNormaliser, revision: int = 0, room: int = 0) -> None:
        """`room` is how many templates to expect. Growing instead would briefly hold them twice."""
        self._room = room
        self.space, self.revision = space, revision
        self._flat: Any = None
        self.on_gpu = False
        self._copy: gpu.GpuIndexReplica | None = None
        self._sketch: QuantisedIndex | None = None
        self._lone_searches = 0

    def __len__(self) -> int:
        return int(self._flat.ntotal) if self._flat else 0

    @property
    def dimension(self) -> int | None:
        """Of the recogniser's vectors."""
        return int(self._flat.d) - 1 if self._flat else None

    def add(self, stacks: Iterable[TemplateBatch]) -> None:
        for stack in stacks:
            rows = self.space.templates(stack)
            if not self._flat:
                flat: Any = faiss.IndexFlatIP(rows.shape[1])
                flat.codes.resize(self._room * flat.code_size)
                flat.codes.resize(0)
                self._flat = faiss.IndexIDMap(flat)
            self._flat.add_with_ids(rows, stack.persons)
            if self._sketch:
                self._sketch.add(rows)
            self._copy = None

    def remove(self, persons: Collection[int]) -> None:
        if len(self):
            leaving = np.fromiter(persons, np.int64)
            if self._sketch:
                self._sketch.remove(np.flatnonzero(np.isin(self._contents()[1], leaving)))
            self._flat.remove_ids(faiss.IDSelectorBatch(leaving))
            self._copy = None

    def nearest(
        self, vectors: Array, people: int, among: Collection[int] | None = None
    ) -> list[dict[int, float]]:
        """For each vector, this many people and their best scores, highest first."""
        people = people if among is None else min(people, len(among))
        results: list[dict[int, float]] = [{} for _ in vectors]
        wanting, depth = np.arange(len(vectors)), 4 * people
        # One person may fill several of the places, so search deeper until there are enough.
        while len(wanting) and len(self) and people:
            depth = min(depth, len(self))
            queries = self.space.probes(vectors[wanting])
            scores, persons = self._search(queries, depth, among)
            for i, found, values in zip(wanting, persons.tolist(), scores.tolist(), strict=True):
                best = dict(zip(found[::-1], values[::-1], strict=True))
                best.pop(-1, None)  # Where there were too few.
                results[i] = dict(sorted(best.items(), key=lambda item: -item[1])[:people])
            wanting = np.array(
                [i for i in wanting if len(results[i]) < people and depth < len(self)]
            )
            depth *= 4
        return results

    def rivals(self, vectors: Array, owners: Collection[int]) -> list[tuple[int | None, float]]:
        """For each vector, whoever but its owner fits it best, if anyone, and their score."""
        return [
            next((each for each in found.items() if each[0] != owner), (None, -1.0))
            for found, owner in zip(self.nearest(vectors, 2), owners, strict=True)
        ]

    def best_other(self, vectors: Array, owners: Collection[int]) -> Array:
        return np.array([score for _, score in self.rivals(vectors, owners)])

    def _search(
        self, queries: Array, depth: int, among: Collection[int] | None
    ) -> tuple[Array, Array]:
        searcher, options = self._flat, {}
        if among is not None:
            chosen = faiss.IDSelectorBatch(np.fromiter(among, np.int64))
            options["params"] = faiss.SearchParameters(sel=chosen)  # type: ignore[call-arg]
        elif self.on_gpu and depth <= gpu.MAX_RESULTS:
            searcher = self._copy = self._copy or gpu.GpuIndexReplica(searcher)
        elif len(queries) == 1 and (found := self._search_sketch(queries, depth)):
            return found
        scores, persons = searcher.search(queries, depth, **options)
        return scores, persons

    def _search_sketch(self, query: Array, depth: int) -> tuple[Array, Array] | None:
        self._lone_searches += 1
        if len(self) < SKETCH_FROM_ROWS or self._lone_searches < SKETCH_AFTER_SEARCHES:
            return None
        rows, persons = self._contents()
        self._sketch = self._sketch or QuantisedIndex(rows)
        found = self._sketch.search(query, rows, depth)
        return found and (found[0], persons[found[1]])

    def _contents(self) -> tuple[Array, Array]:
        """Views of the rows and of whose they are, which last until the next change."""
        flat: Any = faiss.downcast_index(self._flat.index)
        rows = faiss.rev_swig_ptr(flat.get_xb(), len(self) * flat.d).reshape(len(self), flat.d)
        return rows, faiss.rev_swig_ptr(self._flat.id_map.data(), len(self))

    def save(self, path: Path) -> None:
        checksum = 0

        def write(data: bytes) -> int:
            nonlocal checksum
            checksum = zlib.crc32(data, checksum)
            return file.write(data)

        header = [FILE_FORMAT, self.revision, asdict(self.space)]
        with files.create(path) as file:
            write(json.dumps(header).encode() + b"\n")
            faiss.write_index(self._flat, faiss.PyCallbackIOWriter(write))  # type: ignore[attr-defined]
            file.write(checksum.to_bytes(4))

    @classmethod
    def open(cls, path: Path) -> Index | None:
        """The saved index, or None if the file is missing, damaged or in another format."""
        try:
            with path.open("rb") as file:
                # Checked before FAISS reads it, because a damaged length could exhaust memory.
                checksum, remaining = 0, os.fstat(file.fileno()).st_size - 4
                while remaining > 0 and (data := file.read(min(remaining, 2**20))):
                    checksum, remaining = zlib.crc32(data, checksum), remaining - len(data)
                if file.read() != checksum.to_bytes(4):
                    return None
                file.seek(0)
                file_format, revision, space, *_ = json.loads(file.readline())
                if file_format != FILE_FORMAT:
                    return None
                index = cls(ScoreNormaliser.of(space["model"], space), revision)
                reader = faiss.PyCallbackIOReader(file.read)  # type: ignore[attr-defined]
                index._flat = faiss.read_index(reader)
                return index
        except OSError, ValueError, RuntimeError:
            return None
