"""As a service account: no home folder, and no right to write what is not its own."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from helpers import ROOT, address, daemon, make_certificate, sql, wait_until
from servers import Postgres, unavailable

pytestmark = pytest.mark.slow


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def installed(default_pack):
    """Variables for a copy of Python, our code and the pack, since root's may be private."""
    if os.geteuid() != 0:
        unavailable("only root can act as another user")
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "bin").mkdir()
        library, skip = Path(os.__file__).parent, shutil.ignore_patterns("site-packages", "test")
        shutil.copytree(library, folder / "lib" / library.name, ignore=skip)
        for shared in library.parent.glob("*.so.*"):  # Some builds bring their own OpenSSL too.
            shutil.copy(shared, folder / "lib")
        python = shutil.copy(sys.executable, folder / "bin" / "python")
        for package in (
            "refresher",
            "migrations",
            "engines/refresher_engines",
            "trainer/refresher_trainer",
        ):
            shutil.copytree(ROOT / package, folder / "code" / Path(package).name)
        start = f'LD_LIBRARY_PATH={folder}/lib exec {python} -m refresher "$@"'
        (folder / "bin/refresher").write_text(f"#!/bin/sh\n{start}")
        (folder / "bin/refresher").chmod(0o755)
        yield {
            "PATH": f"{folder}/bin:{os.defpath}",
            "PYTHONHOME": name,
            "PYTHONPATH": f"{folder}/code:{sysconfig.get_path('purelib')}",
            "REFRESHER_PACK": str(shutil.copytree(default_pack, folder / "pack")),
        }


class Account:
    def __init__(self, folder, variables):
        self.folder, self.home = folder, folder / "home"
        variables = variables | {"HOME": "/root", "REFRESHER_HOME": str(self.home)}
        self.options = {"user": "nobody", "cwd": folder, "env": variables}
        self.home.mkdir()
        subprocess.run(["chown", "-R", "nobody", folder], check=True)

    def run(self, line, status=0, **options):
        done = subprocess.run(
            line, shell=True, capture_output=True, text=True, **self.options, **options
        )
        assert done.returncode == status and "Traceback" not in done.stderr, (line, done.stderr)
        return done.stdout + done.stderr


@pytest.fixture
def account(installed, faces):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(faces["a"].parent, Path(folder, "badges"))
        shutil.copy(faces["a2"], Path(folder, "door.jpg"))
        yield Account(Path(folder), installed)


def test_the_manual_from_an_empty_home(account):
    with Postgres() as server:
        make_certificate(server.folder)
        shutil.chown(server.folder / "key", "nobody")
        with (server.folder / "data/postgresql.conf").open("a") as file:
            file.write("ssl = on\nssl_cert_file = '../cert'\nssl_key_file = '../key'\n")
        server.stop()
        server.start()
        url = server.new_database()
        sql(url, "CREATE TABLE staff AS SELECT '007' AS badge_no, 'a.jpg' AS portrait, date '2016-04-23' AS shot_on, date '1980-02-14' AS dob, 'A' AS status")  # fmt: skip
        (settings,) = blocks("host.md", "toml")
        settings = settings.replace("postgresql://reader@db/access", url)
        (account.home / "refresher.toml").write_text(settings.replace("/srv", str(account.folder)))

        assert "1 usable photos" in account.run(f"set -e\n{blocks('host.md', 'sh')[1]}")
        create, serve, call = blocks("http.md", "sh")[0].splitlines()
        token = account.run(create).strip()
        unit = (ROOT / "docs/deploy/refresher.service").read_text()
        assert re.search(r"ExecStart=\S*/bin/(.*)", unit)[1] == serve
        with daemon(
            log := account.folder / "log", "--listen", 0, program=["refresher"], **account.options
        ):
            call = call.replace("$TOKEN", token).replace("http://127.0.0.1:8080", address(log))
            wait_until(lambda: '"007"' in account.run(call))
            ours = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE datname LIKE 'site%'"
            assert {ssl for (ssl,) in sql(url, ours)} == {True}
            account.run("refresher status --check")

            monitor = {
                "Authorization": "Bearer "
                + account.run("refresher token create m --role monitor").strip()
            }
            sql(url, "ALTER TABLE staff DROP status")
            with httpx.Client(base_url=address(log), headers=monitor, trust_env=False) as client:
                wait_until(lambda: "sync: " in client.get("/readyz").text, 30)
                assert 'name="sync"' in client.get("/metrics").text
            assert '"status" does not exist' in account.run("refresher status --check", 1)
        account.run(f"set -e\n{blocks('operating.md', 'sh')[0]}")
        assert "007" in account.run("refresher identify door.jpg")


@pytest.mark.parametrize("fault", ["read-only", "full"])
def test_a_home_that_cannot_be_written_still_answers(account, fault):
    account.run("mkdir one && cp badges/a.jpg one && refresher enroll one && rm -r home/index")
    limit = (
        "ulimit -f 1; trap '' XFSZ"
        if fault == "full"
        else "chmod -R a-w home/gallery.db* && chmod a-w home"
    )
    assert (
        json.loads(account.run(f"{limit}; refresher identify door.jpg --json").splitlines()[0])[
            "person_id"
        ]
        == "a"
    )
    assert "disk: " in account.run(f"{limit}; refresher status --check", 1)


def test_a_wal_host_in_another_users_folder_names_the_remedy(account):
    (folder := account.folder / "host").mkdir(0o755)
    with closing(sqlite3.connect(folder / "host.db")) as host:
        host.executescript("PRAGMA journal_mode = WAL; CREATE TABLE staff (person_id, photo)")
    account.options["env"] |= {
        "REFRESHER_SOURCE_URL": f"sqlite:///{folder}/host.db",
        "REFRESHER_SOURCE_QUERY": "SELECT * FROM staff",
    }
    assert "must be able to write its folder" in account.run("refresher sync", 1)
