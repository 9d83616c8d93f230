import csv
import json
import sqlite3

import faiss
import numpy as np
import pytest
from helpers import days_ago, dump, identify_person_id, invoke, report, sql

from refresher import Capture, Entry, Gallery, RefresherError
from refresher.store.database import Database
from refresher.store.template_batch import TemplateBatch
from refresher.vision.image_io import SYNTHETIC

THEIRS = """
    SELECT t.person, t.kind, t.grade, v.vector, f.jpeg
    FROM refresher_templates t JOIN refresher_people p ON p.id = t.person
    JOIN refresher_vectors v ON v.template = t.id JOIN refresher_photos f ON f.template = t.id
    WHERE p.person_id = :name
"""


def traces(gallery, name):
    """Runs of bytes from a person's vectors and photos, as stored and as indexed."""
    with gallery._context.index.current() as (_, index):
        space = index.space
    found = [name.encode()]
    for row in sql(str(gallery._context.database.url), THEIRS, name=name):
        *_, vector, jpeg = row
        found += [vector[100:132], space.templates(TemplateBatch.of([row])).tobytes()[100:132]]
        found += [jpeg[start : start + 32] for start in range(1500, len(jpeg) - 32, 700)]
    return found


def test_no_byte_of_an_erased_person_remains(faces, home):
    gallery = Gallery()
    gallery.enroll([*(Entry(name, faces[name]) for name in "bcd"), Entry("mortimer", faces["a"])])
    gallery.learn([Capture("mortimer", faces["a2"], days_ago(1), "pin")])
    for years in (10, 20):
        gallery.run(years)
    wanted = traces(gallery, "mortimer")
    (home / "gallery.db.before-0001").write_bytes(b"".join(wanted))
    with sqlite3.connect(home / "gallery.db") as other_process:
        other_process.execute("SELECT 1 FROM refresher_state").fetchall()
        report("erase", "mortimer", "--yes")
        gallery.rollback()
        assert (
            identify_person_id(gallery, faces["a"]) is None
            and identify_person_id(gallery, faces["c"]) == "c"
        )
        content = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert len(wanted) > 20 and not any(trace in content for trace in wanted)
    assert traces(gallery, "c")[1] in content
    assert [event.action for event in gallery.history("mortimer")] == ["erase", "learn", "enroll"]


def test_erasing_from_a_hosts_own_file_leaves_its_rows_alone(faces, tmp_path):
    url = f"sqlite:///{tmp_path}/site.db"
    sql(url, "CREATE TABLE staff (name)")
    sql(url, "INSERT INTO staff (rowid, name) VALUES (7, 'x')")
    gallery = Gallery(db=url)
    gallery.enroll(Entry(name * 9, faces[name]) for name in "abc")
    gallery.run(10)
    wanted = traces(gallery, "b" * 9)[1:]
    gallery.erase("b" * 9)
    assert not any(trace in (tmp_path / "site.db").read_bytes() for trace in wanted)
    assert (
        sql(url, "SELECT rowid FROM staff") == [(7,)] and gallery.verify("c" * 9, faces["c2"]).match
    )


def test_no_row_remains_on_any_database(database_url, faces):
    gallery = Gallery(db=database_url)
    gallery.enroll([Entry("mortimer", faces["a"])])
    gallery.learn([Capture("mortimer", faces["a2"], days_ago(1), "pin")])
    gallery.run(10)
    gallery.erase("mortimer")
    tables = dump(database_url, ours=True)
    assert "mortimer" not in str(tables)
    for name in ("people", "templates", "photos", "vectors", "attempts", "captures"):
        assert tables[f"refresher_{name}"] == []


def test_another_machines_index_file_is_rewritten_at_its_next_query(gallery, faces, home, tmp_path):
    other = Gallery(tmp_path / "other", db=f"sqlite:///{home}/gallery.db")
    indexed = traces(other, "a")[2]
    (path,) = (tmp_path / "other" / "index").iterdir()
    assert indexed in path.read_bytes()
    gallery.erase("a")
    assert identify_person_id(other, faces["a"]) is None and indexed not in path.read_bytes()


def test_an_interrupted_erasure_is_reported_and_finished(gallery, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Database, "scrub", lambda self: 1 / 0)
        gallery.erase("a")
    assert "erasure" in gallery.status().problems[0]
    gallery.run(10)
    assert gallery.status().problems == []


def test_erase_needs_confirming(gallery):
    assert invoke("erase", "a").exit_code == 2 and gallery.status().people == 4


@pytest.mark.parametrize("habits", [[], np.eye(2, 128).tolist()])
def test_plain_faiss_gives_our_scores_from_an_export(gallery, faces, tmp_path, habits):
    gallery.run(10)
    with gallery._context.write() as tx:
        tx.set_state(calibration=tx.state.calibration | {"habits": habits})
    gallery.export("out")
    ids, vectors = json.loads((tmp_path / "out/ids.json").read_text()), np.load("out/vectors.npy")
    (probe,) = gallery.models().embed([faces["c2"]])
    found, rows = faiss.read_index("out/index.faiss").search(probe[None], 1)
    assert ids[rows[0, 0]] == "c" and found[0, 0] == pytest.approx(
        gallery.identify(probe).score, abs=1e-3
    )
    assert vectors.shape == (8, 128) and np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert SYNTHETIC in (tmp_path / "out/aged/c.jpg").read_bytes()
    with pytest.raises(RefresherError, match="not an empty folder"):
        gallery.export("out")


def test_ids_stay_text_in_exports(faces, tmp_path):
    ids = ["../x", "=1+1", "<script>", "Ab", "aB", "..", "张" * 200]
    gallery = Gallery(identify_threshold=1)
    gallery.enroll(Entry(name, faces[face]) for name, face in zip(ids, "aabbccd", strict=True))
    gallery.run(10)
    gallery.export("out")
    assert len({path.name.casefold() for path in (tmp_path / "out/aged").glob("*.jpg")}) == len(ids)
    assert set(json.loads((tmp_path / "out/ids.json").read_text())) == set(ids)
    with open("out/templates.csv", encoding="utf-8-sig") as file:
        assert "'=1+1" in {row["person_id"] for row in csv.DictReader(file)}


def test_everything_about_one_person_is_exported(gallery, faces, tmp_path):
    gallery.learn([Capture("a", faces["a2"], days_ago(1), "pin")])
    for years in (10, 20):
        gallery.run(years)
    report("export", "--person", "a", "--out", "out")
    record = json.loads((tmp_path / "out/person.json").read_text())
    assert [each["kind"] for each in record["templates"]] == ["original", "learned", "aged", "aged"]
    assert all((tmp_path / "out" / each["photo"]).exists() for each in record["templates"])
    assert len(record["captures"]) == 1 and len(record["aging"]) == len(record["history"]) == 2
    assert gallery.history("a")[0].action == "export"
