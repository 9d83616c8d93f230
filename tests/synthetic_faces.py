"""Photos with chosen embeddings, for testing rules that depend on exact scores.

Only the recogniser's output is replaced. Scoring, calibration, FAISS and the database are real.
"""

import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np

from refresher.matching.score_normalisation import built_in
from refresher.model_loader import Models, ProbeEmbedding
from refresher.parsing import dates
from refresher.vision import image_io

THRESHOLDS = {"verify_threshold": 0.35, "identify_threshold": 0.55}
SAME_FACE_SCORE = 0.9
RELATIVE_SCORES = {"weak": 0.45, "near": 0.305}
"""On photos of `a`, `a_weak` passes only the 1:1 threshold, and `a_near` narrowly fails it."""
BASE_FACES = "abcde"


class SyntheticFaces:
    def __init__(self, monkeypatch, models, portrait):
        (self._analysis,) = models.analyse([portrait])
        statistics = built_in(models.pack.model)
        self._mean = np.array(statistics["centre"])
        # Directions that are orthogonal to the pack's cohort centroids have no score offset.
        excluded = np.array([self._mean, *statistics["crowds"]])
        axes = iter(np.linalg.svd(excluded)[2][len(excluded) :])
        self.directions = {name: next(axes) for name in BASE_FACES}
        for name in BASE_FACES:
            for relation, score in RELATIVE_SCORES.items():
                self.add_face(f"{name}_{relation}", name, score, next(axes))
        self.spare_axes = [next(axes) for _ in range(4)]
        self._noise_axes, self._serials = np.array(list(axes)), count()
        monkeypatch.setattr(Models, "analyse", lambda _, images: list(map(self._analyse, images)))
        monkeypatch.setattr(
            Models,
            "see",
            lambda _, images, box=None: [ProbeEmbedding(self.embed(image)) for image in images],
        )

    def add_face(self, name, relative, score, axis):
        """Define a face whose photos score about `score` on those of `relative`."""
        cosine = score / SAME_FACE_SCORE
        self.directions[name] = cosine * self.directions[relative] + (1 - cosine**2) ** 0.5 * axis

    def take_photo(self, face):
        """Return the bytes of a new photo of `face`."""
        return b"\xff\xd8" + f"{face}:{next(self._serials)}".encode()

    def embed(self, image):
        face, serial = image_io.read(image)[2:].decode().split(":")
        noise = np.random.default_rng(int(serial)).normal(size=len(self._noise_axes))
        noise = noise @ self._noise_axes / np.linalg.norm(noise)
        direction = (
            SAME_FACE_SCORE**0.5 * self.directions[face] + (1 - SAME_FACE_SCORE) ** 0.5 * noise
        )
        return np.float32(self._mean + (1 - self._mean @ self._mean) ** 0.5 * direction)

    def _analyse(self, image):
        template = replace(self._analysis.template, vector=self.embed(image))
        quality = replace(self._analysis.quality, grade=0.95)
        return replace(self._analysis, template=template, quality=quality)


class Clock:
    """Replaces the product's clock with one that starts in the past and can be advanced."""

    def __init__(self, monkeypatch):
        self.reset()
        real_now = dates.now
        for name, module in list(sys.modules.items()):
            if name.startswith("refresher.") and getattr(module, "now", None) is real_now:
                monkeypatch.setattr(module, "now", self.get_time)

    def reset(self):
        current = datetime.now(UTC)
        self._offset = current.replace(hour=6) - current - timedelta(days=1500)

    def get_time(self):
        return datetime.now(UTC) + self._offset

    def advance(self, **duration):
        self._offset += timedelta(**duration)
