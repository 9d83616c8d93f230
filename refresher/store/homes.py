"""Track the homes that share a database, to tell after a restore whose journals are still missing.

Each home has its own revocation journal, and only a process in that home can replay it. A home is
pending if the tables have been recreated since it last checked them, or if the database holds
fewer of its journal entries than this home has seen there before.
"""

import json
import logging
import secrets
import socket
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from refresher import files
from refresher.errors import NotFound
from refresher.parsing.ids import shown
from refresher.store.schema import homes, state

log = logging.getLogger(__name__)

# Each query returns a value that changes when a backup is restored over the tables.
STORAGE_ID_QUERIES = {
    "sqlite": "PRAGMA schema_version",
    "postgresql": f"SELECT '{state.name}'::regclass::oid",
    "mysql": "SELECT UNIX_TIMESTAMP(create_time) FROM information_schema.tables "
    f"WHERE table_schema = DATABASE() AND table_name = '{state.name}'",
}


class HomeRegistry:
    """This home's row in the `homes` table, and its local copy of the other homes' rows."""

    def __init__(self, home: Path, path: Path, address_hash: str) -> None:
        """The file at `path` holds this home's id, and a local copy for each database address."""
        self._path, self._address_hash = path, address_hash
        self._name = f"{socket.gethostname()}:{shown(str(home))}"

    def needs_registration(self, connection: sa.Connection) -> bool:
        """Refresh the local copy, and return whether this home's own row is absent or outdated."""
        local, rows = self._read_file(), _read_rows(connection)
        known_homes = self._merge_counts(local, rows)
        if "home_id" not in local or known_homes != local.get(self._address_hash, {}):
            local = {"home_id": secrets.token_hex(8), **local, self._address_hash: known_homes}
            try:
                files.write(self._path, json.dumps(local).encode())
            except OSError as error:  # A read-only home has no journal to replay.
                log.debug("could not write %s: %s", self._path, error)
                return False
        own_row = rows.get(local["home_id"])
        return not own_row or own_row.dismissed or own_row.storage_id != _get_storage_id(connection)

    def register_home(self, connection: sa.Connection, new_entry_count: int = 0) -> None:
        """Record that the database holds this home's whole journal, with this many more entries."""
        if home_id := self._read_file().get("home_id"):
            previous_count = connection.scalar(
                sa.select(homes.c.entry_count).filter_by(home_id=home_id)
            )
            entry_count = (previous_count or 0) + new_entry_count
            _save_row(connection, home_id, self._name, entry_count, dismissed=False)

    def list_pending(self, connection: sa.Connection) -> dict[str, str]:
        """Return the name of each other home that has yet to replay its journal, by home id."""
        local, rows = self._read_file(), _read_rows(connection)
        known_homes = self._merge_counts(local, rows)
        storage_id = _get_storage_id(connection) if known_homes else None
        return {
            home_id: name
            for home_id, (name, entry_count) in known_homes.items()
            if not (row := rows.get(home_id))
            or row.storage_id != storage_id
            or row.entry_count < entry_count
        }

    def dismiss_home(self, connection: sa.Connection, name: str) -> None:
        """Stop waiting for the pending home called `name`.

        Raises:
            NotFound: No pending home has that name.
        """
        pending = self.list_pending(connection)
        if name not in pending.values():
            raise NotFound(f'no home named "{shown(name)}" is waiting to replay its journal')
        for home_id in (key for key in pending if pending[key] == name):
            _save_row(connection, home_id, name, 0, dismissed=True)

    def _merge_counts(self, local: dict[str, Any], rows: dict[str, Any]) -> dict[str, list[Any]]:
        """Return each other home's name and the highest entry count ever seen for it."""
        known_homes = dict(local.get(self._address_hash, {}))
        for home_id, row in rows.items():
            _, known_count = known_homes.pop(home_id, ("", 0))
            if not row.dismissed and home_id != local.get("home_id"):
                known_homes[home_id] = [row.name, max(known_count, row.entry_count)]
        return known_homes

    def _read_file(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._path.read_bytes()))
        except OSError, ValueError:
            return {}


def _read_rows(connection: sa.Connection) -> dict[str, Any]:
    return {row.home_id: row for row in connection.execute(sa.select(homes))}


def _get_storage_id(connection: sa.Connection) -> str:
    return str(connection.exec_driver_sql(STORAGE_ID_QUERIES[connection.dialect.name]).scalar())


def _save_row(
    connection: sa.Connection, home_id: str, name: str, entry_count: int, *, dismissed: bool
) -> None:
    connection.execute(homes.delete().filter_by(home_id=home_id))
    values = {"home_id": home_id, "name": name, "entry_count": entry_count, "dismissed": dismissed}
    connection.execute(homes.insert(), values | {"storage_id": _get_storage_id(connection)})
