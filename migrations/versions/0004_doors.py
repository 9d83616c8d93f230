"""Names, groups, and the door log."""

import unicodedata

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

COLUMNS = {"refresher_people": ("name", "groups", "search"), "refresher_tokens": ("group",)}
Word, Id = sa.String(32), sa.String(255)


def _person(**options: bool) -> sa.Column[int]:
    parent = sa.ForeignKey("refresher_people.id", ondelete="CASCADE")
    return sa.Column("person", sa.Integer, parent, **options)


def upgrade() -> None:
    # MySQL commits each step, so an upgrade that was killed may have made some.
    found = sa.inspect(op.get_bind())
    for table, names in COLUMNS.items():
        present = {each["name"] for each in found.get_columns(table)}
        for name in (name for name in names if name not in present):
            op.add_column(table, sa.Column(name, sa.Text))
    tables = {
        "refresher_door_log": (
            sa.Column("id", sa.Integer, primary_key=True),
            sa.Column("at", sa.BigInteger, nullable=False),
            sa.Column("door", Id, nullable=False),
            _person(),
            sa.Column("outcome", Word, nullable=False),
            sa.Column("score", sa.Double),
            sa.Column("threshold", sa.Double, nullable=False),
            sa.Column("hint", Word),
            sa.Column("kind", Word),
        ),
        "refresher_door_days": (
            sa.Column("day", sa.Date, primary_key=True),
            sa.Column("door", Id, primary_key=True),
            sa.Column("outcome", Word, primary_key=True),
            sa.Column("attempts", sa.Integer, nullable=False),
        ),
        "refresher_door_trends": (
            _person(primary_key=True, autoincrement=False),
            sa.Column("last_at", sa.BigInteger, nullable=False),
            sa.Column("trouble", Word),
            sa.Column("recent", sa.JSON, nullable=False),
            sa.Column("matches", sa.Integer, nullable=False),
            sa.Column("usual", sa.Double, nullable=False),
        ),
    }
    for table, columns in tables.items():
        if not found.has_table(table):
            op.create_table(
                table, *columns, sqlite_autoincrement=columns[0].name == "id",
                mysql_charset="utf8mb4", mysql_collate="utf8mb4_bin",
            )  # fmt: skip
    for table, names in (
        ("refresher_door_log", ("at",)),
        ("refresher_door_log", ("person", "at")),
        ("refresher_door_log", ("outcome", "at", "person")),
        ("refresher_door_trends", ("trouble",)),
    ):
        if not sa.inspect(op.get_bind()).has_index(table, index := f"ix_{table}_{names[0]}"):
            op.create_index(index, table, list(names))

    unfilled = sa.text("SELECT id, person_id FROM refresher_people WHERE search IS NULL")
    if rows := [{"id": key, "text": _fold(text)} for key, text in op.get_bind().execute(unfilled)]:
        fill = sa.text("UPDATE refresher_people SET search = :text WHERE id = :id")
        op.get_bind().execute(fill, rows)


def _fold(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold())
    plainer = str.maketrans(dict(zip("øłđðħıæœþ", [*"olddhi", "ae", "oe", "th"], strict=True)))
    return "".join(each for each in letters if not unicodedata.combining(each)).translate(plainer)
