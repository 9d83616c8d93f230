"""Provisional templates, their promotion, and exact undo, on embeddings with chosen scores."""

import pytest
from helpers import days_ago, identify_person_id, invoke, list_kinds, reasons, report, sql
from synthetic_faces import THRESHOLDS

from refresher import Capture, Entry, Gallery, Refused
from refresher.store import template_states
from refresher.store.template_states import InvalidTransitionError, State, Transition


@pytest.fixture
def site(synthetic, clock, monkeypatch):
    """A gallery of people `a` and `b`, configured for commands too."""
    for name, value in THRESHOLDS.items():
        monkeypatch.setenv(f"REFRESHER_{name.upper()}", str(value))
    with Gallery() as gallery:
        gallery.enroll(Entry(name, synthetic.take_photo(name)) for name in "ab")
        yield gallery


@pytest.fixture
def visit(site, synthetic, clock):
    """Advance the clock by `days`, and offer a capture of `face` with the badge of `a`."""

    def offer_capture(face, days=0):
        clock.advance(days=days, minutes=5)
        return site.learn([Capture("a", synthetic.take_photo(face), clock.get_time(), "badge")])

    return offer_capture


@pytest.fixture
def identify(site, synthetic):
    return lambda face: identify_person_id(site, synthetic.take_photo(face))


def test_a_weak_match_serves_only_verify(site, synthetic, visit, identify):
    before = site.status().thresholds
    result = visit("a_weak")
    assert (result.learned, result.provisional) == (1, 1)
    assert list_kinds(site, "a") == ["original", "provisional"]
    probe = synthetic.take_photo("a_weak")
    assert site.verify("a", probe).score == pytest.approx(0.72, abs=0.03)
    assert site.identify(probe).score == pytest.approx(0.45, abs=0.03) and not identify("a_weak")

    status = site.status()
    assert (status.provisional_templates, status.templates["learned"]) == (1, 0)
    assert status.thresholds == before and site.export("out")["templates"] == 2
    assert site.person("a").newest_photo_on is None  # So it is not the source for aging.
    assert reasons(site.enroll([Entry("b", probe)]).rejected) == {"b": "different_face"}


def test_a_provisional_template_vouches_for_no_other_photo(site, synthetic, visit):
    synthetic.add_face("relative", "a_weak", 0.6, synthetic.spare_axes[0])
    visit("a_weak")
    result = site.enroll([Entry("a", synthetic.take_photo("relative"))])
    assert reasons(result.rejected) == {"a": "different_face"}
    assert visit("relative", days=8).provisional == 1


def test_learning_cannot_drift_away_from_the_original(site, synthetic, visit):
    synthetic.add_face("step_1", "a", 0.65, synthetic.spare_axes[0])
    synthetic.directions["step_2"] = synthetic.spare_axes[0]
    assert visit("step_1").learned == 1
    assert reasons(visit("step_2", days=8).held) == {"a": "drifted"}


@pytest.mark.parametrize(
    ("intervals", "is_promoted"),
    [([7, 7], True), ([1, 13], True), ([1] * 14, True), ([7, 6], False), ([0, 0, 30], False)],
)
def test_promotion_needs_three_days_over_two_weeks(visit, identify, intervals, is_promoted):
    visit("a_weak")
    promoted_count = 0
    for days in intervals:
        assert identify("a_weak") is None
        promoted_count += visit("a_weak", days).promoted
    assert (identify("a_weak") == "a") == bool(promoted_count) == is_promoted


def test_the_owners_captures_prevent_an_impostors_promotion(site, visit, identify):
    for _ in range(10):
        visit("a_weak", days=6)
        visit("a", days=1)
    assert identify("a_weak") is None and {"learned", "provisional"} < set(list_kinds(site, "a"))


def test_a_provisional_template_does_not_delay_the_owners_learning(visit):
    visit("a_weak")
    result = visit("a")
    assert (result.learned, result.provisional) == (1, 0)


@pytest.mark.parametrize("origin", ["door", "query"])
def test_backdated_door_captures_do_not_promote(site, synthetic, clock, identify, origin, tmp_path):
    url = f"sqlite:///{tmp_path}/doors.db"
    sql(url, "CREATE TABLE door (person_id, photo, taken_at, confirmed_by)")
    for days in (1560, 1550, 1540, 1530):
        photo, taken_at = synthetic.take_photo("a_weak"), days_ago(days)
        if origin == "door":
            result = site.learn([Capture("a", photo, taken_at, "badge")], from_door=True)
        else:
            sql(
                url,
                "INSERT INTO door VALUES ('a', :photo, :at, 'pin')",
                photo=photo,
                at=str(taken_at),
            )
            result = Gallery(captures={"url": url, "query": "SELECT * FROM door"}).learn()
        assert (result.provisional, result.promoted) == (1, 0)
    assert identify("a_weak") is None


def test_deactivation_suspends_provisional_templates_for_good(site, visit):
    visit("a_weak")
    site.deactivate("a")
    site.activate("a")
    assert list_kinds(site, "a") == ["original"] and site.status().suspended == {"inactive": 1}


def test_an_operator_promotes_or_rejects_a_provisional_template(site, visit, identify, clock):
    visit("a_weak")
    clock.advance(days=60)
    site.learn([])  # This expires old records, but not a provisional template's.
    before = site.person("a")
    (capture,) = report("held", "--provisional")["held"]
    assert capture["reason"] == "provisional" and not site.held()
    for decision, expected_id in (("approve", "a"), ("reject", None)):
        report(decision, capture["id"])
        assert identify("a_weak") == expected_id and "provisional" not in list_kinds(site, "a")
        report("undo", capture["id"])
        assert site.person("a") == before and identify("a_weak") is None


def test_undo_withdraws_what_was_learned_through_the_approval(site, synthetic, visit, identify):
    probe = synthetic.take_photo("a_near")
    visit("a_near")
    before, (capture,) = site.verify("a", probe), site.held()
    site.approve(capture.id)
    assert sum(visit("a_near", days=8).learned for _ in range(2)) + visit("a", days=8).learned == 3
    site.undo(capture.id)
    assert site.verify("a", probe).score == pytest.approx(before.score, abs=0.02)
    assert identify("a_near") is None and list_kinds(site, "a") == ["learned", "original"]
    site.approve(capture.id)
    assert list_kinds(site, "a").count("learned") == 4


def test_undo_restores_only_what_its_own_approval_displaced(site, synthetic, visit, identify):
    for _ in range(8):
        visit("a", days=8)
    visit("a_near", days=8)
    site.approve(site.held()[0].id)
    site.enroll([Entry("a", synthetic.take_photo("c"))], replace=True)
    visit("c_near")
    site.approve(capture_id := site.held()[0].id)
    site.undo(capture_id)
    assert [identify(face) for face in ("a", "a_near", "c")] == [None, None, "a"]


def test_a_narrow_failure_at_a_door_is_held_and_a_clear_one_is_not(
    site, synthetic, visit, tmp_path
):
    visit("a")  # A recently learned capture does not prevent the review.
    for face, expected in (("b", ""), ("a_near", "Held for review: near_miss.\n")):
        (tmp_path / "door.jpg").write_bytes(synthetic.take_photo(face))
        result = invoke("verify", "a", "door.jpg", "--confirmed-by", "badge")
        assert (result.exit_code, result.stderr) == (3, expected)
    (capture,) = site.held()
    site.approve(capture.id)
    assert site.verify("a", synthetic.take_photo("a_near")).match


def test_a_failed_verification_is_never_learned(site, synthetic):
    probe = synthetic.take_photo("a_weak")
    answer = Gallery(verify_threshold=0.5).verify("a", probe)
    result = site.learn_from(answer, [probe], "badge")
    assert not answer.match and (result.learned, reasons(result.held)) == (0, {"a": "near_miss"})


@pytest.mark.parametrize("face", ["a_weak", "a_near"])
def test_an_impostor_does_not_inherit_the_victims_templates(site, synthetic, visit, face):
    visit("a")
    visit(face, days=8)
    for capture in site.held():
        site.approve(capture.id)
    site.enroll([Entry("new", synthetic.take_photo(face), groups="vault")])
    with pytest.raises(Refused, match="different_face"):
        site.merge("a", "new")
    assert not site.identify(synthetic.take_photo("a"), group="vault").match


def test_a_merge_moves_only_the_new_holders_face(site, synthetic, visit):
    visit("a")
    visit("a_weak", days=8)
    site.approve(site.held(provisional=True)[0].id)
    site.enroll([Entry("new", synthetic.take_photo("a_weak"), groups="vault")])
    assert site.merge("a", "new") == 1
    assert not site.identify(synthetic.take_photo("a"), group="vault").match


def test_a_transition_outside_the_table_changes_nothing(site):
    (original,) = site.person("a").photos
    for attempt_transition in (
        lambda tx: template_states.promote_templates(tx, [original.id]),
        lambda tx: template_states.restore_templates(tx, [original.id]),
        lambda tx: template_states.delete_templates(tx, Transition.PURGE, [original.id]),
    ):
        with pytest.raises(InvalidTransitionError), site._context.write() as tx:
            attempt_transition(tx)
    assert site.person("a").photos == [original]


def test_only_operators_and_promotion_end_a_provisional_state_in_trust():
    raising = {
        transition.name
        for transition in Transition
        if transition.source & (State.PROVISIONAL | State.HELD)
        and State.TRUSTED in transition.target
    }
    assert raising == {"PROMOTE", "APPROVE"}


def test_a_chance_resemblance_to_someone_else_does_not_prevent_learning(site, synthetic, visit):
    """A face that scores 0.37 on `a` is held only if its score on `b` is too high for chance."""
    a, b, axis = synthetic.directions["a"], synthetic.directions["b"], synthetic.spare_axes[0]
    site.enroll(Entry(face, synthetic.take_photo(face)) for face in ("c", "d", "e", "c_near", "d_near", "e_near"))  # fmt: skip
    for name, weight in (("chance", 0.425), ("colleague", 0.7)):
        synthetic.directions[name] = 0.41 * a + weight * b + (1 - 0.41**2 - weight**2) ** 0.5 * axis
    assert reasons(visit("colleague").rejected) == {"a": "fits_other"}
    assert visit("chance").provisional == 1
