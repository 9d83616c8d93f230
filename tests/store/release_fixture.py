"""A site that has used everything. The released code runs this as a script; today's imports `facts`.

python release_fixture.py FACES_FOLDER OUTPUT.json
"""

import hashlib
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import refresher
from refresher import Capture, Entry, Gallery
from refresher.reports import to_json

MANUAL = "Zoë 张伟"


def plain(value):
    return json.loads(to_json(value))


def facts(gallery):
    """What a user can see of the stored data, without what later scoring may rightly change."""
    status = plain(gallery.status())
    del status["thresholds"], status["engine"]
    people, exports, photos = [gallery.person(each.person_id) for each in gallery.people()], [], {}
    for person in people:
        with tempfile.TemporaryDirectory() as out:
            gallery.export(out, person.person_id)
            exports.append(json.loads(Path(out, "person.json").read_text()))
            del exports[-1]["history"]  # Exporting adds to it.
            photos |= {
                path.name: hashlib.sha256(path.read_bytes()).hexdigest()
                for path in Path(out).glob("*.jpg")
            }
    listed = {
        "people": people,
        "held": gallery.held(),
        "tokens": gallery.tokens(),
        "generations": gallery.generations(),
    }
    return plain(listed) | {"status": status, "exports": exports, "photos": photos}


def fill_host(host, faces, embed):
    host.executescript("""
        CREATE TABLE staff (person_id, photo, taken_on, born_on, active, updated_at);
        CREATE TABLE door (capture_id INTEGER PRIMARY KEY, person_id, photo, taken_at, confirmed_by);
        CREATE TABLE vectors (id INTEGER PRIMARY KEY, who TEXT, vec BLOB);
    """)
    staff = "INSERT INTO staff VALUES (?, ?, '2012-03-04', '1970-05-06', ?, '2020-01-01')"
    for name, face in {"learned": "a", "held": "b", "inactive": "c", "erased": "d"}.items():
        host.execute(staff, (name, str(faces[face]), "yes"))
        (vector,) = embed([faces[face]])
        host.execute("INSERT INTO vectors (who, vec) VALUES (?, ?)", (name, vector.tobytes()))
    host.execute(staff, ("no photo", b"junk", "yes"))
    host.execute(staff, ("bad flag", str(faces["a"]), "perhaps"))
    host.execute(
        "INSERT INTO door VALUES (1, 'learned', ?, '2020-02-03', 'pin')", [str(faces["a2"])]
    )


def build(faces):
    from refresher.service.jobs import Jobs, Schedule

    gallery = Gallery()
    # Neither way of reaching the models is public, and the releases differ.
    models = gallery.models() if hasattr(gallery, "models") else gallery.context.any_models()
    with closing(sqlite3.connect(gallery.settings.home / "host.db", isolation_level=None)) as host:
        fill_host(host, faces, models.embed)
    gallery.sync()
    gallery.enroll([Entry(MANUAL, faces["e"])])
    gallery.learn()
    strict = Gallery(verify_threshold=min(1, gallery.verify("held", faces["b2"]).score + 0.02))
    strict.learn([Capture("held", faces["b2"], datetime.now(UTC) - timedelta(days=1), "badge")])
    gallery.run(10)
    gallery.run(20)
    gallery.deactivate("inactive")
    gallery.erase("erased")
    secrets = {name: gallery.create_token(name, "door") for name in ("front", "revoked")}
    gallery.revoke_token("revoked")
    Jobs(gallery, Schedule.parse("@yearly", "Europe/London")).refresh_if_due()
    gallery.sync(full=True)
    gallery.sync()
    gallery.poll()
    seen = facts(gallery)
    return {
        "code": refresher.__file__,
        "secrets": secrets,
        "facts": seen,
        "history": gallery.history(limit=None),
    }


if __name__ == "__main__":
    built = build({path.stem: path for path in Path(sys.argv[1]).iterdir()})
    Path(sys.argv[2]).write_text(to_json(built))
