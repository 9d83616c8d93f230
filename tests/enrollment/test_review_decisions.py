"""Finding people, and an operator's say on held captures and suspended photos, on each database."""

from datetime import timedelta

import pytest
from gallery_factories import enroll_strangers, hold
from helpers import days_ago, identify_person_id, invoke, report

from refresher import Capture, Entry, Gallery, Refused
from refresher.errors import InvalidRequest, NotFound
from refresher.store import suspensions


def test_search_ignores_case_and_accents_and_puts_exact_fits_first(database_url, faces):
    names = {
        "17": None,
        "7": None,
        "70": "Flat 7",
        "A": None,
        "a": None,
        "aa": "100%",
        "x0": "Zoeller",
    }
    names |= {"x1": "Émile Søren", "x2": "ИВАНОВ", "x3": "Zoë Ash"}
    with Gallery(db=database_url) as gallery:
        enroll_strangers(
            gallery, [Entry(key, faces["e"], name=name) for key, name in names.items()]
        )
        for typed, expected in {
            "7": "7 70 17", "a": "a A 70 aa x3", "zoe": "x3 x0", "soren émile": "x1", "иванов": "x2", "%": "aa",
        }.items():  # fmt: skip
            found, after = [], ""
            while page := gallery.people(typed, after, 1):
                found.append(after := page[0].person_id)
            assert found == expected.split() and page.total == len(found), typed


def test_a_decision_is_undone_whole(database_url, faces):
    with Gallery(db=database_url) as gallery:
        gallery.enroll([Entry("a", faces["a"]), Entry("b", faces["b"])])
        hold(gallery, "a", faces["a2"], 9)
        *earlier, last = gallery.held()
        for capture in earlier:
            gallery.approve(capture.id)
        before = gallery.person("a")
        for decide, reason in ((gallery.approve, "displaced"), (gallery.reject, "rejected")):
            decide(last.id)
            assert [each.photo.suspended for each in gallery.suspended()] == [reason]
            assert len(gallery.person("a").photos) == 9 and not gallery.held()
            gallery.undo(last.id)
            assert gallery.person("a") == before and gallery.held() == [last]
        with pytest.raises(NotFound, match="no decision"):
            gallery.undo(last.id)


def test_an_undone_approval_takes_its_aged_photo_with_it(gallery, faces):
    hold(gallery, "a", faces["e"])
    report("approve", 1)
    gallery.run(10)
    assert identify_person_id(gallery, faces["e"]) == "a"
    report("undo", 1)
    assert identify_person_id(gallery, faces["e"]) is None and len(gallery.person("a").photos) == 1


def test_a_rejection_outlasts_its_photo(gallery, faces, monkeypatch):
    strict = Gallery(verify_threshold=min(1, gallery.verify("a", faces["a2"]).score + 0.01))
    offer = [Capture("a", faces["a2"], days_ago(1), "pin")]
    assert strict.learn(offer).held
    gallery.reject(1)
    assert gallery.export("out", "a")["templates"] == 1
    later = suspensions.now() + timedelta(days=8)
    monkeypatch.setattr(suspensions, "now", lambda: later)
    gallery.run()
    assert not gallery.suspended() and strict.learn(offer).repeated == 1
    with pytest.raises(NotFound):
        gallery.undo(1)


def test_restoring_never_puts_two_faces_under_one_id(gallery, faces):
    gallery.learn([Capture("a", faces["a2"], days_ago(1), "pin")])
    gallery.enroll([Entry("a", faces["e"])], replace=True)
    original, learned = (each["photo"]["id"] for each in report("suspended")["suspended"])
    with pytest.raises(Refused, match="different_face"):
        gallery.restore(original)
    with pytest.raises(InvalidRequest, match="comes back with its original"):
        gallery.restore(learned)
    report("restore", original, "--replace")
    assert (identify_person_id(gallery, faces["a"]), identify_person_id(gallery, faces["e"])) == (
        "a",
        None,
    )
    assert invoke("discard", original).exit_code == 1
    report("discard", gallery.suspended()[0].photo.id)
    assert len(gallery.person("a").photos) == 2 and not gallery.suspended()


def test_the_commands_for_a_site_with_nothing_to_settle(gallery):
    gallery.rollback(0)
    report("resume")
    assert (
        not gallery.status().paused
        and report("history", "--no-looks")["events"][0]["action"] == "resume"
    )
    assert report("removals") == {"removals": []} and report("refusals") == {"refusals": []}
    gallery.erase("a")
    assert report("refusals", "a")["refusals"][0]["reason"] == "erased"
