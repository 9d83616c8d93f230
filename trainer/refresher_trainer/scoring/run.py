"""The scoring job: load the faces, age them by each method, compare, and write the results."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from refresher.aging.aging_pipeline import AgingPipeline
from refresher.aging.methods import DEFAULT_METHOD
from refresher.batch_processing import batched, in_threads
from refresher.errors import RefresherError, Refused
from refresher.model_loader import Models, method_card
from refresher.reports import to_json
from refresher.vision.face_crops import Face
from refresher_trainer import labels
from refresher_trainer.checkpoints import LOSS_LOG
from refresher_trainer.labels import Label
from refresher_trainer.scoring import report_formatting
from refresher_trainer.scoring.comparison import MIN_GROUP, UNEDITED, Edit, Score, compare
from refresher_trainer.scoring.feature_extraction import FeatureExtractor

MAX_FACES = 4000


class _Group(NamedTuple):
    labels: list[Label]
    faces: list[Face]

    @property
    def ages(self) -> list[float]:
        return [label.age for label in self.labels]


def score(
    models: Models,
    held_out: Path,
    reference: Path,
    judges: Path,
    methods: Sequence[str],
    from_ages: str,
    to_ages: str,
    out: Path,
) -> list[Score]:
    observer = FeatureExtractor(models, judges)
    young, old = _load(models, held_out, from_ages), _load(models, held_out, to_ages)
    years = round(np.mean(old.ages) - np.mean(young.ages))
    out.mkdir(parents=True, exist_ok=True)

    inputs = observer.see(*young)
    edits = {UNEDITED: Edit(inputs, inputs)}
    for method in methods:
        card, name = method_card(method), Path(method).name
        ager = models.ager(card)
        aged = _age(ager, young, years, method, raw=False)
        edits[name] = Edit(inputs, observer.see(young.labels, aged, young.faces))
        if card.method != DEFAULT_METHOD:  # Whose raw output is its result.
            crops = [face.within(card.frame) for face in young.faces]
            raw = observer.see(young.labels, _age(ager, young, years, method, raw=True), crops)
            hairless = replace(raw, hair_levels=np.full(len(crops), np.nan))
            edits[f"{name}, raw"] = Edit(observer.see(young.labels, crops), hairless)
        if (card.folder / LOSS_LOG).exists():
            report_formatting.plot_losses(card.folder / LOSS_LOG, out / f"losses-{name}.png")

    scores = compare(observer.see(*_load(models, reference, to_ages)), observer.see(*old), edits)
    (out / "scores.json").write_text(to_json({"years": years, "scores": scores}))
    report_formatting.save_contact_sheet(
        (e.after for e in edits.values()), out / "contact-sheet.png"
    )
    return scores


def _age(ager: AgingPipeline, group: _Group, years: int, method: str, *, raw: bool) -> list[Face]:
    aged = []
    for faces, ages in zip(batched(group.faces), batched(group.ages), strict=True):
        for result in ager.age(faces, ages, [years] * len(faces), raw=raw):
            if isinstance(result, Refused):
                raise RefresherError(f"{method}: {result.detail}")
            aged.append(result.face)
    return aged


def _load(models: Models, source: Path, ages: str) -> _Group:
    """The usable faces of these ages, cut as a gallery stores them."""
    youngest, oldest = labels.age_range(ages)
    wanted = [label for label in labels.read(source)[0] if youngest <= label.age < oldest]
    work = ((some, [label.photo for label in some]) for some in batched(wanted[:MAX_FACES]))
    group = _Group([], [])
    for some, results in in_threads(models.finder.find, work):
        for label, result in zip(some, results, strict=True):
            if not isinstance(result, Refused):
                group.labels.append(label)
                group.faces.append(result.face.portrait())
    if len(group.faces) < MIN_GROUP:
        raise RefresherError(f"{source} has only {len(group.faces)} usable faces aged {ages}")
    return group
