"""Accidents in the host: nobody keeps access wrongly, nothing is lost, and nothing is silent."""

import shutil
import socket
import threading
from contextlib import closing, suppress
from decimal import Decimal

import pytest
import sqlalchemy as sa
from helpers import (
    configure,
    daemon,
    days_ago,
    identify_person_id,
    invoke,
    list_kinds,
    problems,
    reasons,
    sql,
    wait_until,
)
from servers import MySql
from source_table_fixture import QUERY, Host

from refresher import Capture, Entry, Gallery, RefresherError, Refused
from refresher.enrollment.enrollment import ERASED_MESSAGE
from refresher.integration import sync_revocations, sync_upserts
from refresher.parsing.flags import parse_flag
from refresher.store import connections, suspensions, template_states


def teach(gallery, faces, names="ab"):
    gallery.sync()
    gallery.learn(Capture(name, faces[f"{name}2"], days_ago(1), "badge") for name in names)
    gallery.run(10)
    return [gallery.person(name) for name in "abc"]


def days_later(monkeypatch, days):
    for module in (sync_revocations, suspensions, template_states):
        monkeypatch.setattr(module, "now", lambda: days_ago(-days))


@pytest.mark.parametrize("bad", ["19800-01-01", "-infinity", "0044-03-15 BC"])
def test_a_date_that_python_lacks_delays_no_leaver(postgres, faces, bad):
    host = Host(postgres.new_database(), faces)
    for name in "ab":
        host.add(name, name)
    gallery = host.gallery(query=QUERY.replace("updated_at", "taken_on::timestamptz AS updated_at"))
    gallery.sync()
    host.set("a", taken_on=bad)
    host.set("b", active="N")
    assert reasons(gallery.poll().warnings) == {"a": "bad_date"}
    assert [identify_person_id(gallery, faces[name]) for name in "ab"] == ["a", None]


def test_a_cell_that_is_not_text_fails_only_its_row(host):
    sql(host.url, "UPDATE staff SET id = CAST(x'5a6feb' AS TEXT) WHERE id = 'a'")
    result = host.gallery().sync()
    assert (result.enrolled, [each.reason for each in result.rejected]) == (2, ["bad_id"])


@pytest.mark.parametrize(
    ("values", "meaning"),
    [
        ([b"0", b"N", b"false", b"\0", Decimal("0.0"), "0.00", None, 0], False),
        ([b"1", b"Y", b"\1", Decimal("1.0"), "1.0", 1.0, -1, True], True),
        (["2", b"\2", "suspended", "nan"], None),
    ],
)
def test_flags(values, meaning):
    for value in values:
        try:
            assert parse_flag("active", value) is meaning, value
        except Refused:
            assert meaning is None, value


def test_a_locked_table_times_out_and_is_a_problem_until_it_is_free(database_url, faces):
    host = Host(database_url, faces)
    host.add("a", "a")
    (gallery := host.gallery(timeout_seconds=2)).sync()
    lock = {"s": "BEGIN EXCLUSIVE", "p": "LOCK staff", "m": "LOCK TABLES staff WRITE"}
    engine = sa.create_engine(connections.parse_url(database_url), poolclass=sa.NullPool)
    with engine.connect() as holder:
        holder.exec_driver_sql(lock[database_url[0]])
        with pytest.raises(RefresherError):
            gallery.poll()
        assert "lock" in problems(gallery)["sync"].lower()
    gallery.poll()
    assert problems(gallery) == {}


class Relay:
    """Passes connections on to a server of ours, until they are made to go silent."""

    def __init__(self, port):
        self._listener, self._port, self._epoch = socket.create_server(("127.0.0.1", 0)), port, 0
        self.port, self.silent, self._open = self._listener.getsockname()[1], False, []
        threading.Thread(target=self._accept, daemon=True).start()

    def go_silent(self):
        self.silent, self._epoch = True, self._epoch + 1

    def close(self):
        for each in (self._listener, *self._open):
            with suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                self._open += [near, far := socket.create_connection(("127.0.0.1", self._port))]
                for pair in [] if self.silent else [(near, far), (far, near)]:
                    threading.Thread(
                        target=self._pass, args=[*pair, self._epoch], daemon=True
                    ).start()

    def _pass(self, source, target, epoch):
        with suppress(OSError):
            while (data := source.recv(2**16)) and epoch == self._epoch:
                target.sendall(data)


def test_a_silent_host_is_reported_reconnected_to_and_not_waited_for(
    postgres, faces, home, tmp_path
):
    host = Host(postgres.new_database(), faces)
    host.add("a", "a")
    with closing(Relay(postgres.port)) as relay:
        url = host.url.replace(str(postgres.port), str(relay.port))
        configure(home, poll_seconds=0.3, source={"url": url, "query": QUERY, "timeout_seconds": 3})
        with daemon(tmp_path / "log"):
            gallery = Gallery()
            wait_until(lambda: identify_person_id(gallery, faces["a"]))
            relay.go_silent()
            assert "no answer within 3 s" in wait_until(lambda: problems(gallery).get("sync"))
            host.set("a", active="N")
            relay.silent = False
            wait_until(
                lambda: not identify_person_id(gallery, faces["a"]) and not problems(gallery)
            )
            relay.go_silent()
    assert "no answer" in (tmp_path / "log").read_text()


def test_a_clock_that_steps_back_stops_nobody_returning(host, faces, monkeypatch):
    (gallery := host.gallery()).sync()
    host.set("a", active="N")
    with monkeypatch.context() as patch:
        patch.setattr("refresher.store.people.now", lambda: days_ago(-1 / 24))
        gallery.poll()
    host.set("a", active="Y")
    assert gallery.poll().reactivated == 1


def test_a_later_leaver_is_not_held_with_a_crowd(host, faces):
    for number in range(21):
        host.add(f"temp{number}", "d")
    (gallery := host.gallery()).sync()
    host.remove("temp%")
    assert gallery.poll().held_removals == 21
    host.remove("a")
    for deactivated in (1, 0):
        result = gallery.poll()
        assert (result.deactivated, result.held_removals) == (deactivated, 21)
    assert (
        identify_person_id(gallery, faces["a"]) is None
        and "21 people" in problems(gallery)["removals"]
    )


@pytest.mark.parametrize("photo", ["d", None])
def test_someone_from_a_file_leaves_with_the_row_that_later_listed_them(host, faces, photo):
    (gallery := host.gallery()).enroll([Entry("d", faces["d"])])
    host.add("d", "d")
    host.set("d", photo=photo and faces[photo].read_bytes())
    gallery.sync()
    assert identify_person_id(gallery, faces["d"]) == "d" and problems(gallery) == {}
    host.remove("d")
    gallery.poll()
    assert identify_person_id(gallery, faces["d"]) is None


def test_a_photo_that_turns_null_is_a_problem_and_then_stops_matching(host, faces, monkeypatch):
    before = teach(gallery := host.gallery(), faces)
    for name in "ab":
        host.set(name, photo=None)
    gallery.poll(sizes=True)
    assert (
        "a, b" in problems(gallery)["no_photo"] and identify_person_id(gallery, faces["a"]) == "a"
    )
    gallery.enroll([Entry("b", faces["b2"].read_bytes() + b"\0")])
    days_later(monkeypatch, 7.1)
    gallery.poll()
    assert [identify_person_id(gallery, faces[name]) for name in "ab"] == [None, "b"] and problems(
        gallery
    ) == {}
    assert reasons(gallery.status().needs_photo[:1]) == {"a": "no_photo"}
    host.set("a", photo=faces["a"].read_bytes())
    gallery.poll(sizes=True)
    assert gallery.person("a") == before[0]


@pytest.mark.parametrize("ending", ["returns", "accepted", "a week"])
def test_lost_consent_suspends_and_only_later_deletes(host, faces, monkeypatch, ending):
    before = teach(gallery := host.gallery(), faces)
    sql(host.url, "UPDATE staff SET refresh_consent = NULL")
    gallery.poll()
    assert gallery.status().templates == {"original": 3, "learned": 0, "aged": 0}
    assert gallery.status().suspended == {"no_consent": 5} and "consent" in problems(gallery)
    if ending == "a week":
        days_later(monkeypatch, 7.1)
    if ending != "returns":
        gallery.sync(accept=ending == "accepted")
    sql(host.url, "UPDATE staff SET refresh_consent = 1")
    gallery.poll()
    assert gallery.status().suspended == problems(gallery) == {}
    assert ([gallery.person(name) for name in "abc"] == before) == (ending == "returns")


def test_a_wrong_upload_in_the_host_loses_nothing(host, faces):
    before = teach(gallery := host.gallery(), faces)
    for name in "ea":
        host.set("a", photo=faces[name].read_bytes())
        gallery.sync(full=True)
        assert [identify_person_id(gallery, faces[each]) for each in "ae"] == [
            (each == name and "a") or None for each in "ae"
        ]
    assert gallery.person("a").photos == before[0].photos


def test_someone_who_returns_with_an_unusable_photo_gets_their_templates(host, faces):
    before = teach(gallery := host.gallery(), faces)
    host.set("a", active="N")
    gallery.poll()
    host.set("a", active="Y", photo=b"\xff\xd8 junk")
    assert gallery.poll().reactivated == 1 and gallery.person("a") == before[0]
    assert host.gallery(grace_days=0).sync().erased == 0


def test_a_photo_added_by_hand_stays_until_the_hosts_own_changes(host, faces):
    (gallery := host.gallery()).sync()
    gallery.enroll([Entry("a", faces["a2"])])
    host.set("a", updated_at=1)
    gallery.run(scheduled=True)
    assert list_kinds(gallery, "a").count("original") == 2
    host.set("a", photo=faces["a"].read_bytes() + b"\0")
    assert gallery.sync().replaced == 2


@pytest.mark.parametrize("as_bytes", [False, True])
def test_a_share_that_is_away_is_a_problem_and_its_photos_are_retried(
    host, faces, tmp_path, as_bytes
):
    share = shutil.copytree(faces["a"].parent, tmp_path / "share")

    def point(name):
        host.set(name, photo=f"{name}.jpg".encode() if as_bytes else f"{name}.jpg")

    for name in "abc":
        point(name)
    (gallery := host.gallery(photo_root=share)).sync()
    share.rename(tmp_path / "away")
    host.add("d", "d")
    point("d")
    host.set("b", active="N")
    for sizes in (False, True):
        gallery.poll(sizes=sizes)
        assert "No such file" in problems(gallery)["photo_root"]
    assert [identify_person_id(gallery, faces[name]) for name in "abd"] == ["a", None, None]
    (tmp_path / "away").rename(share)
    assert gallery.poll().enrolled == 1 and problems(gallery) == {}


@pytest.mark.parametrize("ending", ["undone", "accepted"])
def test_everyone_turning_inactive_is_applied_and_a_problem(host, faces, ending):
    (gallery := host.gallery()).sync()
    sql(host.url, "UPDATE staff SET active = 'N'")
    for _ in range(2):
        gallery.poll()
        assert "3 people" in problems(gallery)["deactivations"] and not identify_person_id(
            gallery, faces["a"]
        )
    if ending == "undone":
        sql(host.url, "UPDATE staff SET active = 'Y'")
    gallery.sync(accept=ending == "accepted")
    assert problems(gallery) == {}


def test_a_fault_of_ours_is_a_problem_too_and_delays_no_leaver(host, faces, monkeypatch):
    (gallery := host.gallery()).sync()
    host.add("d", "d")
    host.set("a", active="N")
    with monkeypatch.context() as patch, pytest.raises(KeyError):
        patch.setattr(sync_upserts, "enroll_fetched", lambda *_: {}["a secret"])
        gallery.poll()
    assert problems(gallery) == {"sync_arrivals": "a fault in refresher (KeyError)"}
    assert identify_person_id(gallery, faces["a"]) is None and gallery.sync().enrolled == 1
    assert problems(gallery) == {}


def test_the_new_holder_of_an_erased_id_is_listed_with_the_remedy(host, faces):
    (gallery := host.gallery()).sync()
    gallery.erase("a")
    assert gallery.sync().rejected == []
    host.set("a", photo=faces["e"].read_bytes())
    (listed,) = gallery.sync().rejected
    assert (
        listed.detail == ERASED_MESSAGE and reasons(gallery.status().needs_photo)["a"] == "erased"
    )
    gallery.activate("a")
    assert gallery.poll().enrolled == 1 and identify_person_id(gallery, faces["e"]) == "a"


@pytest.fixture
def door(host, faces):
    """A gallery that follows a table of captures, and a way to add to that."""
    host.gallery().sync()
    sql(host.url, "CREATE TABLE door (capture_id, person_id, photo, taken_at, confirmed_by)")

    def add(number, name, days):
        photo = faces[f"{name}2"].read_bytes() + bytes(days)
        sql(host.url, "INSERT INTO door VALUES (:n, :who, :photo, :at, 'pin')", n=number, who=name, photo=photo, at=str(days_ago(days)))  # fmt: skip

    return Gallery(captures={"url": host.url, "query": "SELECT * FROM door"}), add


@pytest.mark.parametrize("emptied", [True, False])
def test_learning_goes_on_when_capture_ids_restart(host, door, emptied):
    gallery, add = door
    add(90_000, "a", 40)
    assert gallery.learn().learned == 1
    if emptied:
        sql(host.url, "DELETE FROM door")
    for number, days in ((1, 30), (2, 20), (7000, 10)):
        add(number, "a", days)
        assert [gallery.learn().learned for _ in range(2)] == [1, 0]


def test_a_broken_captures_query_is_a_problem_until_it_works(host, door):
    gallery, _ = door
    sql(host.url, "ALTER TABLE door RENAME TO moved")
    assert invoke("status", "--check").exit_code == 0
    with pytest.raises(RefresherError):
        gallery.learn()
    assert (
        "captures: " in (check := invoke("status", "--check").stderr) and "no such table" in check
    )
    sql(host.url, "ALTER TABLE moved RENAME TO door")
    gallery.learn()
    assert problems(gallery) == {}


def test_a_large_object_names_its_remedy_which_works(postgres, faces):
    url = postgres.new_database()
    sql(
        url,
        "CREATE TABLE staff AS SELECT 'a' AS id, lo_from_bytea(0, :p) AS p",
        p=faces["a"].read_bytes(),
    )
    query = "SELECT id AS person_id, {} AS photo FROM staff"
    with pytest.raises(RefresherError, match="lo_get"):
        Gallery(source={"url": url, "query": query.format("p")}).sync()
    assert Gallery(source={"url": url, "query": query.format("lo_get(p)")}).sync().enrolled == 1


@pytest.mark.slow
def test_mysql_with_its_default_login_and_no_tls(faces):
    with MySql() as server:
        host = Host(root := server.new_database(), faces)
        sql(root, "CREATE USER site IDENTIFIED WITH caching_sha2_password BY 'Tr0ub@dor3'")
        sql(root, "GRANT ALL ON *.* TO site")
        url = root.replace("root@", "site:Tr0ub@dor3@")
        for name in "abc":
            host.add(name, name)
        with Gallery(db=url, source={"url": url, "query": QUERY}) as gallery:
            before = teach(gallery, faces)
            for consent in (0, 1):
                host.set("a", refresh_consent=consent)
                gallery.poll()
            gallery.erase("b")
            assert gallery.person("a") == before[0] and problems(gallery) == {}
            assert [identify_person_id(gallery, faces[name]) for name in "abc"] == ["a", None, "c"]


@pytest.mark.parametrize("password", ["Tr0ub@dor3", "Tr0ub@d:o/r?3", "@Tr0ub@@dor3"])
@pytest.mark.parametrize("ending", ["", "?sslmode=require&application_name=a@b"])
def test_no_part_of_a_password_is_taken_for_the_host(password, ending):
    url = connections.parse_url(f"postgresql://me:{password}@db:5432/site{ending}")
    assert url.password == password
    assert connections.describe(url) == "postgresql://me:***@db:5432/site"
