"""Leave no trace of deleted rows in a SQLite file, its log or its upgrade backups."""

import subprocess
import sys
import time
from pathlib import Path

import sqlalchemy as sa

from refresher.errors import DatabaseError
from refresher.store import connections, schema, schema_migration, sqlite_page_zeroing

REWRITE_TABLE = (
    "BEGIN IMMEDIATE",
    "CREATE TEMP TABLE kept AS SELECT * FROM {}",
    "DELETE FROM {}",
    "INSERT INTO {} SELECT * FROM temp.kept",
    "DROP TABLE temp.kept",
    "COMMIT",
)


def scrub(engine: sa.Engine, file: Path) -> None:
    for backup in schema_migration.backups(file):
        backup.unlink(missing_ok=True)
    with connections.explained(engine), engine.connect() as connection:
        tables = sa.inspect(connection).get_table_names()
        if not all(name.startswith(schema.PREFIX) for name in tables):
            # The file is the host's, and VACUUM could renumber its rows.
            for table in (schema.photos.name, schema.vectors.name):
                for statement in REWRITE_TABLE:
                    connection.exec_driver_sql(statement.format(table))
        elif connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal":
            return _zero_slack(file)
        else:
            connection.exec_driver_sql("VACUUM")
        deadline = time.monotonic() + sqlite_page_zeroing.WAIT_SECONDS
        # This fails without waiting while another process is making a checkpoint of its own.
        while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
            if time.monotonic() > deadline:
                raise DatabaseError(f"another program is holding {file} open in a transaction")
            time.sleep(0.05)
    return None


def _zero_slack(file: Path) -> None:
    command = [sys.executable, "-I", sqlite_page_zeroing.__file__, str(file)]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        cause = done.stderr.strip().splitlines() or ["it was stopped"]
        raise DatabaseError(f"{file} could not be cleared of erased data: {cause[-1]}")
