"""Enroll, run and identify beside their peers, on three sizes of photo.

Each measurement has its own process, so that its peak memory is its own. Start-up is left out.
"""

import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from datasets import FACES, PACKS, peak_megabytes, portraits, seconds

SIZES = {"250 px": (250, 600), "1,000 px": (1000, 600), "12 MP": (4000, 100)}
PEOPLE = 100_000


def per_photo(work, photos, count):
    for photo in photos[:3]:
        work(photo)
    return statistics.median(seconds(work, photo) for photo in photos[3 : 3 + count])


def peer(name, photos, scratch):
    import baselines

    if name == "OpenCV loop":
        return per_photo(baselines.opencv_loop(scratch / "sface.onnx"), photos, 80)
    if name == "reference script":
        return per_photo(baselines.reference_script(), photos, 10)
    if name == "insightface loop":
        return per_photo(baselines.insightface_loop(), photos, 25)

    import faiss
    import numpy as np

    analyse, index = baselines.insightface_loop(), faiss.IndexFlatIP(128)
    index.add(np.random.default_rng(0).normal(size=(PEOPLE, 128)).astype("f"))
    return per_photo(
        lambda path: [index.search(face.normed_embedding[None], 5) for face in analyse(path)[:1]],
        photos,
        25,
    )


def warm_up(gallery):
    from refresher.aging.methods import DEFAULT_METHOD
    from refresher.model_loader import method_card

    loaded = gallery.models()
    loaded.embed([FACES / "synthetic" / "11.jpg"])
    loaded.ager(method_card(DEFAULT_METHOD))


def ours(name, photos, scratch):
    from refresher import Entry, Gallery

    pack = PACKS["insightface-mini" if "mini" in name else "opencv"]
    if name == "identify":
        return per_photo(Gallery(scratch / "crowd", pack=pack).identify, photos, 90)
    gallery = Gallery(scratch / name.replace("run", "enroll") / photos[0].parent.name, pack=pack)
    warm_up(gallery)
    if name == "run":
        return seconds(gallery.run, 10) / gallery.status().people
    return seconds(gallery.enroll, [Entry(photo.stem, photo) for photo in photos]) / len(photos)


def set_up(scratch):
    import synthetic_gallery

    from refresher import Gallery
    from refresher.aging.methods import DEFAULT_METHOD

    gallery = Gallery(scratch / "crowd", pack=PACKS["opencv"])
    synthetic_gallery.fill(gallery, PEOPLE)
    loaded = gallery.models()
    (scratch / "sface.onnx").write_bytes(
        loaded.compiler.prepare(loaded.pack.recogniser_file).read_bytes()
    )
    for pack in PACKS.values():  # So that no measurement's memory includes a first compilation.
        Gallery(scratch, pack=pack).models().compile_all([DEFAULT_METHOD])


def measured(work, *arguments):
    return work(*arguments), peak_megabytes()


def apart(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(measured, work, *arguments).result()


ROWS = [
    ("enroll", "OpenCV loop"),
    ("enroll, insightface-mini", "insightface loop"),
    ("run", "reference script"),
    ("run", "OpenCV loop"),
    ("identify", "insightface and flat FAISS"),
]

if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    print("| Photo | Work | ms | MB | Peer | ms | MB | Ratio |\n|" + " --- |" * 8)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        apart(set_up, scratch)
        for label, (size, count) in SIZES.items():
            if sys.argv[1:] and str(size) not in sys.argv[1:]:
                continue
            photos, results = portraits(scratch / str(size), size, count), {}
            for work, rival in ROWS:
                for side, name in ((ours, work), (peer, rival)):
                    results[name] = results.get(name) or apart(side, name, photos, scratch)
                (mine, my_memory), (theirs, their_memory) = results[work], results[rival]
                cells = [
                    label,
                    work,
                    f"{mine * 1000:.1f}",
                    my_memory,
                    rival,
                    f"{theirs * 1000:.1f}",
                    their_memory,
                ]
                print("|", " | ".join(map(str, [*cells, f"{theirs / mine:.1f}x"])), "|", flush=True)
