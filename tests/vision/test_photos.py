import io
from datetime import date

import cv2
import numpy as np
import pytest
from helpers import SHARED, identify_person_id, reasons, shared_rows
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from refresher import Entry, Gallery, Refused, model_loader
from refresher.settings import Settings
from refresher.vision import image_io
from refresher.vision.alignment import ARCFACE, ARCFACE_POINTS, move, similarity
from refresher.vision.face_crops import Face

CASES = SHARED / "cases" / "photos"


def saved(image, kind="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


@pytest.mark.shared
def test_every_case_gives_its_expected_result(pack):
    gallery = Gallery(pack=pack)
    gallery.enroll([Entry("plain", CASES / "plain.jpg")])
    for case in shared_rows("cases/photos/expected.csv"):
        found = gallery.identify(CASES / case["photo"])
        outcome = "same" if found.person_id == "plain" else found.reason
        assert outcome in case["expected"].split("|"), case
    cases = shared_rows("cases/photos/expected.csv")
    enrolled = gallery.enroll(Entry(case["photo"], CASES / case["photo"]) for case in cases)
    assert enrolled.enrolled == sum(case["expected"] == "same" for case in cases)


@pytest.mark.shared
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_vectors_are_those_of_insightfaces_own_classes(pack):
    from insightface.model_zoo.arcface_onnx import ArcFaceONNX
    from insightface.utils.face_align import norm_crop

    loaded = model_loader.load(Settings.load(pack=pack))
    stock = ArcFaceONNX(str(loaded.compiler.prepare(loaded.pack.recogniser_file)))
    if pack.name != "insightface-512":  # The others scale the pixels themselves.
        stock.input_mean, stock.input_std = 0, 1
    path = CASES / "plain.jpg"
    points = loaded.finder.find([path])[0].face.points
    crop = norm_crop(cv2.imread(str(path)), points)
    theirs = sum(stock.get_feat(each)[0] for each in (crop, cv2.flip(crop, 1)))
    for ours in loaded.embed([path, path.read_bytes()]):
        assert ours @ theirs / np.linalg.norm(theirs) > 0.99


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(st.integers(0, 10**6))
def test_alignment_is_insightfaces(seed):
    from insightface.utils.face_align import estimate_norm

    random = np.random.default_rng(seed)
    points = move(ARCFACE_POINTS, similarity(*random.normal(size=(2, 2, 2)))) + random.normal(
        size=(5, 2)
    )
    assert np.allclose(
        move(points, ARCFACE.matrix(points)), move(points, estimate_norm(points)), atol=0.05
    )


@given(st.integers(-4, 4), st.integers(0, 29), st.integers(0, 19))
def test_landmarks_turn_with_the_image(quarters, x, y):
    image = np.zeros((20, 30, 3), np.uint8)
    image[y, x] = 255
    turned = Face(image, np.array([[x, y]])).turned(quarters)
    assert turned.image[turned.points[0, 1], turned.points[0, 0], 0] == 255


@pytest.mark.parametrize("degrees", [90, 180, 270, 30])
def test_a_turned_photo_is_found_and_stored_upright(gallery, faces, degrees):
    turned = saved(Image.open(faces["a"]).rotate(degrees, Image.BICUBIC, expand=True))
    assert identify_person_id(gallery, turned) == "a"
    points = gallery.models().analyse([turned])[0].template.face.open().points
    assert points[:2, 1].max() < points[3:, 1].min()


def test_a_small_sideways_face_in_a_large_frame(gallery, faces):
    frame = Image.new("RGB", (3000, 2000), "grey")
    frame.paste(Image.open(faces["a"]).rotate(90), (2200, 300))
    assert identify_person_id(gallery, saved(frame)) == "a"


@pytest.mark.parametrize(
    ("side", "at_door", "enrolling"),
    [(200, "several_faces", "several_faces"), (130, None, "several_faces"), (70, None, None)],
)
def test_a_second_face_counts_sooner_when_enrolling(gallery, faces, side, at_door, enrolling):
    frame = Image.new("RGB", (420, 220), "grey")
    frame.paste(Image.open(faces["a"]), (0, 10))
    frame.paste(Image.open(faces["d"]).resize((side, side)), (210, 10))
    found = gallery.identify(saved(frame))
    assert (found.person_id, found.reason) == (None if at_door else "a", at_door)
    assert reasons(gallery.enroll([Entry("a", saved(frame))]).rejected).get("a") == enrolling


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(kind=st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"]), data=st.data())
def test_a_damaged_file_is_decoded_or_refused_by_name(faces, kind, data):
    content = bytearray(saved(Image.open(faces["a"]).resize((40, 40)), kind))
    content[data.draw(st.integers(0, 200))] = data.draw(st.integers(0, 255))
    content = bytes(content[: data.draw(st.integers(0, 2 * len(content)))])
    try:
        pixels = image_io.Photo(content).pixels(400)
    except Refused as refusal:
        assert refusal.reason in ("unreadable", "too_large", "no_face")
    else:
        assert pixels.dtype == np.uint8 and pixels.shape[2] == 3


def test_limits_and_things_that_are_not_photos(gallery, tmp_path):
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(50_000_000)
    vast = saved(Image.new("1", (12_000, 10_000)), "PNG")
    found = gallery.identify_many([tmp_path / "huge.jpg", vast, "absent.jpg", tmp_path, "a\0b"])
    assert [each.reason for each in found] == ["too_large"] * 2 + ["missing"] + ["unreadable"] * 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2016:04:23 10:00:00", date(2016, 4, 23)),
        ("0000:00:00 00:00:00", None),
        *[(f"2016{gap}04{gap}23T10:00:00", date(2016, 4, 23)) for gap in "-/"],
        *[(f"{day} 00:00:00", None) for day in ("2002:01:01", "1969:12:31", "1970:01:03")],
    ],
)
def test_exif_dates(faces, text, expected):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = text
    assert image_io.Photo(saved(Image.open(faces["a"]), exif=exif)).marks.taken_on == expected
