"""The table layouts of real host systems, each on its own kind of server."""

import base64
import shutil
import uuid

import numpy as np
import pytest
from helpers import SYNTHETIC, configure, days_ago, dump, identify_person_id, reasons, sql
from servers import unavailable

from refresher import Capture, Gallery, RefresherError
from refresher.vision import image_io

pytestmark = pytest.mark.shared
A, B, C, D, E = SYNTHETIC[:5]


def vector_of(photo):
    return Gallery().models().embed([photo])[0]


def undisturbed(url, gallery):
    """Sync and run, and check that the host's tables are as they were."""
    before = dump(url, ours=False)
    result = gallery.run(10)
    assert dump(url, ours=False) == before
    return result


def test_home_grown_sqlite(tmp_path, home):
    url, root = f"sqlite:///{tmp_path}/app.db", tmp_path / "files"
    (root / "staff").mkdir(parents=True)
    sql(
        url,
        "CREATE TABLE employees (id INTEGER PRIMARY KEY, name, photo_path, face_encoding BLOB, created_at TEXT)",
    )
    for number, (photo, path, kind) in enumerate(
        [(A, "staff/0.jpg", "f4"), (B, "staff\\1.jpg", "f8"), (C, "staff/2.jpg", "f4")]
    ):
        shutil.copy(photo, root / "staff" / f"{number}.jpg")
        vector = vector_of(photo).astype(kind).tobytes()
        sql(
            url,
            "INSERT INTO employees VALUES (:n, 'x', :p, :v, '2015-06-01 09:30:00')",
            n=number,
            p=path,
            v=vector,
        )
    query = "SELECT id AS person_id, photo_path AS photo, created_at AS taken_on, face_encoding AS embedding FROM employees"
    configure(home, source={"url": url, "query": query, "photo_root": root})
    gallery, file_before = Gallery(), (tmp_path / "app.db").read_bytes()
    assert gallery.survey().host_vectors == {
        "compared": 3,
        "bad_vector": 0,
        "median_cosine": 1,
        "agree": True,
    }
    assert undisturbed(url, gallery).aged == 3 and (tmp_path / "app.db").read_bytes() == file_before

    shutil.copy(D, root / "staff" / "1.jpg")
    sql(url, "DELETE FROM employees WHERE id = 2")
    gallery.sync()
    assert [identify_person_id(gallery, photo) for photo in (A, B, C, D)] == ["0", None, None, "1"]


def test_badge_system_on_mariadb(mariadb):
    url = mariadb.new_database()
    sql(
        url,
        "CREATE TABLE cardholder (badge_no CHAR(8), portrait LONGBLOB, photo_date DATE, dob DATE, status CHAR(1))",
    )
    rows = [
        ("00000007", A, "2015-06-01", "1980-01-01", "A"), ("7", B, "0000-00-00", "0000-00-00", "A"),
        ("00000008", None, None, None, "A"), ("00000009", C, "2015-06-01", None, "X"),
        ("00000010", D, "2015-06-01", "2000-01-01", "A"),
    ]  # fmt: skip
    for badge, photo, *rest in rows:
        values = dict(zip("abcde", [badge, photo and photo.read_bytes(), *rest], strict=True))
        sql(url, "INSERT INTO cardholder VALUES (:a, :b, :c, :d, :e)", **values)
    sql(url, "CREATE USER reader@'127.0.0.1', reader@localhost")
    sql(url, "GRANT SELECT ON cardholder TO reader@'127.0.0.1', reader@localhost")
    query = "SELECT badge_no AS person_id, portrait AS photo, photo_date AS taken_on, dob AS born_on, status = 'A' AS active FROM cardholder"
    gallery = Gallery(db=url, source={"url": url.replace("root@", "reader@"), "query": query})
    result = undisturbed(url, gallery)
    assert reasons(result.sync.rejected) == {"00000008": "missing"}
    assert reasons(result.sync.warnings) == {"7": "no_date"}
    assert reasons(result.skipped) == {"00000010": "minor"}
    assert [identify_person_id(gallery, photo) for photo in (A, B, C)] == ["00000007", "7", None]
    assert gallery.identify(A.read_bytes()).candidates == gallery.identify(A).candidates


def test_web_application_on_postgres_with_pgvector(postgres):
    url = postgres.new_database()
    if not sql(url, "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        unavailable("this PostgreSQL has no pgvector")
    sql(url, """CREATE EXTENSION vector; CREATE TABLE alembic_version (version_num TEXT);
        INSERT INTO alembic_version VALUES ('theirs');
        CREATE TABLE "Users" ("userId" UUID PRIMARY KEY, "avatar" TEXT, "embedding" vector(128),
            "updatedAt" TIMESTAMPTZ DEFAULT now(), "deletedAt" TIMESTAMPTZ)""")  # fmt: skip
    ids = [str(uuid.UUID(int=number)) for number in range(3)]
    for person, photo in zip(ids, (A, B, C), strict=True):
        avatar = "data:image/jpeg;base64," + base64.b64encode(photo.read_bytes()).decode()
        sql(
            url,
            'INSERT INTO "Users" VALUES (:i, :a, :v)',
            i=person,
            a=avatar,
            v=str((25 * vector_of(photo)).tolist()),
        )
    query = """SELECT "userId" AS person_id, "avatar"::text AS photo, "updatedAt" AS updated_at, embedding,
        "deletedAt" IS NULL AS active FROM "Users" WHERE "avatar" LIKE 'data:%'"""
    source = {"url": url, "query": query}
    gallery = Gallery(db=url, source=source)
    assert gallery.survey().host_vectors["agree"] and undisturbed(url, gallery).aged == 3
    sql(url, 'UPDATE "Users" SET "deletedAt" = now() WHERE "userId" = :i', i=ids[1])
    assert gallery.poll().deactivated == 1 and [
        identify_person_id(gallery, photo) for photo in (A, B)
    ] == [
        ids[0],
        None,
    ]

    host = {
        "url": url,
        "table": "Users",
        "id_column": "userId",
        "vector_column": "embedding",
        "mode": "replace",
        "threshold": 0.4,
    }
    before, writing = dump(url, ours=False), Gallery(db=url, source=source, write_back=host)
    mirrored = image_io.encode(image_io.Photo(A).pixels()[:, ::-1])
    writing.learn([Capture(ids[0], mirrored, days_ago(1), "badge")])
    ((length,),) = sql(
        url, 'SELECT vector_norm(embedding) FROM "Users" WHERE "userId" = :i', i=ids[0]
    )
    assert dump(url, ours=False) != before and length == pytest.approx(25)
    writing.rollback()
    assert dump(url, ours=False) == before


def test_compreface_on_postgres(postgres):
    url = postgres.new_database()
    sql(url, """CREATE TABLE subject (id UUID PRIMARY KEY, subject_name TEXT);
        CREATE TABLE img (id UUID PRIMARY KEY, content BYTEA);
        CREATE TABLE embedding (id UUID PRIMARY KEY, subject_id UUID, img_id UUID, embedding FLOAT8[], calculator TEXT)""")  # fmt: skip
    mirrored, random = (
        image_io.encode(image_io.Photo(A).pixels()[:, ::-1]),
        np.random.default_rng(0),
    )
    for number, (name, content) in enumerate(
        [("ann", A.read_bytes()), ("bob", B.read_bytes()), ("ann", mirrored)]
    ):
        values = {"s": uuid.uuid5(uuid.NAMESPACE_OID, name), "i": uuid.UUID(int=number)}
        sql(
            url,
            "INSERT INTO subject VALUES (:s, :name) ON CONFLICT DO NOTHING",
            name=name,
            **values,
        )
        sql(url, "INSERT INTO img VALUES (:i, :content)", content=content, **values)
        sql(
            url,
            "INSERT INTO embedding VALUES (:i, :s, :i, :v, 'Facenet')",
            v=random.normal(size=128).tolist(),
            **values,
        )
    query = "SELECT e.subject_id AS person_id, i.content AS photo, e.embedding FROM embedding e JOIN img i ON i.id = e.img_id"
    host = {
        "url": url,
        "table": "embedding",
        "id_column": "subject_id",
        "vector_column": "embedding",
        "mode": "extra_rows",
        "threshold": 0.9,
    }
    gallery = Gallery(source={"url": url, "query": query}, write_back=host)
    assert not gallery.survey().host_vectors["agree"]
    result = undisturbed(url, gallery)
    assert (result.sync.enrolled, result.aged) == (
        3,
        2,
    ) and "do not come from" in result.write_back.refused
    assert set(reasons(gallery.run().skipped).values()) == {"no_date"}
    sql(url, "DELETE FROM embedding WHERE id = :i", i=uuid.UUID(int=2))
    assert gallery.poll().replaced == 1 and gallery.status().templates["original"] == 2


def test_a_query_cannot_write(postgres):
    url = postgres.new_database()
    sql(url, "CREATE SEQUENCE counter")
    with pytest.raises(RefresherError, match="read-only"):
        Gallery(
            source={"url": url, "query": "SELECT nextval('counter') AS person_id, '' AS photo"}
        ).sync()
