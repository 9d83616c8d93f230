"""The host's table of vectors, in which a row is changed only if it is as we last saw it."""

import subprocess
import urllib.request
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from typing import Any

import sqlalchemy as sa

from refresher.batch_processing import attempt
from refresher.errors import RefresherError, Refused
from refresher.files import digest
from refresher.integration import vectors
from refresher.integration.column_parsers import host_id
from refresher.integration.database import HostDatabase, Untyped, literal_sql, untyped
from refresher.integration.vectors import HostVector
from refresher.settings import WriteBack
from refresher.store.vectors import as_blob

HOOK_SECONDS = 60


def fingerprint(vector: HostVector | Refused) -> str:
    """Identifies a vector whatever its encoding, without holding it."""
    return "" if isinstance(vector, Refused) else digest(as_blob(vector.values))


@dataclass(frozen=True, slots=True)
class HostRow:
    key: Any
    owner: Any
    vector: HostVector | Refused


@dataclass(frozen=True)
class Edit:
    """Give `row` a new value, delete it, or add a row for the same person beside it."""

    action: str
    row: HostRow
    value: object = None


class VectorTable:
    def __init__(self, config: WriteBack, size: int) -> None:
        self._config, self._size = config, size
        self._host = HostDatabase(config.url, config.timeout_seconds, writable=True)
        schema, _, name = config.table.rpartition(".")
        keys, nullable = self._host.run(partial(_describe, name, schema or None))
        # Servers differ in the case that they give to a name that was never quoted.
        spelled = {each.lower(): each for each in nullable} | {each: each for each in nullable}
        wanted = config.id_column, config.vector_column
        if missing := [each for each in wanted if not {each, each.lower()} & spelled.keys()]:
            raise RefresherError(f"{config.table} has no column {', '.join(missing)}")
        owner, vector = (spelled.get(each) or spelled[each.lower()] for each in wanted)
        if len(keys) != 1 and config.mode == "extra_rows":
            raise RefresherError(f"extra rows need a one-column primary key in {config.table}")
        if config.mode == "extra_rows" and keys == [owner]:
            raise RefresherError(
                f'{config.table} has one row a person, so its mode must be "replace"'
            )
        self.nullable = nullable[vector]
        self._table = sa.table(name, *map(sa.column, nullable), schema=schema or None)
        self._owner, self._vector = self._table.c[owner], self._table.c[vector]
        self._key = self._table.c[keys[0]] if len(keys) == 1 else self._owner

    def read(self) -> dict[str, list[HostRow]]:
        query = sa.select(self._key, self._owner, self._vector).execution_options(yield_per=2000)

        def read_all(connection: sa.Connection) -> dict[str, list[HostRow]]:
            found = defaultdict(list)
            for key, owner, value in connection.execute(query):
                if isinstance(person_id := attempt(host_id, owner), str):
                    found[person_id].append(HostRow(key, owner, self._decode(value)))
            return found

        return self._host.run(read_all, bulk=True)

    def apply(self, edits: Sequence[Edit]) -> list[Edit]:
        """Make the edits whose rows have not changed since `read`, and return those."""

        def apply_all(connection: sa.Connection) -> list[Edit]:
            made = []
            for edit in edits:
                this_row = self._key == untyped(edit.row.key)
                # SQL Server has no FOR UPDATE, and SQLAlchemy would drop it without a word.
                locked = sa.select(self._vector).where(this_row).with_for_update()
                locked = locked.with_hint(self._table, "WITH (UPDLOCK)", "mssql")
                current = [fingerprint(self._decode(each)) for each in connection.scalars(locked)]
                if current == [fingerprint(edit.row.vector)]:
                    connection.execute(self._statement(edit, this_row))
                    made.append(edit)
            return made

        return self._host.run(apply_all, write=True, bulk=True)

    def _statement(self, edit: Edit, this_row: sa.ColumnElement[bool]) -> sa.Executable:
        if edit.action == "delete":
            return self._table.delete().where(this_row)
        vector = {self._vector: untyped(edit.value)}
        if edit.action == "update":
            return self._table.update().where(this_row).values(vector)
        if not self._config.insert:
            return self._table.insert().values(vector | {self._owner: untyped(edit.row.owner)})
        given = {"person_id": edit.row.owner, "vector": edit.value}
        values = (sa.bindparam(name, value, Untyped()) for name, value in given.items())
        return sa.text(self._config.insert).bindparams(*values)

    def reload(self) -> None:
        """Tell the host that its vectors have changed."""
        config = self._config
        if config.reload_sql:
            statement = sa.text(literal_sql(config.reload_sql))
            self._host.run(lambda connection: connection.execute(statement), write=True, bulk=True)
        try:
            if config.reload_url:
                urllib.request.urlopen(config.reload_url, b"", HOOK_SECONDS).close()
            if config.reload_command:
                subprocess.run(
                    config.reload_command, check=True, timeout=HOOK_SECONDS, capture_output=True
                )
        except (OSError, ValueError, HTTPException, subprocess.SubprocessError) as error:
            # Only the kind of failure is given, because the address or command may hold a secret.
            status = getattr(error, "code", None) or getattr(error, "returncode", "")
            raise RefresherError(
                f"the reload hook failed: {type(error).__name__} {status}"
            ) from None

    def _decode(self, value: object) -> HostVector | Refused:
        return attempt(vectors.decode, value, self._size)


def _describe(
    name: str, schema: str | None, connection: sa.Connection
) -> tuple[list[str], dict[str, bool]]:
    """A table's primary key, and whether each column may be NULL."""
    inspector = sa.inspect(connection)
    if not inspector.has_table(name, schema):
        raise RefresherError(f"the host has no table {'.'.join(filter(None, (schema, name)))}")
    with warnings.catch_warnings(action="ignore"):  # Of types it does not know, such as pgvector.
        columns = inspector.get_columns(name, schema)
    keys = inspector.get_pk_constraint(name, schema)["constrained_columns"]
    return keys, {column["name"]: column["nullable"] for column in columns}
