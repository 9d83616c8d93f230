"""Fit the score normaliser and the impostor score curves to samples of the trusted templates.

The samples are recorded, and `update_calibration` compares them with the templates that serve. So
a withdrawn template loses all its influence, whichever job withdrew it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from refresher.matching import impostor_distribution
from refresher.matching.score_normalisation import PROJECTION_RAMP, ScoreNormaliser, built_in
from refresher.matching.thresholds import MIN_PEOPLE
from refresher.store import active_templates, calibration_inputs, key_value_store
from refresher.store.active_templates import TRUSTED_KINDS
from refresher.store.calibration_inputs import Sample, Scope
from refresher.store.database import Database
from refresher.store.template_batch import TemplateBatch
from refresher.store.template_types import AGED, LEARNED, ORIGINAL, PROVISIONAL, REAL
from refresher.store.transactions import Row, Transaction
from refresher_engines import Array

NORMALISER_SCOPE = Scope("normaliser", 2000, REAL)
"""This sample is the smaller, because a new normaliser makes every process rebuild its index."""
CURVES_SCOPE = Scope("curves", 10_000, TRUSTED_KINDS)
PROVISIONAL_SCOPE = Scope("provisional", 2000, (*REAL, PROVISIONAL))
"""It finds the conditions that provisional templates share. No trusted score depends on it."""
ALL_SCOPES = (NORMALISER_SCOPE, CURVES_SCOPE, PROVISIONAL_SCOPE)
PROBES = 2000
PROBES_PER_BLOCK = 100
DUPLICATE_SCORE = 0.65
MAX_DUPLICATES_LISTED = 100
CENTRE_PRIOR_PEOPLE = 20
"""How many people's weight the pack's own average face has. A smaller gallery uses it alone."""
MAX_NUISANCE_DIRECTIONS = 3
MIN_EIGENVALUE_RATIO = 1.3
"""A nuisance direction must stand out this far from the ordinary variation between photos."""
MIN_NUISANCE_COSINE = 0.3
"""The difference between less similar photos may be one of identity, not of capture conditions."""
MAX_EXACT_TEMPLATES = 1000
"""A sample with no more real templates than this is recalibrated after every addition."""
MAX_ADDED_FRACTION, MAX_ADDED_CAPTURE_FRACTION, MAX_ADDED_CAPTURES = 0.05, 0.25, 3
"""A larger sample tolerates these additions; of the two limits on captures, the higher."""


@dataclass(frozen=True)
class Calibration:
    record: dict[str, Any]
    """The value for `state.calibration`."""
    samples: list[Sample]

    def save(self, tx: Transaction) -> None:
        calibration_inputs.save_calibration(tx, self.record, self.samples)


def compute_mean_embedding(originals: Array, prior: Sequence[float]) -> tuple[float, ...]:
    if len(originals) < CENTRE_PRIOR_PEOPLE:
        return tuple(prior)
    total = originals.sum(0, dtype=float) + CENTRE_PRIOR_PEOPLE * np.array(prior or 0)
    return tuple((total / (len(originals) + CENTRE_PRIOR_PEOPLE)).round(5).tolist())


def estimate_nuisance_directions(
    sample: TemplateBatch, mean_embedding: Sequence[float]
) -> list[list[float]]:
    """Return the main directions in which the real photos of one person differ in `sample`.

    They reflect the site's lighting and lenses, which an impostor at the same door shares. A
    direction's squared length, from 0 to 1, is the fraction of it to project out. That grows
    continuously with the number of people who show it, so that no one template has much effect.
    """
    references = sample.only(ORIGINAL).one_each()
    sample = sample.rows(np.isin(sample.persons, references.persons))
    if not sample.size:
        return []
    reference_vectors = references.vectors[references.persons.searchsorted(sample.persons)]
    centred = ScoreNormaliser("", tuple(mean_embedding))
    cosines = (centred.directions(sample.vectors) * centred.directions(reference_vectors)).sum(1)
    differences = (sample.vectors - reference_vectors).astype(float)
    is_used = differences.any(1) & (cosines >= MIN_NUISANCE_COSINE)
    differences, persons = differences[is_used], sample.persons[is_used]

    # Each person adds at most 1 to the trace of the scatter matrix, however many photos they have.
    _, person_index, photo_counts = np.unique(persons, return_inverse=True, return_counts=True)
    weights = 1 / (np.maximum((differences**2).sum(1), 1) * photo_counts[person_index])
    eigenvalues, eigenvectors = np.linalg.eigh(differences.T * weights @ differences)
    count = MAX_NUISANCE_DIRECTIONS
    # Measuring from the next eigenvalue keeps the result continuous when two directions swap rank.
    excess = eigenvalues[-count:] - max(MIN_EIGENVALUE_RATIO * eigenvalues[-count - 1], 1)
    fractions = (excess / PROJECTION_RAMP).clip(0, 1)
    directions = (eigenvectors.T[-count:] * np.sqrt(fractions)[:, None]).round(4)
    return list(directions[fractions > 0.001].tolist())


def fit_impostor_curve(
    space: ScoreNormaliser, probes: TemplateBatch, gallery: TemplateBatch
) -> tuple[impostor_distribution.Curve, list[tuple[int, int, float]]]:
    """The curve of probes' best scores against each other person, and the duplicates left out."""
    probes = probes.one_each().rows(np.s_[:PROBES])
    persons, starts, sizes = np.unique(gallery.persons, return_index=True, return_counts=True)
    projected = space.templates(gallery)
    # Everyone's first template, then the second of those who have one, and so on.
    layers = [
        (has := np.flatnonzero(sizes > n), projected[starts[has] + n]) for n in range(sizes.max())
    ]
    counts, duplicates = np.zeros(impostor_distribution.BINS, int), []
    for start in range(0, probes.size, PROBES_PER_BLOCK):
        block = probes.rows(np.s_[start : start + PROBES_PER_BLOCK])
        queries = space.probes(block.vectors).T
        best = layers[0][1] @ queries
        for owners, layer in layers[1:]:
            best[owners] = np.maximum(best[owners], layer @ queries)
        others = persons[:, None] != block.persons
        duplicate = others & (best > DUPLICATE_SCORE)
        for row, column in np.argwhere(duplicate)[:MAX_DUPLICATES_LISTED]:
            pair = sorted((int(persons[row]), int(block.persons[column])))
            duplicates.append((pair[0], pair[1], round(float(best[row, column]), 3)))
        counts += impostor_distribution.histogram(best[others & ~duplicate])
    return impostor_distribution.fit(counts) if counts.any() else [], duplicates


def fit_curve_on_all_kinds(
    space: ScoreNormaliser, sample: TemplateBatch
) -> impostor_distribution.Curve:
    """The strangers' curve against every kind of template."""
    probes = [sample.only(ORIGINAL)]
    # A stranger at the door is seen by the camera that took the learned photos.
    if (learned := sample.only(LEARNED)).one_each().size >= MIN_PEOPLE:
        probes.append(learned)
    return impostor_distribution.stricter(
        *(fit_impostor_curve(space, each, sample)[0] for each in probes if each.size)
    )


def compute_calibration(
    tx: Transaction, generation: int | None, model: str, scopes: Sequence[Scope] = (CURVES_SCOPE,)
) -> Calibration:
    """Refit the `scopes` of the calibration, for serving `generation` with the recogniser `model`.

    The other parts depend on the normaliser, so they are all refitted with it.
    """
    record = dict(tx.state.calibration or {})
    if NORMALISER_SCOPE in scopes or not record:
        record, scopes = {}, ALL_SCOPES
    samples = [calibration_inputs.draw_sample(tx, scope, generation, model) for scope in scopes]
    for sample in samples:
        batch = sample.templates
        if sample.scope is NORMALISER_SCOPE:
            prior = built_in(model).get("centre", ())
            record["centre"] = compute_mean_embedding(
                batch.only(ORIGINAL).one_each().vectors, prior
            )
            record["habits"] = estimate_nuisance_directions(batch, record["centre"])
        elif sample.scope is PROVISIONAL_SCOPE:
            record["provisional_habits"] = estimate_nuisance_directions(batch, record["centre"])
        else:
            normaliser = ScoreNormaliser.of(model, record)
            record |= _fit_curves(normaliser, batch, active_templates.count_people(tx))
    return Calibration(record, samples)


def _fit_curves(
    normaliser: ScoreNormaliser, sample: TemplateBatch, person_count: int
) -> dict[str, Any]:
    originals = sample.only(ORIGINAL)
    if not originals.size:
        return {"curves": None, "duplicates": []}
    on_originals, duplicates = fit_impostor_curve(normaliser, originals, originals)
    fitted = None
    if person_count >= MIN_PEOPLE and on_originals:
        on_all = fit_curve_on_all_kinds(normaliser, sample) if sample.size > originals.size else []
        fitted = {
            "originals": on_originals,
            "all": impostor_distribution.stricter(on_originals, on_all),
        }
    pairs = {(first, second): score for first, second, score in sorted(duplicates)}
    listed = [(*pair, score) for pair, score in pairs.items()][:MAX_DUPLICATES_LISTED]
    return {"curves": fitted, "duplicates": listed}


def compute_if_outdated(tx: Transaction) -> Calibration | None:
    """Return a new calibration, or None if the stored one is current."""
    outdated = [scope for scope in ALL_SCOPES if _is_outdated(tx, scope)]
    return (
        compute_calibration(tx, tx.state.generation, tx.state.model, outdated) if outdated else None
    )


def update_calibration(database: Database) -> bool:
    """Recalibrate if necessary, and return whether the gallery has changed since the last call.

    The computation holds no lock, so it is repeated if another process calibrates meanwhile.
    """
    while True:
        with database.transaction(write=False) as tx:
            before = tx.state
            if key_value_store.CALIBRATED_REVISION.get(tx) == before.revision:
                return False
            calibration = compute_if_outdated(tx)
        with database.transaction(write=True) as tx:
            if _get_dependencies(tx.state) == _get_dependencies(before):
                if calibration:
                    calibration.save(tx)
                key_value_store.CALIBRATED_REVISION.set(tx, before.revision)
                return True


def _get_dependencies(state: Row) -> tuple[object, ...]:
    return state.generation, state.model, state.calibration


def _is_outdated(tx: Transaction, scope: Scope) -> bool:
    """Return whether a sampled template has been withdrawn, or too many have been added."""
    changes = calibration_inputs.compare_sample(tx, scope)
    if changes is None or changes.withdrawn_count:
        return True
    retained, added = changes.retained, changes.added
    if retained.total() - retained[AGED] <= MAX_EXACT_TEMPLATES:
        return added.total() > 0
    retained_captures, added_captures = (
        counts[LEARNED] + counts[PROVISIONAL] for counts in (retained, added)
    )
    capture_limit = max(MAX_ADDED_CAPTURE_FRACTION * retained_captures, MAX_ADDED_CAPTURES)
    return added.total() > MAX_ADDED_FRACTION * retained.total() or added_captures > capture_limit
