"""Refuse an aged template that no longer looks like its owner, or has come to look like another."""

import numpy as np

from refresher.errors import Refused
from refresher.matching.index import Index
from refresher.matching.thresholds import ThresholdPolicy
from refresher.reports import Thresholds
from refresher.runs.planning import AgingTask
from refresher.store import active_templates, vectors
from refresher.store.template_types import ORIGINAL
from refresher.store.transactions import Transaction
from refresher.vision.face_crops import Template
from refresher_engines import Array

Outcome = tuple[AgingTask, Template | Refused]

IDENTITY_LOST = Refused("identity_lost", "the aged photo no longer matches its source")
TOO_CLOSE = Refused("too_close_to_other", "the aged photo moved towards someone else")


class IdentityValidator:
    """Holds the thresholds and everyone's originals as they were when the run started."""

    def __init__(self, tx: Transaction, scoring: ThresholdPolicy, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._originals = Index(
            scoring.space, room=active_templates.count_by_kind(tx, None)[ORIGINAL]
        )
        self._originals.add(active_templates.originals(tx))

    def judge(self, tx: Transaction, outcomes: list[Outcome]) -> list[Outcome]:
        wanted = [due.source for due, _ in outcomes]
        sources = vectors.of_templates(tx, wanted, self._originals.space.model)
        outcomes = [(due, result) for due, result in outcomes if due.source in sources]
        made = [(due, result) for due, result in outcomes if isinstance(result, Template)]
        if not made:
            return outcomes
        refusals = self.refusals(
            np.array([due.person for due, _ in made]),
            np.array([sources[due.source] for due, _ in made]),
            np.array([template.vector for _, template in made]),
        )
        refused = {due: refusal for (due, _), refusal in zip(made, refusals, strict=True)}
        return [(due, refused.get(due) or result) for due, result in outcomes]

    def refusals(self, owners: Array, sources: Array, aged: Array) -> list[Refused | None]:
        space, index = self._originals.space, self._originals
        likeness = (space.directions(sources) * space.directions(aged)).sum(1)
        nearest = index.best_other(aged, owners)
        close = nearest > self._thresholds.identify
        # A look-alike whom the source photo already matched as well is not the aging's doing.
        close[close] = nearest[close] > index.best_other(sources[close], owners[close])
        return [
            TOO_CLOSE if kept and too_close else None if kept else IDENTITY_LOST
            for kept, too_close in zip(likeness >= self._thresholds.verify, close, strict=True)
        ]
