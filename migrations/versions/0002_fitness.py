"""Record how recognisable each template is, and why it may not serve."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

COLUMNS = (sa.Column("grade", sa.Double), sa.Column("unfit", sa.String(32)))


def upgrade() -> None:
    # MySQL commits each step, so an upgrade that was killed may have made some.
    present = {
        each["name"] for each in sa.inspect(op.get_bind()).get_columns("refresher_templates")
    }
    for column in COLUMNS:
        if column.name not in present:
            op.add_column("refresher_templates", column)
    # It was measured on scores that had no handicaps.
    op.execute("UPDATE refresher_state SET calibration = NULL")
