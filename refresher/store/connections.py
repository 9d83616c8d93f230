"""Open SQL databases, ours and hosts', and turn their failures into clear errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import sqlalchemy as sa

from refresher import files
from refresher.errors import DatabaseError, InvalidRequest

# Long enough to wait for the rewrite of our tables in a host's SQLite file after an erasure.
LOCK_SECONDS = 300
SILENCE_SECONDS = 900
CONNECT_SECONDS = 10
PASSWORD = re.compile(r"^((?!sqlite)[\w+]+://[^:/]*:)(.*?)(?=@[^@?]*(?:\?\w+=.*)?$)")
EXTRAS = {"postgresql": "postgres", "mysql": "mysql"}
LIMIT_LOCKS = {
    "postgresql": "SET lock_timeout = '{0}s'",
    "mysql": "SET SESSION lock_wait_timeout = {0}, innodb_lock_wait_timeout = {0}",
}
DRIVER_LIMITS = {
    "psycopg": {
        "connect_timeout": CONNECT_SECONDS,
        "keepalives_idle": 10,
        "tcp_user_timeout": 30_000,
    },
    "pymysql": {"connect_timeout": CONNECT_SECONDS}
    | dict.fromkeys(("read_timeout", "write_timeout"), SILENCE_SECONDS),
}


def parse_url(text: str) -> sa.URL:
    try:
        # SQLAlchemy ends a password at its first @, and would show the rest as the host's name.
        url = sa.make_url(PASSWORD.sub(lambda m: m[1] + m[2].replace("@", "%40"), text))
    except sa.exc.ArgumentError, ValueError:
        # The text may hold a password, so it is not repeated.
        raise InvalidRequest(
            "a database URL is not valid; write it as postgresql://user:password@host/name "
            "or sqlite:////path/to/file"
        ) from None
    usual = {"postgres": "postgresql", "mysql": "mysql+pymysql", "mariadb": "mysql+pymysql"}
    driver = usual.get(url.drivername, url.drivername)
    return url.set(drivername=driver.replace("mariadb+", "mysql+"))


def describe(url: sa.URL) -> str:
    """Where a database is, with no password."""
    return str(sqlite_file(url) or url.set(query={}).render_as_string(hide_password=True))


def sqlite_file(url: sa.URL) -> Path | None:
    if url.get_backend_name() != "sqlite":
        return None
    name = url.database or ""
    return Path(unquote(urlsplit(name).path) if url.query.get("uri") else name).absolute()


def open_engine(
    url: sa.URL, *on_connect: str, pooled: bool = True, lock_seconds: float = LOCK_SECONDS
) -> sa.Engine:
    """An engine that runs these statements on each new connection."""
    backend = url.get_backend_name()
    arguments: dict[str, Any] = {}
    if backend == "sqlite":
        # The driver's own transactions start too late; ours are begun in `transaction`.
        arguments = {"timeout": lock_seconds, "isolation_level": None}
    elif backend in EXTRAS:
        limits = DRIVER_LIMITS.get(url.get_driver_name(), {})
        arguments = {name: value for name, value in limits.items() if name not in url.query}
        on_connect = (LIMIT_LOCKS[backend].format(max(1, int(lock_seconds))), *on_connect)
    try:
        engine = sa.create_engine(
            url,
            connect_args=arguments,
            hide_parameters=True,
            pool_pre_ping=backend != "sqlite",
            **({"max_overflow": 40} if pooled else {"poolclass": sa.NullPool}),
        )
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        advice = f"; install refresher's [{EXTRAS[backend]}] extra" if backend in EXTRAS else ""
        raise DatabaseError(f"no driver for {describe(url)}: {error}{advice}") from None

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, record: object) -> None:
        cursor = connection.cursor()
        for statement in on_connect:
            cursor.execute(statement)
        cursor.close()
        connection.commit()

    return engine


def open_file(file: Path, lock_seconds: float = LOCK_SECONDS, **options: str) -> sa.Engine:
    """A SQLite file that is never created. There is no pool, so a replaced file is noticed."""
    url = sa.URL.create(
        "sqlite", database=f"file:{quote(str(file))}", query=options | {"uri": "true"}
    )
    return open_engine(url, pooled=False, lock_seconds=lock_seconds)


def frozen_engine(file: Path) -> sa.Engine | None:
    """Even to read, SQLite makes files beside this one. Where none can be made, this reads it."""
    log = file.with_name(f"{file.name}-wal")
    if files.why_unwritable(file.parent) and not (log.exists() and log.stat().st_size):
        return open_file(file, mode="ro", immutable="1")
    return None


@contextmanager
def explained(engine: sa.Engine) -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).strip().splitlines() or [type(error.orig).__name__]
        raise DatabaseError(f"database {describe(engine.url)}: {cause[0]}") from None
    except sa.exc.TimeoutError:
        raise DatabaseError(f"database {describe(engine.url)}: every connection is busy") from None


@contextmanager
def transaction(engine: sa.Engine, *, write: bool) -> Iterator[sa.Connection]:
    """Commits on success. A reader sees one moment throughout."""
    with explained(engine), engine.connect() as connection:
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
        elif engine.dialect.name in EXTRAS:
            level = "READ COMMITTED" if write else "REPEATABLE READ"
            connection.execution_options(isolation_level=level)
        yield connection
        connection.commit()
