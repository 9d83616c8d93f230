"""The HTTP API: idle latency beside `Gallery.identify`, and 16 doors during a refresh."""

import http.client
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import synthetic_gallery
from datasets import FACES, PACKS, portraits, rows, seconds
from scale import command

from refresher import Gallery

PEOPLE, DOORS, LEAST_SECONDS = 10_000, 16, 60


class Client:
    def __init__(self):
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def call(self, method, path, body=None):
        self.connection.request(method, path, body, {"Authorization": f"Bearer {token}"})
        response = self.connection.getresponse()
        return response.status, json.loads(response.read())


def door(number):
    """Identifies one photo over and over, until told to stop."""
    client, answers = Client(), []
    while not finished:
        started = time.perf_counter()
        status, answer = client.call("POST", "/v1/identify", probes[number])
        answers.append((number, status, answer, time.perf_counter() - started))
    return answers


with tempfile.TemporaryDirectory() as folder:
    gallery = Gallery(folder, pack=PACKS["opencv"])
    synthetic_gallery.fill(gallery, PEOPLE)
    token = gallery.create_token("benchmark", "operator")
    photos = [path.read_bytes() for path in portraits(Path(folder, "photos"), 1000, 100)]
    # Aged photos of enrolled people, whose scores differ between the two generations.
    sources = [FACES / "cacd" / row["first"] for row in rows("cacd/pairs.csv")[: 2 * DOORS]]
    probes = [
        Path(each.output).read_bytes() for each in gallery.age(sources, 15, folder) if each.output
    ]

    with subprocess.Popen(
        command(folder, "daemon", "--listen", "0"), stderr=subprocess.PIPE, text=True
    ) as daemon:
        port = int(re.search(r":(\d+)$", daemon.stderr.readline())[1])
        operator, finished, memory = Client(), False, []
        pairs = [
            (seconds(operator.call, "POST", "/v1/identify", p), seconds(gallery.identify, p))
            for p in photos
        ]
        served, direct = (1000 * statistics.median(each) for each in zip(*pairs, strict=True))
        print(
            f"Idle: HTTP {served:.1f} ms, Gallery.identify {direct:.1f} ms ({served / direct:.2f}x)"
        )

        with ThreadPoolExecutor(DOORS) as pool:
            doors, started = pool.map(door, range(DOORS)), time.monotonic()
            operator.call("POST", "/v1/run")
            while (run := operator.call("GET", "/v1/run")[1])[
                "running"
            ] or time.monotonic() < started + LEAST_SECONDS:
                time.sleep(1)
                memory.append(psutil.Process(daemon.pid).memory_info().rss // 10**6)
            time.sleep(3)
            finished = True
            answers = [answer for each in doors for answer in each]
        daemon.terminate()

    distinct = defaultdict(set)
    for number, _, answer, _ in answers:
        distinct[number, answer.get("generation")].add(json.dumps(answer))
    print(
        f"{DOORS} doors for {len(memory)} s while {run['report']['aged']:,} people were aged: "
        f"statuses {dict(Counter(status for _, status, *_ in answers))}; "
        f"generations {dict(Counter(answer.get('generation') for _, _, answer, _ in answers))}; "
        f"{sum(len(each) > 1 for each in distinct.values())} doors saw two answers in one generation; "
        f"median {1000 * statistics.median(each[-1] for each in answers):.0f} ms; "
        f"MB at each fifth of the way {memory[len(memory) // 5 - 1 :: len(memory) // 5]}"
    )
