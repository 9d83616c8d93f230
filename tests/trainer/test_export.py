"""What training exports, and what is shipped."""

import json
import shutil
from dataclasses import asdict

import numpy as np
import pytest
from helpers import assert_builds, invoke
from PIL import Image

from refresher import Gallery
from refresher.vision import model_cards

pytestmark = pytest.mark.shared


@pytest.mark.parametrize(
    ("model", "preset"),
    [("residual", "small"), ("bitrack", "small-cyclegan"), ("edge", "small")],
)
def test_a_model_trained_to_a_time_budget_runs_in_the_gallery(
    prepared, gallery, rtx, tmp_path, model, preset
):
    assert (
        invoke(
            "train", model, prepared, "--out", "mine", "--preset", preset, "--minutes", 0.02
        ).exit_code
        == 0
    )
    card = json.loads((tmp_path / "mine/card.json").read_text())
    assert 0 < card["training"]["steps"] < 100 and list((tmp_path / "mine").glob("sheet-*.jpg"))
    assert max(card["relative_error_against_pytorch"].values()) < 0.01
    assert b"site-packages" not in b"".join(
        path.read_bytes() for path in (tmp_path / "mine").glob("*.onnx")
    )
    for graph in (tmp_path / "mine").glob("*.onnx"):
        assert_builds(graph, tmp_path / "plans")
    result = Gallery().run(25, "mine")
    assert result.aged + len(result.skipped) == 4 and gallery.generations()[0].method.startswith(
        model
    )


@pytest.mark.parametrize("model", ["contours", "masks", "lines"])
def test_a_freshly_trained_helper_takes_the_shipped_ones_place(
    heads, faces, tmp_path, monkeypatch, model
):
    shutil.copytree(model_cards.SHIPPED, tmp_path / "weights", ignore=shutil.ignore_patterns(model))
    out = tmp_path / "weights" / model
    assert invoke("train", model, heads, "--out", out, "--set", "steps=2").exit_code == 0
    shipped = Gallery().age([faces["a"]], 30, "shipped", from_age=25)[0]
    monkeypatch.setattr(model_cards, "SHIPPED", tmp_path / "weights")
    mine = Gallery(cache=tmp_path / "cache").age([faces["a"]], 30, "mine", from_age=25)[0]
    assert 0 < np.abs(np.int16(Image.open(mine.output)) - Image.open(shipped.output)).mean() < 20


@pytest.mark.parametrize(
    "model", ["residual", "contours", "masks", "lines", "bitrack", "edge", "quality"]
)
def test_the_shipped_weights_come_from_their_preset(model):
    from refresher_trainer import presets

    training = json.loads((model_cards.SHIPPED / model / "card.json").read_text())["training"]
    preset = json.loads(json.dumps(asdict(presets.recipe(model, "small"))))
    assert training["recipe"] == preset
    assert training["steps"] == preset["steps"] + preset.get("translator_steps", 0)


@pytest.mark.parametrize("model", ["bitrack", "edge"])
def test_a_card_owns_up_to_aged_training_faces(model):
    assert (
        "aged by the residual"
        in json.loads((model_cards.SHIPPED / model / "card.json").read_text())["data"]["synthetic"]
    )
