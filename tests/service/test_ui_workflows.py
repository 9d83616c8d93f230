"""An operator can finish each job on the review page, on any screen, and without a mouse."""

import json
import re
import zipfile

import pytest
from gallery_factories import hold
from helpers import days_ago, identify_person_id, sql, years_ago
from page_object import expect
from source_table_fixture import QUERY, Host

from refresher import Capture, Entry, Gallery

pytestmark = pytest.mark.slow
HOSTILE = "<img src=x onerror=alert(1)>/../x?&#" + "W" * 164
OUT_OF_VIEW = """() => [document.documentElement, ...document.querySelectorAll("a, button, input, select, td, img, h1")]
  .filter((each) => each.scrollWidth > innerWidth || each.getBoundingClientRect().right > innerWidth)
  .map((each) => each.outerHTML.slice(0, 80))"""
SERIOUS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
  .filter((each) => ["serious", "critical"].includes(each.impact))
  .map((each) => [each.id, each.nodes[0].html, each.nodes[0].failureSummary])"""


def test_add_people_and_photos_and_take_back_a_replaced_face(sign_in, gallery, faces):
    operator = sign_in(gallery)
    operator.go("add", "Add a person")
    operator.fill(person_id="e", name="Person E", groups="lab|yard")
    operator.click("Enroll")
    operator.sees("Choose a photo first.")
    operator.click("Use the camera")
    operator.click("Take the photo")
    operator.sees("From the camera")
    operator.click("Enroll")
    operator.sees("Enrolled the photo of Person E (e).")
    added = gallery.person("e")
    assert (
        identify_person_id(gallery, faces["e2"]) == "e"
        and added.groups == ("lab", "yard")
        and added.newest_photo_on
    )
    gallery.erase("e")

    gallery.learn([Capture("a", faces["a2"], days_ago(30), "pin")])
    operator.go("person?id=a", "a")
    operator.choose(faces["e"])
    for answer, holder in (("Cancel", "a"), ("Replace the face", "e")):
        operator.click("Add the photo")
        operator.agree("This is not the face of a. Replace it?", answer)
        operator.misses("Working")
        assert identify_person_id(gallery, faces[holder]) == "a"
    operator.click("Restore")
    operator.agree("This is not the face of a. Replace it?", "Replace the face")
    operator.sees("Restored the photo of a.")
    assert [photo.kind for photo in gallery.person("a").photos] == ["original", "learned"]
    assert (identify_person_id(gallery, faces["a"]), identify_person_id(gallery, faces["e"])) == (
        "a",
        None,
    )

    operator.go("suspended", "Suspended photos")
    assert operator.column("Why") == ["Another face"]
    operator.click("Delete now")
    operator.agree("Delete this photo of a now?", "Delete the photo")
    operator.sees("Deleted the photo of a.")
    assert gallery.status().suspended == {}


def test_a_late_answer_leaves_the_next_views_photo_alone(sign_in, gallery, faces):
    operator, held = sign_in(gallery), []
    operator.go("person?id=a", "a")
    operator.choose(faces["a2"])
    operator.page.route("**/v1/people?*", lambda route: held.append(route), times=1)
    operator.click("Add the photo")
    operator.go("add", "Add a person")
    operator.choose(faces["e"])
    with operator.page.expect_request_finished(lambda request: request.method == "POST"):
        held[0].continue_()
    operator.fill(person_id="e")
    operator.click("Enroll")
    operator.sees("Enrolled the photo of e.")


def test_preview_a_run_start_it_and_compare_its_photo(sign_in, gallery, faces):
    gallery.enroll(
        [Entry("a", faces["a"], years_ago(12)), Entry("b", faces["b"], years_ago(4), years_ago(14))]
    )
    operator = sign_in(gallery)
    page = operator.page
    operator.go("refresh", "Refresh")
    operator.sees("1 person would be aged, 0 unchanged and 3 skipped")
    page.get_by_label("Age by").select_option("30")
    page.get_by_label("Method").select_option("bitrack")
    operator.sees("3 people would be aged, 0 unchanged and 1 skipped")
    assert operator.column("Why") == ["Photo taken before age 18"] and not gallery.generations()
    operator.click("Refresh now")
    operator.agree("Age 3 people now?", "Refresh now")
    operator.sees("30 years, with bitrack")
    operator.sees(f"{gallery.generations()[0].aged} aged, 0 unchanged")

    aged = next(p for name in "acd" if (p := gallery.person(name)).photos[-1].synthetic)
    operator.go(f"person?id={aged.person_id}", aged.person_id)
    operator.sees("By 30 years, from the enrolled photo")
    page.get_by_role("slider").press("Home")
    expect(page.get_by_alt_text("The same, aged by 30 years")).to_have_css(
        "clip-path", "inset(0px 0px 0px 0%)"
    )
    assert aged.photos[-1].aged_from == aged.photos[0].id


def test_doors_history_rivals_checks_badges_and_tokens(sign_in, gallery, faces):
    for probe in (faces["a"], *[b"junk"] * 4):
        gallery.verify("a", probe, door="north")
    gallery.learn([Capture("c", faces["c2"], days_ago(30), "pin")])
    gallery.enroll([Entry("new c", faces["c"])])
    hold(gallery, "d", faces["b2"])
    gallery.deactivate("d")
    operator = sign_in(gallery)
    page = operator.page
    operator.go("doors", "Lock-outs")
    for text in ("4 of their last 5", "4 of 5 (80.0%)", "Unreadable photo (4)"):
        operator.sees(text)
    expect(page.get_by_role("img", name="Misses each day. The most was 4")).to_be_visible()
    operator.go("person?id=a", "a")
    assert operator.column("Door") == ["north"] * 5 and operator.column("What") == ["Enrolled"]

    operator.go("held", "Held captures")
    operator.sees("Also fits b")
    expect(page.get_by_role("heading", name="d Deactivated")).to_be_visible()

    operator.go("history", "History")
    page.get_by_label("Person's id").fill("d")
    expect(page.locator("td[data-label=What]")).to_have_text(["Deactivated", "Enrolled"])
    page.get_by_label("Action").select_option("Deactivated")
    operator.sees("1–1 of 1")
    page.get_by_label("Until").fill("2020-01-01T00:00")
    operator.sees("Nothing is recorded.")

    operator.go("check", "Check a photo")
    operator.choose(faces["b2"])
    for claim, verdict in (("", "A door would let in b."), ("a", "A door would stay shut.")):
        operator.fill(person_id=claim)
        operator.click("Check")
        operator.sees(verdict)

    operator.go("person?id=c", "c")
    with page.expect_download() as saved:
        operator.click("Download their data")
    assert json.loads(zipfile.ZipFile(saved.value.path()).read("person.json"))["person_id"] == "c"
    operator.fill(new_id="new c")
    operator.click("Move to that badge")
    operator.agree("Move c to the badge new c?", "Move them")
    operator.sees("Moved 1 learned photo to new c")

    operator.go("tokens", "Tokens")
    operator.fill(name="south", group="lab")
    operator.click("Make the token")
    secret = page.locator(".secret").inner_text()
    assert gallery.token_holder(secret).group == "lab"
    operator.click("Revoke south")
    operator.agree("That door will let nobody in", "Revoke")
    operator.sees("Revoked south.")
    assert gallery.token_holder(secret) is None and gallery.doors().total == 5


def test_the_hosts_jobs_are_run_by_hand_and_an_old_decision_is_undone(sign_in, host, faces):
    host.gallery().sync()
    sql(host.url, "CREATE TABLE vectors (id INTEGER PRIMARY KEY, who, vec)")
    sql(host.url, "CREATE TABLE door AS SELECT 'a' AS person_id, :photo AS photo, :at AS taken_at, 'pin' AS confirmed_by", photo=faces["a2"].read_bytes(), at=str(days_ago(1)))  # fmt: skip
    vectors = {"table": "vectors", "id_column": "who", "vector_column": "vec", "mode": "extra_rows", "threshold": 0.7}  # fmt: skip
    gallery = Gallery(
        source={"url": host.url, "query": QUERY},
        captures={"url": host.url, "query": "SELECT * FROM door"},
        write_back={"url": host.url, **vectors},
    )
    host.add("d", "d")
    operator = sign_in(gallery)
    operator.go("source", "Source")
    for label, answer in (
        ("Try a sample", "The source has 4 people who are active"),
        ("Sync now", "1 photo enrolled"),
        ("Read every photo again", "0 photos enrolled"),
        ("Read them now", "1 learned"),
        ("Write back now", "0 vectors written"),
    ):
        operator.click(label)
        operator.sees(answer)

    hold(gallery, "b", faces["b2"])
    gallery.reject(gallery.held()[0].id)
    operator.go("history", "History")
    operator.click("Undo")
    operator.sees("A capture that was held is held again.")
    assert [capture.person_id for capture in gallery.held()] == ["b"]


def test_a_helpdesk_adds_a_photo_and_is_offered_nothing_more(sign_in, gallery, faces):
    helpdesk = sign_in(gallery, "helpdesk")
    helpdesk.go("person?id=a", "a")
    assert helpdesk.page.get_by_role("navigation").inner_text().split() == ["People", "Lock-outs"]
    helpdesk.misses("Erase")
    for face, answer in (
        ("e", "only an operator can change the face"),
        ("a2", "Enrolled the photo of a."),
    ):
        helpdesk.choose(faces[face])
        helpdesk.click("Add the photo")
        helpdesk.sees(answer)
    assert len(gallery.person("a").photos) == 2


def test_the_keyboard_alone_does_the_work_and_keeps_its_place(sign_in, gallery, faces):
    for name in "ab":
        hold(gallery, name, faces[f"{name}2"])
    operator = sign_in(gallery)
    page = operator.page
    operator.sees("All is well")
    operator.press("captures to review")
    expect(operator.control("Approve: a")).to_be_enabled()
    operator.tab_to("Approve: a")
    for _ in range(3):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    operator.sees("1 capture waiting")
    expect(operator.control("Approve: a")).to_be_focused()
    operator.press("Reject: b")
    operator.sees("0 captures waiting")
    assert gallery.status().templates["learned"] == 1 and operator.count("POST") == 2

    operator.press("People")
    expect(page.get_by_role("heading", name="People")).to_be_focused()
    operator.tab_to("Search by id or name")
    page.keyboard.type("c")
    operator.sees("1–1 of 1")
    operator.press("c")
    expect(page.locator("h1")).to_have_text("c")
    operator.press("Deactivate")
    page.keyboard.press("Escape")
    expect(operator.control("Deactivate")).to_be_focused()
    operator.misses("Working")
    page.keyboard.press("Enter")
    operator.press("Deactivate")
    operator.sees("Deactivated c.")
    expect(page.locator("#outcome-access")).to_be_focused()


def test_every_view_fits_any_screen_and_passes_axe(sign_in, tmp_path, faces, axe):
    host = Host(f"sqlite:///{tmp_path}/host.db", faces)
    for person_id, face in ((HOSTILE, "a"), ("b", "b"), ("c", "c")):
        host.add(person_id, face)
    host.set("c", photo=b"\xff")
    gallery = host.gallery()
    gallery.run(10)
    gallery.rollback(1)
    Gallery().enroll([Entry("b", faces["b2"], name="N" * 200)], replace=True)
    hold(gallery, "b", faces["a2"])
    for _ in range(4):
        gallery.verify(HOSTILE, faces["b"], door="D" * 200)
    operator = sign_in(gallery)
    page = operator.page
    operator.sees("Resume them")
    page.evaluate(axe)
    person = page.evaluate("(id) => `#person?${new URLSearchParams({ id })}`", HOSTILE)
    views = page.locator("nav a").evaluate_all("all => all.map((each) => each.hash)")
    assert len(views) == 11

    def check(where):
        for width, scheme in ((1280, "light"), (768, None), (360, "dark")):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(OUT_OF_VIEW) == [], (where, width)
            if scheme:
                page.emulate_media(color_scheme=scheme)
                assert page.evaluate(SERIOUS) == [], (where, scheme)

    for where in [*views[1:], views[0], "#add", "#person?id=b", "#person?id=c", person]:
        operator.go(where[1:], re.compile("."))
        operator.misses("Try again")
        check(where)
    assert page.locator("h1").inner_text() == HOSTILE
    operator.click("Erase")
    check("a question")
    operator.click("Cancel", "answer")
    operator.click("Menu")
    operator.click("Sign out")
    check("signing in")
