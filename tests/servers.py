"""Real database servers, started on loopback for the tests that need them."""

import os
import shutil
import socket
import subprocess
import tempfile
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest
import sqlalchemy as sa
from helpers import wait_until

from refresher.store.connections import parse_url


def unavailable(reason):
    """Skip, except in CI, where everything has been installed and so must run."""
    (pytest.fail if os.environ.get("REFRESHER_TEST_EVERYTHING") else pytest.skip)(reason)


def needs(module):
    if not find_spec(module):
        unavailable(f"{module} is not installed; it is in the [dev] extra")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    """Subclasses give the driver, the URL, and the commands to set up and to serve."""

    def __enter__(self):
        needs(self.driver)
        self.port, self._numbers = free_port(), count()
        self.folder = Path(tempfile.mkdtemp())
        # Neither server will run as root.
        self._as = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self._as:
            shutil.chown(self.folder, "nobody")
        subprocess.run(self.setup(), check=True, capture_output=True, cwd=self.folder, **self._as)
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(self.serve(), cwd=self.folder, **quiet, **self._as)
        wait_until(self._answers)

    def stop(self):
        self._process.send_signal(self.stop_signal)
        self._process.wait(60)

    def new_database(self):
        name = f"site{next(self._numbers)}"
        self._administer(f"CREATE DATABASE {name}")
        return self.url(name)

    def program(self, name):
        folders = [
            os.environ.get(f"REFRESHER_TEST_{type(self).__name__.upper()}"),
            os.environ["PATH"],
            "/usr/sbin",
        ]
        folders += sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
        found = shutil.which(name, path=os.pathsep.join(filter(None, folders)))
        return found or unavailable(f"{name} is not installed")

    def _administer(self, statement):
        options = {"poolclass": sa.NullPool, "isolation_level": "AUTOCOMMIT"}
        with sa.create_engine(
            parse_url(self.url(self.first_database)), **options
        ).connect() as link:
            link.exec_driver_sql(statement)

    def _answers(self):
        try:
            self._administer("SELECT 1")
        except sa.exc.OperationalError:
            return False
        return True


class Postgres(Server):
    driver, first_database, stop_signal = "psycopg", "postgres", 2

    def url(self, name):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def setup(self):
        return [self.program("initdb"), "-D", "data", "-U", "postgres", "-E", "UTF8", "--no-sync"]

    def serve(self):
        where = ["-h", "127.0.0.1", "-p", str(self.port), "-k", self.folder]
        return [self.program("postgres"), "-D", "data", "-F", *where]


class MariaDb(Server):
    driver, first_database, stop_signal = "pymysql", "mysql", 15

    def url(self, name):
        return f"mysql://root@127.0.0.1:{self.port}/{name}"

    def setup(self):
        access = ["--auth-root-authentication-method=normal", "--skip-test-db"]
        return [
            self.program("mariadb-install-db"),
            "--no-defaults",
            f"--datadir={self.folder}/data",
            *access,
        ]

    def serve(self):
        where = [
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self.folder}/socket",
        ]
        return [self.program("mariadbd"), "--no-defaults", f"--datadir={self.folder}/data", *where]


class MySql(MariaDb):
    def setup(self):
        return [
            self.program("mysqld"),
            "--no-defaults",
            "--initialize-insecure",
            f"--datadir={self.folder}/data",
        ]

    def serve(self):
        return [self.program("mysqld"), *super().serve()[1:], "--mysqlx=OFF", "--tls-version="]

    def program(self, name):
        if not os.environ.get("REFRESHER_TEST_MYSQL"):  # Debian's mysqld is MariaDB's.
            unavailable("REFRESHER_TEST_MYSQL does not name the folder of MySQL's programs")
        return super().program("mysqld")
