"""Strangers are let in at the configured rate, on real faces, whatever was aged or learned."""

import shutil
from statistics import NormalDist

import numpy as np
import pytest
from helpers import THOROUGH_PACKS, cacd_pairs, days_ago, mapped, scores

from refresher import Capture, Entry, Gallery, Refused
from refresher.matching import impostor_distribution

pytestmark = pytest.mark.shared
# Five sixths of what a plain cosine about the average face misses, of 499.
MOST_MISSES = {"opencv": 61, "insightface-512": 31}


@pytest.fixture(scope="module")
def seconds(pack, remembering):
    """Each person's second photo as a vector, or None if it is unusable."""
    embed = Gallery(pack=pack).models().embed
    return [
        None if isinstance(v, Refused) else v
        for v in mapped(embed, [second for *_, second in cacd_pairs()])
    ]


@pytest.fixture
def half(cacd_half, pack, home):
    shutil.copytree(cacd_half, home)
    return Gallery(pack=pack)


def accepted(gallery, seconds, enrolled=499):
    """How many of the enrolled are let in as themselves, and how many of the rest at all."""
    pairs = [
        (person, v) for (person, *_), v in zip(cacd_pairs(), seconds, strict=True) if v is not None
    ]
    found = [each.person_id for each in gallery.identify_many([v for _, v in pairs])]
    own = sum(person == answer for (person, _), answer in zip(pairs, found, strict=True))
    return own, sum(
        answer is not None
        for (person, _), answer in zip(pairs, found, strict=True)
        if int(person) >= int(cacd_pairs()[enrolled][0])
    )


@THOROUGH_PACKS
def test_strangers_before_and_after_a_run(half, pack, seconds):
    for stage in ("before", "after"):
        own, strangers = accepted(half, seconds)
        _, at_5_percent = accepted(Gallery(pack=pack, identify_rate=0.05), seconds)
        print(
            f"{pack.name}, {stage}: {own} of 499 enrolled, {strangers} strangers; {at_5_percent} at 5%"
        )
        assert 499 - own <= MOST_MISSES[pack.name] and strangers <= 1 and 10 <= at_5_percent <= 40
        half.run(10)
    assert half.status().thresholds.basis == "gallery"


@THOROUGH_PACKS
def test_the_whole_job_on_998_people(half, pack, seconds):
    half.enroll(Entry(person, first) for person, first, _ in cacd_pairs()[499:])
    usable = [
        (person, v) for (person, *_), v in zip(cacd_pairs(), seconds, strict=True) if v is not None
    ]

    def rank_1():
        results = scores(half, [vector for _, vector in usable])
        right = sum(
            found[0].person_id == person
            for (person, _), (_, found) in zip(usable, results, strict=True)
        )
        return right / 998, results

    before, every_score = rank_1()
    aged = half.run(10).aged
    after, _ = rank_1()
    print(f"{pack.name}: {aged} aged; rank-1 {before:.1%} before, {after:.1%} after")
    assert aged >= 0.95 * 998 and after >= before - 0.005
    again = half.run(10)
    assert (again.aged, again.generation) == (0, 1)
    half.rollback()
    assert rank_1()[1] == every_score


@pytest.mark.parametrize("people", [19, 49, 50])
@THOROUGH_PACKS
def test_small_galleries_keep_strangers_out(pack, seconds, people):
    gallery = Gallery(pack=pack)
    gallery.enroll(Entry(person, first) for person, first, _ in cacd_pairs()[:people])
    own, strangers = accepted(gallery, seconds, people)
    assert strangers <= 4 and own >= 0.7 * people


@THOROUGH_PACKS
def test_one_duplicate_is_reported_and_does_not_move_the_threshold(half):
    before = half.status().thresholds.identify
    half.enroll(Entry(f"copy of {person}", first) for person, first, _ in cacd_pairs()[:30])
    status = half.status()
    assert len(status.duplicates) >= 28 and status.thresholds.identify < before + 0.02


@THOROUGH_PACKS
def test_strangers_after_learning(half, seconds):
    pairs = cacd_pairs()
    before, _ = accepted(half, seconds)

    def offer_weekly_captures(weeks_ago):
        """Each week's capture is a different file with the same pixels."""
        return half.learn(
            Capture(
                person, second.read_bytes() + bytes(weeks_ago), days_ago(7 * weeks_ago + 1), "badge"
            )
            for person, _, second in pairs[:499]
            if weeks_ago == 2 or person in provisional_ids
        )

    thresholds, learned = half.status().thresholds, offer_weekly_captures(2).learned
    provisional_ids = {capture.person_id for capture in half.held(provisional=True)}
    print(f"{len(provisional_ids)} provisional; {accepted(half, seconds)} accepted; {thresholds} then {half.status().thresholds}")  # fmt: skip
    assert accepted(half, seconds)[1] <= 3
    for weeks_ago in (1, 0):
        offer_weekly_captures(weeks_ago)
    own, strangers = accepted(half, seconds)
    enrolled = [person.person_id for person in half.people(limit=20)]
    probes = [vector for vector in seconds[499:] if vector is not None]
    false_matches = sum(
        each.match for person in enrolled for each in half.verify_many(person, probes)
    )
    print(
        f"{learned} learned; {before} then {own} accepted; {strangers} strangers; {false_matches} of {20 * len(probes)} in verify"
    )
    # The 99% binomial bounds at 0.1% are 3 of 499 and 18 of 10,000.
    assert learned > 440 and own >= before and strangers <= 3 and false_matches <= 18


def test_a_normal_tail_is_extended_on_the_safe_side():
    curve = impostor_distribution.fit(
        impostor_distribution.histogram(np.random.default_rng(0).normal(0, 0.09, 2_000_000))
    )
    for rate, chances in ((0.01, 1), (0.001, 1), (0.001, 1000), (0.001, 50_000)):
        found = impostor_distribution.threshold(curve, rate, chances)
        assert -0.003 < found + NormalDist(0, 0.09).inv_cdf(rate / chances) < 0.03
        assert impostor_distribution.rate_at(curve, found, chances) == pytest.approx(rate, rel=0.02)
