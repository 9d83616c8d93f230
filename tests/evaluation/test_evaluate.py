import json
import re

import pytest
from helpers import REAL_PACKS, SHARED, cacd_pairs, invoke

from refresher import Gallery, RefresherError
from refresher.model_loader import Models


@pytest.mark.shared
@pytest.mark.thorough
@REAL_PACKS
def test_on_fgnet_learning_helps_and_aging_does_no_harm(pack, tmp_path, home):
    found = Gallery(pack=pack).evaluate(SHARED / "faces/fgnet/photos.csv", "out", ["residual"])
    long = {
        r.gallery: r
        for r in found.results
        if (r.mode, r.rate, r.elapsed) == ("verify", 0.001, "10+ years")
    }
    print(pack.name, *found.verdicts, sep="\n")
    frozen = long["original only"]
    assert long["learning"].misses <= max(1, frozen.misses / 10)
    assert long["aged by residual"].miss_rate <= frozen.miss_rate + 0.01
    assert long["zero-year control"].misses == frozen.misses
    assert all(r.interval[0] <= r.miss_rate <= r.interval[1] for r in found.results)
    assert any("too small for verify at 0.01%" in note for note in found.notes)
    assert re.search("aged by residual: (a|no measurable) gain", " ".join(found.verdicts))
    page = (tmp_path / "out/report.html").read_text()
    assert (
        "<svg" in page and "(synthetic)" in page and not re.search(r'(src|href)="(?!data:)', page)
    )
    assert not home.exists()


def test_tiny_data_gets_no_verdict_and_ids_stay_text(faces, tmp_path, monkeypatch):
    def ager(self, card, real=Models.ager):
        if card.method == "bitrack":
            raise RefresherError("it cannot run here")
        return real(self, card)

    monkeypatch.setattr(Models, "ager", ager)
    rows = [
        ("<script>", "a", "2001-05-01"),
        ("<script>", "a2", "2021-05-01"),
        ("b", "b", "2010-01-02"),
        ("c", "c", ""),
    ]
    lines = [f"{person},{faces[face]},{day}" for person, face, day in rows]
    (tmp_path / "photos.csv").write_text("\n".join(["person_id,photo,taken_on", *lines]))
    result = invoke("evaluate", "photos.csv", "--out", "out")
    assert result.exit_code == 3 and "No verdict" in result.stdout and "no_date" in result.stdout
    assert "bitrack was left out: it cannot run here" in result.stdout
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page and "real, 20 years on" in page
    assert json.loads((tmp_path / "out/report.json").read_text())["results"] == []


@pytest.mark.shared
def test_misses_and_strangers_by_any_extra_column(tmp_path):
    pairs, lines = cacd_pairs()[:60], ["person_id,photo,age,Door,note"]
    for number, (person, first, _) in enumerate(pairs):
        # At one door, everybody's photo is their neighbour's.
        door, later = (
            ("<east>", pairs[number + 1][2]) if number < 10 else ("west", pairs[number][2])
        )
        lines += [f"{person},{first},30,,{number}", f"{person},{later},31,{door},"]
    (tmp_path / "photos.csv").write_text("\n".join(lines))
    found = Gallery().evaluate("photos.csv", "out", ["residual"])
    point = ("original only", "verify", 0.001)
    east, west = (s for s in found.by_column if (s.gallery, s.mode, s.rate) == point)
    (overall,) = (
        r for r in found.results if (r.gallery, r.mode, r.rate, r.elapsed) == (*point, "any")
    )
    assert (east.column, east.value, east.miss_rate, west.value) == ("Door", "<east>", 1, "west")
    assert (east.misses + west.misses, east.attempts + west.attempts) == (
        overall.misses,
        overall.attempts,
    )
    assert east.alike_rate > east.stranger_rate > 0.001 and west.stranger_rate == 0
    assert east.alike_scores == east.attempts * (east.attempts - 1)
    assert "The column note was left out: it has over 50 values." in found.notes
    assert "&lt;east&gt;" in (tmp_path / "out/report.html").read_text()
