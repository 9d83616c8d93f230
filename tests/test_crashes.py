"""Killed or out of disk at any point, a whole generation serves and the next attempt finishes."""

import itertools
import json
import multiprocessing
import os
import random
import resource
import shutil
import subprocess

import numpy as np
import pytest
import sqlalchemy as sa
from helpers import REFRESHER, configure, invoke, scores, sql

from refresher import Gallery, refresh
from refresher.enrollment import photo_analysis

STAGES = {
    "enroll": ["enroll", "roster.csv"],
    "sync": ["sync"],
    "run": ["run", "--years", "10"],
    "run again, writing back": ["run", "--years", "30"],
    "write-back": ["write-back"],
    "rollback": ["rollback", "1"],
}


def dies_at(step, arguments, taken):
    """Run a command that sends itself SIGKILL just before this SQL statement or commit."""
    refresh.PEOPLE_PER_COMMIT, photo_analysis.BATCHES_PER_COMMIT, steps = 8, 1, itertools.count(1)
    for event in ("before_cursor_execute", "commit"):
        sa.event.listen(
            sa.Engine, event, lambda *_: next(steps) == step and os.kill(os.getpid(), 9)
        )
    invoke(*arguments)
    taken.value = next(steps)


def doomed(step, arguments):
    """Its exit status, and how many steps it took if it lived."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["refresher.gallery", "refresher.cli", "openvino", "pytest"])
    taken = processes.RawValue("i")
    (process := processes.Process(target=dies_at, args=(step, arguments, taken))).start()
    process.join()
    return process.exitcode, taken.value


@pytest.fixture
def site(faces, home, tmp_path):
    """Writes the settings for a site whose every file is in the home, so that it can be copied."""
    home.mkdir()
    url, embed = f"sqlite:///{home}/host.db", Gallery().models().embed
    sql(url, "CREATE TABLE staff (person_id TEXT, photo TEXT)")
    sql(url, "CREATE TABLE vectors (id INTEGER PRIMARY KEY, who TEXT, vec BLOB)")
    for (name, path), vector in zip(faces.items(), embed(list(faces.values())), strict=True):
        for copy in range(2):
            sql(
                url,
                "INSERT INTO staff VALUES (:who, :photo)",
                who=f"{name}-{copy}",
                photo=str(path),
            )
            sql(
                url,
                "INSERT INTO vectors (who, vec) VALUES (:who, :vec)",
                who=f"{name}-{copy}",
                vec=vector.tobytes(),
            )
    rows = [
        f"manual-{name},{path}" for name, path in faces.items()
    ]  # A fourth id would make a placeholder.
    (tmp_path / "roster.csv").write_text("\n".join(["person_id,photo", *rows]))
    target = {
        "url": url,
        "table": "vectors",
        "id_column": "who",
        "vector_column": "vec",
        "mode": "extra_rows",
        "threshold": 0.7,
    }
    source = {"url": url, "query": "SELECT * FROM staff"}
    return lambda writing: configure(
        home, source=source, **({"write_back": target} if writing else {})
    )


def snapshot(home, faces):
    with Gallery() as gallery:
        shutil.rmtree("export", ignore_errors=True)
        generation = gallery.export("export")["generation"]
        answers = [
            (threshold, [c.score for c in found])
            for threshold, found in scores(gallery, faces.values())
        ]
    with open("export/ids.json") as file:
        templates = sorted(
            zip(json.load(file), map(bytes, np.load("export/vectors.npy")), strict=True)
        )
    return (
        generation,
        templates,
        answers,
        sorted(sql(f"sqlite:///{home}/host.db", "SELECT who, vec FROM vectors")),
    )


@pytest.mark.slow
def test_kill_at_30_random_moments(site, home, faces, tmp_path, remembering):
    moments, before = random.Random(0), None
    for stage, arguments in STAGES.items():
        site(writing=stage in ("run again, writing back", "write-back", "rollback"))
        if stage == "write-back":
            sql(f"sqlite:///{home}/host.db", "DELETE FROM vectors WHERE id > 20")
        start = shutil.copytree(home, tmp_path / stage)
        _, steps = doomed(0, arguments)
        undisturbed = snapshot(home, faces)

        for step in moments.sample(range(1, steps), 5):
            shutil.rmtree(home)
            shutil.copytree(start, home)
            assert doomed(step, arguments) == (-9, 0)
            if stage not in ("enroll", "sync"):
                assert snapshot(home, faces)[:3] in (before[:3], undisturbed[:3]), (stage, step)
            assert invoke(*arguments).exit_code in (0, 3)
            assert snapshot(home, faces) == undisturbed, (stage, step)
        before = undisturbed
    assert before[0] == 1 and len(before[3]) == 40


def test_a_full_disk(site, home, faces, tmp_path):
    site(writing=False)
    invoke("run", "--years", 10)
    before = snapshot(home, faces)
    shutil.copytree(home, tmp_path / "start")
    invoke("run", "--years", 30)
    undisturbed = snapshot(home, faces)
    shutil.rmtree(home)
    shutil.copytree(tmp_path / "start", home)

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    failed = subprocess.run(
        [*REFRESHER, "run", "--years", "30"], preexec_fn=no_room, capture_output=True, text=True
    )
    assert failed.returncode == 1 and "disk" in failed.stderr and "Traceback" not in failed.stderr
    assert snapshot(home, faces) == before
    invoke("run", "--years", 30)
    assert snapshot(home, faces) == undisturbed
