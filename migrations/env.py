"""Runs on the connection that `refresher.store.schema_migration` provides."""

from alembic import context

from refresher.store import schema

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=schema.metadata,
    version_table=schema.VERSION_TABLE,
    # The database may be the host's, whose tables are none of our business.
    include_name=lambda name, kind, parents: kind != "table" or str(name).startswith(schema.PREFIX),
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
