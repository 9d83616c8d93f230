"""The manual's backup and restore commands work, and a restore gives nobody their access back."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import (
    ROOT,
    copy_database,
    days_ago,
    identify_person_id,
    invoke,
    list_kinds,
    problems,
    report,
    sql,
)
from servers import unavailable
from synthetic_faces import THRESHOLDS

from refresher import Capture, Entry, Gallery

BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/operating.md").read_text(), re.DOTALL)


def commands(program):
    """The manual's two commands for this database, as functions."""
    (block,) = [each for each in BLOCKS if each.startswith(program)]
    path = os.pathsep.join([os.environ.get("REFRESHER_TEST_POSTGRES", ""), os.environ["PATH"]])

    def run(line):
        status = subprocess.run(line, shell=True, env=os.environ | {"PATH": path}).returncode
        if status == 127:
            unavailable(f"{program} is not installed")
        assert status == 0

    return [lambda line=line: run(line) for line in block.splitlines()]


@pytest.fixture(params=["sqlite", "postgres"])
def backup_commands(request, home, monkeypatch):
    """Point `REFRESHER_DB` at each kind of database, and return the manual's commands for it."""
    if request.param == "sqlite":
        monkeypatch.setenv("REFRESHER_DB", f"sqlite:///{home}/gallery.db")
        return commands("sqlite3")
    monkeypatch.setenv("REFRESHER_DB", url := request.getfixturevalue("postgres").new_database())
    sql(url, "CREATE TABLE theirs AS SELECT 1")
    return commands("pg_dump")


def test_a_restore_undoes_enrolling_but_no_revocation(backup_commands, faces):
    back_up, restore = backup_commands
    with Gallery() as gallery:
        gallery.enroll(Entry(name, faces[name]) for name in "abcd")
        secrets = [gallery.create_token(name, "door") for name in ("kept", "revoked")]
        back_up()
        gallery.erase("a")
        gallery.activate("a")
        assert gallery.enroll([Entry("a", faces["e"])]).enrolled == 1
        gallery.revoke_token("revoked")
        for name in "bc":
            gallery.deactivate(name)
        gallery.activate("c")
    for _ in range(2):
        restore()
        with Gallery() as gallery:
            assert [identify_person_id(gallery, faces[name]) for name in "abcde"] == [
                None,
                None,
                "c",
                "d",
                None,
            ]
            assert [bool(gallery.token_holder(each)) for each in secrets] == [True, False]
            gallery.enroll([Entry("e", faces["e"])])
            assert gallery.run(10).aged == 3 and gallery.status().problems == []


def test_a_restore_undoes_no_reduction_of_access(backup_commands, synthetic):
    back_up, restore = backup_commands

    def offer_capture(gallery, person_id, face):
        return gallery.learn([Capture(person_id, synthetic.take_photo(face), days_ago(1), "pin")])

    with Gallery(**THRESHOLDS) as gallery:
        gallery.enroll(
            Entry(name, synthetic.take_photo(name), groups="lab|yard") for name in "abcde"
        )
        for name in "acd":
            offer_capture(gallery, name, f"{name}_near")
        for capture in (captures := gallery.held()):
            gallery.approve(capture.id)
        back_up()
        gallery.enroll([Entry("a", synthetic.take_photo("e_near"))], replace=True)
        gallery.update_person("b", groups="yard|vault")
        gallery.enroll([Entry("b", synthetic.take_photo("b"))], replace=True)
        gallery.forget("c")
        gallery.undo(captures[2].id)
        gallery.enroll([Entry("e", b"", consent=False)])
    for _ in range(2):
        restore()
        with Gallery(**THRESHOLDS) as gallery:
            faces = ["a", "a_near", "b", "c", "c_near", "d", "d_near", "e"]
            admitted = [
                face for face in faces if identify_person_id(gallery, synthetic.take_photo(face))
            ]
            assert admitted == ["b", "c", "d"] and gallery.person("b").groups == ("yard",)
            assert gallery.person("a").groups == ()
            assert [capture.id for capture in gallery.held()] == [captures[2].id]
            assert offer_capture(gallery, "c", "c_near").rejected[0].reason == "forgotten"


def test_a_replayed_replacement_passes_no_details_to_the_new_face(gallery, faces, home):
    gallery.update_person("a", name="Ann", groups="lab")
    copy_database(home / "gallery.db", "backup")
    gallery.enroll([Entry("a", faces["e"])], replace=True)
    copy_database("backup", home / "gallery.db")
    restored = Gallery()
    for face, expected in (("e", (None, ())), ("a", ("Ann", ("lab",)))):
        restored.enroll([Entry("a", faces[face])], replace=True)
        assert (restored.person("a").name, restored.person("a").groups) == expected


def test_a_reduction_that_was_reversed_is_not_replayed(gallery, faces, home):
    gallery.update_person("a", groups="lab")
    before = gallery.person("a")
    copy_database(home / "gallery.db", "backup")
    for name in "ea":
        gallery.enroll([Entry("a", faces[name])], replace=True)
    copy_database("backup", home / "gallery.db")
    assert Gallery().person("a") == before


@pytest.mark.parametrize("resolution", ["replayed", "dismissed"])
def test_a_restore_names_the_homes_yet_to_replay(backup_commands, faces, tmp_path, resolution):
    back_up, restore = backup_commands
    with Gallery() as first, Gallery(tmp_path / "second") as second:
        first.enroll(Entry(name, faces[name]) for name in "ab")
        secret = first.create_token("gate", "door")
        assert problems(second) == problems(first) == {}
        back_up()
        second.erase("a")
        second.revoke_token("gate")
    restore()
    cause = problems(Gallery())["restore"]
    name = re.search(r"\S+/second", cause)[0]
    assert invoke("status", "--check").exit_code == 1 and "/home" not in cause
    if resolution == "replayed":
        assert problems(Gallery(tmp_path / "second")).keys() == {"erasure"}
        assert identify_person_id(Gallery(), faces["a"]) is None and not Gallery().token_holder(
            secret
        )
    else:
        report("dismiss-home", name)
    assert "restore" not in problems(Gallery()) and invoke("dismiss-home", name).exit_code == 1


def test_a_restore_is_detected_for_a_home_that_joined_after_the_backup(gallery, home, tmp_path):
    copy_database(home / "gallery.db", "backup")
    Gallery(tmp_path / "second", db=f"sqlite:///{home}/gallery.db").deactivate("a")
    assert problems(Gallery()) == {}
    copy_database("backup", home / "gallery.db")
    assert "/second" in problems(Gallery())["restore"]


def test_forgetting_in_a_copy_deletes_nothing_in_the_original(gallery, faces, home, tmp_path):
    gallery.learn([Capture("a", faces["a2"], days_ago(1), "pin")])
    copy_database(home / "gallery.db", "copy")
    Gallery(db=f"sqlite:///{tmp_path}/copy").forget("a")
    assert (
        list_kinds(Gallery(), "a") == ["learned", "original"] and not Gallery().person("a").active
    )


def test_erasing_after_a_restore_says_that_it_cannot_be_sure_of_the_host(gallery, faces, tmp_path):
    url, (back_up, restore) = f"sqlite:///{tmp_path}/host.db", commands("sqlite3")
    sql(url, "CREATE TABLE faces (id INTEGER PRIMARY KEY, who, vec)")
    for name, vector in zip("ab", gallery.models().embed([faces["a"], faces["b"]]), strict=True):
        sql(url, "INSERT INTO faces (who, vec) VALUES (:n, :v)", n=name, v=vector.tobytes())
    target = {"url": url, "table": "faces", "id_column": "who", "vector_column": "vec"}
    target |= {"mode": "extra_rows", "threshold": 0.7}
    back_up()
    Gallery(write_back=target).learn([Capture("a", faces["a2"], days_ago(1), "pin")])
    restore()
    assert "cannot be sure" in Gallery(write_back=target).erase("a").refused
    assert Gallery(write_back=target).erase("b").refused is None


def test_erasing_in_a_copy_deletes_nothing_in_the_original(gallery, faces, tmp_path):
    commands("sqlite3")[0]()
    Gallery(db=f"sqlite:///{tmp_path}/gallery.backup").erase("a")
    person = Gallery().person("a")
    assert not person.active and len(person.photos) == 1


def test_erasing_and_running_at_once(faces):
    Gallery().enroll(Entry(f"{name}{copy}", faces[name]) for name in "abcd" for copy in range(3))
    with ThreadPoolExecutor(3) as pool:
        for copy in range(3):
            jobs = [pool.submit(Gallery().erase, f"{name}{copy}") for name in "ab"]
            jobs.append(pool.submit(Gallery().run, 10 + copy))
            assert [job.exception() for job in jobs] == [None] * 3
    assert Gallery().status().people == 6 and Gallery().status().problems == []
