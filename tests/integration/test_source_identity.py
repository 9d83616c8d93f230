"""Changes in the source that would otherwise leave the wrong person matching."""

import io

import image_degradations
import pytest
from helpers import SHARED, days_ago, identify_person_id, problems, reasons, sql
from PIL import Image
from source_table_fixture import QUERY, Host

from refresher import Capture, Entry, Gallery
from refresher.errors import LeaseConflictError
from refresher.integration import photo_audit
from refresher.matching import screening
from refresher.vision import image_io


def degrade_photo(gallery, path):
    (detected,) = gallery.models().finder.find([path])
    return image_io.encode(image_degradations.spoiled(image_degradations.sunglasses, detected.face))


def encode_bmp(path):
    buffer = io.BytesIO()
    Image.open(path).save(buffer, "BMP")
    return buffer.getvalue()


def add_people(host, prefix, count):
    for index in range(count):
        host.add(f"{prefix}{index}", "d")


@pytest.mark.parametrize("resolution", ["corrected", "accepted", "other id leaves"])
def test_an_id_that_gets_another_ids_face_matches_nobody(host, faces, resolution):
    (gallery := host.gallery()).sync()
    gallery.update_person("a", name="Ann")
    host.set("a", photo=faces["b2"].read_bytes())
    assert reasons(gallery.poll(sizes=True).warnings) == {"a": "duplicate_face"}
    for _ in range(2):
        assert "a now has the face of b" in problems(gallery)["duplicate_face"]
        assert [identify_person_id(gallery, faces[name]) for name in ("a", "b", "b2")] == [
            None,
            "b",
            "b",
        ]
        assert not gallery.verify("a", faces["b2"]).match
        gallery.sync(full=True)

    if resolution == "corrected":
        host.set("a", photo=faces["a"].read_bytes())
    elif resolution == "accepted":
        gallery.restore(gallery.person("a").photos[0].id, same_person=True)
    else:
        host.remove("b")
    gallery.sync(full=True)
    assert gallery.verify("a", faces["a2" if resolution == "corrected" else "b"]).match
    assert problems(gallery) == {}
    assert gallery.person("a").name == ("Ann" if resolution == "corrected" else None)


def test_a_duplicate_that_recurs_is_excluded_again(host, faces):
    (gallery := host.gallery()).sync()
    for face in ("b2", "a", "b2"):
        host.set("a", photo=faces[face].read_bytes())
        gallery.poll(sizes=True)
    assert "duplicate_face" in problems(gallery) and identify_person_id(gallery, faces["a"]) is None


def test_a_face_committed_between_the_screening_steps_is_screened(host, faces, monkeypatch):
    (gallery := host.gallery()).sync()
    screen_placeholders = screening._screen_placeholders

    def commit_face_then_screen(*arguments):
        monkeypatch.setattr(screening, "_screen_placeholders", screen_placeholders)
        with monkeypatch.context() as patch:
            patch.setattr(screening, "screen_originals", lambda *_: None)
            host.set("a", photo=faces["b2"].read_bytes())
            assert reasons(gallery.poll(sizes=True).warnings) == {"a": "duplicate_face"}
        screen_placeholders(*arguments)

    database, index, settings = gallery._context.database, gallery._context.index, gallery.settings
    with database.transaction(write=True) as tx:
        tx.touch([1])
    monkeypatch.setattr(screening, "_screen_placeholders", commit_face_then_screen)
    screening.screen_originals(database, index, settings)
    screening.screen_originals(database, index, settings)
    assert "a now has the face of b" in problems(gallery)["duplicate_face"]


@pytest.mark.shared
def test_a_duplicate_face_is_found_among_real_people(tmp_path, remembering):
    faces = {path.stem: path for path in (SHARED / "faces/cacd").glob("00*.jpg")}
    host = Host(f"sqlite:///{tmp_path}/host.db", faces)
    for number in range(100):
        host.add(str(number), f"{number:04}_0")
    (gallery := host.gallery()).sync()
    host.set("12", photo=faces["0013_1"].read_bytes())
    gallery.poll(sizes=True)
    assert [
        identify_person_id(gallery, faces[name]) for name in ("0012_0", "0013_0", "0013_1")
    ] == [
        None,
        "13",
        "13",
    ]
    assert "12 now has the face of 13" in problems(gallery)["duplicate_face"]


@pytest.mark.parametrize(
    ("replacement", "matches_at_once", "matches_later"),
    [("e", False, False), ("junk", True, False), ("a", True, True)],
)
def test_an_unusable_replacement_photo(
    host, faces, clock, replacement, matches_at_once, matches_later
):
    host.set("a", taken_on="2015-05-06")
    (gallery := host.gallery()).sync()
    photo = (
        b"\xff\xd8 junk" if replacement == "junk" else degrade_photo(gallery, faces[replacement])
    )
    host.set("a", photo=photo)
    expected_reason = "unreadable" if replacement == "junk" else "low_quality"
    assert reasons(gallery.poll(sizes=True).rejected) == {"a": expected_reason}
    assert gallery.verify("a", faces["a2"]).match == matches_at_once
    assert ("no_photo" in problems(gallery)) == (matches_at_once != matches_later)
    clock.advance(days=7.1)
    gallery.poll()
    assert gallery.verify("a", faces["a2"]).match == matches_later


def test_a_photo_of_the_same_length_is_found_by_the_rolling_audit(database_url, faces, monkeypatch):
    host = Host(database_url, faces)
    for name in "abc":
        host.add(name, name)
        host.set(name, photo=encode_bmp(faces[name]))
    (gallery := host.gallery()).sync()
    replacement = encode_bmp(faces["e"])
    assert len(replacement) == len(encode_bmp(faces["c"]))
    host.set("c", photo=replacement)
    monkeypatch.setattr(photo_audit, "MAX_BYTES_PER_AUDIT", len(replacement))
    assert [gallery.poll(sizes=True).replaced for _ in range(4)] == [0, 0, 1, 0]
    assert (identify_person_id(gallery, faces["c"]), identify_person_id(gallery, faces["e"])) == (
        None,
        "c",
    )


def test_a_held_removal_ends_after_the_hold(host, faces, clock):
    add_people(host, "temp", 21)
    gallery = Gallery(source={"url": host.url, "query": QUERY}, removal_hold_hours=5)
    gallery.sync()
    host.remove("temp%")
    for hours, expected in ((0, (0, 21)), (4.9, (0, 21)), (0.2, (21, 0))):
        clock.advance(hours=hours)
        result = gallery.poll()
        assert (result.deactivated, result.held_removals) == expected
    assert problems(gallery).keys() == {"deactivations"} and gallery.status().people == 3
    assert Gallery().settings.removal_hold_hours == 24


def test_a_removal_that_is_reversed_starts_a_new_hold(host, clock):
    add_people(host, "temp", 21)
    (gallery := host.gallery()).sync()
    for _ in range(2):
        host.remove("temp%")
        assert gallery.poll().held_removals == 21
        clock.advance(hours=20)
        assert gallery.poll().deactivated == 0
        add_people(host, "temp", 21)
        assert gallery.poll().held_removals == 0


@pytest.mark.parametrize("is_polled_between", [False, True])
def test_accept_covers_only_the_removals_that_were_shown(host, synthetic, is_polled_between):
    sql(host.url, "DELETE FROM staff")
    rows = [{"id": f"{'first' if n < 50 else 'later'}{n}", "photo": synthetic.take_photo("a")} for n in range(301)]  # fmt: skip
    sql(host.url, "INSERT INTO staff VALUES (:id, :photo, NULL, 'Y', 1, 1, 0)", rows)
    (gallery := host.gallery()).sync()
    host.remove("first%")
    assert gallery.poll().held_removals == gallery.removals().total == 50
    host.remove("later%")
    if is_polled_between:
        assert gallery.poll().held_removals == 301
    result = gallery.sync(accept=True)
    assert (result.deactivated, result.held_removals) == (50, 251)
    assert gallery.sync(accept=True).deactivated == 251 and problems(gallery) == {}


def test_accept_does_not_delete_for_a_mass_withdrawal_that_it_finds(host, faces):
    (gallery := host.gallery()).sync()
    gallery.learn([Capture("a", faces["a2"], days_ago(1), "pin")])
    sql(host.url, "UPDATE staff SET refresh_consent = 0")
    gallery.sync(accept=True)
    assert gallery.status().suspended == {"no_consent": 1} and "consent" in problems(gallery)
    gallery.sync(accept=True)
    assert gallery.status().suspended == problems(gallery) == {}


def test_without_consent_no_template_is_made_or_matched(database_url, faces):
    host = Host(database_url, faces)
    for name in "ab":
        host.add(name, name)
    host.set("b", consent=0)
    gallery = Gallery(db=database_url, source={"url": host.url, "query": QUERY})
    assert reasons(gallery.survey().rejected) == reasons(gallery.sync().rejected) == {"b": "no_consent"}  # fmt: skip
    assert len(sql(database_url, "SELECT template FROM refresher_vectors")) == 1
    gallery.learn([Capture("a", faces["a2"], days_ago(1), "pin")])
    before = gallery.person("a")

    host.set("a", consent=None)
    with gallery._context.lease("sync"), pytest.raises(LeaseConflictError, match="under way"):
        gallery.poll()
    assert identify_person_id(gallery, faces["a"]) is None and gallery.verify("a", faces["a"]).reason == "no_consent"  # fmt: skip
    assert gallery.enroll([Entry("a", faces["a"], consent=True)]).rejected
    assert not gallery.status().needs_photo
    sql(host.url, "UPDATE staff SET consent = 1")
    gallery.poll()
    assert gallery.person("a") == before and identify_person_id(gallery, faces["b2"]) == "b"

    host.set("a", consent=0)
    gallery.sync(accept=True)
    assert len(sql(database_url, "SELECT template FROM refresher_vectors")) == 1


def test_renaming_consent_to_refresh_consent_restores_matching(host, faces):
    host.set("a", consent=0)
    query = "SELECT id AS person_id, photo, consent AS {} FROM staff"
    host.gallery(query=query.format("consent")).poll()
    (gallery := host.gallery(query=query.format("refresh_consent"))).poll()
    assert identify_person_id(gallery, faces["a2"]) == "a" and reasons(gallery.run(10).skipped) == {"a": "no_consent"}  # fmt: skip
