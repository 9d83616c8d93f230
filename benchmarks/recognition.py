"""Misses on FG-NET and CACD: the product's default path, and each step that leads to it."""

import tempfile
from pathlib import Path

import baselines
import numpy as np
from datasets import FACES, PACKS, mapped, rows

from refresher import Refused, model_loader
from refresher.matching.calibration import compute_mean_embedding
from refresher.matching.score_normalisation import AGED_WEIGHT, ScoreNormaliser, built_in
from refresher.model_loader import AgingJob
from refresher.settings import Settings
from refresher.store.template_batch import TemplateBatch
from refresher.vision.recognition import unit

fgnet, cacd = rows("fgnet/photos.csv"), rows("cacd/pairs.csv")
person, age = (
    np.array([row["person_id"] for row in fgnet]),
    np.array([int(row["age"]) for row in fgnet]),
)
same, gap = person[:, None] == person, age[None] - age[:, None]
# For each set: enrolled photos, probes, genuine pairs, stranger pairs, and years to age by.
SETS = {
    "FG-NET": ([FACES / "fgnet" / row["photo"] for row in fgnet],) * 2 + (same & (gap >= 10), ~same, (gap.clip(0) + 5) // 10 * 10),
    "CACD": (
        *([FACES / "cacd" / row[which] for row in cacd] for which in ("first", "second")),
        np.eye(len(cacd), dtype=bool), ~np.eye(len(cacd), dtype=bool), np.full((len(cacd),) * 2, 5),
    ),
}  # fmt: skip


def matrix(results, read):
    """A refused photo gets NaN, and its pairs are left out for every row alike."""
    found = [None if r is None or isinstance(r, Refused) else read(r) for r in results]
    blank = np.nan * next(each for each in found if each is not None)
    return np.array([blank if each is None else each for each in found], "f")


def galleries(loaded, name, enrolled, probes, years):
    """The enrolled-by-probe scores of each way of building the gallery."""
    analysed = mapped(loaded.analyse, enrolled)
    stored, seen = (
        matrix(analysed, lambda a: a.template.vector),
        matrix(mapped(loaded.embed, probes), unit),
    )
    if loaded.pack.is_sface:
        plain = baselines.opencv_loop(loaded.compiler.prepare(loaded.pack.recogniser_file))
        yield (
            "plain YuNet (320 px) and SFace",
            matrix(map(plain, enrolled), unit) @ matrix(map(plain, probes), unit).T,
        )
    yield "refined landmarks and the mirror image", stored @ seen.T

    firsts = stored[np.unique(person, return_index=True)[1]] if name == "FG-NET" else stored
    prior = built_in(loaded.pack.model).get("centre", ())
    centre = compute_mean_embedding(firsts[~np.isnan(firsts[:, 0])], prior)
    yield (
        "and centring",
        ScoreNormaliser("", centre).scores(seen, TemplateBatch.of_originals(stored)).T,
    )

    def scores(vectors):
        stack = TemplateBatch.of_originals(vectors)._replace(
            grades=matrix(analysed, lambda a: a.quality.grade)
        )
        return ScoreNormaliser(loaded.pack.model, centre).scores(seen, stack).T

    originals = scores(stored)
    yield "and handicaps: **the default before `run`**", originals

    aged, usable = (
        originals.copy(),
        [i for i, each in enumerate(analysed) if not isinstance(each, Refused)],
    )
    for gap in set(years.ravel().tolist()) - {0}:
        jobs = [AgingJob(analysed[i].template.face, None, gap) for i in usable]
        older = stored.copy()
        older[usable] = matrix(
            mapped(lambda some: loaded.age(model_loader.method_card("residual"), some), jobs),
            lambda t: t.vector,
        )
        aged[years == gap] = scores(older)[years == gap]
    yield (
        "and the aged photo beside it: **the default after `run`**",
        np.maximum(originals, AGED_WEIGHT * aged),
    )
    yield "the aged photo at full weight", np.maximum(originals, aged)
    yield "the aged photo alone", aged


with tempfile.TemporaryDirectory() as folder:
    for pack, path in PACKS.items():
        loaded, table, counts = model_loader.load(Settings.load(Path(folder), pack=path)), {}, []
        for name, (enrolled, probes, genuine, strangers, years) in SETS.items():
            found = dict(galleries(loaded, name, enrolled, probes, years))
            known = ~np.isnan(sum(found.values()))
            rate = 0.001 if name == "FG-NET" else 0.0001
            counts.append(f"{name} at {rate:.2%}, of {(genuine & known).sum()}")
            for row, scores in found.items():
                threshold = np.quantile(scores[strangers & known], 1 - rate)
                table.setdefault(row, []).append(str((scores[genuine & known] < threshold).sum()))
        print(f"\n| `{pack}` |", " | ".join(counts), "|\n| --- | --- | --- |")
        for row, cells in table.items():
            print(f"| {row} |", " | ".join(cells), "|")
