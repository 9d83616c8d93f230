"""A group within 10,000 real faces, and the door log with ten million attempts."""

import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from datasets import FACES, distinct_fairface, mapped, rows, seconds

from refresher import Entry, Gallery, Refused

GROUP, ATTEMPTS = 300, 10_000_000

with tempfile.TemporaryDirectory() as home, Gallery(home) as gallery:
    cacd = rows("cacd/pairs.csv")
    crowd = [Entry(row["photo"], FACES / "fairface" / row["photo"]) for row in distinct_fairface()]
    crowd += [
        Entry(row["person_id"], FACES / "cacd" / row["first"], groups="lab" * (number < GROUP))
        for number, row in enumerate(cacd[:650])
    ]
    gallery.enroll(crowd)
    probes = mapped(gallery.models().embed, [FACES / "cacd" / row["second"] for row in cacd])
    probes = [(row["person_id"], v) for row, v in zip(cacd, probes, strict=True) if not isinstance(v, Refused)]  # fmt: skip
    members, enrolled = ({row["person_id"] for row in cacd[:count]} for count in (GROUP, 650))
    print(
        f"| Of {gallery.status().people} people | Threshold | Members missed | Strangers let in | At a set 5% |"
    )
    for group, insiders in ((None, enrolled), ("lab", members)):
        found, lax = (
            list(each.identify_many([v for _, v in probes], group=group))
            for each in (gallery, Gallery(home, identify_rate=0.05))
        )
        missed = [f.person_id != p for (p, _), f in zip(probes, found, strict=True) if p in members]
        passed = [[f.match for (p, _), f in zip(probes, fs, strict=True) if p not in insiders] for fs in (found, lax)]  # fmt: skip
        cells = [f"{sum(each)} of {len(each)}" for each in (missed, *passed)]
        print(
            f"| {group or 'everyone'} | {found[0].threshold:.3f} |",
            " | ".join(cells),
            "|",
            flush=True,
        )

    # 90 days at 100 doors: one attempt in 20 misses, and one in 200 is by another face.
    end, span = round(time.time() * 1e6), 90 * 86_400 * 10**6
    with closing(sqlite3.connect(Path(home, "gallery.db"))) as link:
        link.executescript(f"""
            PRAGMA cache_size = -2000000; PRAGMA synchronous = OFF;
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ATTEMPTS})
            INSERT INTO refresher_door_log (at, door, person, outcome, score, threshold, kind)
            SELECT {end - span} + i * {span // ATTEMPTS}, 'door ' || (i % 101), 1 + i * 7919 % 9973,
                CASE WHEN i % 200 = 0 THEN 'other_face' WHEN i % 40 = 1 THEN 'dark'
                     WHEN i % 40 = 2 THEN 'no_match' ELSE 'match' END, 0.6, 0.5, 'original' FROM n;
            INSERT INTO refresher_door_days SELECT date(at / 1000000, 'unixepoch'), door, outcome, count(*)
            FROM refresher_door_log GROUP BY 1, 2, 3;
            INSERT INTO refresher_door_trends
            SELECT id, {end}, CASE WHEN id % 10 = 0 THEN 'failing' END, '[null, 0.1, null, null]', 9, 0.2
            FROM refresher_people;
        """)
    for options in ([], ["--since", "7d"], ["--person", cacd[0]["person_id"]]):
        command = [sys.executable, "-m", "refresher", "doors", "--json", "--home", home, *options]
        taken = seconds(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
        print(f"refresher doors {' '.join(options)}: {taken:.2f} s, with start-up")

    # In turns, so that the machine's drift falls on both alike. The time includes the writing.
    photos = [(FACES / "cacd" / row["second"]).read_bytes() for row in cacd[:100]]

    def answer_all(door):
        for photo in photos:
            gallery.identify(photo, door=door)
        gallery.close()

    times = np.array([[seconds(answer_all, door) for door in (None, "front")] for _ in range(8)])
    without, logged = 1000 * np.median(times[1:], 0) / len(photos)
    print(f"identify: {without:.2f} ms; logged, {logged:.2f} ms ({logged / without - 1:+.1%})")
