"""Bursts, hints, boxes, groups, names and replacement badges."""

import os
import re
import subprocess
import sys

import cv2
import image_degradations
import numpy as np
import pytest
from helpers import ROOT, address, daemon, days_ago, identify_person_id, invoke, report, sql
from source_table_fixture import QUERY, Host

from refresher import Capture, Entry, Gallery, RefresherError
from refresher.vision import image_io


def pixels(path):
    return image_io.Photo(path).pixels()


def poor(gallery, path, condition):
    return image_degradations.spoiled(condition, gallery.models().finder.find([path])[0].face)


def test_a_burst_gets_one_answer_from_its_best_frames(gallery, faces):
    frames = [b"junk", poor(gallery, faces["b"], image_degradations.dark), faces["b2"]]
    found = gallery.identify_burst(frames)
    assert (found.person_id, found.frames, found.hint) == ("b", [2, 1], None)
    assert gallery.verify_burst("b", frames).score == pytest.approx(found.score, abs=2e-4)
    assert gallery.identify_burst([faces["b2"]] * 3).score == gallery.identify(faces["b2"]).score
    assert report("verify", "b", "--burst", faces["b"], faces["b2"])["match"]
    assert gallery.identify_burst([b"junk", np.zeros((99, 99), np.uint8)]).hint == "dark"
    for count in (0, 11):
        with pytest.raises(RefresherError, match="1 to 10"):
            gallery.identify_burst([faces["b"]] * count)


def test_frames_of_different_people_are_never_mixed(gallery, faces):
    def burst(*names):
        return gallery.identify_burst([faces[name] for name in names])

    assert burst("a", "b").reason == burst("e", "a", "b", "c").reason == "several_faces"
    with_b, with_c = burst("a2", "b", "a2"), burst("a2", "c", "a2")
    assert with_b == with_c and (with_b.person_id, with_b.frames) == ("a", [0, 2])
    assert with_b.score == pytest.approx(gallery.identify(faces["a2"]).score, abs=0.01)
    assert not burst("e", "e2", "e", "a").match


@pytest.mark.parametrize(
    ("condition", "hint"),
    [
        (image_degradations.dark, "dark"),
        (image_degradations.glare, "glare"),
        (image_degradations.motion, "blurred"),
        (image_degradations.sunglasses, "covered"),
    ],
)
def test_a_miss_says_what_would_help(gallery, faces, condition, hint):
    assert gallery.verify("a", poor(gallery, faces["c"], condition)).hint == hint


def test_hints_for_a_small_face_a_clear_stranger_and_a_match(gallery, faces):
    for side in (32, 56):
        assert (
            gallery.verify("a", cv2.resize(pixels(faces["b"]), (side, side), interpolation=3)).hint
            == "small"
        )
    assert gallery.verify("a", faces["b"]).hint is None
    match = gallery.verify("a", poor(gallery, faces["a"], image_degradations.dark))
    assert match.match and match.hint is None


@pytest.mark.parametrize("zoom", [1, 8])
def test_a_box_says_which_face(gallery, faces, tmp_path, zoom):
    both = cv2.resize(np.hstack([pixels(faces["a"]), pixels(faces["b"])]), None, None, zoom, zoom)
    (tmp_path / "both.jpg").write_bytes(image_io.encode(both))
    assert gallery.identify("both.jpg").reason == "several_faces"
    for name, left in (("a", 40), ("b", 240)):
        box = [zoom * each for each in (left, 30, 120, 150)]
        assert report("identify", "both.jpg", "--box", ",".join(map(str, box)))["person_id"] == name
    assert gallery.identify("both.jpg", box=(9000, 0, 99, 99)).reason == "no_face"
    for bad in ("1,2,3", "1,2,0,4", "a,b,c,d", "1,2,nan,4", 7):
        with pytest.raises(RefresherError, match="four numbers"):
            gallery.identify("both.jpg", box=bad)


def test_a_group_is_searched_alone(faces, tmp_path):
    rows = [f"{name},{faces[name]},{groups}" for name, groups in zip("abcd", ["lab | Büro", "Büro", "", "Lab"], strict=True)]  # fmt: skip
    (tmp_path / "roster.csv").write_text("\n".join(["person_id,photo,groups", *rows]), "utf-8")
    (gallery := Gallery()).enroll("roster.csv")

    def admitted(group):
        return "".join(
            gallery.identify(faces[name], group=group).person_id or "" for name in "abcd"
        )

    assert [admitted(group) for group in ("lab", "Büro", "Lab", None)] == ["a", "ab", "d", "abcd"]
    found = report("identify", faces["b"], "--group", "lab", status=3)
    assert [each["person_id"] for each in found["candidates"]] == ["a"]
    assert (
        gallery.status().thresholds.verify
        <= found["threshold"]
        < gallery.status().thresholds.identify
    )
    assert gallery.identify(faces["a"], group="typo").reason == "empty_group"
    assert gallery.verify("b", faces["b"], group="lab").reason == "not_in_group"
    gallery.enroll([Entry("a", faces["a"], groups=[]), Entry("b", faces["b2"]), Entry("c", faces["c"], groups=["Büro"])])  # fmt: skip
    assert (
        admitted("Büro") == "bc" and invoke("identify", faces["a"], "--group", " ").exit_code == 2
    )
    gallery.deactivate("b")
    assert admitted("Büro") == "c"


def test_groups_and_names_follow_the_source_on_each_database(database_url, faces):
    host = Host(database_url, faces)
    for name in "ab":
        host.add(name, name)
    for column in ("teams", "called"):
        sql(host.url, f"ALTER TABLE staff ADD {column} VARCHAR(99) {'CHARACTER SET utf8mb4' * ('mysql' in host.url)}")  # fmt: skip
    host.set("a", teams="lab|store", called="Émile  Иванов")
    query = QUERY.replace("photo,", 'photo, teams AS "groups", called AS name,')
    gallery = Gallery(db=database_url, source={"url": host.url, "query": query})
    gallery.poll()
    for search in ("emile", "ИВАНОВ", "иванов émile"):
        assert [each.name for each in gallery.people(search)] == ["Émile Иванов"]
    assert gallery.identify(faces["a"], group="lab").match

    host.set("a", teams="store")
    host.set("b", teams="lab", photo=b"\xff junk")
    with gallery._context.lease("sync"), pytest.raises(RefresherError, match="under way"):
        gallery.poll()
    assert not gallery.identify(faces["a"], group="lab").match
    gallery.poll()
    assert [gallery.person(name).groups for name in "ab"] == [("store",), ("lab",)]
    assert gallery.identify(faces["b"], group="lab").match


def test_a_bad_name_keeps_nobody_out(faces):
    result = Gallery().enroll([Entry("a", faces["a"], name="x" * 201, groups="a\0b")])
    assert (
        result.enrolled == 1 and [each.reason for each in result.warnings[:2]] == ["bad_text"] * 2
    )
    assert invoke("people", "A").stdout == "a\n"


def test_learned_photos_move_to_a_replacement_badge_of_the_same_face(gallery, faces):
    assert "Learned." in invoke("verify", "a", faces["a2"], "--confirmed-by", "badge").stderr
    gallery.learn([Capture("b", faces["b2"], days_ago(1), "pin")])
    gallery.run(10)
    gallery.enroll([Entry("new", faces["a"])])
    assert (
        "different_face" in invoke("merge", "b", "new").stderr
        and identify_person_id(gallery, faces["b"]) == "b"
    )
    assert report("merge", "a", "new") == {"moved": 1}
    assert [photo.kind for photo in gallery.person("new").photos] == ["learned", "original"]
    gallery.erase("a")
    assert gallery.identify(faces["a2"]).score > 0.99 and gallery.run(10).aged == 1


def test_history_is_filtered_and_paged(gallery):
    for name in "abc":
        gallery.deactivate(name)
    first = gallery.history(limit=2, action="deactivate", since="1h")
    (last,) = report("history", "--action", "deactivate", "--before", first[-1].id)["events"]
    assert [*(event.person_id for event in first), last["person_id"]] == list("cba")
    assert (
        len(gallery.history(until=first[-1].at)) == 5 and gallery.history(until="2020-01-01") == []
    )
    assert invoke("history", "--since", "lately").exit_code == 2


def test_the_manuals_door_client(gallery, faces, tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/doors.md").read_text(), re.DOTALL)[1]
    video = cv2.VideoWriter("door.avi", cv2.VideoWriter_fourcc(*"MJPG"), 20, (224, 192))
    for light in [0.01] * 10 + [1] * 10:
        video.write((cv2.imread(str(faces["b2"])) * light).astype(np.uint8))
    video.release()
    variables = {"TOKEN": gallery.create_token("front", "door"), "NO_PROXY": "127.0.0.1"}
    with daemon(tmp_path / "log", "--listen", 0):
        command = [sys.executable, "-c", code, "door.avi", address(tmp_path / "log")]
        said = subprocess.check_output(command, env=os.environ | variables, text=True)
    assert said == "Step into the light\nOpen for b\n"
    assert [(each.door, each.outcome) for each in gallery.doors().attempts] == [
        ("front", "match"),
        ("front", "dark"),
    ]
