"""A file in the home that lists erasures and revocations, so that a restored backup undoes none.

The database notes which entries it has seen. An entry names a person only by their salted hash.
"""

import json
import logging
import os
import secrets
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from refresher import files
from refresher.parsing.dates import now
from refresher.store.homes import HomeRegistry
from refresher.store.schema import journalled

log = logging.getLogger(__name__)

ERASE, ERASE_AND_BAR, LET_IN = "erase", "erase_and_bar", "let_in"
DEACTIVATE, ACTIVATE, REVOKE_TOKEN = "deactivate", "activate", "revoke_token"
SET_GROUPS, SET_CONSENT, SET_TEMPLATE_STATE = "set_groups", "set_consent", "set_template_state"
REPLACE_FACE, FORGET = "replace_face", "forget"
RESTRICTIONS = (SET_GROUPS, SET_CONSENT, SET_TEMPLATE_STATE, REPLACE_FACE, FORGET)
"""These actions have a payload, and limit part of a person's access."""


class Entry(NamedTuple):
    key: str
    action: str
    subject: str
    place: str = ""
    """A hash of the database's address. `Journal.unseen` blanks it for the current database."""
    payload: str = ""
    """A JSON object with the entry's time, `at`, and any values that its action needs."""

    @classmethod
    def new(cls, action: str, subject: str, values: dict[str, object]) -> Entry:
        payload = json.dumps(values | {"at": now().isoformat()}) if action in RESTRICTIONS else ""
        return cls(secrets.token_hex(8), action, subject, payload=payload)

    @property
    def is_foreign(self) -> bool:
        """Whether it was made in a database at another address.

        That may be a copy made for testing, so a foreign entry must never cause a deletion.
        """
        return bool(self.place)


class Journal:
    def __init__(self, home: Path, address: str, salt: str) -> None:
        self._place = files.digest(address.encode())[:8]
        # A new gallery in an old home must not inherit its entries.
        gallery_id = files.digest(salt.encode())[:8]
        self._file = home / f"revocations-{gallery_id}.jsonl"
        self.homes = HomeRegistry(home, home / f"homes-{gallery_id}.json", self._place)
        self._read: tuple[int, list[Entry]] = (0, [])

    def append(self, connection: sa.Connection, entries: list[Entry]) -> None:
        """Call just before the commit. If that then fails, the entries are carried out anyway."""
        self.mark_seen(connection, entries)
        try:
            files.make_folder(self._file.parent)
            self._file.touch(0o600)
            with self._file.open("a", encoding="ascii") as file:
                # Each starts a line, so that one cut short by a full disk spoils no other.
                placed = (entry._replace(place=self._place) for entry in entries)
                file.write("".join(f"\n{json.dumps(entry)}" for entry in placed))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:  # Revoking access comes first. `status` reports the home.
            log.warning("could not write %s: %s", self._file, error)

    def mark_seen(self, connection: sa.Connection, entries: list[Entry]) -> None:
        connection.execute(journalled.insert(), [{"entry": entry.key} for entry in entries])
        self.homes.register_home(connection, len(entries))

    def is_ahead_of(self, connection: sa.Connection) -> bool:
        if not (entries := self._entries()):
            return False
        return not connection.scalar(sa.select(journalled).filter_by(entry=entries[-1].key))

    def unseen(self, connection: sa.Connection) -> list[Entry]:
        seen = set(connection.scalars(sa.select(journalled.c.entry)))
        return [
            entry._replace(place="") if entry.place == self._place else entry
            for entry in self._entries()
            if entry.key not in seen
        ]

    def _entries(self) -> list[Entry]:
        size = os.path.getsize(self._file) if os.path.exists(self._file) else 0
        if size != self._read[0]:
            lines = self._file.read_bytes().splitlines() if size else []
            self._read = size, [Entry(*json.loads(each)) for each in lines if each.endswith(b'"]')]
        return self._read[1]
