"""How the gallery behaves at 10,000 and 100,000 people, and the index at a million templates."""

import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import faiss
import numpy as np
import synthetic_gallery
from datasets import FACES, PACKS, seconds
from speed import apart, warm_up

from refresher import Gallery
from refresher.batch_processing import batched
from refresher.job_context import Context
from refresher.matching import calibration
from refresher.matching.index import Index
from refresher.matching.score_normalisation import PLAIN
from refresher.refresh import PEOPLE_PER_COMMIT
from refresher.runs.identity_validation import IdentityValidator
from refresher.settings import Settings
from refresher.store import active_templates
from refresher.store.template_batch import TemplateBatch
from refresher.vision.recognition import unit

NEWCOMER = FACES / "synthetic" / "01.jpg"
QUERY = "SELECT id AS person_id, photo, taken_on, active, updated_at FROM staff"
OTHER_WRITE = "BEGIN IMMEDIATE; UPDATE refresher_state SET paused = NOT paused; COMMIT"


def command(home, *arguments):
    return [
        sys.executable,
        "-m",
        "refresher",
        "--home",
        home,
        "--pack",
        PACKS["opencv"],
        *arguments,
    ]


def cli(home, *arguments):
    return seconds(subprocess.run, command(home, *arguments), stdout=subprocess.DEVNULL)


def timed_run(home):
    warm_up(gallery := Gallery(home, pack=PACKS["opencv"]))
    started, report = time.perf_counter(), gallery.run()
    return time.perf_counter() - started, report.aged


def checks(home):
    """A run's neighbour checks and calibration. In a run they overlap inference, so time them alone."""
    ctx = Context.open(Settings.load(home, pack=PACKS["opencv"]))
    with ctx.read() as tx:
        likeness = IdentityValidator(tx, ctx.scoring(tx), ctx.thresholds(tx))
        for owners, _, _, vectors in active_templates.of_everyone(tx):
            for rows in batched(range(len(owners)), PEOPLE_PER_COMMIT):
                likeness.refusals(owners[rows], vectors[rows], vectors[rows])
        calibration.compute_calibration(tx, None, tx.state.model)


def until(condition):
    while not condition():
        time.sleep(0.1)


def follow_a_host(home, people):
    with closing(sqlite3.connect(home / "host.db", isolation_level=None)) as host:
        host.execute(
            "CREATE TABLE staff (id TEXT PRIMARY KEY, photo, taken_on, active, updated_at)"
        )
        host.execute("BEGIN")
        insert = "INSERT INTO staff VALUES (?, ?, '2012-01-01', 1, '2020-01-01 00:00:00')"
        host.executemany(
            insert, ((f"{number:07}", synthetic_gallery.PLACEHOLDER) for number in range(people))
        )
        host.execute("COMMIT")
        (home / "refresher.toml").write_text(
            f'{synthetic_gallery.SETTINGS}[source]\nurl = "sqlite:///{home}/host.db"\nquery = "{QUERY}"'
        )
        for _ in range(2):  # The first changes the gallery, so the second has to compare again.
            cli(home, "sync")
        print(
            f"Idle `sync` then `run`, start-up included: {cli(home, 'sync') + cli(home, 'run'):.1f} s"
        )

        door = Gallery(home, pack=PACKS["opencv"])
        door.identify(NEWCOMER)
        with subprocess.Popen(command(home, "daemon"), stderr=subprocess.PIPE) as daemon:
            daemon.stderr.readline()
            time.sleep(6.1)  # Just after a poll, which is the worst moment.
            host.execute(insert, ("new", NEWCOMER.read_bytes()))
            arrival = seconds(until, lambda: door.identify(NEWCOMER).person_id == "new")
            host.execute("UPDATE staff SET active = 0 WHERE id = 'new'")
            departure = seconds(until, lambda: door.identify(NEWCOMER).person_id is None)
            daemon.terminate()
        print(
            f"With the daemon: a newcomer matches in {arrival:.1f} s, a leaver stops in {departure:.1f} s"
        )


def erase(home):
    """At its worst: after many photos have been deleted, which leaves pages to be zeroed."""
    file = home / "gallery.db"
    with closing(sqlite3.connect(file, timeout=300, isolation_level=None)) as other:
        (stored,) = other.execute("SELECT count(*) FROM refresher_photos").fetchone()
        size = file.stat().st_size
        print(f"A {size / 1e9:.1f} GB SQLite file, at {size / stored / 1000:.0f} kB a template")
        other.executescript("""
            PRAGMA secure_delete = ON;
            DELETE FROM refresher_photos WHERE template IN
                (SELECT id FROM refresher_templates WHERE kind = 'aged' AND random() % 2);
            PRAGMA wal_checkpoint(TRUNCATE);
        """)
        for person in ("0000007", "0000008"):
            started, waits = time.perf_counter(), []
            with subprocess.Popen(
                command(home, "erase", person, "--yes"), stdout=subprocess.DEVNULL
            ) as erasing:
                while erasing.poll() is None:
                    waits.append(seconds(other.executescript, OTHER_WRITE))
                    time.sleep(0.2)
            assert erasing.returncode == 0
            print(
                f"`erase`: {time.perf_counter() - started:.1f} s; another writer waits {max(waits):.2f} s at most"
            )


def a_million_templates(file):
    random = np.random.default_rng(0)
    vectors, probes = (unit(random.standard_normal((n, 128), np.float32)) for n in (10**6, 60))
    index, plain = Index(PLAIN), faiss.IndexFlatIP(128)
    index.add([TemplateBatch.of_originals(vectors)])
    plain.add(vectors)
    index.save(file)
    opening, threads = seconds(Index.open, file), faiss.omp_get_max_threads()
    assert all(
        list(index.nearest(v[None], 5)[0]) == plain.search(v[None], 5)[1][0].tolist()
        for v in probes
    )

    def typical(search):
        return 1000 * statistics.median(seconds(search, v[None], 5) for v in probes)

    ours, theirs = typical(index.nearest), []
    for count in (1, threads):  # Whichever suits it better.
        faiss.omp_set_num_threads(count)
        theirs.append(typical(plain.search))
    print(
        f"A million templates: opens in {opening:.2f} s; search {ours:.1f} ms, flat FAISS {min(theirs):.1f} ms"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(f"`--help`: {min(cli(folder, '--help') for _ in range(3)):.2f} s")
        a_million_templates(Path(folder, "million"))
        # The small one is run before and after, so that the machine's drift shows.
        small, large = map(int, sys.argv[1:] or (10_000, 100_000))
        for name, people in (("before", small), ("large", large), ("after", small)):
            home = Path(folder, name)
            with Gallery(home, pack=PACKS["opencv"]) as gallery:
                synthetic_gallery.fill(gallery, people)
            checking = seconds(checks, home)
            (total, aged), memory = apart(timed_run, home)
            index = sum(path.stat().st_size for path in (home / "index").iterdir()) / 1e6
            print(
                f"{people:,} people: `run` {1000 * total / people:.2f} ms each ({aged:,} aged), "
                f"{checking / total:.1%} in checks and calibration, peak {memory} MB, index {index:.0f} MB; "
                f"cold `identify` {cli(home, 'identify', NEWCOMER):.2f} s",
                flush=True,
            )
        follow_a_host(Path(folder, "large"), large)
        erase(Path(folder, "large"))
