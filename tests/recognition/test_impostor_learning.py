"""On real faces: learning admits no impostor, influences nobody else, and ends lock-outs."""

import shutil

import image_degradations
import numpy as np
import pytest
from helpers import SHARED, cacd_pairs, days_ago, identify_person_id, mapped, reasons

from refresher import Capture, Entry, Gallery, Refused
from refresher.vision import image_io

pytestmark = [pytest.mark.shared, pytest.mark.usefixtures("remembering")]


def get_photo(name):
    return SHARED / "faces" / "cacd" / f"{name}.jpg"


def embed_usable(gallery, paths):
    embeddings = zip(paths, mapped(gallery.models().embed, paths), strict=True)
    return {path: vector for path, vector in embeddings if not isinstance(vector, Refused)}


def score_all(gallery, probes):
    person_ids, rows = gallery.score_everyone(probes, verifying=True)
    return np.array(person_ids), np.array(list(rows))


def find_false_matches(gallery, impostor_pairs):
    """Return a victim, the photo that passes `verify`, and the impostor's other photo."""
    other_photo = {a: b for _, *pair in impostor_pairs for a, b in (pair, pair[::-1])}
    embeddings = embed_usable(gallery, list(other_photo))
    person_ids, scores = score_all(gallery, list(embeddings.values()))
    paths, threshold = list(embeddings), gallery.status().thresholds.verify
    matches = np.argwhere(scores >= threshold)
    return [(person_ids[column], paths[row], other_photo[paths[row]]) for row, column in matches]


@pytest.fixture(scope="module")
def enrolled_home(tmp_path_factory, remembering):
    home = tmp_path_factory.mktemp("enrolled")
    with Gallery(home) as gallery:
        gallery.enroll(Entry(person, first) for person, first, _ in cacd_pairs()[:200])
    return home


@pytest.fixture
def site(enrolled_home, home):
    shutil.copytree(enrolled_home, home)
    return Gallery()


def test_no_chance_false_match_passes_identify(site):
    matches = find_false_matches(site, cacd_pairs()[200:])
    probes = [photo for _, *pair in matches for photo in pair]
    before = [identify_person_id(site, probe) for probe in probes]
    result = site.learn(
        Capture(victim, photo, days_ago(8 * index), "badge")
        for index, (victim, photo, _) in enumerate(matches)
    )
    after = [identify_person_id(site, probe) for probe in probes]
    print(f"{len(matches)} offered, {result.learned} learned, {result.provisional} provisional")
    print(f"other photos identified: {sum(map(bool, before[1::2]))} before learning")
    assert result.provisional == result.learned >= 30
    # Two look-alikes of the 798 pass `identify` on the enrolled photo alone, as the FPIR allows.
    assert after == before and sum(map(bool, after[1::2])) <= 2


def test_an_impostors_new_id_does_not_inherit_the_victims_photos(site):
    second_photos = {person: second for person, _, second in cacd_pairs()}
    merge_count = 0
    for victim, photo, other_photo in find_false_matches(site, cacd_pairs()[200:])[:12]:
        site.learn([Capture(victim, second_photos[victim], days_ago(20), "badge")])
        site.learn([Capture(victim, photo, days_ago(1), "badge")])
        for new_photo in (photo, other_photo):
            new_id = f"vault {victim} {new_photo.stem}"
            if site.enroll([Entry(new_id, new_photo, groups="vault")]).enrolled:
                with pytest.raises(Refused, match="different_face"):
                    site.merge(victim, new_id)
                site.deactivate(new_id)
                merge_count += 1
    assert merge_count >= 20


@pytest.mark.parametrize("withdrawal", ["undo", "forget"])
def test_a_withdrawn_approval_leaves_no_trace(withdrawal):
    gallery, impostor = Gallery(), get_photo("0515_0")
    gallery.enroll(Entry(f"{n:04}", get_photo(f"{n:04}_0")) for n in range(100))
    gallery.learn(Capture(f"{n:04}", get_photo(f"{n:04}_1"), days_ago(1), "pin") for n in range(3))
    probes = list(embed_usable(gallery, [impostor, *(p for *_, p in cacd_pairs()[:300])]).values())
    person_ids, before = score_all(gallery, probes)
    thresholds = gallery.status().thresholds

    assert reasons(gallery.learn([Capture("0076", impostor, days_ago(0), "pin")]).held) == {"0076": "near_miss"}  # fmt: skip
    (capture,) = gallery.held()
    gallery.approve(capture.id)
    assert identify_person_id(gallery, impostor) == "0076"
    assert (score_all(gallery, probes)[1] - before)[:, person_ids != "0076"].max() <= 0.02
    if withdrawal == "undo":
        gallery.undo(capture.id)
        gallery.reject(capture.id)
    else:
        gallery.forget("0076")
    for opened in (gallery, Gallery()):
        assert opened.verify("0076", impostor).score == pytest.approx(0.28, abs=0.02)
        assert np.array_equal(score_all(opened, probes)[1], before)
        assert (
            opened.status().thresholds == thresholds
            and identify_person_id(opened, impostor) is None
        )


@pytest.mark.parametrize(
    ("condition", "max_increase"),
    [(None, 0.02), (image_degradations.fisheye, 0.05), (image_degradations.infrared, 0.05)],
)
def test_one_learned_template_barely_raises_scores_on_other_ids(site, condition, max_increase):
    """Under a shared condition, each template also revises the offsets that the first ones got."""

    def take_photo(person, path):
        (detected,) = site.models().finder.find([path])
        if not condition or isinstance(detected, Refused):
            return path
        return image_io.encode(
            image_degradations.spoiled(condition, detected.face.portrait(), int(person))
        )

    captures = {person: take_photo(person, second) for person, _, second in cacd_pairs()[:160]}
    probes = list(embed_usable(site, list(captures.values())).values())

    def score_trusted():
        person_ids, rows = site.score_everyone(probes)
        return np.array(person_ids), np.array(list(rows))

    (person_ids, before), increases = score_trusted(), []
    for person, photo in list(captures.items())[:80]:
        site.learn([Capture(person, photo, days_ago(1), "badge")])
        _, after = score_trusted()
        increases.append((after - before)[:, person_ids != person].max())
        before = after
    learned_count = site.status().templates["learned"]
    print(f"{learned_count} trusted; the largest increase is {max(increases):.3f}")
    assert learned_count >= 10 and max(increases) <= max_increase


def test_weekly_visits_let_marginal_people_pass_identify_within_a_month():
    """Each visit is a different simulated variation of the person's second photo."""
    gallery = Gallery()
    people = [
        (
            person,
            first,
            image_degradations.simulate_visits(second, np.random.default_rng(int(person))),
        )
        for person, first, second in cacd_pairs()[:499]
    ]
    gallery.enroll(Entry(person, first) for person, first, _ in people)
    enrolled_ids = {person.person_id for person in gallery.people(limit=1000)}
    marginal = {
        person: visits
        for person, _, visits in people
        if person in enrolled_ids and gallery.verify(person, visits[0]).match
        if identify_person_id(gallery, visits[0]) is None
    }
    low_quality_ids = set()
    for week in range(5):
        result = gallery.learn(
            Capture(person, visits[week], days_ago(28 - 7 * week), "badge")
            for person, visits in marginal.items()
            if gallery.verify(person, visits[week]).match
        )
        low_quality_ids |= {row.person_id for row in result.rejected if row.reason == "low_quality"}
    locked_out = {
        person
        for person, visits in marginal.items()
        if not gallery.verify(person, visits[5]).match
        or identify_person_id(gallery, visits[5]) != person
    }
    print(f"{len(marginal)} marginal people; still locked out: {sorted(locked_out)}")
    assert len(marginal) >= 30 and len(locked_out) <= 2 and locked_out <= low_quality_ids
