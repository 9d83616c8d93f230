import io
import shutil

import pytest
from helpers import SYNTHETIC, cacd_pairs, days_ago, identify_person_id, reasons
from PIL import Image

from refresher import Capture, Entry, Gallery


def saved_again(path, number):
    buffer = io.BytesIO()
    Image.open(path).resize((200 - 7 * (number % 9),) * 2).save(
        buffer, "JPEG", quality=95 - number % 40
    )
    return buffer.getvalue()


@pytest.mark.parametrize("same_bytes", [True, False])
def test_a_photo_on_many_ids_matches_nobody_until_they_have_their_own(faces, same_bytes):
    gallery = Gallery()
    gallery.enroll(Entry(name, faces[name]) for name in "ab")
    for number in range(5):
        if number == 3:
            gallery.run(10)
            assert gallery.verify("new0", faces["e2"]).match
        photo = faces["e"] if same_bytes else saved_again(faces["e"], number)
        warnings = gallery.enroll([Entry(f"new{number}", photo, days_ago(1).date())]).warnings
        assert [each.reason for each in warnings] == ["placeholder"] * (number >= 3)

    assert {each.person_id for each in gallery.identify(faces["e"], top=9).candidates} == set("ab")
    assert gallery.verify("new0", faces["e"]).reason == "no_photo"
    assert reasons(gallery.learn([Capture("new0", faces["e2"], days_ago(0), "pin")]).rejected) == {"new0": "no_photo"}  # fmt: skip
    status = gallery.status()
    assert reasons(status.needs_photo[:5]) == {f"new{n}": "placeholder" for n in range(5)}
    assert status.templates == {"original": 2, "learned": 0, "aged": 2} and not status.duplicates
    assert set(reasons(gallery.run(10).skipped).values()) == {"no_photo"}

    gallery.enroll([Entry("new1", faces["c"]), Entry("new2", faces["d"])])
    assert (identify_person_id(gallery, faces["c2"]), len(gallery.person("new1").photos)) == (
        "new1",
        1,
    )
    assert gallery.verify("new0", faces["e2"]).reason == "no_photo"


def test_one_person_with_many_copies_is_no_placeholder(faces):
    gallery = Gallery()
    gallery.enroll(Entry("a", saved_again(faces["a"], number)) for number in range(6))
    assert identify_person_id(gallery, faces["a2"]) == "a"


def test_two_people_who_fit_equally_well_are_ambiguous(gallery, faces):
    gallery.enroll([Entry("twin", saved_again(faces["a"], 1))])
    found = gallery.identify(faces["a2"], top=1)
    assert (found.person_id, found.reason, len(found.candidates)) == (None, "ambiguous", 1)
    assert found.score > found.threshold and gallery.verify("a", faces["a2"]).match
    assert gallery.identify(faces["e"]).reason is None
    gallery.deactivate("twin")
    assert identify_person_id(gallery, faces["a2"]) == "a"


@pytest.mark.shared
@pytest.mark.parametrize(("people", "avatars"), [(55, 100), (10, 39)])
def test_placeholders_stay_out_of_calibration(tmp_path, people, avatars):
    with Gallery(tmp_path / "clean") as clean:
        clean.enroll(Entry(person, first) for person, first, _ in cacd_pairs()[:people])
    gallery, others = (
        Gallery(shutil.copytree(tmp_path / "clean", tmp_path / "mixed")),
        cacd_pairs()[-avatars:],
    )
    gallery.enroll(Entry(person, SYNTHETIC[0]) for person, *_ in others)
    assert gallery.status().thresholds == clean.status().thresholds
    # The head count stays the same as they get their own photos.
    for each in (gallery, clean):
        each.enroll(Entry(person, first) for person, first, _ in others)
    assert gallery.status().thresholds == clean.status().thresholds


@pytest.mark.shared
def test_calibration_follows_photos_as_well_as_head_count(tmp_path):
    replaced, fresh = Gallery(), Gallery(tmp_path / "fresh")
    first, second = ([photo for _, photo, _ in cacd_pairs()[n : n + 70]] for n in (0, 200))
    fresh.enroll(Entry(str(n), photo) for n, photo in enumerate(second))
    ids = [each.person_id for each in fresh.people()]
    replaced.enroll(map(Entry, ids, first, strict=False))
    before = replaced.status().thresholds
    replaced.enroll((Entry(each, second[int(each)]) for each in ids), replace=True)
    assert before != replaced.status().thresholds == fresh.status().thresholds
