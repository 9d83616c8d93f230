"""The gallery's database: create it, upgrade it, and open transactions on it."""

import math
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial

import sqlalchemy as sa

from refresher import files
from refresher.errors import DatabaseError, NotFound, RefresherError
from refresher.settings import Settings
from refresher.store import connections, schema, schema_migration, secure_erase
from refresher.store.revocation_journal import Entry, Journal
from refresher.store.schema import state
from refresher.store.transactions import READ_STATE, Transaction

SQLITE_PRAGMAS = ("PRAGMA foreign_keys = ON", "PRAGMA secure_delete = ON")
JOURNAL_CHECK_SECONDS = 1
LOCK_STATE = READ_STATE.with_for_update()


class Database:
    def __init__(self, settings: Settings) -> None:
        default = sa.URL.create("sqlite", database=str(settings.home / "gallery.db"))
        self.url = connections.parse_url(settings.db) if settings.db else default
        self.file = connections.sqlite_file(self.url)
        self.engine = connections.open_engine(self.url, *(SQLITE_PRAGMAS if self.file else ()))
        self._found = False
        self.after_migration: Callable[[], None] = lambda: None
        """Does whatever an upgrade needs besides SQL."""
        self.after_restore: Callable[[Transaction, list[Entry]], None] | None = None
        """Carries out the journal's entries that the database has lost."""
        # The home's own file is the same gallery wherever the home is moved.
        address = "" if self.file and self.file.parent == settings.home else str(self)
        self._journal = cache(partial(Journal, settings.home, address))
        self._journal_checked = -math.inf

    def exists(self) -> bool:
        """Whether there is a gallery here. Looking creates nothing."""
        if not self._found and (revision := self.revision()):
            if revision != schema.REVISION:
                if not self.file and revision < schema.REVISION:
                    raise RefresherError(
                        f"{self} needs upgrading: back it up, then run `refresher migrate`"
                    )
                self.migrate()
            with self._begin(lambda c: c.execute(READ_STATE).first(), write=False) as (_, row):
                self._found = row is not None
        return self._found

    def revision(self) -> str | None:
        if self.file and not self.file.exists():
            return None
        with self._begin(schema_migration.stored_revision, write=False) as (_, revision):
            return revision

    def migrate(self) -> None:
        revision = self.revision()
        if revision is None:
            raise self._absent()
        if revision > schema.REVISION:
            raise RefresherError(f"{self} was written by a newer refresher; upgrade this one")
        if revision < schema.REVISION:
            if self.file:
                schema_migration.back_up(self.file)
            schema_migration.upgrade(self.engine)
        self.after_migration()

    def create(self, pack: str, model: str) -> None:
        if self.file and not self.file.exists():
            files.make_folder(self.file.parent)
            self.file.touch(0o600)
        if self.file:
            with connections.explained(self.engine), self.engine.connect() as connection:
                # The journal mode is kept in the file, so a host's own file is left as it is.
                if not sa.inspect(connection).get_table_names():
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        schema_migration.upgrade(self.engine)
        first = {"id": 1, "salt": secrets.token_hex(16), "pack": pack, "model": model}
        first |= {"former_models": [], "revision": 0, "paused": False, "erased": 0, "scrubbed": 0}
        try:
            with connections.transaction(self.engine, write=True) as connection:
                connection.execute(state.insert(), first)
        except DatabaseError:
            if not self.exists():  # Otherwise another process has just created it.
                raise

    @contextmanager
    def transaction(self, *, write: bool, actor: str = "") -> Iterator[Transaction]:
        if not self.exists():
            raise self._absent()
        if time.monotonic() > self._journal_checked + JOURNAL_CHECK_SECONDS:
            self._follow_journal()
        with self._transaction(write=write, actor=actor) as transaction:
            yield transaction

    def close(self) -> None:
        self.engine.dispose()

    def scrub(self) -> None:
        if self.file:
            secure_erase.scrub(self.engine, self.file)

    def list_pending_homes(self, tx: Transaction) -> list[str]:
        """Return the names of the homes that have not replayed their journals since a restore."""
        return sorted(self._journal(tx.state.salt).homes.list_pending(tx.connection).values())

    def dismiss_home(self, tx: Transaction, name: str) -> None:
        self._journal(tx.state.salt).homes.dismiss_home(tx.connection, name)
        tx.record("dismiss_home", name=name)

    def _follow_journal(self) -> None:
        with self._transaction(write=False) as tx:
            journal = self._journal(tx.state.salt)
            was_restored = journal.is_ahead_of(tx.connection)
            needs_registration = journal.homes.needs_registration(tx.connection)
        if was_restored and self.after_restore:
            with self._transaction(write=True, actor="journal") as tx:
                if entries := journal.unseen(tx.connection):
                    self.after_restore(tx, entries)
                    journal.mark_seen(tx.connection, entries)
        elif needs_registration:
            # Reading must not depend on this write, so a failure waits for the next check.
            with suppress(DatabaseError), self._transaction(write=True) as tx:
                journal.homes.register_home(tx.connection)
        self._journal_checked = time.monotonic()

    @contextmanager
    def _transaction(self, *, write: bool, actor: str = "") -> Iterator[Transaction]:
        first = LOCK_STATE if write else READ_STATE
        with self._begin(lambda c: c.execute(first).one(), write=write) as (connection, row):
            yield (transaction := Transaction(connection, row, actor))
            transaction.finish()
            if transaction.journal_entries:
                self._journal(row.salt).append(connection, transaction.journal_entries)

    @contextmanager
    def _begin[First](
        self, first: Callable[[sa.Connection], First], *, write: bool
    ) -> Iterator[tuple[sa.Connection, First]]:
        """A connection in a transaction, and what its first statement gave."""

        def on(engine: sa.Engine) -> tuple[sa.Connection, First]:
            with ExitStack() as trying:
                connection = trying.enter_context(connections.transaction(engine, write=write))
                begun = connection, first(connection)
                stack.enter_context(trying.pop_all())
                return begun

        with ExitStack() as stack:
            try:
                begun = on(self.engine)
            except DatabaseError:
                if write or not (frozen := self.file and connections.frozen_engine(self.file)):
                    raise
                begun = on(frozen)
            yield begun

    def _absent(self) -> NotFound:
        return NotFound(
            f"there is no gallery at {self}; `refresher enroll` or `refresher sync` makes one"
        )

    def __str__(self) -> str:
        return connections.describe(self.url)
