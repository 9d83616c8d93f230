import shutil

import numpy as np
import pytest
from helpers import days_ago, identify_person_id, invoke, list_kinds, reasons, report, years_ago

from refresher import Capture, Entry, Gallery
from refresher.errors import NotFound
from refresher.store import suspensions


def test_identify_and_verify(gallery, faces):
    assert [identify_person_id(gallery, faces[f"{name}2"]) for name in "abcde"] == [*"abcd", None]
    assert [gallery.verify("a", faces[name]).match for name in ("a2", "b")] == [True, False]
    assert gallery.verify("a", faces["a2"]).score == pytest.approx(
        gallery.identify(faces["a2"]).score, abs=2e-4
    )
    with pytest.raises(NotFound):
        gallery.verify("nobody", faces["a"])


def test_candidates_are_people_not_templates(gallery, faces):
    gallery.enroll([Entry("a", faces["a2"])])
    gallery.run(10)
    gallery.erase("d")
    assert sorted(
        each.person_id for each in gallery.identify(faces["a"], top=10).candidates
    ) == list("abc")
    for name in "abc":
        gallery.erase(name)
    found = gallery.identify(faces["a"], top=10)
    assert (found.person_id, found.candidates) == (None, [])


def test_vectors_as_probes(gallery, faces):
    (vector,) = gallery.models().embed([faces["b2"]])
    assert identify_person_id(gallery, vector * 25) == "b"
    for bad in (vector * 0, vector * np.nan, vector[:64], np.empty(0), vector[None]):
        assert gallery.identify(bad).reason == gallery.verify("b", bad).reason == "bad_vector"


def test_enrolling_again_changes_nothing_and_bad_photos_stop_nobody(gallery, faces):
    again = gallery.enroll(
        [Entry("a", faces["a"]), Entry("x", b"junk"), Entry("", faces["e"]), Entry("e", faces["e"])]
    )
    assert (again.enrolled, again.unchanged) == (1, 1)
    assert reasons(again.rejected) == {"x": "unreadable", "": "bad_id"}
    assert gallery.status().people == 5


def test_another_photo_of_the_same_face_is_added_unless_replacing(gallery, faces):
    gallery.enroll([Entry("a", faces["a2"])])
    assert list_kinds(gallery, "a") == ["original", "original"]
    assert gallery.enroll([Entry("a", faces["a2"])], replace=True).replaced == 1
    assert list_kinds(gallery, "a") == ["original"]


@pytest.mark.parametrize("same_file", [True, False])
def test_a_different_face_replaces_all_that_came_from_the_old(faces, tmp_path, same_file):
    gallery, path = Gallery(), tmp_path / "p.jpg"
    shutil.copy(faces["a"], path)
    gallery.enroll([Entry("p", path, years_ago(1), years_ago(40))])
    gallery.run(10)
    gallery.run(20)
    gallery.learn([Capture("p", faces["a2"], days_ago(1), "badge")])
    shutil.copy(faces["b"], path)
    other, before = [Entry("p", path if same_file else faces["b"])], gallery.person("p")
    assert reasons(gallery.enroll(other).rejected) == {"p": "different_face"}
    assert gallery.person("p") == before and gallery.enroll(other, replace=True).replaced == 1
    gallery.rollback(1)
    assert (identify_person_id(gallery, faces["a"]), identify_person_id(gallery, faces["b2"])) == (
        None,
        "p",
    )
    assert list_kinds(gallery, "p") == ["original"] and gallery.person("p").born_on is None


def test_a_slip_with_replace_is_undone_by_the_old_photo_for_a_week(gallery, faces, monkeypatch):
    gallery.learn([Capture("a", faces["a2"], days_ago(1), "badge")])
    gallery.run(10)
    before = gallery.person("a")
    for name in "eae":
        gallery.enroll([Entry("a", faces[name])], replace=True)
        assert (gallery.person("a").photos == before.photos) == (name == "a")
    assert gallery.run(10) and gallery.status().suspended == {"other_face": 3}
    monkeypatch.setattr(suspensions, "now", lambda: days_ago(-7.1))
    gallery.run(10)
    assert gallery.person("a").suspended == [] and identify_person_id(gallery, faces["e"]) == "a"


def test_different_faces_are_never_merged_under_one_id(faces):
    gallery, given = Gallery(), {"tie": ("a", "b"), "most": ("c", "d", "c2")}
    result = gallery.enroll(Entry(key, faces[name]) for key in given for name in given[key])
    assert [each.reason for each in result.rejected] == ["different_face"] * 3
    assert [identify_person_id(gallery, faces[name]) for name in "abcd"] == [
        None,
        None,
        "most",
        None,
    ]


def test_replacing_keeps_what_was_learned_if_it_still_matches(gallery, faces):
    gallery.learn([Capture("a", faces["a2"], days_ago(1), "badge")])
    gallery.run(10)
    gallery.enroll([Entry("a", faces["a"].read_bytes() + b"\0")], replace=True)
    assert list_kinds(gallery, "a") == ["aged", "learned", "original"]


def test_a_bad_replacement_loses_nothing(gallery, faces):
    gallery.enroll([Entry("a", b"junk")], replace=True)
    gallery.enroll([Entry("b", faces["b2"]), Entry("b", "absent.jpg")], replace=True)
    assert (list_kinds(gallery, "a"), list_kinds(gallery, "b")) == (["original"], ["original"] * 2)


def test_deactivating_acts_at_once_in_other_processes_and_survives_rollback(gallery, faces):
    gallery.run(10)
    assert identify_person_id(gallery, faces["a"]) == "a"
    report("deactivate", "a")
    gallery.rollback()
    assert (
        identify_person_id(gallery, faces["a"]) is None
        and gallery.verify("a", faces["a"]).reason == "inactive"
    )
    assert reasons(gallery.enroll([Entry("a", faces["a2"])]).rejected) == {"a": "inactive"}
    gallery.rollback(1)
    report("activate", "a")
    assert identify_person_id(gallery, faces["a"]) == "a" and list_kinds(gallery, "a") == [
        "aged",
        "original",
    ]


def test_our_own_aged_photos_are_not_enrolled(gallery, faces):
    (aged,) = gallery.age([faces["e"]], 10, "out")
    assert reasons(gallery.enroll([Entry("e", aged.output)]).rejected) == {"e": "synthetic"}


def test_duplicates_and_people_who_need_a_photo_are_reported(faces):
    gallery = Gallery()
    gallery.enroll([
        Entry("new", faces["a"], years_ago(1)), Entry("twin", faces["a2"], years_ago(6)),
        Entry("old", faces["b"], years_ago(12)), Entry("undated", faces["c"]),
        Entry("child", faces["d"], years_ago(2), years_ago(17)),
    ])  # fmt: skip
    status = gallery.status()
    assert [set(pair[:2]) for pair in status.duplicates] == [{"new", "twin"}]
    assert [need.person_id for need in status.needs_photo] == ["child", "old", "twin", "undated"]


@pytest.mark.parametrize(
    "command",
    [
        ["status"],
        ["run"],
        ["identify", "x.jpg"],
        ["history"],
        ["rollback"],
        ["export"],
        ["erase", "a", "--yes"],
        ["migrate"],
        ["daemon"],
    ],
)
def test_other_commands_create_no_gallery_and_say_where_they_looked(home, command):
    result = invoke(*command)
    assert result.exit_code == 1 and str(home) in result.stderr and not home.exists()


def test_files_are_private(gallery, home):
    gallery.run(10)
    gallery.export(home / "out")
    modes = {path: path.stat().st_mode & 0o777 for path in home.rglob("*") if path.is_file()}
    assert len(modes) > 8 and set(modes.values()) == {0o600}
