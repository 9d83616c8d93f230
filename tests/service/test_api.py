import re
import ssl
import subprocess
import sys

import httpx
import pytest
from fastapi.testclient import TestClient
from helpers import address, daemon, days_ago, dump, make_certificate, report, wait_until
from servers import needs
from synthetic_faces import THRESHOLDS

from refresher import Entry, Gallery
from refresher.parsing.cron import Schedule
from refresher.service.api import create_app
from refresher.service.jobs import Jobs


@pytest.fixture
def connect(gallery):
    """Gives a client that holds a new token with this role."""

    def client(role, **settings):
        served = Gallery(**settings)
        token = role and gallery.create_token(f"{role}{len(gallery.tokens())}", role)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return TestClient(
            create_app(served, Jobs(served, Schedule.parse("@daily"))), headers=headers
        )

    return client


def test_every_route_refuses_a_missing_revoked_or_lesser_token(connect, gallery, home):
    paths = connect("operator").get("/openapi.json").json()["paths"]
    routes = [
        (method, re.sub(r"{\w+}", "1", path))
        for path, methods in paths.items()
        for method in methods
    ]
    routes = [
        *set(routes) - {("get", "/healthz")},
        ("get", "/"),
        ("get", "/openapi.json"),
        ("get", "/other"),
    ]
    nobody, revoked = connect(None), connect("operator")
    gallery.revoke_token("operator1")
    allowed = {
        "door": {("post", f"/v1/{name}") for name in ("identify", "verify", "captures")},
        "monitor": {("get", "/metrics"), ("get", "/readyz")},
        "helpdesk": {("post", "/v1/people")}
        | {
            ("get", f"/v1/{name}")
            for name in ("session", "people", "person", "photos/1", "doors", "refusals")
        },
    }
    lesser = {role: connect(role) for role in allowed}
    assert len(routes) > 18 and nobody.get("/healthz").status_code == 200
    for method, path in routes:
        assert (
            nobody.request(method, path).status_code
            == revoked.request(method, path).status_code
            == 401
        )
        for role, client in lesser.items():
            assert (client.request(method, path).status_code == 403) == (
                (method, path) not in allowed[role]
            )
    secret = lesser["door"].headers["Authorization"].split()[1]
    assert secret not in str(dump(f"sqlite:///{home}/gallery.db", ours=True))


def test_a_photo_by_body_form_or_vector_gives_one_answer(connect, gallery, faces):
    client, photo = connect("operator"), faces["b2"].read_bytes()
    vector = (3 * gallery.models().embed([photo])[0]).tolist()
    expected = report("identify", faces["b2"])["candidates"]
    for body in ({"content": photo}, {"files": {"photo": photo}}, {"json": {"vector": vector}}):
        assert client.post("/v1/identify", **body).json()["candidates"] == expected
        assert client.post("/v1/verify?person_id=b", **body).json()["match"]
    assert client.post("/v1/identify", content=b"junk").json()["reason"] == "unreadable"
    assert client.post("/v1/identify", json={"vector": [1, 2]}).json()["reason"] == "bad_vector"
    assert client.post("/v1/identify", json={"vector": "x"}).status_code == 422
    assert client.post("/v1/verify?person_id=z", content=photo).status_code == 404


def test_a_door_learns_nothing_about_others(connect, faces):
    door = connect("door")
    known, stranger = (
        door.post("/v1/identify", content=faces[n].read_bytes()).json() for n in "ae"
    )
    assert (known["person_id"], known["candidates"]) == ("a", [])
    assert (stranger["person_id"], stranger["score"], stranger["candidates"]) == (None, None, [])
    capture = {"url": "/v1/captures", "content": faces["a2"].read_bytes()}
    assert (
        door.post(**capture, params={"person_id": "a", "confirmed_by": "operator"}).status_code
        == 403
    )
    assert (
        door.post(**capture, params={"person_id": "a", "confirmed_by": "pin"}).json()["learned"]
        == 1
    )


@pytest.mark.parametrize("person_id", ["../x", "<script>", "=1+1 & é"])
def test_an_operators_whole_job_is_audited(connect, gallery, faces, person_id):
    client, named, photo = connect("operator"), {"person_id": person_id}, faces["e"].read_bytes()
    assert client.post("/v1/people", params=named, content=b"junk").status_code == 422
    assert client.post("/v1/people", params=named, content=photo).json()["enrolled"] == 1
    assert [
        p["person_id"] for p in client.get("/v1/people", params={"search": person_id}).json()
    ] == [person_id]
    assert client.post("/v1/run?years=10").status_code == 202
    assert wait_until(lambda: client.get("/v1/run").json()["report"])["aged"] == 5
    original, aged = client.get("/v1/person", params=named).json()["photos"]
    assert (original["synthetic"], aged["synthetic"]) == (False, True)
    assert b"Synthetic" in client.get(f"/v1/photos/{aged['id']}").content
    assert client.post("/v1/rollback").json() == {"generation": None}
    client.post("/v1/person/deactivate", params=named)
    assert gallery.identify(photo).person_id is None
    assert client.delete("/v1/person", params=named).status_code == 200
    events = client.get("/v1/history", params=named).json()["events"]
    assert [event["action"] for event in events] == [
        "erase",
        "deactivate",
        "view_photo",
        "view",
        "enroll",
    ]
    assert {event["actor"] for event in events} == {"token:operator0"}


def test_an_upload_keeps_its_details(connect, gallery, faces):
    client, photo = connect("operator"), faces["e"].read_bytes()
    given = {"person_id": "e", "taken_on": "2016-04-23", "born_on": "1980-01-02"}
    future = client.post("/v1/people", params=given | {"born_on": "2999-01-01"}, content=photo)
    assert future.status_code == 422 and "in the future" in future.text
    assert client.post("/v1/people", params=given, content=photo).status_code == 200
    person = gallery.person("e")
    assert (str(person.newest_photo_on), str(person.born_on)) == ("2016-04-23", "1980-01-02")


def test_limits_and_other_sites(connect):
    client = connect("operator", max_upload_mb=0.001)
    assert client.post("/v1/identify", content=bytes(2000)).status_code == 413
    assert client.post("/v1/identify", content=iter([bytes(600)] * 3)).status_code == 413
    response = client.post("/v1/rollback", headers={"Sec-Fetch-Site": "cross-site"})
    assert (
        response.status_code == 403
        and "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    )
    assert "access-control-allow-origin" not in client.options("/v1/rollback").headers


def test_metrics_and_readiness(connect, gallery, faces):
    gallery.run(10)
    client = connect("operator")
    for photo in (faces["a"].read_bytes(), b"junk"):
        client.post("/v1/identify", content=photo)
    text = client.get("/metrics").text
    for line in (
        'refresher_people_by_photo_age{age="undated"} 4.0',
        'refresher_refusals_total{reason="unreadable"} 1.0',
        'refresher_match_score_count{matched="true",mode="identify"} 1.0',
        'refresher_request_seconds_count{route="/v1/identify",status="200"} 2.0',
        "refresher_seconds_since_refresh ",
    ):
        assert line in text
    assert client.get("/readyz").json() == {"ready": True, "problems": []}


def test_tls_on_loopback(gallery, faces, tmp_path):
    make_certificate(tmp_path)
    options = {"verify": ssl.create_default_context(cafile="cert"), "trust_env": False}
    options["headers"] = {
        "Authorization": f"Bearer {report('token', 'create', 'd', '--role', 'door')['token']}"
    }
    with daemon(tmp_path / "log", "--listen", 0, "--tls-cert", "cert", "--tls-key", "key"):
        url = address(tmp_path / "log") + "/v1/identify"
        assert url.startswith("https://127.0.0.1:")
        assert (
            httpx.post(url, content=faces["a"].read_bytes(), **options).json()["person_id"] == "a"
        )


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(gallery, tmp_path):
    needs("schemathesis")
    token = gallery.create_token("fuzz", "operator")
    with daemon(tmp_path / "log", "--listen", 0):
        command = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"{address(tmp_path / 'log')}/openapi.json",
        ]
        command += ["--header", f"Authorization: Bearer {token}", "--checks", "not_a_server_error"]
        command += ["--max-examples", "25", "--seed", "1", "--phases", "coverage,fuzzing"]
        result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "passed" in result.stdout, result.stdout


def test_a_door_sends_a_burst_is_held_to_its_group_and_teaches_in_one_request(
    connect, gallery, faces
):
    gallery.enroll([Entry("a", faces["a"], groups="lab")])
    door = connect("door")
    door.headers["Authorization"] = f"Bearer {gallery.create_token('lab door', 'door', 'lab')}"
    burst = {name: [("photo", faces[f"{name}2"].read_bytes())] * 2 for name in "ab"}
    assert [
        door.post("/v1/identify?door=x", files=burst[name]).json()["person_id"] for name in "ab"
    ] == ["a", None]
    assert door.post("/v1/identify?group=other", files=burst["a"]).status_code == 403
    assert door.post("/v1/identify", files=burst["a"] * 6).status_code == 422
    for name in "ab":
        answer = door.post(
            f"/v1/verify?person_id={name}&confirmed_by=badge", files=burst[name]
        ).json()
        assert (answer["match"], len(gallery.person(name).photos)) == (
            (True, 2) if name == "a" else (False, 1)
        )
    found = wait_until(lambda: (found := gallery.doors()).total == 4 and found)
    assert {each.door for each in found.attempts} == {"lab door"} and found.only_learned == 0


def test_a_helpdesk_adds_a_photo_but_no_person_face_or_group(connect, faces):
    helpdesk = connect("helpdesk")

    def add(face, **query):
        return helpdesk.post(
            "/v1/people", params=query, content=faces[face].read_bytes()
        ).status_code

    assert add("a2", person_id="a", name="Ann") == 200
    assert helpdesk.get("/v1/people?search=ann").json()[0]["person_id"] == "a"
    assert [add("e", person_id="e"), add("e", person_id="a")] == [404, 422]
    assert add("e", person_id="a", replace=True) == add("a2", person_id="a", groups="lab") == 403


def test_a_helpdesk_changes_no_detail_and_confirms_no_face(connect, gallery, faces):
    gallery.update_person("a", name="Ann", born_on="1980-02-14")
    helpdesk, before = connect("helpdesk"), gallery.person("a")
    for query in ({"name": "Other"}, {"born_on": "1990-01-02"}, {"same_person": True}):
        response = helpdesk.post("/v1/people", params={"person_id": "a"} | query, content=faces["a"].read_bytes())  # fmt: skip
        assert response.status_code == 403 and next(iter(query)) in response.text
    assert gallery.person("a") == before


def test_an_operator_updates_details_and_confirms_a_face(connect, gallery, faces):
    operator = connect("operator")
    for query, expected in (("name=Ann&groups=lab", ("Ann", ("lab",))), ("groups=", ("Ann", ()))):
        assert operator.patch(f"/v1/person?person_id=a&{query}").status_code == 204
        assert (gallery.person("a").name, gallery.person("a").groups) == expected
    assert operator.patch("/v1/person?person_id=a&born_on=never").status_code == 422
    response = operator.post("/v1/people?person_id=a&same_person=true", content=faces["e"].read_bytes())  # fmt: skip
    assert response.status_code == 200 and gallery.verify("a", faces["e2"]).match


def test_a_doors_capture_of_a_non_member_is_not_learned(connect, gallery, faces):
    gallery.update_person("a", groups="lab")
    door = connect("door")
    door.headers["Authorization"] = f"Bearer {gallery.create_token('lab door', 'door', 'lab')}"
    member, other = (
        door.post(f"/v1/captures?person_id={name}&confirmed_by=badge", content=faces[f"{name}2"].read_bytes()).json()
        for name in "ab"
    )  # fmt: skip
    assert (member["learned"], other["rejected"][0]["reason"]) == (1, "not_in_group")


def test_a_doors_near_miss_is_held_and_its_dates_earn_no_trust(connect, gallery, synthetic):
    gallery.enroll([Entry("p", synthetic.take_photo("a"))])
    door, operator = connect("door", **THRESHOLDS), connect("operator")
    answer = door.post("/v1/verify?person_id=p&confirmed_by=badge", content=synthetic.take_photo("a_near"))  # fmt: skip
    assert not answer.json()["match"] and operator.get("/v1/held").json()[0]["reason"] == "near_miss"  # fmt: skip
    for days in (30, 20, 10):
        query = {"person_id": "p", "confirmed_by": "pin", "taken_at": days_ago(days).isoformat()}
        door.post("/v1/captures", params=query, content=synthetic.take_photo("a_weak"))
    assert len(operator.get("/v1/held?provisional=true").json()) == 3


def test_the_pages_files_need_no_token_and_no_operator_can_be_made(connect):
    nobody, operator = connect(None), connect("operator")
    assert nobody.get("/page/main.js").headers["content-type"].startswith("text/javascript")
    assert nobody.get("/page/__init__.py").status_code == 401
    assert operator.post("/v1/tokens?name=x&role=operator").status_code == 422
