"""Write the packs' built-in calibrations.

The average face and the crowds come from one part of FairFace, and the look-alikes' curve from the
next. The tests use its end. The strangers' curves are the stricter of FG-NET's and CACD's.
"""

import json
import tempfile
from functools import partial
from itertools import cycle

import faiss
import numpy as np
from datasets import FACES, PACKS, distinct_fairface, mapped, rows

from refresher import Refused, model_loader
from refresher.matching import impostor_distribution, score_normalisation
from refresher.matching.calibration import CENTRE_PRIOR_PEOPLE, compute_mean_embedding
from refresher.matching.score_normalisation import BUILT_IN, PLAIN, ScoreNormaliser
from refresher.settings import Settings
from refresher.store.template_batch import TemplateBatch
from refresher_trainer.image_degradation import SPOILERS, spoil

FOR_CROWDS, SPOILED, FOR_LOOK_ALIKES = 2400, 1500, 2800
CROWDS, SPOILED_CROWDS = 12, 8
LEEWAY = 0.55  # In standard deviations of strangers' cosines.
JUDGE = "insightface-mini"  # Nothing that we ship is fitted to its recogniser.

FAIRFACE = [(row["race"], FACES / "fairface" / row["photo"]) for row in distinct_fairface()]
SETS = [
    [(row["person_id"], FACES / "fgnet" / row["photo"]) for row in rows("fgnet/photos.csv")],
    [
        (row["person_id"], FACES / "cacd" / row[which])
        for row in rows("cacd/pairs.csv")
        for which in ("first", "second")
    ],
]


def enrolled(loaded, photos):
    """A stack of the photos that would be stored, with their labels in place of their owners."""
    found = zip(photos, mapped(loaded.analyse, [path for _, path in photos]), strict=True)
    usable = [(label, each) for (label, _), each in found if not isinstance(each, Refused)]
    return TemplateBatch.of_originals(
        np.array([each.template.vector for _, each in usable])
    )._replace(
        persons=np.array([label for label, _ in usable]),
        grades=np.array([each.quality.grade for _, each in usable]),
    )


def cluster_means(vectors, count):
    offsets = vectors - vectors.mean(0)
    clusters = faiss.Kmeans(offsets.shape[1], count, niter=30, nredo=5, seed=1, spherical=True)
    clusters.train(offsets)
    members = clusters.assign(offsets)[1]
    assert np.bincount(members).min() >= 30, "a mean of so few could resemble one of them"
    return [vectors[members == n].mean(0, dtype=float).round(4).tolist() for n in range(count)]


def statistics(loaded):
    good = enrolled(loaded, FAIRFACE[:FOR_CROWDS]).vectors
    found = mapped(loaded.finder.find, [path for _, path in FAIRFACE[:SPOILED]])
    faces, random = [f.face for f in found if not isinstance(f, Refused)], np.random.default_rng(0)
    spoiled = [spoil(face, how, random) for face, how in zip(faces, cycle(SPOILERS))]
    poor = [face for face, q in zip(spoiled, mapped(loaded.finder.inspector.inspect, spoiled), strict=True) if q.grade < 0.85]  # fmt: skip
    vectors = np.array(mapped(loaded.recogniser.embed_both_ways, poor))
    centre = good.mean(0, dtype=float).round(5).tolist()
    directions = ScoreNormaliser("", tuple(centre)).directions(good)
    spread = (directions @ directions.T)[np.triu_indices(len(good), 1)].std()
    return {
        "centre": centre,
        "crowds": cluster_means(good, CROWDS) + cluster_means(vectors, SPOILED_CROWDS),
        "leeway": round(float(LEEWAY * spread), 4),
    }


def fitted(scores):
    # These sets hold no duplicates, so their tails can be followed further than a gallery's.
    return impostor_distribution.fit(impostor_distribution.histogram(scores), 60)


def look_alike_curve(loaded, prior):
    """Of the worst group, about the average face of a mixed gallery or of a mostly White one."""
    faces = enrolled(loaded, FAIRFACE[FOR_CROWDS:][:FOR_LOOK_ALIKES])
    white = faces.vectors[faces.persons == "White"]
    found = []
    for gallery in (faces.vectors, np.r_[white, faces.vectors[: len(white) // 5]]):
        scoring = ScoreNormaliser(loaded.pack.model, compute_mean_embedding(gallery, prior))
        for group in (faces.rows(faces.persons == race) for race in np.unique(faces.persons)):
            found.append(
                fitted(scoring.scores(group.vectors, group)[~np.eye(group.size, dtype=bool)])
            )
    return impostor_distribution.stricter(*found)


def curve(sets, space_for):
    """`space_for` is given one vector each of as many people as first move a gallery's centre."""
    found = []
    for stack in sets:
        scoring = space_for(stack.one_each().vectors[:CENTRE_PRIOR_PEOPLE])
        if scoring == PLAIN:
            stack = stack._replace(grades=np.ones(stack.size))
        found.append(
            fitted(scoring.scores(stack.vectors, stack)[stack.persons[:, None] != stack.persons])
        )
    return impostor_distribution.stricter(*found)


def about_own_centre(model, prior, vectors):
    return ScoreNormaliser(model, compute_mean_embedding(vectors, prior))


calibrations = {}
for name, folder in PACKS.items():
    loaded = model_loader.load(Settings.load(tempfile.gettempdir(), pack=folder))
    model = loaded.pack.model
    known = calibrations[model] = {"recogniser": loaded.pack.recogniser_file.name}
    known |= {} if name == JUDGE else statistics(loaded)
    BUILT_IN.write_text(json.dumps(calibrations))  # Scores need the crowds.
    score_normalisation.built_in.cache_clear()
    prior, sets = known.get("centre", ()), [enrolled(loaded, photos) for photos in SETS]
    known |= {
        "curve": curve(sets, lambda _, same=ScoreNormaliser.of(model, known): same),  # noqa: B008
        "curve_with_own_centre": curve(sets, partial(about_own_centre, model, prior)),
        "plain_curve": curve(sets, lambda _: PLAIN),
    }
    if name != JUDGE:
        known["look_alike_curve"] = look_alike_curve(loaded, prior)
BUILT_IN.write_text(json.dumps(calibrations) + "\n")
