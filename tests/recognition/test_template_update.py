import shutil
from datetime import timedelta

import numpy as np
import pytest
from helpers import (
    THOROUGH_PACKS,
    cacd_pairs,
    days_ago,
    dump,
    reasons,
    report,
    scores,
    sql,
)

from refresher import Capture, Entry, Gallery
from refresher.errors import NotFound
from refresher.store import captures


def variant(path, number):
    """The same photo as a different file."""
    return path.read_bytes() + bytes(number + 1)


def learned(gallery, person_id):
    return [photo for photo in gallery.person(person_id).photos if photo.kind == "learned"]


@pytest.fixture
def strict(gallery, faces):
    """A gallery in which `a2` just misses."""
    return Gallery(verify_threshold=min(1, gallery.verify("a", faces["a2"]).score + 0.01))


def test_a_capture_is_learned_once_and_can_be_forgotten(gallery, faces, tmp_path):
    before = scores(gallery, faces.values())
    (tmp_path / "captures.csv").write_text(
        f"person_id;photo;taken_at;confirmed_by\na;{faces['a2']};2026-03-01 08:00;Badge\n"
    )
    assert report("learn", "captures.csv") == {
        "learned": 1,
        "repeated": 0,
        "held": [],
        "rejected": [],
        "provisional": 0,
        "promoted": 0,
    }
    assert report("learn", "captures.csv")["repeated"] == 1
    assert gallery.identify(faces["a2"]).score == 1
    gallery.run(10)
    assert report("forget", "a")["removed"] == 1
    assert gallery.status().templates == {"original": 4, "learned": 0, "aged": 3}
    assert report("learn", "captures.csv", status=3)["rejected"][0]["reason"] == "forgotten"
    gallery.rollback()
    assert scores(gallery, faces.values()) == before
    assert [event.action for event in gallery.history("a")] == ["forget", "learn", "enroll"]


def test_what_is_never_learned(gallery, faces):
    gallery.deactivate("d")
    result = gallery.learn([
        Capture("a", faces["b2"], days_ago(1), "badge"), Capture("b", faces["b2"], days_ago(1), "face"),
        Capture("c", faces["c2"], days_ago(-9), "pin"), Capture("d", faces["d2"], days_ago(1), "pin"),
        Capture("e", faces["e"], days_ago(1), "pin"), Capture("a ", b"junk", days_ago(0), ""),
    ])  # fmt: skip
    assert (result.learned, result.held) == (0, [])
    assert sorted(each.reason for each in result.rejected) == [
        "bad_date",
        "inactive",
        "no_match",
        "unconfirmed",
        "unconfirmed",
        "unknown_person",
    ]


def test_a_capture_that_fits_someone_else_better_is_not_learned(gallery, faces):
    gallery.enroll([Entry("twin", faces["a2"])])
    result = gallery.learn([Capture("a", variant(faces["a2"], 0), days_ago(1), "badge")])
    assert reasons(result.held + result.rejected) == {"a": "fits_other"}


def test_speed_and_storage_are_bounded(gallery, faces):
    result = gallery.learn(
        Capture("a", variant(faces["a2"], day), days_ago(day), "pin") for day in range(0, 140, 2)
    )
    assert result.learned == 18 and {each.reason for each in result.rejected} == {"too_soon"}
    dates = sorted(photo.taken_on for photo in learned(gallery, "a"))
    assert len(dates) == 8 and (dates[0], dates[-1]) == (days_ago(138).date(), days_ago(2).date())


def test_aging_starts_from_the_newest_real_photo(faces):
    gallery = Gallery()
    gallery.enroll([Entry("a", faces["a"], days_ago(20 * 366).date())])
    gallery.learn([Capture("a", faces["a2"], days_ago(4 * 366), "pin")])
    gallery.run()
    assert [photo.years for photo in gallery.person("a").photos if photo.synthetic] == [4]


def test_a_near_miss_waits_for_an_operator(strict, faces):
    before = scores(strict, [faces["a2"]])
    result = strict.learn(
        Capture("a", variant(faces["a2"], n), days_ago(n), "pin") for n in range(5)
    )
    assert {each.reason for each in result.held} == {"near_miss"} and scores(
        strict, [faces["a2"]]
    ) == before
    first, second, third = (each["id"] for each in report("held")["held"])
    report("reject", first)
    report("approve", second)
    with pytest.raises(NotFound):
        strict.approve(first)
    assert [each.id for each in strict.held()] == [third] and len(learned(strict, "a")) == 1
    assert [event.action for event in strict.history("a")[1:3]] == ["approve", "reject"]


def test_an_approved_capture_is_not_the_one_thinned_out(gallery, strict, faces):
    gallery.learn(Capture("a", variant(faces["a"], n), days_ago(30 * n), "pin") for n in range(8))
    strict.learn([Capture("a", faces["a2"], days_ago(52), "pin")])
    (capture,) = strict.held()
    strict.approve(capture.id)
    kept = [photo.id for photo in learned(gallery, "a")]
    assert len(kept) == 8 and capture.photo_id in kept


def test_held_and_rejected_captures_expire(strict, faces, home, monkeypatch):
    strict.learn([Capture(name, faces["a2"], days_ago(1), "pin") for name in "ab"])
    later = captures.now() + timedelta(days=31)
    monkeypatch.setattr(captures, "now", lambda: later)
    strict.learn([])
    tables = dump(f"sqlite:///{home}/gallery.db", ours=True)
    assert tables["refresher_captures"] == [] and len(tables["refresher_photos"]) == 4


@pytest.mark.parametrize("cursor", ["id AS capture_id,", ""])
def test_a_stream_survives_restarts_and_late_rows(gallery, database_url, faces, cursor):
    sql(database_url, "CREATE TABLE door (id INTEGER, who VARCHAR(9), path TEXT, seen TIMESTAMP)")
    query = f"SELECT {cursor} who AS person_id, path AS photo, seen AS taken_at, 'pin' AS confirmed_by FROM door"

    def arrives(number, name, days):
        seen = days_ago(days).replace(tzinfo=None).isoformat(" ")
        sql(
            database_url,
            "INSERT INTO door VALUES (:n, :who, :path, :seen)",
            n=number,
            who=name,
            path=str(faces[f"{name}2"]),
            seen=seen,
        )

    def poll():
        result = Gallery(captures={"url": database_url, "query": query}).learn()
        return result.learned, result.repeated, len(result.rejected)

    assert poll() == (0, 0, 0)
    arrives(1, "e", 90)
    arrives(90_010, "a", 1)
    assert (poll(), poll()) == ((1, 0, 1), (0, 0, 0))
    arrives(90_005, "b", 3)
    arrives(90_011, "a", 0)
    assert (poll(), poll()) == ((1, 1, 0), (0, 0, 0))


@pytest.mark.shared
@THOROUGH_PACKS
def test_5000_strangers_on_other_peoples_badges(cacd_half, pack, home):
    shutil.copytree(cacd_half, home)
    gallery, pairs, random = Gallery(pack=pack), cacd_pairs(), np.random.default_rng(0)
    strangers = [photo for _, *both in pairs[499:] for photo in both]
    attempts = [
        Capture(
            pairs[random.integers(499)][0], strangers[n % len(strangers)], days_ago(n / 5), "badge"
        )
        for n in range(5000)
    ]
    result = gallery.learn(attempts)
    print(f"{pack.name}: {result.learned} learned and {len(result.held)} held of 5,000")
    assert result.learned <= 11
    assert (
        gallery.learn(
            Capture(person, second, days_ago(0), "") for person, _, second in pairs[:499]
        ).learned
        == 0
    )
