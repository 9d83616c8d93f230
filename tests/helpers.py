"""Helpers that several test files use."""

import csv
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, timedelta
from functools import cache
from pathlib import Path

import pytest
import sqlalchemy as sa
from click.testing import CliRunner

from refresher.batch_processing import batched, in_threads
from refresher.cli import cli
from refresher.store.connections import parse_url
from refresher_engines import Compiler
from refresher_engines.tensorrt_plans import TensorRtPlanBuilder

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("REFRESHER_TEST_SHARED") or ROOT.parent / "shared")
MINI_PACK = SHARED / "packs" / "insightface-mini"
LANDMARKS = MINI_PACK / "2d68det.onnx"
SYNTHETIC = [SHARED / "faces" / "synthetic" / f"{number:02}.jpg" for number in range(1, 19)]
REAL_PACKS = pytest.mark.parametrize("pack", ["opencv", "insightface-512"], indirect=True)
SECOND_PACK = pytest.param("insightface-512", marks=pytest.mark.thorough)
THOROUGH_PACKS = pytest.mark.parametrize("pack", ["opencv", SECOND_PACK], indirect=True)
ON_GPU = pytest.mark.skipif(
    not shutil.which("nvidia-smi") or subprocess.run(["nvidia-smi", "-L"]).returncode != 0,
    reason="there is no NVIDIA GPU",
)
REFRESHER = [sys.executable, "-m", "refresher"]


def shared_rows(table):
    with (SHARED / table).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@cache
def cacd_pairs():
    folder = SHARED / "faces" / "cacd"
    rows = shared_rows("faces/cacd/pairs.csv")
    return [(row["person_id"], folder / row["first"], folder / row["second"]) for row in rows]


def mapped(work, items):
    """`work` takes and returns a batch."""
    return [each for _, some in in_threads(work, enumerate(batched(items))) for each in some]


def years_ago(years):
    return date.today() - timedelta(days=years * 365.25 + 3)


def days_ago(days):
    return datetime.now(UTC).replace(microsecond=0) - timedelta(days=days)


def invoke(*arguments):
    return CliRunner().invoke(cli, [str(each) for each in arguments], catch_exceptions=False)


def report(*arguments, status=0):
    """What a command prints with --json."""
    result = invoke(*arguments, "--json")
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def reasons(items):
    return {item.person_id: item.reason for item in items}


def identify_person_id(gallery, photo):
    return gallery.identify(photo).person_id


def scores(gallery, photos):
    return [(found.threshold, found.candidates) for found in gallery.identify_many(photos)]


def sql(url, statement, rows=None, **values):
    engine = sa.create_engine(parse_url(url), poolclass=sa.NullPool)
    with engine.begin() as connection:
        result = connection.execute(sa.text(statement), rows or values)
        return result.all() if result.returns_rows else None


def dump(url, *, ours):
    """Every row of our tables, or of the host's."""
    engine = sa.create_engine(parse_url(url), poolclass=sa.NullPool)
    quote = engine.dialect.identifier_preparer.quote_identifier
    names = [n for n in sa.inspect(engine).get_table_names() if n.startswith("refresher_") == ours]
    return {
        name: sorted(map(str, map(tuple, sql(url, f"SELECT * FROM {quote(name)}"))))
        for name in names
    }


def copy_database(source, target):
    """Back up or restore a SQLite file, as the `sqlite3` shell does."""
    with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(target)) as writer:
        reader.backup(writer)


def list_kinds(gallery, person_id):
    return sorted(photo.kind for photo in gallery.person(person_id).photos)


def configure(home, **settings):
    """Write refresher.toml. A dictionary becomes a section."""

    def lines(values):
        return [
            f"{k} = {json.dumps(v, default=str)}"
            for k, v in values.items()
            if not isinstance(v, dict)
        ]

    text = lines(settings)
    for name, section in settings.items():
        text += [f"[{name}]", *lines(section)] if isinstance(section, dict) else []
    home.mkdir(exist_ok=True)
    (home / "refresher.toml").write_text("\n".join(text))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return result


def assert_builds(model, folder, size=None):
    """With the `rtx` fixture: NVIDIA's builder takes this ONNX file in both precisions."""
    graph = Compiler("onnxruntime", folder).prepare(model, size)
    full, half = (
        TensorRtPlanBuilder("sm89").plan(graph, each).stat().st_size for each in ("f32", "f16")
    )
    assert full > graph.stat().st_size / 2 and 0 < half != full, model


def make_certificate(folder):
    """`cert` and `key`, for loopback."""
    request = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test"
    subprocess.run(
        [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True
    )


def address(log):
    return re.search(r"listening on (\S+)", log.read_text())[1]


def problems(gallery):
    return dict(problem.split(": ", 1) for problem in gallery.status().problems)


@contextmanager
def daemon(log, *arguments, program=REFRESHER, **options):
    """A running `refresher daemon` that logs to this file, and must exit cleanly on SIGTERM."""
    with log.open("w") as file:
        process = subprocess.Popen(
            [*program, "daemon", *map(str, arguments)], stderr=file, **options
        )
    try:
        wait_until(lambda: "started" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield process
        process.terminate()
        assert process.wait(60) == 0
        assert "Traceback" not in log.read_text()
    finally:
        process.kill()
        process.wait()
