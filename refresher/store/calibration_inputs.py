"""Draw the samples that a calibration is computed from, and track how they have changed since."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from refresher.store import active_templates
from refresher.store.schema import calibration_inputs
from refresher.store.template_batch import TemplateBatch
from refresher.store.transactions import ROWS_PER_CHUNK, Transaction


@dataclass(frozen=True)
class Scope:
    """A part of the calibration, and the sample of the gallery that it is computed from."""

    name: str
    person_count: int
    kinds: Sequence[str]


@dataclass(frozen=True)
class Sample:
    scope: Scope
    cutoff: int | None
    """The exclusive upper bound of its people's sampling keys, or None if it has everyone."""
    template_keys: list[int]
    templates: TemplateBatch


@dataclass(frozen=True)
class SampleChanges:
    retained: Counter[str]
    """The sampled templates that still serve, by kind."""
    added: Counter[str]
    """The templates that would now also be sampled, by kind."""
    withdrawn_count: int


def draw_sample(tx: Transaction, scope: Scope, generation: int | None, model: str) -> Sample:
    """Return the templates that would serve with `generation`, for the people in `scope`."""
    cutoff = active_templates.find_sample_cutoff(tx, scope.person_count)
    query = active_templates.select_sample(generation, model, cutoff, scope.kinds)
    keys, batches = list[int](), []
    for rows in tx.execute(query, execution_options={"yield_per": ROWS_PER_CHUNK}).partitions():
        keys += (row.id for row in rows)
        batches.append(TemplateBatch.of(rows))
    return Sample(scope, cutoff, keys, TemplateBatch.join(batches))


def save_calibration(tx: Transaction, record: dict[str, Any], samples: Sequence[Sample]) -> None:
    """Store `record` as the gallery's calibration, and `samples` as its new inputs."""
    cutoffs = record.get("cutoffs", {}) | {sample.scope.name: sample.cutoff for sample in samples}
    tx.set_state(calibration=record | {"cutoffs": cutoffs})
    for sample in samples:
        scope_name = sample.scope.name
        tx.execute(calibration_inputs.delete().filter_by(scope=scope_name))
        rows = [{"scope": scope_name, "template": key} for key in sample.template_keys]
        tx.insert(calibration_inputs, rows)


def compare_sample(tx: Transaction, scope: Scope) -> SampleChanges | None:
    """Compare the stored inputs of `scope` with what serves now. Return None if there are none."""
    state, inputs = tx.state, calibration_inputs.c
    cutoffs = (state.calibration or {}).get("cutoffs", {})
    if scope.name not in cutoffs:
        return None
    query = active_templates.select_sample(
        state.generation, state.model, cutoffs[scope.name], scope.kinds
    )
    kind, key = query.selected_columns.kind, query.selected_columns.id
    query = query.outerjoin(
        calibration_inputs, (inputs.scope == scope.name) & (inputs.template == key)
    )
    counts = query.with_only_columns(kind, sa.func.count(), sa.func.count(inputs.template))
    retained, added = Counter[str](), Counter[str]()
    for kind_name, serving_count, retained_count in tx.execute(counts.group_by(kind)):
        retained[kind_name], added[kind_name] = retained_count, serving_count - retained_count
    input_count = tx.count(calibration_inputs, inputs.scope == scope.name)
    return SampleChanges(retained, added, input_count - retained.total())
