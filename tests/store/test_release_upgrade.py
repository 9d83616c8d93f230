"""A gallery that the released code built opens whole. Every migration must keep this passing."""

import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import image_degradations
import numpy as np
import pytest
import release_fixture
from helpers import (
    MINI_PACK,
    ROOT,
    SHARED,
    configure,
    copy_database,
    identify_person_id,
    invoke,
    list_kinds,
    problems,
    reasons,
    sql,
)
from PIL import Image
from release_fixture import MANUAL, facts, plain
from servers import unavailable
from source_table_fixture import Host

from refresher import Entry, Gallery, RefresherError
from refresher.store import key_value_store
from refresher.vision import image_io, sample_images

FIRST_RELEASE = "543ab9e0aa45bfb41df54fbfdccf20e06d594807"
SECOND_RELEASE = "7f0c41d927a7f2b7dfb9b3ec68a194c057844125"


@pytest.fixture(scope="module")
def released_code(request, tmp_path_factory):
    """The source of the first release, or of the commit that the test is parametrised with."""
    commit = getattr(request, "param", FIRST_RELEASE)
    command = [
        "git",
        "archive",
        "--format=zip",
        "-0",
        commit,
        "refresher",
        "engines",
        "migrations",
    ]
    try:
        archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
    except OSError, subprocess.CalledProcessError:
        unavailable(f"this needs git, and a clone whose history has commit {commit[:7]}")
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder := tmp_path_factory.mktemp("released"))
    return folder


@pytest.fixture
def host(home):
    return f"sqlite:///{home}/host.db"


@pytest.fixture
def released(released_code, database_url, host, home, faces, tmp_path):
    """Builds the site, and gives what the released code said of it."""
    vectors = {"table": "vectors", "id_column": "who", "vector_column": "vec"}
    configure(
        home,
        db=database_url,
        source={"url": host, "query": "SELECT * FROM staff"},
        captures={"url": host, "query": "SELECT * FROM door"},
        write_back={"url": host, **vectors, "mode": "extra_rows", "threshold": 0.7},
    )
    script = [sys.executable, release_fixture.__file__, faces["a"].parent, tmp_path / "built.json"]
    subprocess.run(script, env=os.environ | {"PYTHONPATH": str(released_code)}, check=True)
    built = json.loads((tmp_path / "built.json").read_text())
    assert Path(built["code"]).is_relative_to(released_code)
    return built


def as_released(today, then):
    """Today's value, without any keys that have been added since."""
    if isinstance(today, dict) and isinstance(then, dict) and then:
        return {key: as_released(today[key], then[key]) for key in then if key in today}
    if isinstance(today, list) and isinstance(then, list) and len(today) == len(then):
        return list(map(as_released, today, then, strict=True))
    return today


@pytest.mark.parametrize(
    "released_code", [FIRST_RELEASE, SECOND_RELEASE], indirect=True, ids=["0.1.0", "0.2.0"]
)
def test_a_released_gallery_opens_whole_and_carries_on(released, database_url, host, faces):
    def rows_in_host():
        return dict(sql(host, "SELECT who, count(*) FROM vectors GROUP BY who"))

    then, gallery = released["facts"], Gallery()
    counts = [then["status"][key] for key in ("people", "inactive", "held_captures", "templates")]
    assert counts == [3, 1, 1, {"original": 3, "learned": 1, "aged": 3}]
    assert rows_in_host() == {"learned": 3, "held": 2, "inactive": 1, "erased": 1}
    assert len(sql(database_url, "SELECT name FROM refresher_notes")) >= 11

    gallery.migrate()
    history = released["history"]
    assert as_released(plain(gallery.history(limit=None))[-len(history) :], history) == history
    assert as_released(facts(gallery), then) == then
    assert [identify_person_id(gallery, faces[name]) for name in "abcde"] == [
        "learned",
        "held",
        None,
        None,
        MANUAL,
    ]
    assert "erase" in [event.action for event in gallery.history("erased")]
    holders = [gallery.token_holder(secret) for secret in released["secrets"].values()]
    assert [holder and holder.name for holder in holders] == ["front", None]
    with gallery._context.read() as tx:
        readable = [
            note
            for note in vars(key_value_store).values()
            if isinstance(note, key_value_store.TypedKey) and note.get(tx) is not None
        ]
    assert len(readable) >= 10

    # Nothing that was done is done again, or undone.
    for synced in (gallery.poll(), gallery.sync(), gallery.sync(full=True)):
        assert (synced.enrolled, synced.deactivated, synced.reactivated, synced.suppressed) == (
            0,
            0,
            0,
            1,
        )
    assert reasons(synced.rejected) == {"bad flag": "bad_flag", "no photo": "unreadable"}
    learned, written = gallery.learn(), gallery.write_back()
    assert (learned.learned, learned.repeated, written.written, written.removed) == (0, 0, 0, 0)
    assert written.refused is None

    # And all that was left open can be taken up.
    gallery.approve(then["held"][0]["id"])
    gallery.activate("inactive")
    assert gallery.rollback() == 1
    assert [photo.years for photo in gallery.person("inactive").photos if photo.synthetic] == [10]
    assert rows_in_host() == {"learned": 3, "held": 3, "inactive": 2, "erased": 1}
    assert (gallery.run(15).generation, identify_person_id(gallery, faces["c"])) == (3, "inactive")
    assert gallery.status().problems == []


@pytest.mark.parametrize("method", ["residual", "bitrack", "edge"])
def test_a_model_trained_with_the_release_still_ages(released_code, faces, method):
    folder = str(released_code / "refresher/weights" / method)
    same, older = (
        np.int16(
            Image.open(
                Gallery().age([faces["a"]], years, "out", from_age=25, method=folder)[0].output
            )
        )
        for years in (0, 30)
    )
    assert 0.3 < np.abs(older - same).mean() < 15


@pytest.mark.shared
def test_edge_weights_that_need_their_recogniser_find_it_or_say_how(released_code, faces):
    options = {"pack": MINI_PACK, "method": str(released_code / "refresher/weights/edge")}
    assert Gallery(**options).age([faces["a"]], 40, "out")[0].output
    with pytest.raises(RefresherError, match="REFRESHER_EDGE_PACK"):
        Gallery(**options, edge_pack=MINI_PACK).age([faces["a"]], 40, "out")


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_gallery_aged_by_the_release_is_aged_afresh_and_only_once(released):
    gallery = Gallery()
    gallery.migrate()
    serving = next(each for each in gallery.generations() if each.id == gallery.status().generation)
    first, second = (gallery.run(int(serving.years)) for _ in range(2))
    assert (first.aged, first.unchanged, first.generation) == (3, 0, serving.id + 1)
    assert (second.aged, second.unchanged, second.generation) == (0, 3, first.generation)


LEARN_WEAKLY = """
import sys
from datetime import UTC, datetime, timedelta
from refresher import Capture, Entry, Gallery
def get_photo(name): return f"{sys.argv[1]}/{name}.jpg"
gallery = Gallery()
gallery.enroll(Entry(f"{n:04}", get_photo(f"{n:04}_0")) for n in range(100))
visits = [("0039", "0039_1"), ("0039", "1282_0"), ("0039", "1282_1"), ("0001", "0001_1"), ("0076", "0515_0")]
result = gallery.learn(
    Capture(person, get_photo(name), datetime.now(UTC) - timedelta(days=60 - 10 * index), "badge")
    for index, (person, name) in enumerate(visits)
)
for capture in gallery.held():
    gallery.approve(capture.id)
gallery.run(10)
assert gallery.identify(get_photo("1282_1")).person_id == "0039"
"""


@pytest.mark.shared
@pytest.mark.parametrize("released_code", [SECOND_RELEASE], indirect=True)
def test_the_upgrade_reassesses_learned_templates_and_deletes_none(released_code, home):
    def list_template_ids():
        return sql(f"sqlite:///{home}/gallery.db", "SELECT id FROM refresher_templates ORDER BY id")

    directory = SHARED / "faces/cacd"
    script = [sys.executable, "-c", LEARN_WEAKLY, directory]
    subprocess.run(script, env=os.environ | {"PYTHONPATH": str(released_code)}, check=True)
    sql(f"sqlite:///{home}/gallery.db", "DELETE FROM refresher_captures WHERE reason IS NULL")
    template_ids, gallery = list_template_ids(), Gallery()

    assert gallery.identify(directory / "1282_1.jpg").score < 0.5
    assert list_template_ids() == template_ids
    assert list_kinds(gallery, "0039").count("provisional") >= 2
    assert "aged" not in list_kinds(gallery, "0039")
    assert (
        list_kinds(gallery, "0001")
        == list_kinds(gallery, "0076")
        == ["aged", "learned", "original"]
    )
    assert {capture.person_id for capture in gallery.held(provisional=True)} == {"0039"}
    assert "provisional" in invoke("held", "--provisional").stdout and gallery.run(10).aged == 1


REVOKE_AFTER_BACKUP = """
import sqlite3, sys
from refresher import Gallery
gallery = Gallery()
gallery.sync()
sqlite3.connect(gallery.settings.home / "gallery.db").backup(sqlite3.connect("backup"))
gallery.erase("b")
"""


@pytest.mark.parametrize("released_code", [SECOND_RELEASE], indirect=True)
def test_the_second_releases_consent_and_journal_carry_over(released_code, home, faces, tmp_path):
    source = Host(f"sqlite:///{tmp_path}/source.db", faces)
    for name in "abc":
        source.add(name, name)
    source.set("a", consent=0)
    query = "SELECT id AS person_id, photo, consent AS {} FROM staff"
    configure(home, source={"url": source.url, "query": query.format("consent")})
    script = [sys.executable, "-c", REVOKE_AFTER_BACKUP]
    subprocess.run(script, env=os.environ | {"PYTHONPATH": str(released_code)}, check=True)
    copy_database("backup", home / "gallery.db")

    gallery = source.gallery(query=query.format("refresh_consent"))
    assert [identify_person_id(gallery, faces[name]) for name in "abc"] == ["a", None, "c"]
    assert (gallery.person("a").consent, gallery.person("a").refresh_consent) == (True, False)
    assert reasons(gallery.run(10).skipped) == {"a": "no_consent"} and problems(gallery) == {}
    source.gallery(query=query.format("consent")).poll()
    assert identify_person_id(gallery, faces["a"]) is None


STORE_ANYTHING = """
import sys
from datetime import UTC, datetime
from refresher import Capture, Gallery
assert Gallery().enroll(sys.argv[1]).enrolled == 7
assert Gallery().learn([Capture("good", sys.argv[2], datetime.now(UTC), "pin")]).learned == 1
assert Gallery().run(10).aged > 4
"""


def test_what_the_release_should_not_have_stored_is_kept_but_admits_nobody(
    released_code, faces, tmp_path
):
    def poor(name, condition):
        (found,) = Gallery().models().finder.find([faces[name]])
        return image_io.encode(image_degradations.spoiled(condition, found.face))

    files = {f"staff/shared{number}.jpg": faces["e"].read_bytes() for number in range(4)}
    files |= {
        "staff/good.jpg": faces["a"].read_bytes(),
        "door.jpg": poor("a2", image_degradations.mask),
    }
    files |= {"staff/shades.jpg": poor("b", image_degradations.sunglasses)}
    files |= {"staff/cat.png": sample_images.path(("skimage", "data/chelsea.png")).read_bytes()}
    (tmp_path / "staff").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    script = [sys.executable, "-c", STORE_ANYTHING, "staff", "door.jpg"]
    subprocess.run(script, env=os.environ | {"PYTHONPATH": str(released_code)}, check=True)

    gallery = Gallery()
    assert [each.person_id for each in gallery.identify(faces["b"], top=9).candidates] == ["good"]
    unusable = {f"shared{number}": "placeholder" for number in range(4)}
    unusable |= {"shades": "low_quality", "cat": "no_face"}
    assert reasons(gallery.status().needs_photo[:6]) == unusable
    assert [(photo.kind, photo.unfit) for photo in gallery.person("good").photos] == [
        ("original", None), ("learned", "low_quality"), ("aged", "low_quality"),
    ]  # fmt: skip
    assert gallery.run(10).aged == gallery.enroll([Entry("shades", faces["b"])]).replaced == 1
    assert identify_person_id(gallery, faces["b2"]) == "shades"
