import json
import shutil
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
from helpers import MINI_PACK, SHARED, invoke, report, shared_rows
from PIL import Image

from refresher import Gallery, Refused, model_loader
from refresher.aging.bitrack import route
from refresher.aging.methods import METHODS
from refresher.settings import Settings
from refresher.vision import image_io, model_cards, sample_images
from refresher.vision.model_cards import SHIPPED

ASTRONAUT = sample_images.path(sample_images.ASTRONAUT)


def test_a_copy_has_the_same_size_and_stem_and_is_marked(home):
    report("age", ASTRONAUT, "--years", 20, "--out", "out")
    assert Image.open("out/astronaut.jpg").size == Image.open(ASTRONAUT).size
    assert image_io.SYNTHETIC in Path("out/astronaut.jpg").read_bytes() and not home.exists()


@pytest.mark.parametrize("method", METHODS)
def test_only_the_head_changes_and_no_years_change_nothing(method):
    loaded = model_loader.load(Settings.load())
    face = loaded.finder.find([ASTRONAUT])[0].face
    same, older = loaded.ager(model_loader.method_card(method)).age([face] * 2, [25, 25], [0, 30])
    assert np.array_equal(same.face.image, face.image)
    rows, columns = np.nonzero((older.face.image != face.image).any(2))
    assert len(rows) > 2000 and rows.max() < 200 and 135 < columns.min() < columns.max() < 310


def test_a_method_that_is_not_in_the_table_is_refused_by_name(faces):
    shutil.copytree(SHIPPED / "residual", "odd")
    card = Path("odd/card.json")
    card.write_text(card.read_text().replace('"residual"', '"sorcery"'))
    for method, cause in (("odd", "not an aging method"), ("absent", "valid card.json")):
        result = invoke("age", faces["a"], "--years", 10, "--out", "out", "--method", method)
        assert result.exit_code and cause in result.stderr and "bitrack, edge" in result.stderr


def test_new_masks_or_lines_make_a_new_version_of_any_generator(tmp_path, monkeypatch):
    shutil.copytree(SHIPPED, tmp_path / "weights")
    monkeypatch.setattr(model_cards, "SHIPPED", tmp_path / "weights")
    versions = [model_loader.method_card("residual").version]
    for name in METHODS["residual"].helpers:
        card = tmp_path / "weights" / name / "card.json"
        card.write_text(json.dumps(json.loads(card.read_text()) | {"files": {}}))
        versions.append(model_loader.method_card("residual").version)
    assert len(set(versions)) == 4


def test_no_real_photo_is_overwritten_and_no_child_is_aged(faces, tmp_path):
    for folder in "xy":
        (tmp_path / folder).mkdir()
        shutil.copy(faces["a"], tmp_path / folder / "p.jpg")
    gallery = Gallery()
    assert [each.reason for each in gallery.age(["x/p.jpg"], 10, "x")] == ["name_taken"]
    assert Path("x/p.jpg").read_bytes() == faces["a"].read_bytes()
    assert [each.reason for each in gallery.age(["x/p.jpg", "y/p.jpg"], 10, "out")] == [
        None,
        "name_taken",
    ]
    assert gallery.age(["out/p.jpg"], 10, "again")[0].reason == "synthetic"
    assert gallery.age(["x/p.jpg"], 10, "out", from_age=17)[0].reason == "minor"
    assert gallery.age(["x/p.jpg"], -10, "out", from_age=25, method="bitrack")[0].reason == "minor"
    assert gallery.age(["x/p.jpg"], -10, "out", from_age=40)[0].reason == "unsupported_gap"


@pytest.mark.parametrize(
    ("age", "years", "hops"),
    [
        (25, 10, [("AB", 1)]),
        (22, 5, [("AB", 0.5)]),
        (25, 20, [("AB", 1), ("BC", 0.5)]),
        (20, 34, [("AB", 1), ("BC", 1)]),
        (47, 10, [("BC", 0.5)]),
        (55, -25, [("CB", 1), ("BA", 0.5)]),
        (25, 0, []),
        (33, 26, [("AB", 1), ("BC", 0.8)]),
        (44, -20, [("CB", 1)]),
    ],
)
def test_years_become_bitrack_hops(age, years, hops):
    assert route([25, 35, 55], age, years) == hops


@pytest.mark.parametrize(("age", "years"), [(25, 40), (55, 10), (35, 30), (70, -50)])
def test_bitrack_refuses_what_lies_beyond_its_groups(age, years):
    with pytest.raises(Refused, match="unsupported_gap"):
        route([25, 35, 55], age, years)


@pytest.mark.shared
def test_edge_refuses_short_gaps_rejuvenates_and_needs_no_other_pack(faces):
    gallery = Gallery(method="edge")
    assert gallery.age([faces["a"]], 10, "out")[0].reason == "unsupported_gap"
    assert gallery.age([faces["a"]], -40, "out", from_age=65)[0].output
    alone = Gallery(pack=MINI_PACK, edge_pack=MINI_PACK, method="edge")
    assert alone.age([faces["a"]], 40, "out")[0].output


@pytest.mark.parametrize("method", METHODS)
def test_raw_output_is_the_methods_own_crop(method):
    report(
        "age",
        ASTRONAUT,
        "--years",
        40,
        "--from-age",
        25,
        "--method",
        method,
        "--raw",
        "--out",
        "out",
    )
    size = (
        model_loader.load(Settings.load()).ager(model_loader.method_card(method)).method.frame.size
    )
    assert Image.open("out/astronaut.jpg").size == (size, size) and size >= 128
    assert image_io.SYNTHETIC in Path("out/astronaut.jpg").read_bytes()


def test_the_shipped_weights_are_small():
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*.*")) < 25_000_000


@pytest.fixture(scope="module")
def judge():
    from insightface.app import FaceAnalysis

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Idle ones would spin beside the other test process.
    modules = ["detection", "recognition", "genderage"]
    stock = FaceAnalysis(str(MINI_PACK), allowed_modules=modules, sess_options=options)
    stock.prepare(-1, det_size=(320, 320))
    return cache(
        lambda path: max(
            stock.get(cv2.imread(str(path))), key=lambda face: face.bbox[2] - face.bbox[0]
        )
    )


@pytest.mark.shared
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("method", "years", "from_age", "real_ages", "shift", "likeness"),
    [
        ("residual", 10, None, range(40), (3, 7), 0.92),
        ("residual", 20, None, range(40), (8, 12), 0.85),
        ("residual", 30, None, range(40), (14, 18), 0.78),
        ("bitrack", 30, 25, range(30), (12, 30), 0.78),
        ("bitrack", 20, 25, range(30), (4, 30), 0.78),  # The first hop.
        ("bitrack", 22, 45, range(30, 50), (4, 30), 0.78),  # The second.
        ("bitrack", -42, 67, range(45, 99), (-30, -8), 0.78),
        ("edge", 40, 25, range(30), (10, 30), 0.75),
    ],
)
def test_the_judges_see_the_same_person_at_another_age(
    judge, tmp_path, method, years, from_age, real_ages, shift, likeness
):
    rows = [row for row in shared_rows("faces/fgnet/photos.csv") if int(row["age"]) in real_ages]
    paths = [SHARED / "faces/fgnet" / row["photo"] for row in rows]
    aged = Gallery().age(paths, years, tmp_path, from_age=from_age, method=method)
    pairs = [(judge(each.photo), judge(each.output)) for each in aged]
    older = np.mean([after.age - before.age for before, after in pairs])
    cosine = np.mean([after.normed_embedding @ before.normed_embedding for before, after in pairs])
    print(f"{method} {years:+} years, {len(pairs)} photos: {older:+.1f} years, cosine {cosine:.2f}")
    assert shift[0] <= older <= shift[1] and cosine >= likeness
