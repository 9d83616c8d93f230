"""Where the benchmarks find their faces and packs, and how they time things."""

import csv
import os
import time
from pathlib import Path

SHARED = Path(os.environ.get("REFRESHER_SHARED") or Path(__file__).parents[2] / "shared")
PACKS = {
    name: SHARED / "packs" / name for name in ("opencv", "insightface-mini", "insightface-512")
}
FACES = SHARED / "faces"


def rows(table):
    with (FACES / table).open() as file:
        return list(csv.DictReader(file))


def distinct_fairface():
    """FairFace's rows, with nobody twice."""
    distinct = set((FACES / "fairface" / "distinct.txt").read_text().split())
    listed = rows("fairface/train.csv") + rows("fairface/val.csv")
    return [row for row in listed if row["photo"] in distinct]


def mapped(work, items):
    """`work` takes and returns a batch."""
    from refresher.batch_processing import batched, in_threads

    return [each for _, some in in_threads(work, enumerate(batched(items))) for each in some]


def seconds(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def peak_megabytes(pid="self"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) // 1000


def portraits(folder, size, count):
    """CACD faces as JPEGs with `size` px on the long side, with a camera's grain."""
    import cv2
    import numpy as np

    folder.mkdir(parents=True)
    shape = (size, size if size <= 1000 else size * 3 // 4)
    grain = np.random.default_rng(0).normal(0, 3, (*shape, 3)).astype(np.int8)
    for row in rows("cacd/pairs.csv")[-count:]:
        image = cv2.resize(
            cv2.imread(str(FACES / "cacd" / row["second"])),
            (size, size),
            interpolation=cv2.INTER_CUBIC,
        )
        margin = (size - shape[1]) // 2
        image = cv2.add(image[:, margin : size - margin], grain, dtype=cv2.CV_8U)
        cv2.imwrite(str(folder / f"{row['person_id']}.jpg"), image, [cv2.IMWRITE_JPEG_QUALITY, 90])
    return sorted(folder.iterdir())
