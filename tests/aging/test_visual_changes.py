"""What the default method changes in a picture, and what it must leave alone."""

from functools import cache

import cv2
import numpy as np
import pytest
from helpers import MINI_PACK, SHARED, SYNTHETIC, shared_rows
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from refresher import model_loader
from refresher.aging import image_filters
from refresher.aging.hair_greying import turned
from refresher.aging.methods import DEFAULT_METHOD
from refresher.batch_processing import batched
from refresher.settings import Settings
from refresher.vision import sample_images
from refresher.vision.alignment import CropGeometry, eye_gap, rescale, resize
from refresher.vision.dense_landmarks import BROWS, EYES, INNER_LIPS
from refresher.vision.face_crops import Face
from refresher.vision.face_parsing import BEARD, HAIR, SKIN, SPECTACLES
from refresher_trainer.scoring import appearance_metrics
from refresher_trainer.scoring.evaluation_models import EvaluationModels

PORTRAITS = SHARED / "faces/portraits"


def loaded():
    return model_loader.load(Settings.load())


@cache
def face_in(path):
    (found,) = loaded().finder.find([path])
    image = found.photo.pixels()
    return Face(image, rescale(found.face.points, found.face.image, image))


def astronaut():
    return face_in(sample_images.path(sample_images.ASTRONAUT))


def portrait(number):
    return face_in(PORTRAITS / f"photos/{number:04}.jpg")


def aged(faces, years, age=25):
    ager = loaded().ager(model_loader.method_card(DEFAULT_METHOD))
    return [
        each.face
        for some in batched(faces)
        for each in ager.age(some, [age] * len(some), [years] * len(some))
    ]


def change(face, years=30, age=25):
    """How many grey levels lighter each pixel became."""
    return (aged([face], years, age)[0].image - face.image.astype(float)) @ image_filters.LUMA


def head_of(face):
    return loaded().toolkit.heads.find([face])[0]


def enlarged(face, factor):
    image = cv2.resize(face.image, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
    return Face(image, rescale(face.points, face.image, image))


def test_the_same_photo_gives_the_same_pixels_alone_or_in_company():
    others = [Face(*sample) for sample in sample_images.faces()[1:]]
    assert np.array_equal(
        aged([astronaut()], 30)[0].image, aged([*others, astronaut()], 30)[-1].image
    )


def test_a_greyscale_photo_stays_grey_and_ages_as_much():
    face = astronaut()
    grey = Face(cv2.merge([cv2.cvtColor(face.image, cv2.COLOR_RGB2GRAY)] * 3), face.points)
    assert np.ptp(aged([grey], 30)[0].image, axis=2).max() <= 1
    assert 0.7 < np.abs(change(grey)).sum() / np.abs(change(face)).sum() < 1.4


@pytest.mark.parametrize("quarters", [1, 2])
def test_a_photo_on_its_side_ages_as_an_upright_one(quarters):
    upright, turned_back = (
        change(astronaut()),
        np.rot90(change(astronaut().turned(quarters)), -quarters),
    )
    assert (
        np.corrcoef(*(image_filters.blur(each, 2).ravel() for each in (upright, turned_back)))[0, 1]
        > 0.9
    )


def test_a_very_large_face_ages_as_a_smaller_one():
    head = CropGeometry(300, 0.2, 0.45)
    face = Face(head.cut(astronaut().image, astronaut().points), head.points)
    small, large = (resize(change(enlarged(face, k)), 100, 100) for k in (3, 7))
    # The white hairs fall differently, but in the same amount.
    assert np.corrcoef(small.ravel(), large.ravel())[0, 1] > 0.75
    assert np.abs(large).mean() == pytest.approx(np.abs(small).mean(), rel=0.25)


@settings(max_examples=25)
@given(
    reach=st.tuples(*[st.floats(0.3, 3)] * 4),
    scale=st.floats(0.28, 2),
    exposure=st.sampled_from([0, 0.1, 1, 4]),
    age=st.integers(18, 120),
    years=st.integers(1, 60),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_cut_size_and_exposure_gives_a_picture_like_the_source(
    reach, scale, exposure, age, years
):
    face = enlarged(astronaut(), scale)
    box = np.tile(face.points[2], 2) + np.multiply(reach, (-1, -1, 1, 1)) * eye_gap(face.points)
    left, top, right, bottom = box.clip(0).astype(int)
    image = cv2.convertScaleAbs(face.image[top:bottom, left:right], alpha=exposure)
    assert np.abs(change(Face(image, face.points - (left, top)), years, age)).mean() < 40


@given(age=st.floats(18, 100), first=st.floats(0, 30), second=st.floats(0, 30))
def test_more_years_never_give_less_grey(age, first, second):
    assert turned((age, age)) == 0
    assert 0 <= turned((age, age + first)) <= turned((age, age + first + second)) + 1e-9 < 1


@pytest.fixture(scope="module")
def held_out():
    """The portraits in their 20s that no model was trained on, with their given masks."""
    rows = shared_rows("faces/portraits/portraits.csv")
    young = [row for row in rows if row["source"] == "synthetic" and row["age"][0] == "2"][::2]
    faces = [face_in(PORTRAITS / row["photo"]) for row in young]
    return faces, [
        resize(
            np.asarray(Image.open(PORTRAITS / row["mask"]).convert("RGB"), "f") / 255,
            *face.image.shape[1::-1],
        )
        for row, face in zip(young, faces, strict=True)
    ]


@pytest.mark.shared
@pytest.mark.parametrize(
    ("years", "lightening", "lines"), [(10, (-1, 4), (1.1, 1.3)), (30, (15, 60), (1.6, 3))]
)
def test_hair_greys_and_lines_deepen_but_the_backdrop_stays(held_out, years, lightening, lines):
    lighter, ratios, moved = [], [], []
    for face, mask, older in zip(*held_out, aged(held_out[0], years), strict=True):
        before, after, parts = (
            appearance_metrics.FRAME.cut(x, face.points) for x in (face.image, older.image, mask)
        )
        if (level := appearance_metrics.hair_level(before, parts[..., HAIR])) < 80:
            lighter.append(appearance_metrics.hair_level(after, parts[..., HAIR]) - level)
        bare = parts[..., SKIN] - parts[..., HAIR]
        ratios.append(
            appearance_metrics.line_energy(after, bare)
            / appearance_metrics.line_energy(before, bare)
        )
        moved.append(cv2.absdiff(face.image, older.image)[mask[..., :2].max(2) < 0.02].mean())
    print(
        f"{years:+} years: {len(lighter)} dark heads of hair {np.mean(lighter):+.1f} levels; "
        f"{np.isfinite(ratios).sum()} foreheads {np.nanmean(ratios):.2f}x; "
        f"{len(moved)} backdrops {np.mean(moved):.2f} levels, at most {max(moved):.2f}"
    )
    assert lightening[0] <= np.mean(lighter) <= lightening[1] and max(moved) < 1
    assert lines[0] <= np.nanmean(ratios) <= lines[1]


@pytest.mark.shared
@pytest.mark.parametrize("number", [898, 984])  # A patterned scarf and a black one, both held out.
def test_a_head_covering_is_not_greyed(number):
    face = portrait(number)
    cloth = image_filters.blur(head_of(face).lift(head_of(face).masks[SKIN]), 8) < 0.02
    assert np.quantile(np.abs(change(face, 40))[cloth], 0.995) < 3


@pytest.mark.shared
def test_hair_dyed_green_stays_green():
    face = face_in(SYNTHETIC[10])
    head = head_of(face)
    assert np.abs(change(face, 30, 50))[head.lift(head.masks[HAIR]) > 0.9].mean() < 1


@pytest.mark.shared
@pytest.mark.parametrize("number", [11, 610, 845])
def test_a_bald_head_gets_lines_and_no_grey_cap(number):
    face = portrait(number)
    scalp = CropGeometry(100, 0.5, 0.65).cut(change(face).astype("f"), face.points)[:40, 25:75]
    assert abs(scalp.mean()) < 6 and scalp.std() > 1.5


@pytest.mark.shared
@pytest.mark.parametrize("number", [24, 254, 408, 724])
def test_spectacle_frames_keep_their_colour_and_place(number):
    face = portrait(number)
    head, dark = head_of(face), cv2.cvtColor(face.image, cv2.COLOR_RGB2GRAY) < 60
    frames = (head.lift(head.masks[SPECTACLES]) > 0.5) & dark
    assert frames.sum() > 0.05 * head.gap**2 and np.abs(change(face, 40))[frames].mean() < 2


@pytest.mark.shared
def test_beard_and_brows_grey():
    face = portrait(170)
    head, lighter = head_of(face), change(face, 40, 30)
    brows = sum(
        image_filters.draw(
            np.zeros(lighter.shape, "f"), head.contour[brow], 1, 0.05 * head.gap, filled=False
        )
        for brow in BROWS
    )
    dark = cv2.cvtColor(face.image, cv2.COLOR_RGB2GRAY) < 70
    beard = head.lift(head.masks[BEARD]) > 0.5
    assert lighter[beard & dark].mean() > lighter[(brows > 0) & dark].mean() > 10


@pytest.mark.shared
def test_eyes_teeth_and_expression_are_kept():
    faces = [face_in(path) for path in SYNTHETIC]
    for face, older in zip(faces, aged(faces, 30), strict=True):
        (before, after), gap = loaded().toolkit.contours.find([face, older]), eye_gap(face.points)
        for opening in (*EYES, INNER_LIPS):
            inside = image_filters.draw(np.zeros(face.image.shape[:2], "u1"), before[opening], 1, 0)
            if inside.sum() > 0.02 * gap**2:
                colours = [cv2.mean(each.image, inside) for each in (face, older)]
                assert np.abs(np.subtract(*colours)).max() < 10
        # The smile, the eyes' opening and the frown.
        for a, b in ((48, 62), (54, 62), (37, 41), (43, 47), (21, 39), (22, 42)):
            assert abs((after[a] - after[b] - before[a] + before[b])[1]) < 0.05 * gap


@pytest.mark.shared
def test_every_race_and_gender_ages_about_as_much():
    """FairFace's validation faces under 50, which no model was trained on."""
    rows = [row for row in shared_rows("faces/fairface/val.csv") if row["age"][0] in "234"]
    found = loaded().finder.find([SHARED / "faces/fairface" / row["photo"] for row in rows])
    rows, faces = zip(
        *(
            (row, each.face.portrait())
            for row, each in zip(rows, found, strict=True)
            if hasattr(each, "face")
        ),
        strict=True,
    )
    judges = EvaluationModels(MINI_PACK, loaded().compiler)
    shifts = judges.ages(aged(faces, 30, None)) - judges.ages(faces)
    for trait in ("race", "gender"):
        values = np.array([row[trait] for row in rows])
        for value in np.unique(values):
            own = shifts[values == value]
            print(
                f"{value}: {len(own)} faces, {own.mean():+.1f} years, {own.mean() / shifts.mean():.2f} of the mean"
            )
            assert len(own) >= 50 and own.mean() >= 0.75 * shifts.mean()
