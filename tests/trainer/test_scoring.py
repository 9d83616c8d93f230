import shutil

import numpy as np
import pytest
from helpers import MINI_PACK, report

from refresher.vision import model_cards

pytestmark = pytest.mark.shared


def test_ndb_is_near_5_percent_for_one_distribution_and_high_for_a_collapsed_one():
    from refresher_trainer.scoring import metrics

    random = np.random.default_rng(0)
    real, same, collapsed = (
        random.normal(size=(4000, 6)),
        random.normal(size=(20, 200, 6)),
        random.normal(0.5, 0.1, (200, 6)),
    )
    runs = [(bins := metrics.Bins(real, 25, seed), bins.assign(real)) for seed in range(20)]
    ndb, js = np.mean(
        [
            metrics.ndb_and_js(cells, b.assign(x), 25)
            for (b, cells), x in zip(runs, same, strict=True)
        ],
        0,
    )
    assert 0.02 < ndb < 0.08 and js < 0.025
    assert metrics.ndb_and_js(runs[0][1], runs[0][0].assign(collapsed), 25)[0] > 0.8
    assert abs(metrics.kid(real[:500], same[0])) < 0.05 < metrics.kid(real[:500], collapsed)


def test_scoring(prepared, tmp_path):
    shutil.copytree(model_cards.SHIPPED / "residual", "mine")
    (tmp_path / "mine/losses.jsonl").write_text('{"step": 1, "x": 2}\n{"step": 2, "x": 1}\n')
    table = prepared / "faces.csv"
    rows = report(
        "train",
        "score",
        table,
        "--reference",
        table,
        "--judges",
        MINI_PACK,
        "--method",
        "mine",
        "--out",
        "out",
    )["scores"]
    real, unedited, ours = (row for row in rows if row["group"] == "all")
    assert (unedited["age_shift"], unedited["identity_cosine"], real["js"]["5"]) == (0, 1, 0)
    assert ours["age_shift"] > 5 and real["kid"] < min(ours["kid"], unedited["kid"])
    assert ours["hair_level"] > unedited["hair_level"] + 5
    assert min(ours["line_energy"], real["line_energy"]) > unedited["line_energy"]
    assert {"Male", "Female"} < {row["group"] for row in rows}
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "scores.json",
        "contact-sheet.png",
        "losses-mine.png",
    }


def test_a_published_method_is_scored_raw_too_and_in_either_direction(prepared):
    table, ages = prepared / "faces.csv", ("--from-ages", "50-99", "--to-ages", "20-29")
    options = ("--reference", table, "--judges", MINI_PACK, "--method", "bitrack", "--out", "out")
    scores = report("train", "score", table, *options, *ages)["scores"]
    rows = {row["row"]: row for row in scores if row["group"] == "all"}
    blended, raw = rows["bitrack"], rows["bitrack, raw"]
    assert max(blended["age_shift"], raw["age_shift"]) < -4 and 0 < raw["age_shift_se"] < 2
    assert raw["pixel_change"] > blended["pixel_change"] > 0 and raw["js_sd"]["10"] > 0
