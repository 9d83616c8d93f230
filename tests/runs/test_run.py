import os
import signal
import threading
from datetime import timedelta

import numpy as np
import pytest
from helpers import identify_person_id, invoke, reasons, report, scores, sql, years_ago
from servers import needs

from refresher import Entry, Gallery, refresh
from refresher.errors import LeaseConflictError, NotFound
from refresher.matching import screening
from refresher.reports import Thresholds
from refresher.runs.identity_validation import IdentityValidator
from refresher.store import generations, templates
from refresher.store.vectors import as_matrix
from refresher.vision.recognition import unit


@pytest.fixture
def small_commits(monkeypatch):
    monkeypatch.setattr(refresh, "PEOPLE_PER_COMMIT", 1)


def after_first_person(action):
    return lambda done, total: done == 1 and action()


def test_a_run_publishes_once_and_rollback_restores_every_score(gallery, faces):
    probes = [*faces.values(), *(a.output for a in gallery.age([faces["a"]], 30, "aged"))]
    before = scores(gallery, probes)
    first = gallery.run(30)
    assert (first.generation, first.aged, first.skipped) == (1, 4, [])
    aged = scores(gallery, probes)
    assert aged != before
    second = gallery.run(30)
    assert (second.generation, second.aged, second.unchanged) == (1, 0, 4)
    assert gallery.run(10).generation == 2
    assert gallery.rollback() == 1 and scores(gallery, probes) == aged
    assert gallery.rollback() is None and scores(gallery, probes) == before
    with pytest.raises(NotFound):
        gallery.rollback()
    with pytest.raises(NotFound, match="choose from 1, 2, 0"):
        gallery.rollback(9)


def test_auto_uses_each_photos_age(faces):
    gallery = Gallery()
    gallery.enroll([
        Entry("two", faces["a"], years_ago(2)), Entry("seven", faces["b"], years_ago(7)),
        Entry("seven", faces["b2"], years_ago(20)), Entry("undated", faces["c"]),
        Entry("child", faces["d"], years_ago(9), years_ago(26)),
    ])  # fmt: skip
    result = gallery.run()
    assert (result.aged, result.unchanged) == (1, 1)
    assert reasons(result.skipped) == {"undated": "no_date", "child": "minor"}
    assert [photo.years for photo in gallery.person("seven").photos if photo.synthetic] == [7]
    assert reasons(gallery.run(10).skipped) == {"child": "minor"}


def test_only_those_whose_photo_or_method_changed_are_due(gallery, faces):
    gallery.run(10)
    gallery.enroll([Entry("a", faces["a2"]), Entry("e", faces["e"])])
    preview = gallery.run(10, dry_run=True)
    assert (preview.generation, preview.aged, preview.unchanged) == (1, 2, 3)
    result = gallery.run(10)
    assert (result.generation, result.aged, result.unchanged) == (2, 2, 3)
    assert gallery.status().templates == {"original": 6, "learned": 0, "aged": 5}
    result = gallery.run(10, "bitrack")
    assert result.aged + len(result.skipped) == 5 and result.aged


def test_a_refused_person_is_not_tried_again(gallery):
    strict = Gallery(verify_threshold=0.999)
    assert set(reasons(strict.run(30).skipped).values()) == {"identity_lost"}
    again = strict.run(30, progress=lambda *_: pytest.fail("nobody is due"))
    assert (again.generation, len(again.skipped)) == (1, 4)


def test_an_aged_face_may_not_move_towards_someone_else(gallery):
    with gallery._context.read() as tx:
        scoring = gallery._context.scoring(tx)
        likeness = IdentityValidator(
            tx, scoring, Thresholds(identify=0.45, verify=0.35, basis="explicit")
        )
        a, b = (as_matrix([templates.of_people(tx, [key])[key][0].vector])[0] for key in (1, 2))
    between, nearer_a = unit(a + b), unit(a + 0.9 * b)
    found = likeness.refusals(
        np.ones(4, int), np.array([a, a, a, between]), np.array([a, b, between, nearer_a])
    )
    assert [each and each.reason for each in found] == [
        None,
        "identity_lost",
        "too_close_to_other",
        None,
    ]


def test_rollback_pauses_scheduled_runs_until_a_manual_one(gallery):
    gallery.run(10)
    gallery.rollback()
    assert gallery.run(10, scheduled=True).paused and gallery.status().generation is None
    assert gallery.run(10).aged == 4
    assert not gallery.status().paused


def test_a_stopped_run_publishes_nothing_and_resumes(gallery, faces, small_commits):
    gallery.run(10)
    before = scores(gallery, faces.values())
    with pytest.raises(ZeroDivisionError):
        gallery.run(20, progress=after_first_person(lambda: 1 / 0))
    assert scores(gallery, faces.values()) == before
    totals = set()
    result = gallery.run(20, progress=lambda done, total: totals.add(total))
    assert (result.generation, result.aged, totals) == (2, 4, {3})


def test_changes_during_a_run_act_at_once_and_last(gallery, faces, small_commits):
    def interfere():
        gallery.erase("a")
        gallery.erase("c")
        gallery.enroll([Entry("d", faces["e"])], replace=True)
        with pytest.raises(LeaseConflictError, match="already under way"):
            gallery.run(5)

    gallery.run(10, progress=after_first_person(interfere))
    assert gallery.status().templates == {"original": 2, "learned": 0, "aged": 1}
    assert [identify_person_id(gallery, faces[name]) for name in "abcde"] == [
        None,
        "b",
        None,
        None,
        "d",
    ]


def test_rollback_stops_a_run(gallery, small_commits):
    gallery.run(10)
    with pytest.raises(LeaseConflictError, match="rollback"):
        gallery.run(20, progress=after_first_person(gallery.rollback))
    assert gallery.status().generation is None and gallery.status().paused


def test_superseded_generations_expire(gallery, home, monkeypatch):
    for years in (10, 20):
        gallery.run(years)
    later = generations.now() + timedelta(days=31)
    monkeypatch.setattr(generations, "now", lambda: later)
    gallery.run(20)
    assert [each.id for each in gallery.generations()] == [2]
    assert sql(f"sqlite:///{home}/gallery.db", "SELECT COUNT(*) FROM refresher_photos") == [(8,)]


def test_each_answer_comes_from_one_whole_generation(gallery, faces):
    (probe,) = gallery.models().embed([gallery.age([faces["a"]], 30, "aged")[0].output])
    expected, seen, stop = {None: gallery.identify(probe).candidates}, [], threading.Event()

    def door():
        while not stop.wait(0.002):
            seen.append(gallery.identify(probe))

    threads = [threading.Thread(target=door) for _ in range(8)]
    for thread in threads:
        thread.start()
    for years in (10, 30, 20):
        generation = Gallery().run(years).generation
        expected[generation] = gallery.identify(probe).candidates
    stop.set()
    for thread in threads:
        thread.join()
    assert len({each.generation for each in seen}) > 1
    assert all(each.candidates == expected[each.generation] for each in seen)


@pytest.mark.parametrize("years", ["0", "61", "-3", "1.5", "soon"])
def test_years_out_of_range(gallery, years):
    result = invoke("run", "--years", years)
    assert result.exit_code == 2 and "years" in result.stderr


def test_the_command_reports_and_exits_by_the_contract(gallery, faces):
    assert len(report("run", status=3)["skipped"]) == 4
    assert report("run", "--years", 10).keys() >= {
        "generation",
        "aged",
        "unchanged",
        "skipped",
        "thresholds",
    }
    assert report("identify", faces["e"], status=3)["person_id"] is None
    assert report("verify", "a", faces["a2"])["match"] is True
    assert report("status")["templates"] == {"original": 4, "aged": 4, "learned": 0}
    assert report("history")["events"][0]["action"] == "publish"
    assert report("rollback")["generation"] is None


@pytest.mark.slow
def test_a_cluster_gives_identical_results_despite_losing_a_worker(faces, tmp_path, monkeypatch):
    needs("distributed")
    from distributed import LocalCluster

    monkeypatch.setattr(
        screening, "MIN_PLACEHOLDER_IDS", 99
    )  # The sample faces must stand for many people.
    entries = [Entry(f"{name}-{copy}", path) for copy in range(12) for name, path in faces.items()]
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster:

        def lose_a_worker(done, total):
            if done == 0:
                threading.Timer(0.3, os.kill, [cluster.workers[0].pid, signal.SIGKILL]).start()

        for name, address in (("here", None), ("there", cluster.scheduler_address)):
            gallery = Gallery(tmp_path / name, cluster=address)
            gallery.enroll(entries)
            gallery.run(10, progress=lose_a_worker if address else lambda *_: None)
            gallery.export(tmp_path / f"{name}-export")
    here, there = (
        np.load(tmp_path / f"{name}-export" / "vectors.npy") for name in ("here", "there")
    )
    assert len(here) > len(entries) and np.array_equal(here, there)
