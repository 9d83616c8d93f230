"""Each half of `edge` does its own work, and neither published method marks the photo."""

import cv2
import numpy as np
import pytest
from helpers import SHARED, SYNTHETIC, shared_rows
from test_visual_changes import face_in, head_of, loaded

from refresher import model_loader
from refresher.aging import edge_maps, image_filters
from refresher.vision.alignment import move
from refresher.vision.dense_landmarks import EYES
from refresher.vision.face_parsing import HAIR, SKIN
from refresher_trainer.scoring import appearance_metrics

pytestmark = pytest.mark.shared


def method(name):
    return loaded().ager(model_loader.method_card(name)).method


def aged(name, faces, years):
    return method(name).age(faces, np.full(len(faces), 25), np.full(len(faces), years))


def fairface(decades, count):
    """Validation faces, which no model was trained on."""
    rows = [row for row in shared_rows("faces/fairface/val.csv") if row["age"][0] in decades]
    found = loaded().finder.find([SHARED / "faces/fairface" / row["photo"] for row in rows[:count]])
    return [each.face.portrait() for each in found if hasattr(each, "face")]


def insides(faces):
    frame, contours = method("edge").frame, loaded().toolkit.contours.find(faces)
    moved = (move(c, frame.matrix(face.points)) for face, c in zip(faces, contours, strict=True))
    return np.array([edge_maps.face_mask(contour, frame.size) for contour in moved])


def test_the_translator_closes_half_the_gap_in_edge_density():
    def density(faces, years):
        maps = method("edge").stages(faces, np.full(len(faces), years)).aged_edges
        return (maps.max(1) > maps.min(1))[insides(faces)].mean()

    young, old = fairface("2", 100), fairface("6m", 100)
    before, after, real = density(young, 0), density(young, 40), density(old, 0)
    print(f"{len(young)} young: {before:.3f}, aged {after:.3f}; {len(old)} old: {real:.3f}")
    assert "identity_shift" not in model_loader.method_card("edge").use
    assert after - before >= (real - before) / 2 > 0.005


def test_the_renderer_redraws_a_faces_own_lines_from_its_real_edges():
    faces = fairface("6m", 40)
    stages, inside = method("edge").stages(faces, np.zeros(len(faces))), insides(faces)
    real, drawn = (
        np.array([grey - image_filters.blur(grey, 4) for grey in pictures.mean(1)])
        for pictures in (stages.crops, stages.drawn)
    )
    own, another = (np.corrcoef(real[inside], x[inside])[0, 1] for x in (drawn, drawn[::-1]))
    print(f"fine detail correlates {own:.2f} with the face's own, {another:.2f} with another's")
    assert own > 0.25 and own > 3 * another


def test_edge_lines_the_forehead():
    rows = shared_rows("faces/portraits/portraits.csv")
    young = [row for row in rows if row["source"] == "synthetic" and row["age"][0] == "2"][::2]
    faces, ratios = [face_in(SHARED / "faces/portraits" / row["photo"]) for row in young], []
    for pair in zip(aged("edge", faces, 40), faces, strict=True):
        masks = head_of(pair[1]).masks_in(appearance_metrics.FRAME)
        bare = masks[..., SKIN] - masks[..., HAIR]
        after, before = (
            appearance_metrics.line_energy(x.within(appearance_metrics.FRAME).image, bare)
            for x in pair
        )
        ratios.append(after / before)
    print(f"edge, +40 years: {np.isfinite(ratios).sum()} foreheads {np.nanmean(ratios):.2f}x")
    assert np.nanmean(ratios) >= 1.3


@pytest.mark.parametrize("name", ["bitrack", "edge"])
def test_eyes_and_skin_keep_their_colour(name):
    faces = [face_in(path) for path in SYNTHETIC[::3]]
    for face, older in zip(faces, aged(name, faces, 40), strict=True):
        head, blank = head_of(face), np.zeros(face.image.shape[:2], "u1")
        eyes = sum(image_filters.draw(blank.copy(), head.contour[eye], 1, 0) for eye in EYES)
        for part in (eyes, np.uint8(head.lift(head.masks[SKIN]) > 0.9)):
            assert np.abs(np.subtract(*(cv2.mean(x.image, part) for x in (face, older)))).max() < 3
