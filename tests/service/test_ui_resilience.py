"""No slip, stale page, second operator or outage makes the review page do harm or mislead."""

import signal
import threading

import pytest
from gallery_factories import context, enroll_strangers, hold
from helpers import address, daemon, days_ago, identify_person_id, sql, wait_until
from page_object import expect

from refresher import Capture, Entry, Gallery
from refresher.errors import ShutdownRequested
from refresher.parsing.cron import Schedule

pytestmark = pytest.mark.slow


def waiting(gallery):
    return [capture.person_id for capture in gallery.held()]


def test_a_double_click_acts_once_and_a_decision_can_be_undone(sign_in, gallery, faces):
    gallery.enroll([Entry("a", faces["a"], name="Person A")])
    for name in "ab":
        hold(gallery, name, faces[f"{name}2"])
    operator = sign_in(gallery)
    operator.go("held", "Held captures")
    second = operator.control("Approve: b").bounding_box()
    operator.control("Approve").dblclick(delay=150)
    operator.sees("Approved the capture of Person A (a).")
    operator.sees("1 capture waiting")
    assert waiting(gallery) == ["b"] and operator.control("Approve: b").bounding_box() == second
    operator.click("Undo")
    operator.sees("2 captures waiting")
    operator.click("Reject: b")
    operator.sees("Rejected the capture of b.")
    operator.click("Undo: b")
    operator.sees("Took back the decision on the capture of b.")
    assert waiting(gallery) == ["a", "b"] and gallery.status().templates["learned"] == 0
    assert operator.count("GET /v1/photos") == gallery.history(action="view_photo").total == 4

    operator.go("person?id=a", "Person A")
    operator.control("Deactivate").dblclick(delay=150)
    operator.sees("Deactivate Person A (a)?")
    assert identify_person_id(gallery, faces["a"]) == "a"
    operator.control("Deactivate", "answer").dblclick(delay=150)
    operator.sees("Deactivated Person A (a).")
    assert (
        identify_person_id(gallery, faces["a"]) is None and operator.count("POST /v1/person/") == 1
    )


def test_a_stale_page_activates_nobody_who_is_erased_or_has_left(sign_in, host, faces):
    gallery = host.gallery()
    gallery.sync()
    operator = sign_in(gallery)
    gallery.deactivate("a")
    operator.go("person?id=a", "a")
    gallery.erase("a")
    operator.click("Activate")
    operator.agree("Activate a?", "Activate")
    operator.sees("This person has been erased")
    operator.sees("Nobody is enrolled with this id.")

    host.set("b", active="N")
    assert gallery.sync().suppressed == 1
    operator.go("person?id=b", "b")
    operator.click("Activate")
    operator.agree("Activate b?", "Activate")
    operator.sees("The source has this person as inactive or gone")
    assert [identify_person_id(gallery, faces[name]) for name in "abc"] == [None, None, "c"]

    operator.go("person?id=a", "a")
    operator.click("Allow this id again")
    operator.agree("that face opens doors", "Allow it")
    operator.sees("The id may be enrolled again.")
    assert gallery.sync().enrolled == 1


def test_problems_come_and_go_and_held_removals_are_settled(sign_in, host, faces):
    gallery = host.gallery()
    gallery.sync()
    enroll_strangers(gallery, [Entry(f"gone {n:02}", faces["e"]) for n in range(25)])
    for number in range(25):
        host.add(f"gone {number:02}", "e")
    gallery.sync()
    operator = sign_in(gallery)
    operator.sees("All is well")
    sql(host.url, "ALTER TABLE staff RENAME TO moved")
    with pytest.raises(Exception, match="no such table"):
        gallery.poll()
    operator.sees("no such table: staff")
    operator.misses("All is well")
    sql(host.url, "ALTER TABLE moved RENAME TO staff")
    gallery.poll()
    operator.sees("All is well")

    host.remove("gone%")
    assert gallery.poll().held_removals == 25
    operator.sees("25 people vanished from the source at once")
    operator.click("Deal with it", "link")
    operator.sees("1–10 of 25")
    assert operator.column("Still let in")[0] == "gone 00"
    operator.click("Accept the changes")
    host.add("gone 00", "e")
    assert gallery.poll().held_removals == 24
    operator.agree("25 people who vanished", "Accept")
    operator.sees("the source changed while you were deciding")
    operator.sees("1–10 of 24")
    assert gallery.status().inactive == 0
    operator.click("Accept the changes")
    operator.agree("24 people who vanished", "Accept")
    operator.sees("24 people deactivated")
    operator.sees("No removals are held.")
    assert gallery.status().people == 4


def test_resuming_keeps_the_generation_that_was_chosen(sign_in, gallery):
    gallery.run(10)
    gallery.run(20)
    gallery.announce(schedule := Schedule.parse("@daily"))
    sql(
        f"sqlite:///{gallery.location}",
        "UPDATE refresher_notes SET value = :at WHERE name = 'last_run_at'",
        at=f'"{days_ago(3).isoformat()}"',
    )
    operator = sign_in(gallery)
    operator.go("refresh", "Refresh")
    operator.click("Serve generation 1")
    operator.agree("Serve generation 1?", "Roll back")
    operator.sees("Paused by a rollback")
    operator.click("Refresh now")
    operator.agree("To keep what you rolled back to, choose Resume instead", "Cancel")
    operator.click("Resume")
    operator.sees("Scheduled refreshes are resumed")
    status = gallery.status()
    assert (status.generation, status.paused, status.problems) == (1, False, [])
    assert not gallery.run_is_due(schedule) and not operator.count("POST /v1/run")


def test_erasing_and_undoing_learning_say_all_that_they_do(sign_in, gallery, faces, tmp_path):
    gallery.learn([Capture("a", faces["a2"], days_ago(30), "pin")])
    hold(gallery, "a", faces["a2"])
    broken = {
        "url": f"sqlite:///{tmp_path}/away.db",
        "table": "faces",
        "id_column": "who",
        "vector_column": "vec",
    }
    operator = sign_in(Gallery(write_back=broken | {"mode": "extra_rows", "threshold": 0.6}))
    operator.go("person?id=a", "a")
    operator.click("Undo learning")
    operator.agree("This deletes 1 learned photo and 1 capture waiting for review", "Undo learning")
    operator.sees("Deleted 1 learned photo and 1 capture waiting for review")
    assert waiting(gallery) == [] and len(gallery.person("a").photos) == 1
    operator.click("Erase")
    operator.agree("Erase a?", "Erase for good")
    operator.sees(
        "Erased a from refresher. But the host's own vectors may not have followed: database"
    )
    operator.sees("The site has 1 problem")
    assert (
        operator.page.locator("img").count() == 0
        and identify_person_id(gallery, faces["a"]) is None
    )


def test_lists_are_counted_paged_and_keep_their_place(sign_in, gallery, faces):
    names = {"7": None, "x1": "Émile Zola", "x2": "ИВАНОВ", "x3": "Zoeller", "x4": "Zoë Ash"}
    names |= {f"1{n:03}7": None for n in range(126)}
    enroll_strangers(gallery, [Entry(key, faces["e"], name=name) for key, name in names.items()])
    hold(gallery, "a", faces["a2"], 43)
    with context(gallery).write() as tx:
        for number in range(600):
            tx.record("export", templates=number)
    operator = sign_in(gallery)
    page = operator.page
    operator.go("people", "People")
    for typed, found in (("émile", "x1"), ("иванов", "x2"), ("zoe", "x4"), ("7", "7")):
        page.get_by_label("Search by id or name").fill(typed)
        expect(page.locator("td a").first).to_have_attribute("href", f"#person?id={found}")
    operator.sees("1–50 of 127")
    first_page = operator.column("Person")
    operator.control("Next", "link").dblclick(delay=150)
    operator.sees("51–100 of 127")
    assert len({*first_page, *operator.column("Person")}) == 100

    (chosen := page.get_by_role("link", name="10907")).scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    chosen.click()
    expect(page.locator("h1")).to_have_text("10907")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(chosen).to_be_focused()
        expect(page.get_by_label("Search by id or name")).to_have_value("7")
        assert page.evaluate("scrollY") == place > 0

    for where, heading, before, after in (
        ("needs", "New photos", "1–50 of 135", "51–100 of 135"),
        ("history?action=export", "History", "1–50 of 600", "Templates: 549"),
    ):
        operator.go(where, heading)
        operator.sees(before)
        operator.click("Next", "link")
        operator.sees(after)
        expect(operator.control("Next", "link")).to_be_focused()
    operator.go("held", "Held captures")
    operator.sees("43 captures waiting")
    operator.click("Reject")
    operator.sees("42 captures waiting")
    seen = set()
    for last in (10, 20, 30, 40, 43):
        page.locator(f"#outcome-capture-{last}").wait_for(state="attached")
        seen.update(page.locator(".outcome").evaluate_all("all => all.map((each) => each.id)"))
        operator.control("Next", "link").click(force=True)
    assert len(seen) == 43


def test_a_refused_row_has_its_cause_and_remedy(sign_in, host):
    host.set("b", photo=b"\xff not a picture")
    gallery = host.gallery()
    gallery.sync()
    operator = sign_in(gallery)
    for where, heading in (("needs", "New photos"), ("source", "Source")):
        operator.go(where, heading)
        operator.page.get_by_role("link", name="b", exact=True).click()
        operator.sees(
            "Their row in the source is refused: unreadable photo. Not an image. Save it again as a JPEG"
        )


def test_a_run_elsewhere_is_shown_as_it_is(sign_in, gallery):
    operator = sign_in(gallery)
    operator.go("refresh", "Refresh")
    operator.sees("None yet")
    killed = threading.Event()

    def run_until_killed():
        def progress(done, total):
            killed.wait(60)
            raise ShutdownRequested

        with pytest.raises(ShutdownRequested):
            Gallery().acting_as("cron").run(10, progress=progress)

    (thread := threading.Thread(target=run_until_killed)).start()
    operator.sees("Aging: 0 of 4; cron started it")
    expect(operator.control("Refresh now")).to_be_disabled()
    killed.set()
    thread.join()
    operator.sees("Interrupted; cron started it")
    gallery.rollback(0)
    gallery.run(10, scheduled=True)
    operator.sees("because of a rollback")


def test_a_frozen_daemon_or_a_cut_network_is_said_and_outlasted(sign_in, gallery, faces, tmp_path):
    hold(gallery, "a", faces["a2"], 8)
    with daemon(tmp_path / "log", "--listen", 0) as process:
        operator = sign_in(gallery, url=address(tmp_path / "log"))
        operator.sees("All is well")
        process.send_signal(signal.SIGSTOP)
        operator.sees("The daemon did not answer. What you see is from")
        operator.misses("All is well")
        process.send_signal(signal.SIGCONT)
        operator.sees("All is well")
        operator.misses("did not answer")

        operator.go("held", "Held captures")
        last = operator.page.get_by_role("button", name="Approve").last
        expect(last).to_be_enabled()
        operator.page.context.set_offline(True)
        last.click()
        for message in ("so this may not have been done", "Still trying"):
            expect(operator.text(message)).to_be_in_viewport()
        assert operator.page.evaluate("scrollY") > 500
        operator.page.context.set_offline(False)
        operator.misses("Still trying")
        last.click()
        wait_until(lambda: len(waiting(gallery)) == 7)


def test_two_operators_never_overrule_each_other_unawares(sign_in, gallery, faces):
    for name in "ab":
        hold(gallery, name, faces[f"{name}2"])
    one, two = sign_in(gallery), sign_in(gallery)
    for operator in (one, two):
        operator.go("held", "Held captures")
    two.page.route("**/v1/pulse*", lambda route: route.abort())  # So that they have not heard.
    one.click("Reject: a")
    one.sees("Rejected")
    two.click("Approve: a")
    two.sees("Nothing was changed: this capture of a has already been dealt with.")
    two.click("Approve: b")
    one.sees("Someone else has dealt with this one.")
    expect(one.control("Reject: b")).to_be_disabled()
    events = [
        (each.actor, each.action, each.person_id) for each in gallery.history(looks=False)[:2]
    ]
    assert events == [("token:operator 2", "approve", "b"), ("token:operator 1", "reject", "a")]

    gallery.revoke_token("operator 1")
    one.sees("Your token is no longer valid.")
    one.page.keyboard.type(f"{gallery.create_token('door', 'door')}\n")
    one.sees("That is not a valid operator or helpdesk token.")
