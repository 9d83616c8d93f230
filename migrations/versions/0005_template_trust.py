"""Template trust, the two kinds of consent, held removals, calibration inputs and homes.

Learned templates are reassessed afterwards, by `matching/search_state.py`, as that needs scores.
"""

import time

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

Word = sa.String(32)


def upgrade() -> None:
    _add_columns()
    _create_tables()
    _convert_rows()


def _add_columns() -> None:
    columns = {
        "refresher_people": (
            sa.Column("refresh_consent", sa.Boolean, nullable=False, server_default=sa.true()),
            sa.Column("missing_since", sa.BigInteger),
        ),
        "refresher_templates": (
            sa.Column("basis", Word),
            sa.Column("parent", sa.Integer),
            sa.Column("evidence", sa.JSON),
            sa.Column("holder_details", sa.JSON),
        ),
        "refresher_captures": (sa.Column("decided_from", Word), sa.Column("displaced", sa.Integer)),
        "refresher_links": (sa.Column("content_stamp", sa.BigInteger),),
    }
    # MySQL commits each statement, so an interrupted upgrade may have run any prefix of them.
    for table, new_columns in columns.items():
        existing = {column["name"] for column in sa.inspect(op.get_bind()).get_columns(table)}
        for column in new_columns:
            if column.name not in existing:
                op.add_column(table, column)
    for table, name in (("refresher_people", "missing_since"), ("refresher_templates", "unfit")):
        if not sa.inspect(op.get_bind()).has_index(table, index := f"ix_{table}_{name}"):
            op.create_index(index, table, [name])


def _create_tables() -> None:
    tables = {
        "refresher_calibration_inputs": (
            sa.Column("scope", Word, primary_key=True),
            sa.Column("template", sa.Integer, primary_key=True, autoincrement=False),
        ),
        "refresher_homes": (
            sa.Column("home_id", Word, primary_key=True),
            sa.Column("name", sa.Text, nullable=False),
            sa.Column("storage_id", sa.String(64), nullable=False),
            sa.Column("entry_count", sa.BigInteger, nullable=False),
            sa.Column("dismissed", sa.Boolean, nullable=False),
        ),
    }
    for table, columns in tables.items():
        if not sa.inspect(op.get_bind()).has_table(table):
            op.create_table(table, *columns, mysql_charset="utf8mb4", mysql_collate="utf8mb4_bin")


def _convert_rows() -> None:
    statements = (
        # Until this revision, `consent` covered only aging and learning.
        "UPDATE refresher_people SET refresh_consent = FALSE, consent = TRUE WHERE NOT consent",
        # A held removal was an active person from the source who had no link.
        f"""UPDATE refresher_people SET missing_since = {time.time_ns() // 1000}
            WHERE enrolled_by = 'source' AND deactivated_at IS NULL
            AND person_id NOT IN (SELECT person_id FROM refresher_links)
            AND EXISTS (SELECT 1 FROM refresher_problems WHERE name = 'removals')""",
        # A capture with a reason was held, so any other outcome is an operator's decision.
        """UPDATE refresher_captures SET decided_from = 'held'
            WHERE outcome <> 'held' AND reason IS NOT NULL AND template IS NOT NULL""",
        """UPDATE refresher_templates SET basis = 'operator' WHERE id IN (
            SELECT template FROM refresher_captures
            WHERE outcome = 'learned' AND decided_from IS NOT NULL)""",
        """UPDATE refresher_captures SET displaced = (
            SELECT MAX(id) FROM refresher_templates WHERE person = refresher_captures.person
            AND suspended = 'displaced' AND aged_from IS NULL)
            WHERE outcome = 'learned' AND decided_from IS NOT NULL""",
        "DELETE FROM refresher_notes WHERE name = 'upgrade_pending'",
        "INSERT INTO refresher_notes SELECT 'upgrade_pending', 'true' FROM refresher_state",
    )
    for statement in statements:
        op.execute(statement)
