"""A queue and a burst, simulated with CACD's photos."""

import shutil
from functools import cache

import cv2
import numpy as np
import pytest
from helpers import cacd_pairs, mapped
from image_degradations import frames_from

from refresher import Entry, Gallery, Refused
from refresher.batch_processing import in_threads
from refresher.vision import image_io

pytestmark = [pytest.mark.shared, pytest.mark.parametrize("pack", ["opencv"], indirect=True)]


@pytest.fixture
def half(cacd_half, pack, home):
    shutil.copytree(cacd_half, home)
    return Gallery(pack=pack)


def test_someone_behind_neither_hinders_nor_passes(half):
    def scenes(number):
        front, behind = (
            image_io.Photo(cacd_pairs()[n][2]).pixels() for n in (number, number + 200)
        )
        frame = np.full((270, 430, 3), 128, np.uint8)
        frame[10:260, 10:260] = cv2.resize(front, (250, 250))
        alone = image_io.encode(frame)
        frame[40:190, 270:420] = cv2.resize(behind, (150, 150), interpolation=cv2.INTER_AREA)
        return alone, image_io.encode(frame)

    ids = np.array([person for person, *_ in cacd_pairs()])
    alone, queued = (
        np.array([each.person_id for each in half.identify_many(some)])
        for some in zip(*map(scenes, range(200)), strict=True)
    )
    print(
        f"of 200, {(alone == ids[:200]).sum()} pass alone, {(queued == ids[:200]).sum()} in a queue"
    )
    assert (queued == ids[:200]).mean() >= (alone == ids[:200]).mean() - 0.02 > 0.8
    assert not (queued == ids[200:400]).any()


def test_a_burst_misses_half_as_often_as_one_of_its_frames(half, monkeypatch):
    chosen = cacd_pairs()[:120] + cacd_pairs()[-120:]
    bursts = [
        frames_from(second, np.random.default_rng(int(person))) for person, _, second in chosen
    ]
    seen = cache(half.models().see_burst)  # Each stranger's is tried on many badges.
    monkeypatch.setattr(half.models(), "see_burst", lambda frames, box: seen(tuple(frames)))
    answers = [found.person_id for _, found in in_threads(half.identify_burst, enumerate(bursts))]
    ids = np.array([person for person, *_ in chosen[:120]])
    singly = [
        each.person_id for each in half.identify_many(f for frames in bursts[:120] for f in frames)
    ]
    one, five = (np.array(singly) != ids.repeat(5)).mean(), (np.array(answers[:120]) != ids).mean()
    enrolled = [each.person_id for each in half.people(limit=15)]
    passed = [
        half.verify_burst(person, frames).match for person in enrolled for frames in bursts[120:]
    ]
    print(f"one frame misses {one:.1%}, five {five:.1%}; strangers: {sum(map(bool, answers[120:]))} of 120, and {sum(passed)} of {len(passed)}")  # fmt: skip
    assert five <= one / 2 and sum(map(bool, answers[120:])) <= 1 and sum(passed) <= 5


def test_a_group_that_is_more_alike_than_the_site_keeps_the_set_rate(half, pack):
    """Its members are the enrolled people who are nearest to one face, as are the strangers."""
    embed = half.models().embed
    seen = zip(cacd_pairs(), mapped(embed, [second for *_, second in cacd_pairs()]), strict=True)
    seen = [(pair, vector) for pair, vector in seen if not isinstance(vector, Refused)]
    axis = np.linalg.svd([vector for _, vector in seen] - np.mean([v for _, v in seen], 0))[2][0]
    alike = sorted(seen, key=lambda each: each[1] @ axis)[:330]
    enrolled = {each.person_id for each in half.people(limit=499)}
    half.enroll(
        Entry(person, first, groups="g") for (person, first, _), _ in alike if person in enrolled
    )
    strangers = [
        vector for (person, *_), vector in alike if int(person) >= int(cacd_pairs()[499][0])
    ]
    lax = Gallery(pack=pack, identify_rate=0.05)
    passed = [found.match for found in lax.identify_many(strangers, group="g")]
    print(f"{sum(passed)} of {len(passed)} strangers at a set 5%")
    assert len(passed) > 100 and np.mean(passed) <= 0.09
