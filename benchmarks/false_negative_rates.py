"""What `identify` misses on CACD: from simulated bursts, and at a large site's threshold."""

import runpy
import tempfile
from pathlib import Path

import numpy as np
from datasets import FACES, PACKS, mapped, rows

from refresher import Entry, Gallery
from refresher.batch_processing import in_threads
from refresher.job_context import Context

frames_from = runpy.run_path(Path(__file__).parents[1] / "tests" / "image_degradations.py")[
    "frames_from"
]
PAIRS = [
    (row["person_id"], FACES / "cacd" / row["first"], FACES / "cacd" / row["second"])
    for row in rows("cacd/pairs.csv")
]
HALF, SITES = PAIRS[:499], (len(PAIRS), 10_000, 50_000)


def missed(answers, ids):
    return np.mean([found.person_id != each for found, each in zip(answers, ids, strict=True)])


def bursts(gallery):
    ids = [person for person, *_ in HALF]
    frames = [frames_from(second, np.random.default_rng(int(person))) for person, _, second in HALF]
    one = missed(gallery.identify_many(f for five in frames for f in five), np.repeat(ids, 5))
    five = missed(
        (found for _, found in in_threads(gallery.identify_burst, enumerate(frames))), ids
    )
    print(f"Of {len(ids)} people, one frame misses {one:.1%}, and a burst of five {five:.1%}")


def large_sites(gallery):
    """Only the threshold is a large site's. Its extra people would add a few `ambiguous` answers."""
    ctx, (ids, _, seconds) = Context.open(gallery.settings), zip(*PAIRS, strict=True)
    probes = mapped(gallery.models().embed, seconds)
    known = [(each, v) for each, v in zip(ids, probes, strict=True) if isinstance(v, np.ndarray)]
    for people in SITES:
        with ctx.read() as tx:
            threshold = ctx.scoring(tx).identify(people, people)
        strict = Gallery(
            gallery.settings.home, pack=gallery.settings.pack, identify_threshold=threshold
        )
        share = missed(strict.identify_many(v for _, v in known), [each for each, _ in known])
        print(f"{people:,} people: a threshold of {threshold:.3f} misses {share:.1%}")


for pack in ("opencv", "insightface-512"):
    with tempfile.TemporaryDirectory() as home, Gallery(home, pack=PACKS[pack]) as gallery:
        print(pack)
        gallery.enroll(Entry(person, first) for person, first, _ in HALF)
        if pack == "opencv":
            bursts(gallery)
        gallery.enroll(Entry(person, first) for person, first, _ in PAIRS[len(HALF) :])
        large_sites(gallery)
