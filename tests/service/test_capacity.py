"""Whatever else is going on, doors are answered and polls go on."""

import io
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
from helpers import address, daemon, wait_until
from PIL import Image

from refresher.service.workers import Workers

MEMORY_CAP = 1_500_000_000


class Door:
    def __init__(self, gallery, log, photo):
        self.url, self.photo = address(log), photo
        self.headers = {"Authorization": f"Bearer {gallery.create_token('door', 'door')}"}

    def post(self, path, content, **headers):
        return httpx.post(
            self.url + path,
            content=content,
            headers=self.headers | headers,
            timeout=90,
            trust_env=False,
        )

    def seconds_to_open(self):
        answer = self.post("/v1/identify", self.photo)
        assert answer.json().get("person_id") == "a", answer.text
        return answer.elapsed.total_seconds()

    def connect(self):
        return socket.create_connection(("127.0.0.1", int(self.url.rpartition(":")[2])), 30)

    def stall(self):
        link = self.connect()
        head = f"POST /v1/identify HTTP/1.1\r\nHost: x\r\nAuthorization: {self.headers['Authorization']}"
        with suppress(OSError):
            link.sendall(f"{head}\r\nContent-Length: 900000\r\n\r\n".encode() + bytes(600_000))
        return link


def largest(kind, mode, side, **options):
    buffer = io.BytesIO()
    Image.new(mode, (side, side)).save(buffer, kind, **options)
    return buffer.getvalue()


def limit_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


@pytest.mark.slow
@pytest.mark.alone
def test_doors_are_answered_through_stalls_idlers_and_the_largest_photos(gallery, faces, tmp_path):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    huge = [largest("PNG", mode, 10_900) for mode in ("1", "RGBA")]
    huge += [
        largest("JPEG", "RGB", 9_600, progressive=True, subsampling=0),
        largest("WEBP", "RGB", 5900, method=0),
    ]
    huge += [faces["b"].read_bytes().ljust(49_900_000)] * 3
    with daemon(log := tmp_path / "log", "--listen", 0, preexec_fn=limit_descriptors) as process:
        door = Door(gallery, log, faces["a2"].read_bytes())
        with ExitStack() as stack, ThreadPoolExecutor(10) as pool:
            stalled = [stack.enter_context(door.stall()) for _ in range(200)]
            door.seconds_to_open()
            for _ in range(1100):
                stack.enter_context(door.connect())
            sent = [pool.submit(door.post, "/v1/identify", photo) for photo in huge]
            vector = b'{"vector": [' + b"1," * 24_000_000 + b"1]}"
            sent += [
                pool.submit(
                    door.post, "/v1/identify", vector, **{"Content-Type": "application/json"}
                )
            ]
            waits = []
            while len(waits) < 20 or not all(each.done() for each in sent):
                waits.append(door.seconds_to_open())
                time.sleep(0.1)
            statuses = [each.result().status_code for each in sent]
            assert [each.result().json()["reason"] for each in sent[:4]] == ["no_face"] * 4
            assert 200 in statuses[4:7] and set(statuses[4:7]) <= {200, 503} and statuses[7] == 413
            assert b" 408 " in stalled[-1].recv(100)
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = 1024 * int(status.split("VmHWM:")[1].split()[0])
    print(
        f"the slowest of {len(waits)} doors waited {max(waits):.2f} s; the peak was {peak // 10**6} MB"
    )
    assert max(waits) < 2 and peak < MEMORY_CAP and log.stat().st_size < 2000


def test_captures_that_wait_for_the_write_lock_hold_up_no_door(
    gallery, faces, tmp_path, monkeypatch
):
    monkeypatch.setenv("REFRESHER_MAX_REQUESTS", "4")
    with daemon(log := tmp_path / "log", "--listen", 0), ThreadPoolExecutor(6) as pool:
        door = Door(gallery, log, faces["a2"].read_bytes())
        with gallery._context.write():
            path = "/v1/captures?person_id=a&confirmed_by=pin"
            sent = [pool.submit(door.post, path, door.photo) for _ in range(6)]
            wait_until(lambda: sum(each.done() for each in sent) == 2)
            door.seconds_to_open()
        assert sorted(each.result().status_code for each in sent) == [200] * 4 + [503] * 2


def test_polls_go_on_beside_one_that_hangs_and_when_the_clock_steps_back(monkeypatch):
    workers, calls, hang = Workers(), [], threading.Event()

    def poll():
        calls.append(None)
        if len(calls) == 1:
            monkeypatch.setattr(time, "time", lambda real=time.time: real() - 3600)
            hang.wait()

    workers.repeat(poll, 0.01, at_once=2)
    wait_until(lambda: len(calls) > 5)
    workers.stopping.set()
    workers.finish(0.1)
    hang.set()
