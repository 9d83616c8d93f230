"""Whose face an id has, and details that change independently of photos."""

from datetime import date

import pytest
from helpers import (
    SHARED,
    days_ago,
    dump,
    identify_person_id,
    invoke,
    list_kinds,
    reasons,
    report,
    sql,
)
from source_table_fixture import Host
from synthetic_faces import THRESHOLDS

from refresher import Capture, Entry, Gallery, Refused
from refresher.errors import InvalidRequest

DETAILS = {"name": "Ann", "groups": ("lab", "lobby"), "born_on": date(1980, 2, 14)}


def get_details(gallery, person_id):
    person = gallery.person(person_id)
    return {name: getattr(person, name) for name in DETAILS}


def write_roster(tmp_path, *lines):
    (tmp_path / "roster.csv").write_text("\n".join(lines))
    return "roster.csv"


@pytest.mark.shared
@pytest.mark.parametrize("is_from_source", [False, True])
def test_someone_who_has_aged_past_the_threshold_keeps_their_details(tmp_path, is_from_source):
    young, probe, recent = (SHARED / f"faces/fgnet/018A{age}.JPG" for age in (18, 34, 36))
    gallery, url = Gallery(), f"sqlite:///{tmp_path}/source.db"
    if is_from_source:
        sql(url, "CREATE TABLE staff (person_id, photo, name, groups, born_on)")
        sql(url, "INSERT INTO staff VALUES ('p', :photo, 'Ann', 'lab|lobby', '1980-02-14')", photo=young.read_bytes())  # fmt: skip
        (gallery := Gallery(source={"url": url, "query": "SELECT * FROM staff"})).sync()
    else:
        gallery.enroll([Entry("p", young, **DETAILS)])
    assert not gallery.verify("p", probe).match
    roster = write_roster(tmp_path, "person_id,photo", f"p,{recent}")
    (rejection,) = report("enroll", roster, status=3)["rejected"]
    assert rejection["reason"] == "different_face" and "--same-person" in rejection["detail"]

    assert report("enroll", roster, "--same-person")["enrolled"] == 1
    for _ in range(2):
        assert gallery.verify("p", probe, group="lab").match and not gallery.suspended()
        assert get_details(gallery, "p") == DETAILS
        gallery.run(10, scheduled=True)


def test_a_confirmed_photo_lasts_until_the_source_has_a_new_holder(host, faces):
    (gallery := host.gallery()).sync()
    gallery.enroll([Entry("a", faces["d"])], same_person=True)
    for face, expected_id in (("a2", "a"), ("a", "a"), ("e", None), ("a2", "a")):
        host.set("a", photo=faces[face].read_bytes())
        gallery.sync(full=True)
        assert (
            identify_person_id(gallery, faces["d2"]),
            identify_person_id(gallery, faces[face]),
        ) == (expected_id, "a")


def test_same_person_needs_an_enrolled_id_and_excludes_replace(gallery, faces):
    entries = [Entry("typo", faces["e"])]
    assert reasons(gallery.enroll(entries, same_person=True).rejected) == {"typo": "unknown_person"}
    with pytest.raises(InvalidRequest, match="contradict"):
        gallery.enroll(entries, same_person=True, replace=True)


@pytest.mark.parametrize("method", ["restore", "same file", "new photo"])
def test_everything_returns_with_the_replaced_face(database_url, synthetic, method):
    gallery, photo = Gallery(db=database_url, **THRESHOLDS), synthetic.take_photo("a")
    gallery.enroll([Entry("p", photo, **DETAILS)])
    for days, face in ((30, "a"), (20, "a_weak"), (10, "a_near")):
        gallery.learn([Capture("p", synthetic.take_photo(face), days_ago(days), "pin")])

    def list_pending_ids():
        return [capture.id for capture in gallery.held() + gallery.held(provisional=True)]

    before, pending_ids = gallery.person("p"), list_pending_ids()

    gallery.enroll([Entry("p", synthetic.take_photo("b"), name="Bob", groups="yard")], replace=True)
    assert get_details(gallery, "p") == {"name": "Bob", "groups": ("yard",), "born_on": None}
    assert list_kinds(gallery, "p") == ["original"] and not gallery.held()
    if method == "restore":
        gallery.restore(before.photos[0].id, replace=True)
    else:
        returning = photo if method == "same file" else synthetic.take_photo("a")
        gallery.enroll([Entry("p", returning)], replace=True)
    assert get_details(gallery, "p") == DETAILS
    assert gallery.person("p").photos[:3] == before.photos
    assert list_pending_ids() == pending_ids and len(pending_ids) == 2


def test_a_placeholder_stays_one_until_an_operator_confirms_it(faces):
    gallery = Gallery()
    gallery.enroll([Entry("p0", faces["e"])])
    gallery.learn([Capture("p0", faces["e2"], days_ago(1), "pin")])
    gallery.enroll(Entry(f"p{index}", faces["e"]) for index in range(1, 6))
    gallery.enroll(Entry(f"p{index}", faces[name]) for index, name in enumerate("abc", 3))
    assert not any(gallery.verify(f"p{index}", faces["e2"]).match for index in range(6))
    assert gallery.enroll([Entry("p2", faces["d"])]).enrolled == 1
    assert reasons(gallery.enroll([Entry("new", faces["e"], days_ago(1))]).warnings) == {"new": "placeholder"}  # fmt: skip

    photo_id = gallery.person("p1").photos[0].id
    assert "--same-person" in invoke("restore", photo_id).stderr
    report("restore", photo_id, "--same-person")
    gallery.run(10)
    assert identify_person_id(gallery, faces["e2"]) == "p1"


def test_an_old_roster_does_not_bring_back_an_erased_person(gallery, faces):
    gallery.erase("a")
    assert reasons(gallery.enroll([Entry("a", faces["a"])]).rejected) == {"a": "erased"}
    assert identify_person_id(gallery, faces["a"]) is None
    gallery.activate("a")
    assert gallery.enroll([Entry("a", faces["a"])]).enrolled == 1


@pytest.mark.parametrize(
    "row", ["missing.jpg,lobby|vault,", ",lobby|vault,", "{e},lobby|vault,", "{a2},lobby,03/04/2016", "{a2},lobby,,extra"]
)  # fmt: skip
def test_a_rejected_row_removes_groups_and_adds_none(gallery, faces, tmp_path, row):
    gallery.update_person("a", groups="lab|lobby")
    roster = write_roster(tmp_path, "person_id,photo,groups,taken_on", "a," + row.format(**faces))
    assert len(gallery.enroll(roster).rejected) == 1
    assert gallery.person("a").groups == ("lobby",)
    assert gallery.verify("a", faces["a"], group="lab").reason == "not_in_group"


def test_a_rejected_row_keeps_the_groups_that_it_lists(gallery, faces):
    gallery.update_person("a", groups="lab|lobby|yard")
    gallery.enroll(
        [Entry("a", faces["a"], groups="lobby"), Entry("a", "missing.jpg", groups="lab")]
    )
    assert gallery.person("a").groups == ("lab", "lobby")


@pytest.mark.parametrize("value", ["no", "0", "", "perhaps"])
def test_a_roster_without_consent_makes_and_matches_no_template(gallery, faces, tmp_path, value):
    def enroll_with_consent(consent):
        rows = (f"{name},{faces[name]},{consent}" for name in "ae")
        return gallery.enroll(write_roster(tmp_path, "person_id,photo,Consent", *rows))

    expected_reason = "bad_flag" if value == "perhaps" else "no_consent"
    assert reasons(enroll_with_consent(value).rejected) == dict.fromkeys("ae", expected_reason)
    assert gallery.verify("a", faces["a"]).reason == "no_consent" and not gallery.people("e")
    assert reasons(gallery.enroll([Entry("a", faces["a2"])]).rejected) == {"a": "no_consent"}
    assert not enroll_with_consent("yes").rejected
    assert [identify_person_id(gallery, faces[name]) for name in "ae"] == ["a", "e"]


def test_without_refresh_consent_a_person_matches_but_is_not_aged(faces):
    gallery = Gallery()
    gallery.enroll([Entry("a", faces["a"], refresh_consent=False)])
    assert reasons(gallery.run(10).skipped) == {"a": "no_consent"}
    assert identify_person_id(gallery, faces["a2"]) == "a" and gallery.person("a").consent


def test_update_changes_details_and_records_their_old_values(gallery, faces, home):
    photos = gallery.person("a").photos
    report("update", "a", "--name", "Ann", "--groups", "lobby|lab", "--born-on", "1980-02-14")
    assert get_details(gallery, "a") == DETAILS and gallery.people("ann")[0].person_id == "a"
    assert gallery.identify(faces["a"], group="lab").match
    report("update", "a", "--name", "Anne", "--groups", "")
    assert get_details(gallery, "a") == DETAILS | {"name": "Anne", "groups": ()}
    assert not gallery.identify(faces["a"], group="lab").match
    assert {event.action: event.detail for event in gallery.history("a", 2, looks=False)} == {
        "name": {"name": "Anne", "previous": "Ann"},
        "groups": {"groups": [], "previous": ["lab", "lobby"]},
    }
    assert gallery.person("a").photos == photos

    gallery.erase("a")
    assert "Ann" not in str(dump(f"sqlite:///{home}/gallery.db", ours=True)["refresher_events"])


def test_update_rejects_bad_values_and_changes_nothing(gallery, faces):
    gallery.enroll([Entry("e", faces["e"], date(2010, 5, 6))])
    for values in ({"born_on": "2999-01-01"}, {"born_on": "2011-01-02"}, {"groups": "a\0"}):
        with pytest.raises(Refused, match=next(iter(values))):
            gallery.update_person("e", name="Eve", **values)
    assert gallery.person("e").name is None and invoke("update", "e").exit_code == 2


def test_update_refuses_a_field_that_the_source_supplies(tmp_path, faces):
    host = Host(f"sqlite:///{tmp_path}/host.db", faces)
    host.add("a", "a")
    gallery = host.gallery(query="SELECT id AS person_id, photo, 'Ann' AS name FROM staff")
    gallery.sync()
    gallery.enroll([Entry("visitor", faces["b"])])
    with pytest.raises(Refused, match="source supplies this person's name"):
        gallery.update_person("a", name="Other")
    gallery.update_person("a", groups="lab")
    gallery.update_person("visitor", name="Vic")
    gallery.sync(full=True)
    assert [(p.name, p.groups) for p in gallery.people()] == [("Ann", ("lab",)), ("Vic", ())]
