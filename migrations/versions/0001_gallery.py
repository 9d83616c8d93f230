"""Create the gallery's tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _table(
        "changes",
        sa.Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("person", sa.Integer, primary_key=True, autoincrement=False),
    )
    _table(
        "erasures",
        sa.Column("alias", sa.String(64), primary_key=True),
    )
    _table(
        "events",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("actor", sa.String(255), nullable=False),
        sa.Column("action", sa.String(32), nullable=False, index=True),
        sa.Column("person_id", sa.String(255), index=True),
        sa.Column("detail", sa.JSON, nullable=False),
    )
    _table(
        "generations",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("method", sa.String(255), nullable=False),
        sa.Column("years", sa.String(32), nullable=False),
        sa.Column("parent", sa.Integer),
        sa.Column("published_at", sa.BigInteger),
        sa.Column("superseded_at", sa.BigInteger),
    )
    _table(
        "leases",
        sa.Column("name", sa.String(32), primary_key=True),
        sa.Column("holder", sa.JSON, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
    )
    _table(
        "links",
        sa.Column("person_id", sa.String(255), primary_key=True),
        sa.Column("row_stamp", sa.BigInteger, nullable=False),
        sa.Column("photo_stamp", sa.BigInteger, nullable=False),
        sa.Column("problems", sa.JSON),
    )
    _table(
        "notes",
        sa.Column("name", sa.String(32), primary_key=True),
        sa.Column("value", sa.JSON),
    )
    _table(
        "people",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("person_id", sa.String(255), nullable=False, unique=True),
        sa.Column("lot", sa.BigInteger, nullable=False, index=True),
        sa.Column("enrolled_by", sa.String(32), nullable=False),
        sa.Column("deactivated_by", sa.String(32)),
        sa.Column("deactivated_at", sa.BigInteger),
        sa.Column("left_at", sa.BigInteger, index=True),
        sa.Column("consent", sa.Boolean, nullable=False),
        sa.Column("born_on", sa.Date),
        sa.Column("learn_after", sa.BigInteger),
        sa.Column("newest", sa.Integer),
        sa.Column("newest_on", sa.Date),
    )
    _table(
        "seen_rows",
        sa.Column("stamp", sa.BigInteger, primary_key=True, autoincrement=False),
    )
    _table(
        "state",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("salt", sa.String(64), nullable=False),
        sa.Column("pack", sa.Text, nullable=False),
        sa.Column("model", sa.String(64), nullable=False),
        sa.Column("former_models", sa.JSON, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("generation", sa.Integer),
        sa.Column("paused", sa.Boolean, nullable=False),
        sa.Column("erased", sa.Integer, nullable=False),
        sa.Column("scrubbed", sa.Integer, nullable=False),
        sa.Column("calibration", sa.JSON),
    )
    _table(
        "tokens",
        sa.Column("name", sa.String(255), primary_key=True),
        sa.Column("role", sa.String(32), nullable=False),
        sa.Column("digest", sa.String(64), nullable=False, unique=True),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("revoked_at", sa.BigInteger),
    )
    _table(
        "written",
        sa.Column("person_id", sa.String(255), primary_key=True),
        sa.Column("digest", sa.String(64), primary_key=True),
        sa.Column("previous", sa.JSON),
    )
    _table(
        "captures",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("person", sa.Integer, _parent("people"), nullable=False, index=True),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("taken_at", sa.BigInteger, nullable=False),
        sa.Column("confirmed_by", sa.String(32), nullable=False),
        sa.Column("outcome", sa.String(32), nullable=False, index=True),
        sa.Column("reason", sa.String(32)),
        sa.Column("score", sa.Double),
        sa.Column("template", sa.Integer),
        sa.Column("seen_at", sa.BigInteger, nullable=False, index=True),
    )
    _table(
        "templates",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("person", sa.Integer, _parent("people"), nullable=False, index=True),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("digest", sa.String(64)),
        sa.Column("place", sa.String(64)),
        sa.Column("taken_on", sa.Date),
        sa.Column("taken_at", sa.BigInteger),
        sa.Column("aged_from", sa.Integer, index=True),
        sa.Column("years", sa.Integer),
        sa.Column("landmarks", sa.LargeBinary, nullable=False),
    )
    _table(
        "attempts",
        sa.Column("generation", sa.Integer, _parent("generations"), primary_key=True),
        sa.Column("person", sa.Integer, _parent("people"), primary_key=True, index=True),
        sa.Column("source", sa.Integer, _parent("templates"), nullable=False, index=True),
        sa.Column("years", sa.Integer, nullable=False),
        sa.Column("method", sa.String(255), nullable=False),
        sa.Column("template", sa.Integer, _parent("templates"), index=True),
        sa.Column("reason", sa.String(32)),
    )
    _table(
        "photos",
        sa.Column("template", sa.Integer, _parent("templates"), primary_key=True),
        sa.Column("jpeg", sa.LargeBinary(2**24 - 1), nullable=False),
    )
    _table(
        "vectors",
        sa.Column("template", sa.Integer, _parent("templates"), primary_key=True),
        sa.Column("model", sa.String(64), primary_key=True),
        sa.Column("vector", sa.LargeBinary, nullable=False),
    )


def _parent(table: str) -> sa.ForeignKey:
    return sa.ForeignKey(f"refresher_{table}.id", ondelete="CASCADE")


def _table(name: str, *columns: sa.Column) -> None:
    # MySQL cannot undo CREATE TABLE, so this may be finishing a revision that was cut short.
    if not sa.inspect(op.get_bind()).has_table(f"refresher_{name}"):
        op.create_table(
            f"refresher_{name}",
            *columns,
            sqlite_autoincrement=columns[0].name == "id",
            mysql_charset="utf8mb4",
            mysql_collate="utf8mb4_bin",
        )
