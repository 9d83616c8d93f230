"""A lease in SQL lets one process at a time, on any machine, do a job."""

import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import psutil
import sqlalchemy as sa

from refresher.errors import DatabaseError, LeaseConflictError
from refresher.parsing.dates import now
from refresher.store.database import Database
from refresher.store.schema import leases
from refresher.store.transactions import Transaction

# Leases that threads of this process hold. One of ours that is not here was abandoned.
_held_here: set[str] = set()


class Lease:
    def __init__(self, database: Database, name: str, seconds: float) -> None:
        self._database, self._name, self._seconds = database, name, seconds
        self._mine = leases.c.name == name
        self.token = secrets.token_hex(8)
        self._holder = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "started": psutil.Process().create_time(),
            "token": self.token,
        }

    @contextmanager
    def held(self, wait_seconds: float = 0) -> Iterator[Lease]:
        """Hold the lease, renewing it in the background, or raise `LeaseConflictError`."""
        token, deadline = self.token, time.monotonic() + wait_seconds
        finished = threading.Event()
        _held_here.add(token)
        try:
            while rival := self._take():
                if time.monotonic() >= deadline:
                    raise LeaseConflictError(
                        f"a {self._name} is already under way, in process {rival['pid']} "
                        f"on {rival['host']}"
                    )
                time.sleep(0.2)
            threading.Thread(target=self._renew, args=[finished], daemon=True).start()
            try:
                yield self
            finally:
                finished.set()
                with (
                    suppress(DatabaseError, LeaseConflictError),
                    self._database.transaction(write=True) as tx,
                ):
                    self.check(tx)
                    tx.execute(leases.delete().where(self._mine))
        finally:
            _held_here.discard(token)

    def check(self, tx: Transaction) -> None:
        """Call within each write, so that a holder who stalled and was replaced writes nothing."""
        holder = tx.scalar(sa.select(leases.c.holder).where(self._mine))
        if not holder or holder["token"] != self.token:
            raise LeaseConflictError(f"another process took over this {self._name}")

    def _take(self) -> dict[str, Any] | None:
        """Take the lease, or return its living holder."""
        with self._database.transaction(write=True) as tx:
            if holder := living_holder(tx, self._name):
                return holder
            tx.execute(leases.delete().where(self._mine))
            tx.insert(leases, [{"name": self._name, "holder": self._holder, **self._expiry()}])
        return None

    def _renew(self, finished: threading.Event) -> None:
        while not finished.wait(self._seconds / 4):
            with (
                suppress(DatabaseError, LeaseConflictError),
                self._database.transaction(write=True) as tx,
            ):
                self.check(tx)
                tx.execute(leases.update().where(self._mine).values(self._expiry()))

    def _expiry(self) -> dict[str, Any]:
        return {"expires_at": now() + timedelta(seconds=self._seconds)}


def living_holder(tx: Transaction, name: str) -> dict[str, Any] | None:
    lease = tx.execute(sa.select(leases).filter_by(name=name)).first()
    is_held = lease and lease.expires_at > now() and not _has_died(lease.holder)
    return dict(lease.holder) if lease and is_held else None


def _has_died(holder: dict[str, Any]) -> bool:
    if holder["host"] != socket.gethostname():
        return False
    if holder["pid"] == os.getpid():
        return holder["token"] not in _held_here
    try:
        process = psutil.Process(holder["pid"])
        reused = abs(process.create_time() - holder["started"]) > 2
        return bool(reused or process.status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
