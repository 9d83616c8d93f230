"""Each feature through Python, HTTP and the CLI, at a small site and a large one.

Before each call someone is switched off or on, so that no answer can come from an idle cache.
"""

import itertools
import re
import statistics
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import httpx
import synthetic_gallery
from datasets import PACKS, portraits, seconds
from PIL import Image
from scale import command

from refresher import Capture, Entry, Gallery

SOMEONE = "0000042"


def features(gallery, photos):
    """For each, the call in Python, the request, and the command. `fresh` gives a new photo."""
    photo, fresh = photos[0], iter(photos[1:]).__next__
    body, who = {"content": photo.read_bytes()}, f"person_id={SOMEONE}"

    def new_person():
        path = fresh()
        return f"POST /v1/people?person_id={path.stem}", {"content": path.read_bytes()}

    def roster():
        (table := photo.parent / "roster.csv").write_text(
            f"person_id,photo\n{(path := fresh()).stem},{path}"
        )
        return ["enroll", table]

    def capture():
        return [Capture(SOMEONE, fresh(), datetime.now(UTC), "badge")]

    def offered():
        return f"POST /v1/captures?{who}&confirmed_by=badge", {"content": fresh().read_bytes()}

    return {
        "identify": (lambda: gallery.identify(photo), ("POST /v1/identify", body), ["identify", photo]),
        "identify, 5 frames": (lambda: gallery.identify_burst([photo] * 5), ("POST /v1/identify", {"files": [("photo", body["content"])] * 5}), ["identify", "--burst", *[photo] * 5]),
        "verify": (lambda: gallery.verify(SOMEONE, photo), (f"POST /v1/verify?{who}", body), ["verify", SOMEONE, photo]),
        "enroll one": (lambda: gallery.enroll([Entry((path := fresh()).stem, path)]), new_person, roster),
        "offer a capture": (lambda: gallery.learn(capture()), offered, None),
        "activate": (lambda: gallery.activate(SOMEONE), (f"POST /v1/person/activate?{who}", {}), ["activate", SOMEONE]),
        "search people": (lambda: gallery.people("42"), ("GET /v1/people?search=42", {}), ["people", "42"]),
        "status": (gallery.status, ("GET /v1/status", {}), ["status"]),
        "history": (gallery.history, ("GET /v1/history", {}), ["history"]),
        "doors": (gallery.doors, ("GET /v1/doors", {}), ["doors"]),
        "preview a run": (lambda: gallery.run(dry_run=True), ("GET /v1/run/preview", {}), ["run", "--dry-run"]),
        "`/readyz`": (gallery.readiness, ("GET /readyz", {}), None),
        "`/metrics`": (gallery.counts, ("GET /metrics", {}), None),
    }  # fmt: skip


def site(home, people, photos):
    gallery = Gallery(home, pack=PACKS["opencv"])
    synthetic_gallery.fill(gallery, people)
    token, switch = (
        gallery.create_token("benchmark", "operator"),
        itertools.cycle([gallery.deactivate, gallery.activate]),
    )

    def typical(work, repeats):
        def once():
            next(switch)("0000001")
            return seconds(work)

        return f"{1000 * statistics.median(once() for _ in range(repeats)):.0f}"

    def send(request):
        line, options = request() if callable(request) else request
        assert client.request(*line.split(), **options).status_code in (200, 204, 422)

    def run(words):
        done = subprocess.run(
            command(home, *(words() if callable(words) else words)), capture_output=True
        )
        assert done.returncode in (0, 3), done.stderr

    with subprocess.Popen(
        command(home, "daemon", "--listen", "0"), stderr=subprocess.PIPE, text=True
    ) as daemon:
        url = re.search(r"http\S+", daemon.stderr.readline())[0]
        client = httpx.Client(
            base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60
        )
        try:
            return {
                name: [typical(call, 9), typical(lambda r=request: send(r), 9), typical(lambda w=words: run(w), 3) if words else ""]
                for name, (call, request, words) in features(gallery, photos).items()
            }, burst(gallery, client, photos[:30])  # fmt: skip
        finally:
            daemon.terminate()


def burst(gallery, client, photos):
    """How many times as fast five frames are as five calls, in Python and over HTTP."""

    def post(frames):
        client.post("/v1/identify", files=[("photo", each) for each in frames])

    def ratio(ask):
        pairs = [
            (sum(seconds(ask, [frame]) for _ in range(5)), seconds(ask, [frame] * 5))
            for frame in map(Path.read_bytes, photos)
        ]
        singly, together = map(statistics.median, zip(*pairs, strict=True))
        return f"{singly / together:.2f}x"

    return ratio(gallery.identify_burst), ratio(post)


def large_photos(folder):
    photos, gallery = portraits(folder / "large", 4000, 12), Gallery(folder, pack=PACKS["opencv"])
    gallery.age(photos[:2], 30, folder / "warm")
    plain = statistics.median(
        seconds(lambda p=p: Image.open(p).save(folder / "plain.jpg", quality=94)) for p in photos
    )
    alone = statistics.median(seconds(gallery.age, [p], 30, folder / "alone") for p in photos)
    together = seconds(gallery.age, photos, 30, folder / "together") / len(photos)
    print(
        f"`age` at 12 MP: {1000 * alone:.0f} ms alone and {1000 * together:.0f} in a batch; Pillow {1000 * plain:.0f}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        photos, sizes = (
            portraits(Path(scratch, "photos"), 640, 60),
            sys.argv[1:] or ["100", "100000"],
        )
        sites = [site(Path(scratch, size), int(size), photos) for size in sizes]
        for name in sites[0][0]:
            print(
                "|", " | ".join([name, *(cell for times, _ in sites for cell in times[name])]), "|"
            )
        print(
            "Five frames against five calls, in Python and over HTTP:",
            *(ratios for _, ratios in sites),
        )
        large_photos(Path(scratch))
