"""The door log, and the report of who is being locked out."""

import json
from dataclasses import astuple

import numpy as np
from helpers import days_ago, dump, invoke, problems, reasons, report, wait_until

from refresher import Entry, Gallery
from refresher.errors import DatabaseError
from refresher.recognition import access_log_writer

BLACK = np.zeros((99, 99), np.uint8)


def scoring(gallery, photo, person, score):
    """A vector that has this score on the person, made by moving their photo's at random."""
    (own,) = gallery.models().embed([photo])
    away, low, high = np.random.default_rng(0).normal(size=own.size) / 11, 0, 30
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (middle, high) if gallery.verify(person, own + middle * away).score > score else (low, middle)  # fmt: skip
    return own + low * away


def test_the_report_on_each_database(database_url, faces):
    gallery = Gallery(db=database_url)
    gallery.enroll(Entry(name, faces[name], name=name.upper()) for name in "abcd")
    threshold = gallery.status().thresholds.verify
    gallery.identify(faces["a"])
    gallery.identify(faces["a2"], door="front")
    gallery.identify(faces["b"], door="front", group="none")
    for _ in range(3):
        gallery.verify("b", BLACK, door="garage")
        gallery.verify("c", faces["a"], door="front")
    for margin in (0.3, 0.3, 0.2, 0.07, 0.05, 0.02):
        gallery.verify("d", scoring(gallery, faces["d"], "d", threshold + margin), door="front")

    found = gallery.doors()
    assert (found.total, found.misses, len(found.attempts), len(found.days) <= 2) == (
        14,
        7,
        14,
        True,
    )
    assert [astuple(each)[:4] for each in found.failing + found.sliding + found.other_faces][:2] == [("b", "B", 3, 3), ("d", "D", 6, 0)]  # fmt: skip
    assert [(each.person_id, each.attempts) for each in found.other_faces] == [("c", 3)]
    causes = {each.door: each.causes for each in found.doors}
    assert causes == {"garage": {"dark": 3}, "front": {"other_face": 3, "empty_group": 1}}
    assert found.doors == gallery.doors(since="1h").doors and gallery.doors("b").total == 3
    assert reasons(gallery.status().needs_photo[:2]) == {"b": "failing", "d": "sliding"}
    text = invoke("doors", "--db", database_url).stdout
    assert "b (B)  missed 3 of the last 3" in text and "3 of 3 missed (100.0%)  3 dark" in text
    gallery.enroll([Entry("b", faces["b2"])])
    assert gallery.doors().failing == []


def test_entries_that_only_learning_or_aging_allowed(gallery, faces):
    strict = Gallery(verify_threshold=0.92)
    assert not strict.verify("a", faces["a2"], door="d").match
    assert gallery.learn_from(
        gallery.verify("a", faces["a2"], door="d"), [faces["a2"]], "pin"
    ).learned
    gallery.doors()
    assert strict.verify("a", faces["a2"], door="d").match
    gallery.run(40)
    aged = next(photo.id for photo in gallery.person("b").photos if photo.synthetic)
    probe = gallery.photo(aged)
    strict = Gallery(verify_threshold=gallery.verify("b", probe).score - 0.001)
    assert strict.verify("b", probe, door="d").match
    found = wait_until(lambda: (found := strict.doors()).total == 4 and found)
    assert [each.kind for each in found.attempts] == ["aged", "learned", "original", "original"]
    assert (found.only_learned, found.only_aged) == (1, 1)


def test_attempts_are_exported_and_erased_with_the_person(gallery, faces, home, tmp_path):
    report("verify", "a", faces["a2"], "--door", "front")
    (attempt,) = report("doors", "--person", "a")["attempts"]
    assert {"at", "door", "person_id", "match", "score", "kind"} <= attempt.keys()
    gallery.export("out", "a")
    assert len(json.loads((tmp_path / "out/person.json").read_text())["door_attempts"]) == 1
    gallery.identify(faces["a"], door="front")
    gallery.erase("a")
    assert gallery.doors().attempts == []
    assert dump(f"sqlite:///{home}/gallery.db", ours=True)["refresher_door_trends"] == []


def test_attempts_expire_and_zero_days_turns_the_log_off(gallery, faces, home, monkeypatch):
    def rows():
        tables = dump(f"sqlite:///{home}/gallery.db", ours=True)
        return [len(tables[f"refresher_door_{name}"]) for name in ("log", "days", "trends")]

    for days, name in ((92, "a"), (89, "b")):
        monkeypatch.setattr(
            "refresher.recognition.identification.now", lambda days=days: days_ago(days)
        )
        gallery.identify(faces[name], door="front")
    assert gallery.doors().total == 1 and rows() == [1, 1, 1]
    with Gallery(door_log_days=0) as off:
        off.identify(faces["c"], door="front")
        off.run()
    assert rows() == [0, 0, 0]


def test_the_log_never_holds_up_an_answer_and_its_failure_is_a_problem(gallery, faces, monkeypatch):
    with gallery._context.write():
        assert gallery.identify(faces["a"], door="front").match

    def fail(*given):
        raise DatabaseError("no room")

    with monkeypatch.context() as patch:
        gallery.doors()
        patch.setattr(access_log_writer, "_write", fail)
        assert gallery.identify(faces["b"], door="front").match
        assert problems(gallery) == {"door_log": "no room"}
    assert gallery.doors().total == 2 and problems(gallery) == {}
