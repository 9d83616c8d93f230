"""Create our tables and bring them up to date, through Alembic."""

import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from refresher import files
from refresher.store import schema
from refresher.store.connections import explained, sqlite_file

# The revisions are data: a wheel has them inside the package, and a checkout has them beside it.
_PACKAGED_SCRIPTS = Path(__file__).parents[1] / "migrations"
SCRIPTS = (
    _PACKAGED_SCRIPTS if _PACKAGED_SCRIPTS.is_dir() else Path(__file__).parents[2] / "migrations"
)
LOCK_NUMBER = 0x72656672


def stored_revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(schema.VERSION_TABLE):
        return None
    return connection.scalar(
        sa.select(sa.column("version_num")).select_from(sa.table(schema.VERSION_TABLE))
    )


def backups(file: Path) -> list[Path]:
    return [path for path in file.parent.iterdir() if path.name.startswith(f"{file.name}.before-")]


def back_up(file: Path) -> None:
    copy = file.with_name(f"{file.name}.before-{schema.REVISION}")
    files.write(copy, b"")
    with closing(sqlite3.connect(file)) as source, closing(sqlite3.connect(copy)) as target:
        source.backup(target)


def upgrade(engine: sa.Engine) -> None:
    """Apply the missing revisions. Several processes may try at once."""
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    with explained(engine), engine.connect() as connection:
        try:
            if sqlite_file(engine.url):
                # Rebuilding a table with foreign keys on would delete its children.
                connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif engine.dialect.name == "postgresql":
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({LOCK_NUMBER})")
            else:
                connection.exec_driver_sql(f"SELECT GET_LOCK('{schema.VERSION_TABLE}', 600)")
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
            connection.commit()
        finally:
            connection.invalidate()  # Closing it drops the lock and the changed pragma.
