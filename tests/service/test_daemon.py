import json
from datetime import timedelta

import pytest
from helpers import (
    configure,
    daemon,
    days_ago,
    identify_person_id,
    invoke,
    sql,
    wait_until,
    years_ago,
)

from refresher import Gallery, RefresherError, refresh
from refresher.errors import DatabaseError
from refresher.parsing.cron import Schedule
from refresher.parsing.dates import now
from refresher.service.jobs import Jobs
from refresher.store import key_value_store
from refresher_engines import EngineError


def note_time(gallery, note, **ago):
    with gallery._context.write() as tx:
        note.set(tx, now() - timedelta(**ago))


def sees(gallery, photo, expected):
    try:
        return identify_person_id(gallery, photo) == expected
    except RefresherError:
        return False


@pytest.fixture
def site(postgres, home, faces):
    """A host and a gallery on one server, with a way to add people."""
    url = postgres.new_database()
    sql(url, "CREATE TABLE staff (person_id TEXT, photo TEXT, taken_on DATE, active BOOL)")
    sql(
        url,
        "CREATE TABLE door (person_id TEXT, photo TEXT, taken_at TIMESTAMPTZ, confirmed_by TEXT)",
    )
    queries = {
        name: {"url": url, "query": f"SELECT * FROM {table}"}
        for name, table in (("source", "staff"), ("captures", "door"))
    }
    configure(home, db=url, poll_seconds=0.3, **queries)

    def add(name):
        sql(
            url,
            "INSERT INTO staff VALUES (:n, :p, :d, true)",
            n=name,
            p=str(faces[name]),
            d=years_ago(9),
        )

    return url, add


def test_two_daemons_follow_the_host_make_up_one_run_and_outlive_a_restart(
    site, postgres, faces, tmp_path
):
    url, add = site
    add("a")
    gallery, options = Gallery(), ["--cron", "@daily", "--log-format", "json"]
    with daemon(tmp_path / "1.log", *options), daemon(tmp_path / "2.log", *options):
        wait_until(lambda: sees(gallery, faces["a"], "a"))
        assert gallery.status().generation is None
        note_time(gallery, key_value_store.LAST_RUN_AT, days=5)
        wait_until(lambda: gallery.status().generation)

        postgres.stop()
        wait_until(lambda: "will be tried again" in (tmp_path / "1.log").read_text())
        postgres.start()
        add("b")
        wait_until(lambda: sees(gallery, faces["b"], "b"))
        sql(url, "INSERT INTO door VALUES ('b', :p, :t, 'pin')", p=str(faces["b2"]), t=days_ago(0))
        sql(url, "UPDATE staff SET active = false WHERE person_id = 'a'")
        wait_until(
            lambda: sees(gallery, faces["a"], None) and gallery.status().templates["learned"]
        )
        wait_until(lambda: invoke("status", "--check").exit_code == 0, 30)
    assert [event.action for event in gallery.history()].count("publish") == 1
    assert gallery.status().templates["original"] == 1
    assert json.loads((tmp_path / "1.log").read_text().splitlines()[-1])["message"] == "stopping"


def test_a_database_restart_in_mid_run(site, postgres, faces, monkeypatch):
    monkeypatch.setattr(refresh, "PEOPLE_PER_COMMIT", 1)
    for name in "abcd":
        site[1](name)
    gallery = Gallery()
    gallery.run(10)
    with pytest.raises(DatabaseError):
        gallery.run(20, progress=lambda done, total: done == 2 and postgres.stop())
    postgres.start()
    assert gallery.identify(faces["a"]).generation == 1
    assert (gallery.run(20).aged, gallery.status().generation) == (4, 2)


@pytest.mark.slow
def test_the_cron_time_starts_a_run(gallery, tmp_path):
    with daemon(tmp_path / "log", "--cron", "* * * * *", "--years", 10):
        wait_until(lambda: gallery.status().generation, 90)
    assert gallery.status().templates["aged"] == 4


def test_a_paused_gallery_is_skipped_once_and_then_reported_overdue(gallery, caplog):
    gallery.run(10)
    gallery.rollback()
    note_time(gallery, key_value_store.LAST_RUN_AT, days=2)
    jobs = Jobs(Gallery(years=10), Schedule.parse("@daily"))
    for _ in range(3):
        jobs.refresh_if_due()
    assert caplog.text.count("paused") == 1 and gallery.status().generation is None
    note_time(gallery, key_value_store.LAST_RUN_AT, days=3)
    assert "rollback paused it" in invoke("status", "--check").stderr


def test_a_fault_that_would_stop_the_doors_is_a_problem(gallery, monkeypatch):
    def fail(*given):
        raise EngineError("the card has gone")

    jobs = Jobs(gallery, Schedule.parse("@yearly"))
    with monkeypatch.context() as patch:
        patch.setattr(gallery.models().recogniser, "embed_both_ways", fail)
        jobs.check_doors()
    assert gallery.readiness().problems == ["doors: the card has gone"]
    jobs.check_doors()
    assert gallery.readiness().problems == []


def test_a_dead_daemon_makes_the_check_fail(site):
    site[1]("a")
    gallery = Gallery()
    gallery.run()
    Jobs(gallery, Schedule.parse("@yearly")).refresh_if_due()
    assert invoke("status", "--check").exit_code == 0
    note_time(gallery, key_value_store.LAST_SYNC_AT, seconds=30)
    result = invoke("status", "--check")
    assert result.exit_code == 1 and "sync is overdue" in result.stderr
