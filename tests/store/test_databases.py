"""Our own tables, on SQLite, PostgreSQL and MariaDB."""

import shutil
import socket
from datetime import timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from helpers import ROOT, days_ago, dump, identify_person_id, invoke, sql, years_ago

from refresher import Capture, Entry, Gallery, RefresherError
from refresher.errors import DatabaseError, LeaseConflictError
from refresher.parsing.dates import now
from refresher.store import schema, schema_migration
from refresher.store.schema import leases


def test_the_whole_job_beside_a_hosts_tables(database_url, faces):
    sql(database_url, "CREATE TABLE alembic_version (version_num VARCHAR(32))")
    sql(database_url, "INSERT INTO alembic_version VALUES ('theirs')")
    before, gallery = dump(database_url, ours=False), Gallery(db=database_url)
    ids = dict(zip("abcd", ["007", "7", "Zoë 张伟 😀", "zoë 张伟 😀"], strict=True))
    assert gallery.enroll(Entry(ids[name], faces[name], years_ago(8)) for name in ids).enrolled == 4
    assert gallery.run().aged == 4
    assert gallery.learn([Capture("7", faces["b2"], days_ago(1), "badge")]).learned == 1
    assert (gallery.run().retired, gallery.run(10).aged, gallery.rollback()) == (1, 4, 2)
    gallery.deactivate("007")
    assert [identify_person_id(gallery, faces[name]) for name in "abcde"] == [
        None,
        *list(ids.values())[1:],
        None,
    ]
    assert gallery.status().templates == {"original": 3, "learned": 1, "aged": 2}
    assert [person.person_id for person in gallery.people("ZO")] == [ids["c"], ids["d"]]
    assert gallery.people("%") == [] and gallery.export("out")["templates"] == 6
    assert dump(database_url, ours=False) == before


def test_the_migrations_make_the_schema(database_url, faces):
    gallery = Gallery(db=database_url)
    gallery.enroll([])
    with gallery._context.database.engine.connect() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": schema.VERSION_TABLE}
        )
        differences = compare_metadata(context, schema.metadata)
    # MariaDB reports JSON and large blobs under other type names.
    assert [
        each
        for each in differences
        if "modify_type" not in str(each) or "mysql" not in database_url
    ] == []


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """Call it to add a revision that rebuilds a parent table, as SQLite migrations do."""

    def install():
        scripts = shutil.copytree(ROOT / "migrations", tmp_path / "migrations")
        (scripts / "versions" / "9999.py").write_text(
            f"import sqlalchemy as sa\nfrom alembic import op\nrevision = '9999'\n"
            f"down_revision = '{schema.REVISION}'\ndef upgrade():\n"
            "    how = 'always' if op.get_bind().dialect.name == 'sqlite' else 'auto'\n"
            "    with op.batch_alter_table('refresher_people', recreate=how) as table:\n"
            "        table.add_column(sa.Column('extra', sa.Integer))\n"
        )
        monkeypatch.setattr(schema_migration, "SCRIPTS", scripts)
        monkeypatch.setattr(schema, "REVISION", "9999")

    return install


def test_upgrades(database_url, faces, next_release, tmp_path, monkeypatch):
    Gallery(db=database_url).enroll([Entry("a", faces["a"])])
    released = schema.REVISION
    next_release()
    if "sqlite" not in database_url:
        with pytest.raises(RefresherError, match="refresher migrate"):
            Gallery(db=database_url).status()
        assert invoke("migrate", "--db", database_url).exit_code == 0
    assert Gallery(db=database_url).verify("a", faces["a2"]).match
    if "sqlite" in database_url:
        assert sql(f"{database_url}.before-9999", "SELECT person_id FROM refresher_people") == [
            ("a",)
        ]
    monkeypatch.setattr(schema, "REVISION", released)
    with pytest.raises(RefresherError, match="newer refresher"):
        Gallery(db=database_url).status()


def test_a_dead_holders_lease_is_taken_over(database_url, faces):
    gallery = Gallery(db=database_url)
    gallery.enroll([Entry("a", faces["a"])])

    def hold(host, seconds):
        holder = {"host": host, "pid": 2**22 + 1, "started": 0, "token": "t"}
        with gallery._context.write() as tx:
            tx.execute(leases.delete())
            tx.insert(
                leases,
                [
                    {
                        "name": "run",
                        "holder": holder,
                        "expires_at": now() + timedelta(seconds=seconds),
                    }
                ],
            )

    hold("elsewhere", 60)
    with pytest.raises(LeaseConflictError, match="on elsewhere"):
        gallery.run(10)
    hold("elsewhere", -1)
    assert gallery.run(10).aged == 1
    hold(socket.gethostname(), 60)
    assert gallery.run(20).aged == 1
    with pytest.raises(LeaseConflictError, match="took over"):
        gallery.run(30, progress=lambda *_: hold("elsewhere", 60))
    assert gallery.status().generation == 2


def test_errors_show_no_password(postgres):
    url = postgres.url("absent").replace("postgres@", "postgres:hunter2@")
    with pytest.raises(DatabaseError, match="absent") as error:
        Gallery(db=url).status()
    assert "hunter2" not in str(error.value) + repr(Gallery(db=url).settings)
    assert "hunter2" not in invoke("status", "--db", "not a url:hunter2").output
