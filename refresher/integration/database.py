"""A connection to a host's database, on which nothing waits for ever and no cell fails a query."""

from collections.abc import Callable
from functools import cache
from typing import Any

import sqlalchemy as sa

from refresher import timeouts
from refresher.errors import DatabaseError
from refresher.store import connections

BULK = 40
"""How many times the usual limit is allowed to work that reads photos or whole tables."""
LOCK_SHARE = 2 / 3
READ_ONLY = {
    "postgresql": ["SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY"],
    "mysql": ["SET SESSION TRANSACTION READ ONLY"],
}
REMEDIES = {
    "octet_length(oid)": "the photo is a large object, so select lo_get(COLUMN) AS photo",
    "readonly database": "even to read a SQLite file in WAL mode, this user must be able to write "
    "its folder; give them that right",
}


class HostDatabase:
    def __init__(self, url: str, seconds: float, *, writable: bool = False) -> None:
        self.engine, self._seconds = _engine(url, seconds, writable), seconds

    def run[Result](
        self, work: Callable[[sa.Connection], Result], *, write: bool = False, bulk: bool = False
    ) -> Result:
        """Do this in a transaction."""

        def in_transaction() -> Result:
            with connections.transaction(self.engine, write=write) as connection:
                return work(connection)

        seconds = self._seconds * (BULK if bulk else 1)
        try:
            return timeouts.within(seconds, in_transaction, waiting_for=self.engine)
        except TimeoutError:
            self.engine.dispose()  # Its other connections have probably gone silent too.
            place = connections.describe(self.engine.url)
            raise DatabaseError(f"database {place}: no answer within {seconds:g} s") from None
        except DatabaseError as error:
            remedies = [remedy for sign, remedy in REMEDIES.items() if sign in str(error)]
            raise DatabaseError("; ".join([str(error), *remedies])) from None


class Untyped(sa.types.UserDefinedType[Any]):
    """Of a value that is passed as it is, for the host to read as its column's type."""

    cache_ok = True


def untyped(value: object) -> sa.BindParameter[Any]:
    return sa.bindparam(None, value, Untyped())


def literal_sql(text: str) -> str:
    """The user's SQL, safe from SQLAlchemy taking its colons for parameters."""
    return text.strip().rstrip(";").replace(":", "\\:")


@cache
def _engine(url_text: str, seconds: float, writable: bool) -> sa.Engine:
    url, lock_seconds = connections.parse_url(url_text), LOCK_SHARE * seconds
    if file := connections.sqlite_file(url):
        engine = connections.open_file(file, lock_seconds, mode="rw" if writable else "ro")
        sa.event.listen(engine, "connect", _keep_bad_text)
        return engine
    backend = url.get_backend_name()
    first = [] if writable else list(READ_ONLY.get(backend, []))
    if backend == "postgresql":  # So that the server does not carry on after we have given up.
        first.append(f"SET statement_timeout = {round(1000 * BULK * seconds)}")
    engine = connections.open_engine(url, *first, lock_seconds=lock_seconds)
    if engine.driver == "psycopg":
        sa.event.listen(engine, "connect", _keep_bad_dates)
    return engine


def _keep_bad_text(connection: Any, record: object) -> None:
    connection.text_factory = lambda data: data.decode(errors="surrogateescape")


def _keep_bad_dates(connection: Any, record: object) -> None:
    """PostgreSQL has dates that Python lacks. They arrive as text, to be refused one by one."""
    import psycopg

    class LenientDateLoader(psycopg.adapt.Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            usual: Any = psycopg.adapters.get_loader(oid, psycopg.pq.Format.TEXT)
            self._usual = usual(oid, context)

        def load(self, data: Any) -> object:
            try:
                return self._usual.load(data)
            except psycopg.DataError, NotImplementedError:
                return bytes(data).decode()

    for name in ("date", "timestamp", "timestamptz"):
        connection.adapters.register_loader(name, LenientDateLoader)
