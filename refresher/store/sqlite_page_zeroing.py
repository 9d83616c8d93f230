"""Zero the unused space in a SQLite file's pages, where it leaves copies of the rows that it moves.

`secure_delete` zeroes a deleted row, but not those copies, and VACUUM would hold up every writer
for as long as it took to write the whole file twice. This writes only to bytes that SQLite's file
format defines as unallocated, under its write lock. So readers see no difference, and the file is
sound whichever of the writes have reached the disk.

It runs as a process of its own: closing a file drops every lock that a process holds on it.
"""

import os
import sqlite3
import struct
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import BinaryIO

FILE_HEADER = 100
LEAVES, BRANCHES = (0x0A, 0x0D), (0x02, 0x05)
PAGES_PER_LOCK = 20_000
WAIT_SECONDS = 60
TURN_SECONDS = 0.25
"""Longer than a waiting writer sleeps between its tries."""
TABLES = "SELECT name FROM sqlite_master WHERE type = 'table'"
ROOTS = "SELECT 1 UNION SELECT rootpage FROM sqlite_master WHERE rootpage > 0"


def _used_slack(file: BinaryIO, page_size: int, roots: Iterable[int]) -> Iterator[tuple[int, int]]:
    """Where each b-tree page's unused middle starts, and its length, unless it is all zero."""
    numbers, zeros = list(roots), bytes(page_size)
    while numbers:
        start = file.seek((numbers.pop() - 1) * page_size)
        page, header = file.read(page_size), 0 if start else FILE_HEADER
        kind, _, cells, first_cell, _, rightmost = struct.unpack_from(">BHHHBI", page, header)
        if kind not in (*LEAVES, *BRANCHES):
            sys.exit("it is damaged")
        pointers = header + (8 if kind in LEAVES else 12)
        if kind in BRANCHES:
            places = struct.unpack_from(f">{cells}H", page, pointers)
            numbers += [rightmost, *(struct.unpack_from(">I", page, at)[0] for at in places)]
        slack = page[pointers + 2 * cells : first_cell or page_size]
        if not zeros.startswith(slack):
            yield start + pointers + 2 * cells, len(slack)


def _lock_with_no_log(link: sqlite3.Connection, path: str) -> None:
    """Take the write lock at a moment when the file itself holds every page."""
    deadline = time.monotonic() + WAIT_SECONDS
    while time.monotonic() < deadline:
        try:
            link.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            link.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
        else:
            if not os.path.getsize(f"{path}-wal"):
                return
            link.execute("ROLLBACK")
        time.sleep(TURN_SECONDS)
    sys.exit("another program is holding it open in a transaction")


def _zero_some(link: sqlite3.Connection, file: BinaryIO) -> int:
    (page_size,), (version,) = (
        link.execute(f"PRAGMA {name}").fetchone() for name in ("page_size", "user_version")
    )
    roots = [root for (root,) in link.execute(ROOTS)]
    found = sorted(islice(_used_slack(file, page_size, roots), PAGES_PER_LOCK))
    for start, length in found:
        file.seek(start)
        file.write(bytes(length))
    # Any commit makes other connections drop their copies of the pages, which are not zeroed.
    link.execute(f"PRAGMA user_version = {version}")
    link.execute("COMMIT")
    os.fsync(file.fileno())
    return len(found)


def zero(path: str) -> None:
    """The file must be in WAL mode. The last pass sees all of it under one lock."""
    with (  # In this order, so that the file is closed last.
        open(path, "r+b", buffering=0) as file,
        closing(sqlite3.connect(path, timeout=TURN_SECONDS, isolation_level=None)) as link,
    ):
        # Reading the pages from the disk is the slow part, and needs no lock.
        for (table,) in link.execute(TABLES).fetchall():
            link.execute(f'SELECT count(*) FROM "{table}" NOT INDEXED').fetchall()
        while True:
            _lock_with_no_log(link, path)
            if _zero_some(link, file) < PAGES_PER_LOCK:
                return
            time.sleep(TURN_SECONDS)


if __name__ == "__main__":
    zero(os.path.realpath(sys.argv[1]))
