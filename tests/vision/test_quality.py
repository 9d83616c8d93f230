"""Only what can be recognised is stored."""

import cv2
import image_degradations
import numpy as np
import pytest
from helpers import (
    REAL_PACKS,
    SHARED,
    cacd_pairs,
    days_ago,
    identify_person_id,
    mapped,
    reasons,
    shared_rows,
)
from PIL import Image, ImageDraw

from refresher import Capture, Entry, Gallery, Refused
from refresher.batch_processing import in_threads
from refresher.vision import image_io, sample_images

FIELD = SHARED / "cases" / "field"


def in_condition(gallery, path, condition):
    return image_io.encode(
        image_degradations.spoiled(condition, gallery.models().finder.find([path])[0].face)
    )


def faceless():
    """scikit-image's pictures, apart from its two portraits, and a drawing of a face."""
    drawing = Image.new("RGB", (240, 240), "lightblue")
    pen = ImageDraw.Draw(drawing)
    pen.ellipse((60, 30, 180, 190), "navajowhite")
    pen.chord((58, 20, 182, 110), 180, 360, "black")
    for x in (95, 145):
        pen.circle((x, 98), 7, "black")
    pen.line((120, 105, 114, 132, 124, 132), "peru", 2)
    pen.arc((96, 130, 144, 165), 20, 160, "brown", 4)
    folder = sample_images.path(sample_images.ASTRONAUT).parent
    pictures = [
        path for path in folder.glob("*.[pj][np]g") if path.stem not in ("astronaut", "camera")
    ]
    return {"drawing": image_io.encode(np.asarray(drawing))} | {
        path.name: path for path in pictures
    }


def check_no_face_enrolls(gallery, pictures):
    result = gallery.enroll(map(Entry, pictures, pictures.values(), strict=True))
    assert len(pictures) > 20 and reasons(result.rejected) == dict.fromkeys(pictures, "no_face")


def test_no_faceless_picture_enrolls():
    check_no_face_enrolls(Gallery(), faceless())


@pytest.mark.shared
@REAL_PACKS
def test_no_faceless_picture_enrolls_with_any_pack(pack):
    names = ("faceless/01.jpg", "faceless-other.jpg", "cartoon/01.png", "../photos/wall.jpg")
    check_no_face_enrolls(Gallery(pack=pack), faceless() | {name: FIELD / name for name in names})


@pytest.mark.parametrize(
    ("name", "condition", "words"),
    [
        ("b2", image_degradations.sunglasses, "partly covered"),
        ("c2", image_degradations.glare, "overexposed"),
        ("e", image_degradations.dark, "too dark"),
    ],
)
def test_a_poor_photo_is_refused_with_its_flaw_and_replaces_nothing(
    gallery, faces, name, condition, words
):
    before, poor = gallery.person("a"), in_condition(gallery, faces[name], condition)
    (refusal,) = gallery.enroll([Entry("a", poor)], replace=True).rejected
    assert refusal.reason == "low_quality" and words in refusal.detail
    assert gallery.person("a") == before


def test_a_masked_capture_opens_the_door_but_is_not_learned_or_in_the_way(gallery, faces):
    masked = in_condition(gallery, faces["a2"], image_degradations.mask)
    assert gallery.verify("a", masked).match
    result = gallery.learn([Capture("a", masked, days_ago(2), "badge")])
    assert reasons(result.rejected) == {"a": "low_quality"}
    assert gallery.person("a").newest_photo_on is None
    assert gallery.learn([Capture("a", faces["a2"], days_ago(1), "badge")]).learned == 1


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("order", [(1.2, 0, 0.9), (0, 1.2, 0.9), (1.2, 0.9, 0)])
def test_the_best_frame_of_an_approach_is_learned(gallery, faces, order, together):
    sharp, start = image_io.Photo(faces["a2"]).pixels(), days_ago(1).replace(second=0)
    frames = {
        blur: image_io.encode(cv2.GaussianBlur(sharp, (0, 0), 2 * blur + 0.01)) for blur in order
    }
    offered = [
        Capture("a", frames[blur], start.replace(second=n), "pin") for n, blur in enumerate(order)
    ]
    if together:
        assert gallery.learn(offered).learned == 1
    for capture in offered:
        gallery.learn([capture])
    (kept,) = [photo.id for photo in gallery.person("a").photos if photo.kind == "learned"]
    assert gallery.photo(kept) == gallery.models().analyse([frames[0]])[0].template.face.jpeg


@pytest.mark.shared
@pytest.mark.thorough
@REAL_PACKS
def test_nearly_every_real_photo_is_fit_to_enroll(pack, remembering):
    analyse = Gallery(pack=pack).models().analyse
    cacd = [photo for _, *both in cacd_pairs() for photo in both]
    portraits = [SHARED / "faces/portraits" / row["photo"] for row in shared_rows("faces/portraits/portraits.csv")]  # fmt: skip
    for paths, least in ((cacd, 0.98), (portraits, 0.99)):
        fit = np.mean([not isinstance(each, Refused) for each in mapped(analyse, paths)])
        print(f"{pack.name}: {fit:.2%} of {len(paths)}")
        assert fit >= least


@pytest.mark.shared
def test_a_portrait_is_found_upright_at_all_four_rotations(pack):
    loaded, listed = Gallery(pack=pack).models(), shared_rows("faces/portraits/portraits.csv")

    def worst_cosine(row):
        image = image_io.Photo(SHARED / "faces/portraits" / row["photo"]).pixels()
        upright, *turned = loaded.embed([image_io.encode(np.rot90(image, n)) for n in range(4)])
        return min(0 if isinstance(each, Refused) else upright @ each for each in turned)

    convincing_when_inverted = ("0371", "0384", "0833", "0838", "0839", "0865", "1011")
    listed = listed[::25] + [
        row for row in listed if row["photo"][-8:-4] in convincing_when_inverted
    ]
    assert min(cosine for _, cosine in in_threads(worst_cosine, enumerate(listed))) > 0.85


@pytest.mark.shared
def test_inverted_faces(pack, tmp_path):
    for enrolled in ("good", "upside-down"):
        gallery = Gallery(tmp_path / enrolled, pack=pack)
        gallery.enroll(FIELD / enrolled)
        probes = (
            "upside-down/01.jpg",
            "door-01.jpg",
            "id-card-ghost.jpg",
            "upside-down-stranger.jpg",
        )
        assert [identify_person_id(gallery, FIELD / name) for name in probes] == [
            "01",
            "01",
            "01",
            None,
        ]
