"""Zeroing a SQLite file's unused space removes every stray copy, and changes nothing else."""

import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from random import Random

import numpy as np
import pytest

from refresher.store import sqlite_page_zeroing


def connect(path):
    link = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
    link.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = OFF")
    return link


def churn(link, random, steps):
    """Add and delete rows at random. Returns the marks of those deleted."""
    gone = []
    link.execute("BEGIN IMMEDIATE")
    for _ in range(steps):
        key, mark = random.randrange(3000), random.randbytes(12).hex()
        if row := link.execute("DELETE FROM t WHERE id = ? RETURNING name", [key]).fetchall():
            gone.append(row[0][0].encode())
        else:
            link.execute(
                "INSERT INTO t VALUES (?, ?, ?)", [key, mark, mark * random.choice([1, 20, 600])]
            )
    link.execute("COMMIT")
    return gone


def content(path):
    """Read elsewhere, because closing the file here would drop this process's locks."""
    return subprocess.check_output(["cat", path, f"{path}-wal"])


def zero(path, pages_per_lock):
    script = f"from refresher.store import sqlite_page_zeroing as zeroing; zeroing.PAGES_PER_LOCK = {pages_per_lock}; zeroing.zero({str(path)!r})"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("seed", "page_size"), [(3, 4096), (1, 1024), (2, 65536)])
def test_no_copy_is_left_or_comes_back_while_others_write(tmp_path, seed, page_size):
    random, path = Random(seed), tmp_path / "file.db"
    with closing(connect(path)) as link:
        link.executescript(f"""
            PRAGMA page_size = {page_size}; PRAGMA journal_mode = WAL; PRAGMA cache_size = -50000;
            CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT UNIQUE, body); CREATE TABLE empty (x);
        """)
        strays = []
        while not strays:  # About one deleted row in a thousand leaves a copy.
            gone = churn(link, random, 6000)
            link.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            before = content(path)
            strays = [mark for mark in gone if mark in before]
        rows = link.execute("SELECT * FROM t").fetchall()
        done = threading.Event()

        def write():
            while not done.wait(0.02):
                link.execute("INSERT INTO empty VALUES (1)")

        (writer := threading.Thread(target=write)).start()
        zero(path, 150)
        done.set()
        writer.join()
        assert link.execute("SELECT * FROM t").fetchall() == rows
        churn(link, random, 1000)  # From the pages that this connection had cached.
        after = content(path)
        assert not [mark for mark in strays if mark in after]
        assert link.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_the_file_is_sound_whichever_sectors_a_power_cut_lets_through(tmp_path):
    random, path, torn = Random(0), tmp_path / "file.db", tmp_path / "torn.db"
    with closing(connect(path)) as link:
        link.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT UNIQUE, body)"
        )
        churn(link, random, 6000)
        rows = link.execute("SELECT * FROM t").fetchall()
    before = np.fromfile(path, np.uint8).reshape(-1, 512)
    zero(path, 150)
    after = np.fromfile(path, np.uint8).reshape(-1, 512)
    assert (before != after).any(1).sum() > 50
    for seed in range(10):
        written = np.random.default_rng(seed).random((len(before), 1)) < 0.5
        np.where(written, after, before).tofile(torn)
        with closing(connect(torn)) as link:
            assert link.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert link.execute("SELECT * FROM t").fetchall() == rows


def test_a_long_reader_is_named_and_holds_up_no_writer(tmp_path, monkeypatch):
    path = tmp_path / "file.db"
    with closing(connect(path)) as reader, closing(connect(path)) as writer:
        reader.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE t (x); BEGIN; SELECT * FROM t"
        )
        writer.execute("INSERT INTO t VALUES (1)")
        monkeypatch.setattr(sqlite_page_zeroing, "WAIT_SECONDS", 0.1)
        with pytest.raises(SystemExit, match="holding it open"):
            sqlite_page_zeroing.zero(str(path))
        writer.execute("INSERT INTO t VALUES (2)")
