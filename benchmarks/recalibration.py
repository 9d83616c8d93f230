"""Time the operations that trigger a check of the calibration, and a door's next query, at scale.

python recalibration.py [PERSON_COUNT]
"""

import statistics
import sys
import tempfile
from datetime import UTC, datetime

import synthetic_gallery
from datasets import FACES, PACKS, seconds

from refresher import Capture, Entry, Gallery
from refresher.matching.calibration import CURVES_SCOPE, NORMALISER_SCOPE
from refresher.store import people

PORTRAITS = sorted((FACES / "synthetic").glob("*.jpg"))[:10]


def time_learning(gallery):
    durations = []
    for portrait in PORTRAITS:
        gallery.enroll([Entry(portrait.stem, portrait)])
        capture = Capture(portrait.stem, portrait.read_bytes() + b"\0", datetime.now(UTC), "badge")
        durations.append(seconds(gallery.learn, [capture]))
    return statistics.median(durations)


if __name__ == "__main__":
    person_count = int(sys.argv[1]) if sys.argv[1:] else 50_000
    with tempfile.TemporaryDirectory() as home:
        operator, door = (Gallery(home, pack=PACKS["opencv"]) for _ in range(2))
        synthetic_gallery.fill(operator, person_count)
        print(f"Learning one capture: {time_learning(operator):.2f} s")
        sampled_first = sorted((f"{number:07}" for number in range(person_count)), key=people.lot)
        for label, rank in (
            ("outside both samples", person_count - 1),
            ("in the thresholds' sample", CURVES_SCOPE.person_count // 2),
            ("in the normaliser's sample", NORMALISER_SCOPE.person_count // 2),
        ):
            door.identify(PORTRAITS[0])
            duration = seconds(operator.deactivate, sampled_first[rank])
            next_query = seconds(door.identify, PORTRAITS[0])
            print(
                f"Deactivating someone {label}: {duration:.2f} s; the next query: {next_query:.2f} s"
            )
