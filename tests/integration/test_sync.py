import pytest
import sqlalchemy as sa
from helpers import configure, days_ago, identify_person_id, invoke, reasons, report, sql
from source_table_fixture import QUERY, Host

from refresher import Capture, Entry, Gallery, RefresherError
from refresher.enrollment import photo_analysis
from refresher.integration.source import Source


def test_arrivals_changes_and_departures_on_each_database(database_url, faces):
    host = Host(database_url, faces)
    gallery = Gallery(db=database_url, source={"url": database_url, "query": QUERY})
    for name in "abc":
        host.add(name, name)
    assert gallery.run().sync.enrolled == 3
    for _ in range(3):
        idle = gallery.sync()
        assert (idle.enrolled, idle.unchanged, idle.deactivated) == (0, 3, 0)
    host.add("d", "d")
    host.set("a", photo=faces["e"].read_bytes())
    host.set("b", active="N")
    host.remove("c")
    changed = gallery.sync()
    assert (changed.enrolled, changed.replaced, changed.deactivated) == (2, 1, 2)
    assert [identify_person_id(gallery, faces[name]) for name in "abcde"] == [
        None,
        None,
        None,
        "d",
        "a",
    ]


def test_a_read_only_sqlite_uri(host, tmp_path):
    assert (
        host.gallery(url=f"sqlite:///file:{tmp_path}/host.db?mode=ro&uri=true").sync().enrolled == 3
    )


def test_a_returning_person_gets_their_templates_back(host, faces):
    gallery = host.gallery()
    gallery.sync()
    gallery.learn([Capture("a", faces["a2"], days_ago(1), "badge")])
    gallery.run(10)
    before = gallery.person("a")
    host.remove("a")
    gallery.run(20)
    gallery.rollback()
    host.add("a", "a")
    assert gallery.poll().reactivated == 1 and gallery.person("a") == before


@pytest.mark.parametrize("new_photo", ["e", None])
def test_a_reused_id_inherits_nothing(host, faces, new_photo):
    gallery = host.gallery()
    gallery.run()
    gallery.learn([Capture("a", faces["a2"], days_ago(1), "badge")])
    host.set("a", active="N")
    gallery.poll()
    host.set("a", active="Y", photo=new_photo and faces[new_photo].read_bytes())
    gallery.poll()
    assert (identify_person_id(gallery, faces["a"]), identify_person_id(gallery, faces["e"])) == (
        None,
        new_photo and "a",
    )


def test_leavers_are_erased_after_the_grace_period(host):
    host.gallery().sync()
    host.remove("a")
    assert host.gallery().sync().erased == 0
    assert host.gallery(grace_days=0).sync().erased == 1
    assert [person.person_id for person in host.gallery().people()] == ["b", "c"]
    host.add("a", "a")
    assert host.gallery().sync().enrolled == 1


def test_operators_decisions_stand(host, faces):
    gallery = host.gallery()
    gallery.sync()
    gallery.enroll([Entry("visitor", faces["d"])])
    gallery.deactivate("a")
    gallery.erase("b")
    for active in "NY":
        for name in "ab":
            host.set(name, active=active)
        result = gallery.sync(full=True)
    assert result.suppressed == 1
    assert [identify_person_id(gallery, faces[name]) for name in "abcd"] == [
        None,
        None,
        "c",
        "visitor",
    ]
    gallery.poll()
    gallery.activate("b")
    assert gallery.poll().enrolled == 1


def test_a_failed_query_changes_nothing(host, faces, home, tmp_path):
    for broken, message in (
        ({"query": "SELECT 1 AS id"}, "no person_id, photo column"),
        ({"url": "sqlite:///absent.db"}, "absent.db"),
    ):
        with pytest.raises(RefresherError, match=message):
            host.gallery(**broken).run()
    assert not home.exists() and not (tmp_path / "absent.db").exists()
    host.gallery().sync()
    sql(host.url, "DROP TABLE staff")
    with pytest.raises(RefresherError, match="no such table"):
        host.gallery().sync()
    assert identify_person_id(host.gallery(), faces["a"]) == "a"


def test_a_mass_disappearance_is_held_but_flags_still_apply(host, faces, home):
    for number in range(21):
        host.add(f"temp{number}", "d")
    configure(home, source={"url": host.url, "query": QUERY})
    report("sync")
    host.remove("temp%")
    host.set("a", active="N")
    held = invoke("sync")
    assert held.exit_code == 3 and "sync --accept" in held.stderr
    assert report("sync", status=3)["held_removals"] == 21
    assert invoke("status", "--check").exit_code == 1 and report("status")["people"] == 23
    assert report("sync", "--accept")["deactivated"] == 21
    assert invoke("status", "--check").exit_code == 0


def test_withdrawing_consent_removes_what_was_derived(host, faces):
    gallery = host.gallery()
    gallery.run()
    gallery.learn([Capture("a", faces["a2"], days_ago(1), "badge")])
    gallery.run(20)
    host.set("a", refresh_consent=0)
    assert reasons(gallery.run(10).skipped) == {"a": "no_consent"}
    gallery.rollback(1)
    assert [photo.kind for photo in gallery.person("a").photos] == ["original"]
    assert reasons(gallery.learn([Capture("a", faces["a2"], days_ago(1), "pin")]).rejected) == {
        "a": "no_consent"
    }
    host.set("a", refresh_consent=1)
    assert gallery.run(10).skipped == []


def test_bad_rows_are_named_each_time_and_stop_nobody(host, faces):
    for name in ("null", "junk", "date", "flag", ""):
        host.add(name, "d")
    host.set("null", photo=None)
    host.set("junk", photo=b"junk")
    host.set("date", taken_on="03/04/2016")
    host.set("flag", active="suspended")
    expected = {
        "null": "missing",
        "junk": "unreadable",
        "flag": "bad_flag",
        "": "bad_id",
    }
    for _ in range(3):
        result = host.gallery().sync()
        assert reasons(result.rejected) == expected
        assert ("date", "bad_date") in {(each.person_id, each.reason) for each in result.warnings}
    status = host.gallery().status()
    assert status.people == 4 and [need.person_id for need in status.needs_photo[:2]] == [
        "junk",
        "null",
    ]


def test_a_missing_date_is_reported_or_defaulted(host):
    host.set("a", taken_on=None)
    assert reasons(host.gallery().sync().warnings) == {"a": "no_date"}
    dated = Gallery(source={"url": host.url, "query": QUERY}, default_taken_on="2015-01-01")
    assert dated.run().aged == 3


def test_an_idle_poll_reads_no_photo(host, faces):
    gallery = host.gallery()
    host.add("junk", "d")
    host.set("junk", photo=b"junk")
    gallery.sync()
    statements = []
    record = lambda connection, cursor, text, *rest: statements.append(text)  # noqa: E731
    sa.event.listen(sa.Engine, "before_cursor_execute", record)
    try:
        host.set("a", photo=faces["e"].read_bytes())
        assert gallery.poll().enrolled == gallery.poll().enrolled == 0
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", record)
    assert any("staff" in text for text in statements) and not any(
        "q.photo" in text for text in statements
    )
    assert gallery.sync().replaced == 1


def test_an_idle_sync_only_hashes_the_rows(host, faces, monkeypatch):
    gallery = host.gallery()
    gallery.sync()
    gallery.sync()
    with monkeypatch.context() as patch:
        patch.setattr(Source, "listing", None)
        assert gallery.sync().unchanged == gallery.poll().unchanged == 3
    host.set("a", active="N")
    assert gallery.sync().deactivated == 1 and identify_person_id(gallery, faces["a"]) is None


def test_a_row_that_is_away_for_half_a_sync_is_still_enrolled(host, monkeypatch):
    def glance(source, *, at_photos, real=Source.glance):
        if at_photos:
            host.remove("d")
        return real(source, at_photos=at_photos)

    gallery = host.gallery()
    gallery.sync()
    host.add("d", "d")
    with monkeypatch.context() as patch:
        patch.setattr(Source, "glance", glance)
        assert gallery.sync().enrolled == 0
    host.add("d", "d")
    assert gallery.poll().enrolled == 1


def test_a_photo_of_the_same_size_is_found_by_a_scheduled_run(host, faces):
    host.set("a", photo=faces["a"].read_bytes().ljust(50_000))
    host.gallery().sync()
    host.set("a", photo=faces["e"].read_bytes().ljust(50_000))
    assert host.gallery().run(scheduled=True).sync.replaced == 1


def test_a_deactivation_does_not_wait_for_another_sync(host, faces):
    gallery = host.gallery()
    gallery.sync()
    host.set("a", active="N")
    host.add("d", "d")
    with gallery._context.lease("sync"), pytest.raises(RefresherError, match="under way"):
        gallery.poll()
    assert identify_person_id(gallery, faces["a"]) is None


def test_a_slow_sync_does_not_bring_back_someone_who_has_just_left(host, faces, monkeypatch):
    gallery, examine = host.gallery(), photo_analysis.analyse_requests
    gallery.sync()

    def slowly(ctx, fetched):
        for group in examine(ctx, fetched):
            host.set("a", active="N")
            gallery.poll()
            yield group

    monkeypatch.setattr(photo_analysis, "analyse_requests", slowly)
    gallery.sync(full=True)
    assert identify_person_id(gallery, faces["a"]) is None


def test_a_dry_run_reports_and_stores_nothing(host, home):
    host.add("twin", "a2")
    host.add("junk", "a")
    host.set("junk", photo=b"junk")
    host.set("b", taken_on=None)
    configure(home, source={"url": host.url, "query": QUERY})
    found = report("sync", "--dry-run", "--sample", 10, status=3)
    assert (found["people"], found["enrolled"], found["dates"]) == (
        5,
        4,
        {"column": 3, "no_date": 1},
    )
    assert [set(pair[:2]) for pair in found["duplicates"]] == [{"a", "twin"}]
    assert "junk" in invoke("sync", "--dry-run").stdout
    assert [path.name for path in home.iterdir()] == ["refresher.toml"]
