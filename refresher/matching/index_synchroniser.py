"""The index that answers queries. It is brought up to date with SQL before every one."""

import logging
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from refresher.matching.groups import Group, Groups
from refresher.matching.index import Index
from refresher.matching.score_normalisation import space_of
from refresher.store import active_templates, audit_log, people
from refresher.store.database import Database
from refresher.store.transactions import Transaction

log = logging.getLogger(__name__)

SAVE_AFTER_CHANGES = 500


class LiveIndex:
    def __init__(self, database: Database, folder: Path, on_gpu: Callable[[], bool]) -> None:
        self._on_gpu = on_gpu
        self._database, self._file = database, folder / "templates.index"
        self._index: Index | None = None
        self._groups: Groups | None = None
        self._unsaved = 0
        self._lock = threading.Lock()
        self.people = self.real_templates = 0

    @contextmanager
    def current(self) -> Iterator[tuple[Transaction, Index]]:
        """A read transaction, and an index that holds exactly what that transaction sees."""
        self._database.exists()  # This may migrate it, which needs the lock.
        with self._lock:
            with self._database.transaction(write=False) as tx:
                index = self._index
                if index is None or (index.revision, index.space) != (
                    tx.state.revision,
                    space_of(tx.state),
                ):
                    self._groups = None if index is None else self._groups
                    self._index = None  # If catching up fails, nothing half-changed is served.
                    self._index = index = self._catch_up(tx, index or Index.open(self._file))
                yield tx, index
            if self._unsaved >= SAVE_AFTER_CHANGES:
                self._save(index)

    def group(self, tx: Transaction, name: str) -> Group:
        """Call within `current`."""
        self._groups = self._groups or Groups(tx)
        return self._groups.get(tx, name)

    def update(self) -> None:
        with self.current():
            pass

    def delete_files(self) -> None:
        shutil.rmtree(self._file.parent, ignore_errors=True)

    def _catch_up(self, tx: Transaction, index: Index | None) -> Index:
        state, space = tx.state, space_of(tx.state)
        groups, self._groups = self._groups, None
        changed = (
            audit_log.changed_since(tx, index.revision)
            if index is not None and index.space == space
            else None
        )
        if index is None or changed is None:
            index = Index(space, room=active_templates.count(tx, state.generation))
            index.add(active_templates.of_everyone(tx))
            self._unsaved = SAVE_AFTER_CHANGES
        elif changed:
            index.remove(changed)
            index.add(active_templates.of_people(tx, changed))
            erased = len(people.names(tx, changed)) < len(changed)
            self._unsaved += SAVE_AFTER_CHANGES if erased else len(changed)
        if groups and changed is not None:
            groups.catch_up(tx, changed)
            self._groups = groups
        index.revision, index.on_gpu = state.revision, self._on_gpu()
        self.people = self.real_templates = active_templates.count_people(tx)
        if not (state.calibration or {}).get("curves"):  # Only the built-in curve needs this count.
            self.real_templates = active_templates.count_real(tx)
        return index

    def _save(self, index: Index) -> None:
        self._unsaved = 0
        try:
            self._file.unlink(missing_ok=True)
            if len(index):
                index.save(self._file)
        except (OSError, RuntimeError) as error:  # The file only saves time; a full disk must not
            log.warning("could not save the index: %s", error)  # shut the doors.
            return
        with self._database.transaction(write=False) as tx:
            if tx.state.revision != index.revision:  # It may hold someone erased in the meantime.
                self._file.unlink(missing_ok=True)
