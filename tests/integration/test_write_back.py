import base64
import json
import pickle
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from helpers import days_ago, dump, sql

from refresher import Capture, Entry, Gallery, Refused
from refresher.integration import vectors
from refresher.integration.vector_table import VectorTable
from refresher.vision.recognition import unit

ENCODINGS = {
    "float32": lambda v: v.astype("<f4").tobytes(),
    "float64": lambda v: v.astype("<f8").tobytes(),
    "base64 float32": lambda v: base64.b64encode(v.astype("<f4").tobytes()).decode(),
    "base64 float64": lambda v: base64.b64encode(v.astype("<f8").tobytes()).decode(),
    "json": lambda v: json.dumps(v.tolist()),
    "array": lambda v: v.tolist(),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_encoding_is_read_and_written_back_the_same(encoding):
    encode, direction = ENCODINGS[encoding], np.full(64, 0.125)
    found = vectors.decode(encode(25 * direction), 64)
    assert np.allclose(found.direction, direction)
    assert found.like(-direction).encoded() == encode(-25 * direction)
    for bad in (direction * 0, direction * np.nan, direction[:10], direction[:0]):
        with pytest.raises(Refused, match="bad_vector"):
            vectors.decode(encode(bad), 64)


@pytest.mark.parametrize("value", [None, 7, "text", "[[1], 2]", pickle.dumps(np.ones(64))])
def test_other_values_are_refused(value):
    with pytest.raises(Refused, match="bad_vector"):
        vectors.decode(value, 64)


class Host:
    """People `a` to `c`, with vectors that the host made from the same photos as ours."""

    def __init__(self, url, faces):
        self.url, self.faces, plain = url, faces, Gallery()
        key = {"s": "INTEGER", "p": "SERIAL", "m": "INTEGER AUTO_INCREMENT"}[url[0]]
        kind, self.encode = (
            ("FLOAT8[]", ENCODINGS["array"]) if url[0] == "p" else ("BLOB", ENCODINGS["float32"])
        )
        sql(url, f"CREATE TABLE faces (id {key} PRIMARY KEY, who VARCHAR(9), vec {kind})")
        plain.enroll(Entry(name, faces[name]) for name in "abc")
        self.embed = lambda name: self.encode(9 * plain.models().embed([faces[name]])[0])
        sql(
            url,
            "INSERT INTO faces (who, vec) VALUES (:who, :vec)",
            [{"who": n, "vec": self.embed(n)} for n in "abc"],
        )

    def gallery(self, mode, **more):
        where = {"url": self.url, "table": "faces", "id_column": "who", "vector_column": "vec"}
        return Gallery(write_back={**where, "mode": mode, "threshold": 0.6, **more})

    def owners(self):
        return "".join(sorted(who for (who,) in sql(self.url, "SELECT who FROM faces")))

    def vector(self, name):
        return sql(self.url, "SELECT vec FROM faces WHERE who = :who ORDER BY id", who=name)[0][0]

    def reenroll(self, name, face):
        sql(
            self.url, "UPDATE faces SET vec = :vec WHERE who = :who", who=name, vec=self.embed(face)
        )

    def teach(self, gallery, names):
        gallery.learn(Capture(name, self.faces[f"{name}2"], days_ago(1), "pin") for name in names)


@pytest.fixture
def host(tmp_path, faces):
    return Host(f"sqlite:///{tmp_path}/host.db", faces)


def test_extra_rows_follow_runs_rollback_leavers_and_erasure(database_url, faces):
    host = Host(database_url, faces)
    gallery, before = host.gallery("extra_rows"), dump(database_url, ours=False)
    assert gallery.run(10).write_back.written == 3 and host.owners() == "aabbcc"
    assert gallery.write_back().written == 0
    again = gallery.run(20).write_back
    assert (again.written, again.removed) == (3, 3)
    gallery.deactivate("a")
    gallery.erase("b")
    gallery.rollback()
    assert host.owners() == "abcc"
    gallery.rollback()
    assert dump(database_url, ours=False) == before


def test_a_single_vector_is_only_ever_made_from_real_photos(database_url, faces):
    host = Host(database_url, faces)
    gallery, original = host.gallery("replace"), host.vector("a")
    assert gallery.run(30).write_back.written == 0
    host.teach(gallery, "abc")
    ours, first, second = (
        vectors.decode(v, 128) for v in (host.vector("a"), original, host.embed("a2"))
    )
    assert np.allclose(
        ours.values, first.like(unit(first.values + second.values)).values, atol=1e-4
    )

    leaver = host.vector("b")
    gallery.deactivate("b")
    gallery.erase("c")
    gallery.rollback()
    assert (host.vector("a"), host.vector("b"), host.vector("c")) == (original, leaver, None)


def test_a_re_enrollment_in_the_host_wins(host, monkeypatch):
    gallery, apply = host.gallery("replace"), VectorTable.apply
    with monkeypatch.context() as patch:
        patch.setattr(VectorTable, "apply", lambda *given: host.reenroll("a", "e") or apply(*given))
        host.teach(gallery, "ab")
    assert host.vector("a") == host.embed("e") and host.vector("b") != host.embed("b")
    host.reenroll("b", "d")
    gallery.write_back()
    gallery.run(10)
    gallery.rollback()
    assert (host.vector("a"), host.vector("b")) == (host.embed("e"), host.embed("d"))


def test_a_write_that_would_let_more_strangers_in_is_refused(host):
    gallery = host.gallery("extra_rows", threshold=0.363)
    assert "would rise" in gallery.run(10).write_back.refused and host.owners() == "abc"
    assert "write-back was refused" in gallery.status().problems[0]


def test_reload_hooks_run_after_a_change_until_they_succeed(host, tmp_path):
    calls = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.append(self.path)
            self.send_response(500 if len(calls) == 1 else 204)
            self.end_headers()

    sql(host.url, "CREATE TABLE reloads (at TEXT)")
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        gallery = host.gallery(
            "extra_rows",
            reload_sql="INSERT INTO reloads VALUES ('12:00')",
            reload_url=f"http://127.0.0.1:{server.server_port}/reload",
            reload_command=[sys.executable, "-c", "open('reloaded', 'a').write('x')"],
        )
        assert "reload hook failed" in gallery.run(10).write_back.refused
        assert gallery.run(10).write_back.refused is gallery.write_back().refused is None
        server.shutdown()
    assert calls == ["/reload"] * 2 and (tmp_path / "reloaded").read_text() == "x"
    assert len(sql(host.url, "SELECT * FROM reloads")) == 2


def test_a_host_that_checks_badges_one_to_one_can_say_so(host):
    assert "1:1" in host.gallery("extra_rows", threshold=0.47).run(10).write_back.refused
    gallery = host.gallery("extra_rows", threshold=0.47, matching="verify")
    assert gallery.write_back().written == 3 and gallery.status().problems == []
