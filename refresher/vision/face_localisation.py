"""Find the one face in a photo, whatever its size and whichever way up, or say why not."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from refresher.batch_processing import THREADS, attempt, on_usable
from refresher.errors import Refused
from refresher.files import PhotoSource
from refresher.vision import sample_images
from refresher.vision.alignment import ARCFACE, eye_gap, invert, move, planes, rescale, warp
from refresher.vision.detection import Detection, Detector, detect
from refresher.vision.face_crops import Face
from refresher.vision.image_io import LARGEST_DECODE, Box, BoxedPhoto, Photo
from refresher.vision.model_cards import ModelCard
from refresher.vision.quality import Quality, QualityEstimator, chance
from refresher_engines import Array, Compiler

# Detector size and the share of it that the photo fills: portraits, tight crops, then wide scenes.
SEARCHES = ((160, 1.0), (160, 0.6), (640, 1.0), (1280, 1.0))
FIRST_DECODE = 400
# Below this many detector pixels, a second face of half the width could go unseen.
MIN_SEEN_WIDTH = 32
SURE_SCORE = 0.7
CLEARLY_UPRIGHT, SURELY_UPRIGHT = 0.65, 0.87
PLAUSIBLE = 0.4
DOUBT = 8  # The inspector is seldom unsure of a real face, so a little doubt counts for much.
REFINER_PASSES = 2
WANTED_EYE_GAP = 48
MIN_EYE_GAP = 12
SMALL_EYE_GAP = 20
DARK_LEVEL, GLARE_LEVEL = 45, 215
LOST_GREY, MAX_LOST_SHARE = 128, 0.01
MIN_SHARPNESS = 0.17
# A photo is refused if a second face is this share of the largest one's width.
CROWDED, CROWDED_AT_DOOR = 0.5, 0.85


@dataclass(frozen=True)
class DetectedFace:
    face: Face
    quality: Quality
    eye_gap: float
    """In pixels of the decoded image."""
    photo: Photo

    @property
    def hint(self) -> str | None:
        """What would most help, should it fail to match."""
        return "small" if self.eye_gap < SMALL_EYE_GAP else self.quality.hint


@dataclass(frozen=True)
class _FaceCandidate:
    face: Face
    quality: Quality
    confidence: float
    rival: float
    """The next face's width, as a share of this one's."""
    large_enough: bool

    @property
    def settles_it(self) -> bool:
        return self.large_enough and self.confidence >= CLEARLY_UPRIGHT


class FaceFinder:
    def __init__(self, detector: Detector, compiler: Compiler) -> None:
        card = ModelCard.load("landmarks")
        self.detector, self._frame, self.inspector = (
            detector,
            card.frame,
            QualityEstimator(compiler),
        )
        self._closest_look = threading.Semaphore(max(1, THREADS // 3))
        self._refiner = compiler.load(
            card.graph("refiner"), lambda: [sample_images.batch(card.frame)], exact=True
        )

    def find(
        self, sources: Sequence[PhotoSource], crowded: float = CROWDED, box: Box | None = None
    ) -> list[DetectedFace | Refused]:
        """The largest face in each photo. One photo's refusal never stops the rest."""
        decoded = [attempt(_decode, source, box) for source in sources]
        return on_usable(partial(self._find_decoded, crowded), decoded)

    def _find_decoded(
        self, crowded: float, decoded: list[tuple[Photo, Array]]
    ) -> list[DetectedFace | Refused]:
        def finish(photo: Photo, image: Array, first: _FaceCandidate | None) -> DetectedFace:
            settled = (
                first if first and self._is_upright(first, image) else self._search(photo, image)
            )
            if settled.rival >= crowded:
                share = f"{crowded:.0%}"
                raise Refused(
                    "several_faces", f"a second face is {share} as wide as the largest, or more"
                )
            if photo.cut_short and _lost_share(settled.face) > MAX_LOST_SHARE:
                raise _cut_short()
            return self._enlarge(photo, settled)

        first_looks = self._look([image for _, image in decoded], *SEARCHES[0])
        return [
            attempt(finish, *pair, look) for pair, look in zip(decoded, first_looks, strict=True)
        ]

    def _is_upright(self, first: _FaceCandidate, image: Array) -> bool:
        """A few inverted faces convince every model, though less than the right way up does."""
        if not first.settles_it or first.confidence >= SURELY_UPRIGHT:
            return first.settles_it
        (inverted,) = self._look([np.ascontiguousarray(np.rot90(image, 2))], *SEARCHES[0])
        return not inverted or inverted.confidence <= first.confidence

    def _search(self, photo: Photo, image: Array) -> _FaceCandidate:
        """Compare all four orientations, looking ever closer until one is convincing."""
        seen: list[_FaceCandidate] = []
        for size, fill in SEARCHES:
            if size > max(2 * photo.long_side, 640):
                break
            image = photo.pixels(size) if size > max(image.shape[:2]) else image
            for turns, sighting in enumerate(self._look_each_way(image, size, fill)):
                if sighting:
                    seen.append(replace(sighting, face=sighting.face.turned(-turns)))
            if any(sighting.settles_it for sighting in seen):
                break
        best = max(seen, key=lambda each: (each.settles_it, each.confidence), default=None)
        if best is None or best.confidence < PLAUSIBLE:
            raise _cut_short() if photo.cut_short else _no_face(image, best)
        return best

    def _look_each_way(self, image: Array, size: int, fill: float) -> list[_FaceCandidate | None]:
        turned = (np.ascontiguousarray(np.rot90(image, turns)) for turns in range(4))
        if size < SEARCHES[-1][0]:
            return self._look(list(turned), size, fill)
        with self._closest_look:  # Each takes over 100 MB.
            return [self._look([each], size, fill)[0] for each in turned]

    def _look(self, images: Sequence[Array], size: int, fill: float) -> list[_FaceCandidate | None]:
        detected = detect(self.detector, images, size, fill)
        ranked = [_credible(faces) for faces in detected]
        hits = [i for i, faces in enumerate(ranked) if faces]
        sightings: list[_FaceCandidate | None] = [None] * len(images)
        refined = self._refine([Face(images[i], ranked[i][0].points) for i in hits])
        qualities = self.inspector.inspect([face for face, _ in refined])
        for i, (face, upright), quality in zip(hits, refined, qualities, strict=True):
            main, *others = ranked[i]
            # A doubtful face in front must not leave the door to the person behind it.
            others += [other for other in detected[i] if other.width > main.width]
            seen_width = main.width * size * fill / max(images[i].shape[:2])
            sightings[i] = _FaceCandidate(
                face,
                quality,
                confidence=main.score * upright * quality.real**DOUBT,
                rival=max((other.width / main.width for other in others), default=0),
                large_enough=seen_width >= MIN_SEEN_WIDTH,
            )
        return sightings

    def _refine(self, faces: list[Face]) -> list[tuple[Face, float]]:
        """Better landmarks, and the chance that the detector's own framing was upright."""
        upright: Array = np.empty(0)
        for turn in range(REFINER_PASSES if faces else 0):
            matrices = [self._frame.matrix(face.points) for face in faces]
            crops = [
                warp(f.image, m, self._frame.size) for f, m in zip(faces, matrices, strict=True)
            ]
            (answers,) = self._refiner.run(planes(crops))
            faces = [
                Face(face.image, move(answer[:10].reshape(5, 2), invert(matrix)))
                for face, answer, matrix in zip(faces, answers, matrices, strict=True)
            ]
            if turn == 0:
                upright = chance(answers[:, 10])
        return list(zip(faces, upright.tolist(), strict=True))

    def _enlarge(self, photo: Photo, sighting: _FaceCandidate) -> DetectedFace:
        """Decode a small face in more detail, if the photo has any."""
        face, quality = sighting.face, sighting.quality
        side, gap = max(face.image.shape[:2]), eye_gap(face.points)
        if gap < WANTED_EYE_GAP and side < photo.long_side:
            larger = photo.pixels(min(side * WANTED_EYE_GAP / max(gap, 1), LARGEST_DECODE))
            face = self._refine([Face(larger, rescale(face.points, face.image, larger))])[0][0]
            gap, (quality,) = eye_gap(face.points), self.inspector.inspect([face])
        if gap < MIN_EYE_GAP:
            raise Refused(
                "low_quality", f"the face is too small: its eyes are {gap:.0f} px apart", "small"
            )
        if _sharpness(self._frame.cut(face.image, face.points)) < MIN_SHARPNESS:
            raise Refused("low_quality", "the face is too blurred", quality.hint or "blurred")
        return DetectedFace(face, quality, gap, photo)


def _decode(source: PhotoSource, box: Box | None) -> tuple[Photo, Array]:
    photo = BoxedPhoto(source, box) if box else Photo(source)
    return photo, photo.pixels(FIRST_DECODE)


def _no_face(image: Array, doubtful: _FaceCandidate | None) -> Refused:
    level = image[::4, ::4].mean()
    hint = "dark" if level < DARK_LEVEL else "glare" if level > GLARE_LEVEL else None
    if not hint and doubtful and doubtful.quality.real > 0.5:
        hint = doubtful.quality.hint
    return Refused("no_face", "no face was found", hint)


def _cut_short() -> Refused:
    return Refused("unreadable", "the file is cut short, and has lost part of the face")


def _lost_share(face: Face) -> float:
    return float((ARCFACE.cut(face.image, face.points) == LOST_GREY).all(2).mean())


def _credible(faces: list[Detection]) -> list[Detection]:
    return [face for face in faces if face.score >= SURE_SCORE] or faces[:1]


def _sharpness(crop: Array) -> float:
    """Fine detail in the middle of the face, as a share of its contrast."""
    grey = cv2.cvtColor(crop[8:-8, 12:-12], cv2.COLOR_RGB2GRAY)
    return float(cv2.Laplacian(grey, cv2.CV_32F).std() / (grey.std() + 4))
