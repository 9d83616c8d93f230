"""The models that a job needs, loaded once in each process, and the batch jobs that run them."""

import importlib
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from refresher.aging.aging_pipeline import AgedFace, AgeEstimator, AgingPipeline
from refresher.aging.auxiliary_models import AuxiliaryModels
from refresher.aging.methods import METHODS
from refresher.batch_processing import attempt, batched, in_threads, on_usable
from refresher.errors import InvalidRequest, RefresherError, Refused
from refresher.files import PhotoSource
from refresher.settings import Settings
from refresher.vision import model_packs, sample_images
from refresher.vision.detection import detect
from refresher.vision.face_crops import Face, StoredFace, Template
from refresher.vision.face_localisation import CROWDED_AT_DOOR, SEARCHES, DetectedFace, FaceFinder
from refresher.vision.image_io import Box
from refresher.vision.model_cards import ModelCard, ModelCardError
from refresher.vision.quality import Quality
from refresher.vision.recognition import Recogniser
from refresher_engines import Array, Compiler
from refresher_engines.tensorrt_plans import TensorRtPlanBuilder


@dataclass(frozen=True)
class Analysis:
    """All that enrolling and learning need to know about a photo."""

    template: Template
    taken_on: date | None
    quality: Quality
    eye_gap: float


@dataclass(frozen=True)
class ProbeEmbedding:
    """All that a door needs to know about a photo."""

    vector: Array
    grade: float = 1
    hint: str | None = None


@dataclass(frozen=True)
class AgingJob:
    source: StoredFace
    from_age: float | None
    years: int


@dataclass(frozen=True)
class ModelConfig:
    """Which models to run, and on what. It is all that a remote worker needs to be told."""

    pack: str
    engine: str
    cache: Path
    landmarks: Path | None
    edge_pack: str


@cache
def compiler_for(engine: str, cache_folder: Path) -> Compiler:
    return Compiler(engine, cache_folder / "engines")


def load(settings: Settings, pack: str | None = None) -> Models:
    name = pack or settings.pack or model_packs.DEFAULT
    return _load(
        ModelConfig(name, settings.engine, settings.cache, settings.landmarks, settings.edge_pack)
    )


@cache
def _load(choice: ModelConfig) -> Models:
    return Models(choice)


def method_card(method: str) -> ModelCard:
    """The card of a shipped method, or of the trained model in this folder."""
    choices = f"choose {', '.join(METHODS)}, or a folder from `refresher train`"
    try:
        card = ModelCard.load(method)
    except ModelCardError as error:
        raise RefresherError(f'"{method}" is not a method: {error}; {choices}') from error
    if not (row := METHODS.get(card.method)):
        raise InvalidRequest(f"{method} is not an aging method; {choices}")
    helpers = (ModelCard.load(name).version for name in row.helpers)
    return replace(card, drawn_with=(*helpers, *filter(None, [row.revision])))


class Models:
    def __init__(self, choice: ModelConfig) -> None:
        self._choice = choice
        self.compiler = compiler_for(choice.engine, choice.cache)
        self.pack = model_packs.locate(choice.pack, choice.cache)
        self.toolkit = AuxiliaryModels(self.compiler, self._recogniser_for)
        self._agers: dict[str, AgingPipeline] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, tuple[ModelConfig]]:
        return _load, (self._choice,)  # A worker loads its own, once.

    @cached_property
    def finder(self) -> FaceFinder:
        return FaceFinder(self.pack.detector(self.compiler), self.compiler)

    @cached_property
    def recogniser(self) -> Recogniser:
        return self.pack.recogniser(self.compiler)

    @cached_property
    def estimator(self) -> AgeEstimator:
        return AgeEstimator(self.compiler)

    @property
    def teacher_file(self) -> Path | None:
        """Someone else's 68-point model, to label training faces with."""
        return self._choice.landmarks or self.pack.contour_file

    def ager(self, card: ModelCard) -> AgingPipeline:
        with self._lock:
            if card.version not in self._agers:
                kind = importlib.import_module(f"refresher.aging.{card.method}").METHOD
                self._agers[card.version] = AgingPipeline(kind(card, self.toolkit), self.estimator)
            return self._agers[card.version]

    def compile_all(self, methods: Iterable[str]) -> None:
        """Compile now whatever these methods and any photo could need."""
        blank = np.zeros((32, 32, 3), np.uint8)
        for size, fill in SEARCHES:
            detect(self.finder.detector, [blank], size, fill)
        self.embed([sample_images.path(sample_images.ASTRONAUT)])
        for method in methods:
            self.ager(method_card(method))

    def build_plans(
        self, methods: Iterable[str], architecture: str
    ) -> tuple[str, dict[str, dict[str, Path]]]:
        """The builder's name, and each model's TensorRT plans for a GPU that need not be here."""
        planner = TensorRtPlanBuilder(architecture)
        # Loading the models here, on any engine, is how to learn which graphs they need.
        portable = _load(replace(self._choice, engine="onnxruntime"))
        portable.compile_all(methods)
        return planner.name, portable.compiler.plans(planner)

    def see(
        self, sources: Sequence[PhotoSource], *, box: Box | None = None
    ) -> list[ProbeEmbedding | Refused]:
        """As a door does: the largest face, however poor."""

        def embed_found(found: list[DetectedFace]) -> list[ProbeEmbedding]:
            return _sights(found, self.recogniser.embed_both_ways(_portraits(found)))

        return on_usable(embed_found, self.finder.find(sources, CROWDED_AT_DOOR, box))

    def see_burst(
        self, frames: Sequence[PhotoSource], *, box: Box | None = None
    ) -> list[ProbeEmbedding | Refused]:
        """The same, for frames of one approach, while someone waits for the answer."""

        def embed_found(found: list[DetectedFace]) -> list[ProbeEmbedding]:
            grades = [each.quality.grade for each in found]
            return _sights(found, self.recogniser.embed_frames(_portraits(found), grades))

        # Two threads, and no more, so that large frames take a bounded amount of memory.
        find = partial(self.finder.find, crowded=CROWDED_AT_DOOR, box=box)
        halves = in_threads(find, enumerate(batched(frames, -(-len(frames) // 2))))
        return on_usable(embed_found, [each for _, half in halves for each in half])

    def embed(self, sources: Sequence[PhotoSource]) -> list[Array | Refused]:
        return [
            each.vector if isinstance(each, ProbeEmbedding) else each for each in self.see(sources)
        ]

    def embed_stored(self, faces: Sequence[StoredFace]) -> list[Array | Refused]:
        opened = [attempt(face.open) for face in faces]
        return on_usable(lambda usable: list(self.recogniser.embed_both_ways(usable)), opened)

    def analyse(self, sources: Sequence[PhotoSource]) -> list[Analysis | Refused]:
        """Photos that are to be stored. Only those that are fit for it are embedded."""

        def if_fit(found: list[DetectedFace]) -> list[DetectedFace | Refused]:
            return [
                Refused("synthetic", "this photo was aged by refresher; use a real one")
                if each.photo.marks.aged_by_us
                else each.quality.refusal() or each
                for each in found
            ]

        def analyse_found(found: list[DetectedFace]) -> list[Analysis]:
            made = self._templates(_portraits(found), synthetic=False)
            return [
                Analysis(template, each.photo.marks.taken_on, each.quality, each.eye_gap)
                for each, template in zip(found, made, strict=True)
            ]

        return on_usable(analyse_found, on_usable(if_fit, self.finder.find(sources)))

    def age(self, card: ModelCard, jobs: Sequence[AgingJob]) -> list[Template | Refused]:
        def age_opened(opened: list[tuple[Face, AgingJob]]) -> list[AgedFace | Refused]:
            faces, wishes = zip(*opened, strict=True)
            return self.ager(card).age(
                faces, [j.from_age for j in wishes], [j.years for j in wishes]
            )

        def embed_aged(aged: list[AgedFace]) -> list[Template]:
            return self._templates([each.face for each in aged], synthetic=True)

        opened = [attempt(lambda job: (job.source.open(), job), job) for job in jobs]
        return on_usable(embed_aged, on_usable(age_opened, opened))

    def _templates(self, faces: list[Face], *, synthetic: bool) -> list[Template]:
        embed = self.recogniser.embed if synthetic else self.recogniser.embed_both_ways
        return [
            Template(face.stored(synthetic=synthetic), vector, self.pack.model)
            for face, vector in zip(faces, embed(faces), strict=True)
        ]

    def _recogniser_for(self, file: str, model: str, *, optional: bool) -> Recogniser | None:
        """The recogniser that some weights were trained with; from another pack if they insist."""
        if self.pack.model == model:
            return self.recogniser
        if optional:
            return None
        advice = f"these edge weights need {file}; set REFRESHER_EDGE_PACK to a pack that has it"
        # Someone who keeps packs in folders is likely to have this one beside the others.
        beside = self.pack.recogniser_file.parents[1] / self._choice.edge_pack
        try:
            other = _load(
                replace(
                    self._choice,
                    pack=str(beside) if (beside / file).exists() else self._choice.edge_pack,
                )
            )
        except RefresherError as error:
            raise RefresherError(advice) from error
        if other.pack.model != model:
            raise RefresherError(advice)
        return other.recogniser


def _portraits(found: list[DetectedFace]) -> list[Face]:
    return [each.face.portrait() for each in found]


def _sights(found: list[DetectedFace], vectors: Array) -> list[ProbeEmbedding]:
    pairs = zip(vectors, found, strict=True)
    return [ProbeEmbedding(vector, each.quality.grade, each.hint) for vector, each in pairs]
