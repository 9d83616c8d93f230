import shutil
from unittest.mock import patch

import numpy as np
import pytest
from helpers import identify_person_id, scores
from hypothesis import given
from hypothesis import strategies as st

from refresher import Entry, Gallery
from refresher.matching.index import Index
from refresher.matching.quantised_index import QuantisedIndex
from refresher.matching.score_normalisation import ScoreNormaliser
from refresher.store.template_batch import TemplateBatch

DAMAGE = {
    "missing": lambda path, data: path.unlink(),
    "empty": lambda path, data: path.write_bytes(b""),
    "cut short": lambda path, data: path.write_bytes(data[:-600]),
    "one byte": lambda path, data: path.write_bytes(
        data[:-601] + bytes([data[-601] ^ 64]) + data[-600:]
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_index_is_rebuilt_with_the_same_answers(gallery, faces, home, damage):
    before = scores(gallery, faces.values())
    (path,) = (home / "index").iterdir()
    whole = path.read_bytes()
    DAMAGE[damage](path, whole)
    assert scores(Gallery(), faces.values()) == before
    assert path.read_bytes() == whole


def test_an_index_newer_than_a_restored_database_is_not_trusted(gallery, faces, home, tmp_path):
    gallery.close()
    shutil.copy(home / "gallery.db", tmp_path / "backup.db")
    with Gallery() as later:
        later.enroll([Entry("e", faces["e"])])
    shutil.copytree(home / "index", tmp_path / "index")
    shutil.copy(tmp_path / "backup.db", home / "gallery.db")
    with Gallery() as restored:
        restored.enroll([Entry("takes-the-same-key", faces["a2"])])
    shutil.copytree(tmp_path / "index", home / "index", dirs_exist_ok=True)
    assert identify_person_id(Gallery(), faces["e"]) is None


def test_doors_work_when_the_index_cannot_be_saved(gallery, faces, home):
    shutil.rmtree(home / "index")
    (home / "index").write_text("in the way")
    assert identify_person_id(Gallery(), faces["c2"]) == "c"


@given(
    seed=st.integers(0, 10**6),
    top=st.integers(1, 12),
    removed=st.sets(st.integers(0, 9)),
    queries=st.sampled_from([1, 3]),
)
def test_search_is_exact(seed, top, removed, queries):
    random = np.random.default_rng(seed)
    persons, kinds = random.integers(0, 10, 80), random.choice(["original", "aged"], 80)
    stored = (random.normal(size=(10, 16))[persons] + 0.2 * random.normal(size=(80, 16))).astype(
        "f"
    )
    probes, space = (
        stored[:queries] + np.float32(0.1),
        ScoreNormaliser("m", (0.1,) * 16, ((0.25,) * 16,)),
    )
    stack = TemplateBatch(persons, kinds, random.uniform(0.7, 1, 80), stored)
    index = Index(space)
    index.add([stack])
    index.remove(removed)
    for found, row in zip(index.nearest(probes, top), space.scores(probes, stack), strict=True):
        best = {person: row[persons == person].max() for person in set(persons) - removed}
        assert list(found) == sorted(best, key=best.get, reverse=True)[:top]
        assert found == pytest.approx({person: best[person] for person in found}, abs=1e-5)


@patch.multiple("refresher.matching.index", SKETCH_FROM_ROWS=1, SKETCH_AFTER_SEARCHES=1)
@given(seed=st.integers(0, 10**6), top=st.integers(1, 6), spread=st.sampled_from([1, 0.02]))
def test_the_sketch_gives_the_answers_of_a_full_search(seed, top, spread):
    """With little spread, rounding hides the order. The later rows are too large for its steps."""
    random = np.random.default_rng(seed)
    stored = (1 + spread * random.normal(size=(4000, 32))).astype("f")
    stored[3900:, 0] *= 9
    stack = TemplateBatch(
        random.integers(0, 2000, 4000),
        random.choice(["original", "aged"], 4000),
        random.uniform(0.7, 1, 4000),
        stored,
    )
    index, probes = Index(ScoreNormaliser("m")), stored[-200::50] + np.float32(0.01)
    for change in (
        lambda: index.add([stack.rows(np.s_[:3900])]),
        lambda: index.remove(range(500)),
        lambda: index.add([stack.rows(np.s_[3900:])]),
    ):
        change()
        for probe, full in zip(probes, index.nearest(probes, top, among=range(2000)), strict=True):
            (found,) = index.nearest(probe[None], top)
            assert list(found.values()) == pytest.approx(list(full.values()), abs=1e-6)
            assert found.keys() == full.keys() or spread < 1  # Which may tie.


def test_the_sketch_is_sure_of_ordinary_faces():
    rows = np.random.default_rng(0).normal(size=(20_000, 129)).astype("f")
    sketch = QuantisedIndex(rows)
    assert [sketch.search(rows[[n]], rows, 20)[1][0, 0] for n in range(20)] == list(range(20))
