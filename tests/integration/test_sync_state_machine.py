"""Whatever happens to the host, in any order, the gallery ends up as the host says."""

import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

import pytest
from helpers import days_ago, identify_person_id, problems, sql
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from source_table_fixture import QUERY, Host

from refresher import Capture, Gallery, RefresherError
from refresher.integration import sync_revocations
from refresher.store import suspensions

# Each id has two possible holders, so that no face is ever under two ids.
HOLDERS = {"1": "ac", "2": "bd"}
ids = st.sampled_from(sorted(HOLDERS))
JUNK = b"\xff\xd8 not a photo"


@pytest.mark.slow
def test_any_run_of_accidents(faces, tmp_path, monkeypatch, remembering):
    class Site(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.folder = Path(tempfile.mkdtemp(dir=tmp_path))
            self.host = Host(f"sqlite:///{self.folder}/host.db", faces)
            self.gallery = Gallery(self.folder, source={"url": self.host.url, "query": QUERY})
            self.rows, self.edits, self.is_down, self.days = {}, 0, False, 30
            # The face that each id last had; and its real photos, by the face that they show.
            self.face, self.real = dict.fromkeys(HOLDERS), {}
            for person in HOLDERS:
                self.hire(person, 0)
            self.sync("sync")

        def teardown(self):
            self.gallery.close()
            shutil.rmtree(self.folder)

        def edit(self, person, **values):
            if person in self.rows and not self.is_down:
                self.edits += 1
                self.rows[person] |= values
                if values.get("photo") in faces:
                    values["photo"] = faces[values["photo"]].read_bytes()
                self.host.set(person, updated_at=self.edits, **values)

        @rule(person=ids, holder=st.integers(0, 1))
        def hire(self, person, holder):
            if person not in self.rows and not self.is_down:
                self.host.add(person, HOLDERS[person][holder])
                self.rows[person] = {
                    "photo": HOLDERS[person][holder],
                    "active": "Y",
                    "refresh_consent": 1,
                }
                self.edit(person)

        @rule(person=ids)
        def delete(self, person):
            if not self.is_down and self.rows.pop(person, None):
                self.host.remove(person)

        @rule(person=ids, which=st.integers(0, 3))
        def change_photo(self, person, which):
            self.edit(person, photo=[*HOLDERS[person], JUNK, None][which])

        @rule(person=ids, value=st.sampled_from([
            {"active": "Y"}, {"active": "Y"}, {"active": "N"}, {"active": None}, {"active": "?"},
            {"refresh_consent": 1}, {"refresh_consent": 0}, {"refresh_consent": None},
            {"taken_on": "19800-01-01"}, {"taken_on": "1900-01-01"}, {"taken_on": "2015-05-06"},
        ]))  # fmt: skip
        def change_value(self, person, value):
            self.edit(person, **value)

        @rule()
        def outage(self):
            names = ("staff", "away")[:: -1 if self.is_down else 1]
            sql(self.host.url, "ALTER TABLE {} RENAME TO {}".format(*names))
            self.is_down = not self.is_down

        @rule(person=ids)
        def learn(self, person):
            if (face := self.face[person]) and self.days > 8:
                self.days -= 8
                photo = faces[f"{face}2"].read_bytes() + bytes(self.days)
                self.gallery.learn([Capture(person, photo, days_ago(self.days), "badge")])
                self.note_photos(person)

        @rule(how=st.sampled_from(["poll", "poll", "sync", "run"]))
        def sync(self, how):
            try:
                getattr(self.gallery, how)()
            except RefresherError:
                assert self.is_down and "no such table" in problems(self.gallery)["sync"]
                return
            assert not self.is_down and "sync" not in problems(self.gallery)
            for person, holders in HOLDERS.items():
                self.check(person, holders, self.rows.get(person, {}))

        def check(self, person, holders, row):
            if listed := row.get("active") == "Y":
                self.face[person] = row["photo"] if row["photo"] in faces else self.face[person]
            matching = [
                face for face in holders if identify_person_id(self.gallery, faces[face]) == person
            ]
            if not listed:
                assert matching == []
            elif row["photo"] in faces:
                assert matching == [row["photo"]]
                shown = self.note_photos(person)
                assert shown == self.real[person, row["photo"]] or not row["refresh_consent"]
                assert len(shown) == 1 or row["refresh_consent"]
            else:  # Their last good photo may still serve, and no other.
                assert matching in ([], [self.face[person]])

        def note_photos(self, person):
            shown = {each.id for each in self.gallery.person(person).photos if not each.synthetic}
            self.real.setdefault((person, self.face[person]), set()).update(shown)
            return shown

        @invariant()
        def no_real_photo_is_gone(self):
            kept = sql(
                f"sqlite:///{self.folder}/gallery.db", "SELECT template FROM refresher_photos"
            )
            assert {key for keys in self.real.values() for key in keys} <= {key for (key,) in kept}

    # A day short of any lasting cause.
    for module in (sync_revocations, suspensions):
        monkeypatch.setattr(module, "now", lambda real=module.now: real() + timedelta(days=6))
    run_state_machine_as_test(Site, settings=settings(max_examples=20, stateful_step_count=40))
