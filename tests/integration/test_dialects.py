"""What we send to a host compiles for SQL Server and Oracle. No such server is tried."""

import pytest
import sqlalchemy as sa
from helpers import days_ago, sql
from sqlalchemy.dialects import mssql, oracle

from refresher import Capture, Gallery


@pytest.fixture
def statements(host, faces):
    """Every construct that a sync, a poll of captures and a write-back execute on the host."""
    sql(host.url, "CREATE TABLE door AS SELECT 1 AS capture_id, id AS person_id, photo, '2020-02-03' AS taken_at, 'pin' AS confirmed_by FROM staff")  # fmt: skip
    sql(host.url, "CREATE TABLE vectors (id INTEGER PRIMARY KEY, who, vec)")
    sql(host.url, "INSERT INTO vectors VALUES (1, 'a', :v)", v=Gallery().models().embed([faces["a"]])[0].tobytes())  # fmt: skip
    target = {"url": host.url, "table": "vectors", "id_column": "WHO", "vector_column": "vec", "threshold": 0.9}  # fmt: skip
    seen = []

    def record(connection, statement, *rest):
        if "host.db" in str(connection.engine.url) and isinstance(statement, sa.ClauseElement):
            seen.append(statement)

    sa.event.listen(sa.Engine, "before_execute", record)
    host.gallery().sync()
    for _ in range(2):
        Gallery(captures={"url": host.url, "query": "SELECT * FROM door"}).learn()
    for mode in ("extra_rows", "replace"):
        gallery = Gallery(write_back=target | {"mode": mode})
        gallery.learn([Capture("a", faces["a2"], days_ago(-(mode == "replace") / 9), "pin")])
        gallery.forget("a")
    sa.event.remove(sa.Engine, "before_execute", record)
    return seen


@pytest.mark.parametrize(
    ("dialect", "wanted", "unwanted"),
    [
        (mssql, ["DATALENGTH(q.photo)", "WITH (UPDLOCK)", ") AS q"], ["FOR UPDATE"]),
        (oracle, ["LENGTH(q.photo)", "FOR UPDATE", ") q"], [" AS q", '"photo"', "UPDLOCK"]),
    ],
)
def test_statements_compile(statements, dialect, wanted, unwanted):
    text = "\n".join(str(each.compile(dialect=dialect.dialect())) for each in statements)
    for part in [*wanted, "INSERT INTO vectors", "UPDATE vectors", "DELETE FROM vectors", ">="]:
        assert part in text
    for part in [*unwanted, "OCTET_LENGTH", "false", "LIMIT"]:
        assert part not in text
