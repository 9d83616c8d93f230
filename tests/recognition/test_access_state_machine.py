"""Random sequences of operations, checked against a reference model of who may pass each door."""

import copy
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from helpers import copy_database, sql
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from synthetic_faces import THRESHOLDS

from refresher import Capture, Entry, Gallery, Refused
from refresher.errors import NotFound

ROSTER_IDS, SOURCE_IDS = ["r1", "r2"], ["s1", "s2"]
ALL_IDS = ROSTER_IDS + SOURCE_IDS
BASE_FACES = list("abcd")
FACES = [face + suffix for face in BASE_FACES for suffix in ("", "_weak", "_near")]
roster_ids, source_ids, all_ids = map(st.sampled_from, (ROSTER_IDS, SOURCE_IDS, ALL_IDS))
base_faces = st.sampled_from(BASE_FACES)


@dataclass
class ModelPerson:
    """What the rules allow for one id. Faces are named as in `synthetic_faces.py`."""

    holder: str
    is_active: bool = True
    has_consent: bool = True
    may_be_in_lab: bool = True
    is_certain: bool = True
    """False when a restore or a duplicate face leaves it open whether the holder passes."""
    is_duplicate: bool = False
    known_faces: set = field(default_factory=set)
    approved: dict = field(default_factory=dict)
    """The face of each approved capture, by its id."""
    promotable: set = field(default_factory=set)
    confirmed_days: dict = field(default_factory=dict)

    def may_identify(self, face):
        if not (self.is_active and self.has_consent) or self.is_duplicate:
            return False
        is_vouched_for = face in self.promotable or face in self.approved.values()
        return face == self.holder or (is_vouched_for and face[0] == self.holder)

    def may_verify(self, face):
        return self.may_identify(self.holder if face == f"{self.holder}_weak" else face)

    def must_verify(self, face):
        return self.is_certain and face == self.holder and self.may_identify(face)

    def record_capture(self, face, day):
        if face == self.holder:
            self.confirmed_days.pop(f"{face}_weak", None)
            return
        days = self.confirmed_days.setdefault(face, set())
        days.add(day)
        if face.endswith("_weak") and len(days) >= 3 and (max(days) - min(days)).days >= 14:
            self.promotable.add(face)


def make_state_machine(synthetic, clock, root):
    probes = [synthetic.embed(synthetic.take_photo(face)) for face in FACES]

    class AccessStateMachine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            clock.reset()
            self.home = Path(tempfile.mkdtemp(dir=root))
            self.source_url = f"sqlite:///{self.home}/source.db"
            sql(self.source_url, "CREATE TABLE staff (person_id, photo, active, consent)")
            self.open_gallery()
            self.people = {key: ModelPerson(face, known_faces={face}) for key, face in zip(ALL_IDS, BASE_FACES, strict=True)}  # fmt: skip
            for person_id in SOURCE_IDS:
                photo = synthetic.take_photo(self.people[person_id].holder)
                sql(self.source_url, "INSERT INTO staff VALUES (:id, :photo, 1, 1)", id=person_id, photo=photo)  # fmt: skip
            self.gallery.sync()
            for person_id in ROSTER_IDS:
                self.enroll_face(person_id, self.people[person_id].holder)
            self.backup, self.captured_faces, self.decided_ids = None, {}, []

        def open_gallery(self):
            source = {"url": self.source_url, "query": "SELECT * FROM staff", "grace_days": 9999}
            self.gallery = Gallery(self.home, source=source, **THRESHOLDS)

        def teardown(self):
            self.gallery.close()
            shutil.rmtree(self.home)

        def edit_source(self, person_id, column, value):
            statement = f"UPDATE staff SET {column} = :value WHERE person_id = :id"
            sql(self.source_url, statement, id=person_id, value=value)
            self.gallery.sync()

        def list_others(self, person_id):
            return [person for key, person in self.people.items() if key != person_id]

        def list_pending(self):
            return self.gallery.held() + self.gallery.held(provisional=True)

        def measure_scores(self):
            answers = [
                answer for key in ALL_IDS for answer in self.gallery.verify_many(key, probes)
            ]
            answers += self.gallery.identify_many(probes)
            return np.array([(answer.score or 0, answer.threshold) for answer in answers])

        @rule(person_id=roster_ids, face=base_faces)
        def enroll_face(self, person_id, face):
            entry, person = Entry(person_id, synthetic.take_photo(face), groups="lab"), self.people[person_id]  # fmt: skip
            assert self.gallery.enroll([entry], replace=True).enrolled == person.is_active
            if person.is_active:
                person.holder, person.is_certain, person.may_be_in_lab = face, True, True

        @rule(person_id=all_ids, face=base_faces)
        def enroll_wrong_face(self, person_id, face):
            person = self.people[person_id]
            if face != person.holder and person.must_verify(person.holder):
                result = self.gallery.enroll([Entry(person_id, synthetic.take_photo(face))])
                assert [rejection.reason for rejection in result.rejected] == ["different_face"]

        @rule(person_id=roster_ids)
        def remove_group_in_rejected_row(self, person_id):
            assert self.gallery.enroll([Entry(person_id, "missing.jpg", groups="lobby")]).rejected
            self.people[person_id].may_be_in_lab = False

        @rule(person_id=source_ids, face=base_faces)
        def change_source_photo(self, person_id, face):
            person, others = self.people[person_id], self.list_others(person_id)
            if not (person.is_active and person.has_consent):
                return
            self.edit_source(person_id, "photo", synthetic.take_photo(face))
            person.holder = face
            person.is_certain = not any(other.may_identify(face) for other in others)
            is_taken = any(other.must_verify(face) for other in others)
            person.is_duplicate = is_taken and face not in person.known_faces
            if not person.is_duplicate:
                person.known_faces.add(face)

        @rule(person_id=source_ids, column=st.sampled_from(["active", "consent"]))
        def toggle_source_flag(self, person_id, column):
            person, attribute = self.people[person_id], {"active": "is_active", "consent": "has_consent"}[column]  # fmt: skip
            setattr(person, attribute, not getattr(person, attribute))
            self.edit_source(person_id, column, getattr(person, attribute))
            if any(other.may_identify(person.holder) for other in self.list_others(person_id)):
                person.is_certain = False  # A photo that was purged meanwhile is screened again.

        @rule(person_id=roster_ids)
        def toggle_activation(self, person_id):
            person = self.people[person_id]
            (self.gallery.deactivate if person.is_active else self.gallery.activate)(person_id)
            person.is_active = not person.is_active

        @rule(
            person_id=all_ids,
            visitors=st.lists(st.sampled_from(["", "_weak", "_weak", "_near", "other"]), min_size=1, max_size=4),
            days=st.sampled_from([0, 3, 8]),
        )  # fmt: skip
        def offer_captures(self, person_id, visitors, days):
            person = self.people[person_id]
            for visitor in visitors:
                clock.advance(days=days, minutes=5)
                face = "e" if visitor == "other" else person.holder + visitor
                capture = Capture(person_id, synthetic.take_photo(face), clock.get_time(), "badge")
                self.gallery.learn([capture])
                if face != "e" and (visitor or person.must_verify(face)):
                    person.record_capture(face, clock.get_time().date())
                for pending in self.list_pending():
                    if pending.taken_at == capture.taken_at:
                        self.captured_faces[pending.id] = face

        @rule(index=st.integers(0, 9), decision=st.sampled_from(["approve", "approve", "reject"]))
        def decide_capture(self, index, decision):
            """Each decision is first made and undone, which must change no score."""
            if not (pending := self.list_pending()):
                return
            capture, before = pending[index % len(pending)], self.measure_scores()
            getattr(self.gallery, decision)(capture.id)
            self.gallery.undo(capture.id)
            assert np.abs(self.measure_scores() - before).max() <= 0.01
            getattr(self.gallery, decision)(capture.id)
            self.decided_ids.append(capture.id)
            if decision == "approve":
                face = self.captured_faces[capture.id]
                self.people[capture.person_id].approved[capture.id] = face
                assert self.gallery.verify(capture.person_id, probes[FACES.index(face)]).match == capture.active  # fmt: skip

        @rule(person_id=all_ids)
        def undo_after_further_visits(self, person_id):
            """What is learned through an approved impostor must go when the approval does."""
            self.offer_captures(person_id, ["_near"], 8)
            for capture in self.gallery.held():
                if capture.person_id == person_id and capture.active:
                    self.gallery.approve(capture.id)
                    self.offer_captures(person_id, ["_near"], 8)
                    self.gallery.undo(capture.id)
                    break

        @precondition(lambda self: self.decided_ids)
        @rule(index=st.integers(0, 9))
        def undo_earlier_decision(self, index):
            capture_id = self.decided_ids.pop(index % len(self.decided_ids))
            with suppress(NotFound):
                self.gallery.undo(capture_id)
                for person in self.people.values():
                    person.approved.pop(capture_id, None)

        @rule(person_id=all_ids)
        def forget_learning(self, person_id):
            self.gallery.forget(person_id)
            person = self.people[person_id]
            person.approved, person.promotable, person.confirmed_days = {}, set(), {}

        @rule(old_id=roster_ids, new_id=all_ids)
        def merge_ids(self, old_id, new_id):
            old, new = self.people[old_id], self.people[new_id]
            if old_id == new_id:
                return
            try:
                self.gallery.merge(old_id, new_id)
            except Refused:
                assert not (old.must_verify(new.holder) and new.must_verify(new.holder))
            else:
                assert old.holder == new.holder
                old.is_active = False

        @rule()
        def create_backup(self):
            copy_database(self.home / "gallery.db", self.home / "backup.db")
            self.backup = copy.deepcopy(self.people), dict(self.captured_faces)

        @precondition(lambda self: self.backup)
        @rule()
        def restore_backup(self):
            """A restore may lose what was granted since the backup, but nothing that was revoked."""
            self.gallery.close()
            copy_database(self.home / "backup.db", self.home / "gallery.db")
            self.open_gallery()
            saved_people, saved_faces = self.backup
            self.captured_faces, self.decided_ids = dict(saved_faces), []
            for person_id, person in self.people.items():
                saved = saved_people[person_id]
                person.is_certain = person.is_duplicate = False
                person.known_faces = set(BASE_FACES)
                person.approved = dict(saved.approved.items() & person.approved.items())
                for face, days in saved.confirmed_days.items():
                    person.confirmed_days.setdefault(face, set()).update(days)
            self.check_access(ROSTER_IDS)
            self.gallery.sync()

        @invariant()
        def check_everyones_access(self):
            for person_id, person in self.people.items():
                others = self.list_others(person_id)
                if person.is_duplicate and not any(other.must_verify(person.holder) for other in others):  # fmt: skip
                    person.is_duplicate = False
                    person.known_faces.add(person.holder)
            self.check_access(ALL_IDS)

        def check_access(self, person_ids):
            identified = list(self.gallery.identify_many(probes))
            in_lab = list(self.gallery.identify_many(probes, group="lab"))
            for person_id in person_ids:
                person, others = self.people[person_id], self.list_others(person_id)
                verified = self.gallery.verify_many(person_id, probes)
                for face, verification, anywhere, lab in zip(FACES, verified, identified, in_lab, strict=True):  # fmt: skip
                    case = person_id, face, person
                    assert person.must_verify(face) <= verification.match <= person.may_verify(face), case  # fmt: skip
                    is_unique = not any(other.may_identify(face) for other in others)
                    must_identify = person.must_verify(face) and is_unique
                    assert must_identify <= (anywhere.person_id == person_id) <= person.may_identify(face), case  # fmt: skip
                    assert lab.person_id != person_id or (person.may_be_in_lab and person.may_identify(face)), case  # fmt: skip

    return AccessStateMachine


@pytest.mark.parametrize("example_count", [4, pytest.param(25, marks=pytest.mark.slow)])
def test_access_follows_the_reference_model(synthetic, clock, tmp_path, example_count):
    machine = make_state_machine(synthetic, clock, tmp_path)
    options = settings(max_examples=example_count, stateful_step_count=40, phases=[Phase.generate])
    run_state_machine_as_test(machine, settings=options)
