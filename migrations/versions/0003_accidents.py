"""Record problems, suspended templates, who added each original, and the journal's entries."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

COLUMNS = {
    "refresher_templates": (
        sa.Column("added_by", sa.String(32)),
        sa.Column("added_at", sa.BigInteger),
        sa.Column("suspended", sa.String(32)),
        sa.Column("suspended_at", sa.BigInteger),
    ),
    "refresher_people": (sa.Column("photoless_at", sa.BigInteger),),
    "refresher_erasures": (
        sa.Column("row_stamp", sa.BigInteger),
        sa.Column("photo_stamp", sa.BigInteger),
    ),
}
INDEXES = {"refresher_templates": "suspended_at", "refresher_people": "photoless_at"}
TABLES = {
    "refresher_problems": (
        sa.Column("name", sa.String(32), primary_key=True),
        sa.Column("cause", sa.Text, nullable=False),
    ),
    "refresher_journalled": (sa.Column("entry", sa.String(32), primary_key=True),),
}


def upgrade() -> None:
    # MySQL commits each step, so an upgrade that was killed may have made some.
    found = sa.inspect(op.get_bind())
    for table, columns in COLUMNS.items():
        present = {each["name"] for each in found.get_columns(table)}
        for column in columns:
            if column.name not in present:
                op.add_column(table, column)
    for table, name in INDEXES.items():
        if not found.has_index(table, f"ix_{table}_{name}"):
            op.create_index(f"ix_{table}_{name}", table, [name])
    for table, columns in TABLES.items():
        if not found.has_table(table):
            op.create_table(table, *columns, mysql_charset="utf8mb4", mysql_collate="utf8mb4_bin")
    op.execute(
        "UPDATE refresher_templates SET added_by = (SELECT enrolled_by FROM refresher_people"
        " WHERE refresher_people.id = refresher_templates.person)"
        " WHERE kind = 'original' AND added_by IS NULL"
    )
    for table, name, placeholders in (
        ("people", "born_on", "'1900-01-01'"),
        ("people", "newest_on", "'1900-01-01', '1970-01-01'"),
        ("templates", "taken_on", "'1900-01-01', '1970-01-01'"),
    ):
        op.execute(f"UPDATE refresher_{table} SET {name} = NULL WHERE {name} IN ({placeholders})")
    op.execute(
        "UPDATE refresher_people SET enrolled_by = 'source'"
        " WHERE person_id IN (SELECT person_id FROM refresher_links)"
    )
