"""Neither a group nor a poor condition is a way in. The pack's statistics saw none of these faces."""

import shutil
from functools import cache

import image_degradations
import numpy as np
import pytest
from helpers import SECOND_PACK, SHARED, THOROUGH_PACKS, cacd_pairs, days_ago, mapped, shared_rows

from refresher import Capture, Entry, Gallery, Refused
from refresher.store.template_batch import TemplateBatch
from refresher.vision import image_io

pytestmark = pytest.mark.shared
PROMISED = 0.003
STAFF, STRANGERS = 120, 160


@pytest.mark.parametrize(
    "pack",
    ["opencv", SECOND_PACK, pytest.param("insightface-mini", marks=pytest.mark.thorough)],
    indirect=True,
)
def test_strangers_of_ones_own_group(pack):
    folder = SHARED / "faces/fairface"
    distinct = set((folder / "distinct.txt").read_text().split())
    rows = shared_rows("faces/fairface/train.csv") + shared_rows("faces/fairface/val.csv")
    groups = {}
    for row in [row for row in rows if row["photo"] in distinct][5200:]:
        groups.setdefault(row["race"], []).append(folder / row["photo"])
    gallery = Gallery(pack=pack)
    staff = [
        path for race, paths in groups.items() for path in paths[: 340 if race == "White" else 10]
    ]
    gallery.enroll(Entry(path.stem, path) for path in staff)

    rates = {}
    for race, paths in sorted(groups.items()):
        found = mapped(gallery.models().analyse, paths[-240:])
        found = [each for each in found if not isinstance(each, Refused)]
        faces = TemplateBatch.of_originals(np.array([each.template.vector for each in found]))
        faces = faces._replace(grades=np.array([each.quality.grade for each in found]))
        # Each in turn is scored as if enrolled, which gives far more pairs than the ten who are.
        with gallery._context.read() as tx:
            scoring = gallery._context.scoring(tx)
        scores = scoring.space.scores(faces.vectors, faces)[~np.eye(faces.size, dtype=bool)]
        rates[race] = (scores >= scoring.verify()).mean()
    print(pack.name, {race: f"{rate:.2%}" for race, rate in rates.items()})
    assert len(rates) == 7 and max(rates.values()) <= PROMISED


@cache
def door_faces():
    """The staff's second photos, and then the strangers'."""
    pairs = cacd_pairs()[: STAFF // 3] + cacd_pairs()[-STRANGERS:]
    found = mapped(Gallery().models().finder.find, [second for *_, second in pairs])
    return [(p, f.face.portrait()) for (p, *_), f in zip(pairs, found, strict=True) if not isinstance(f, Refused)]  # fmt: skip


@pytest.fixture(scope="module")
def staffed(pack, tmp_path_factory, remembering):
    home = tmp_path_factory.mktemp("staff")
    with Gallery(home, pack=pack) as gallery:
        gallery.enroll(Entry(person, first) for person, first, _ in cacd_pairs()[:STAFF])
    return home


@THOROUGH_PACKS
@pytest.mark.parametrize("condition", image_degradations.KNOWN + image_degradations.HELD_OUT)
def test_strangers_in_the_poor_conditions_that_staff_were_stored_in(staffed, pack, condition):
    staff = {each.person_id for each in Gallery(staffed, pack=pack).people(limit=STAFF)}
    seen = [
        (person, image_io.encode(image_degradations.spoiled(condition, face, int(person))))
        for person, face in door_faces()
    ]
    offered = [(person, photo) for person, photo in seen if person in staff]
    embedded = mapped(Gallery(pack=pack).models().embed, [photo for _, photo in seen[STAFF // 3 :]])
    strangers = [vector for vector in embedded if not isinstance(vector, Refused)]
    assert len(strangers) > STRANGERS / 2
    for way in ("learned", "enrolled"):
        gallery = Gallery(shutil.copytree(staffed, way), pack=pack)
        if way == "learned":
            stored = gallery.learn(Capture(*each, days_ago(1), "badge") for each in offered).learned
        else:
            stored = gallery.enroll(Entry(*each) for each in offered).enrolled
        passed = [v.match for person, _ in offered for v in gallery.verify_many(person, strangers)]
        identified = sum(bool(each.person_id) for each in gallery.identify_many(strangers))
        print(
            f"{pack.name}, {condition.__name__}: {stored} of {len(offered)} {way}; "
            f"verify {np.mean(passed):.2%} of {len(passed)}; identify {identified} of {len(strangers)}"
        )
        # At the promised rate, more than three of this many would be one chance in 600.
        assert np.mean(passed) <= PROMISED and identified <= 3
