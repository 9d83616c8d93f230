"""Keep a host that does its own matching supplied with our vectors.

Each pass compares what the host should hold with what it does, so a pass that was cut short is
simply finished by the next. Our vectors are known by hash, recorded before they are written.
"""

import logging
from dataclasses import dataclass, field

import numpy as np

from refresher.batch_processing import batched
from refresher.errors import LeaseConflictError, RefresherError, cause_of
from refresher.integration import vectors
from refresher.integration.vector_table import Edit, HostRow, VectorTable, fingerprint
from refresher.integration.vectors import SAME_PHOTO, HostVector
from refresher.job_context import Context
from refresher.matching import calibration, impostor_distribution
from refresher.matching.score_normalisation import PLAIN, built_in
from refresher.matching.thresholds import MIN_PEOPLE
from refresher.parsing.ids import clean_id
from refresher.reports import WriteBackReport
from refresher.settings import WriteBack
from refresher.store import (
    active_templates,
    calibration_inputs,
    key_value_store,
    people,
    templates,
    write_back_records,
)
from refresher.store.template_batch import TemplateBatch
from refresher.store.template_types import AGED, ORIGINAL
from refresher.store.transactions import KEYS_PER_QUERY, Transaction
from refresher.vision.recognition import unit

log = logging.getLogger(__name__)

LEASE_WAIT_SECONDS = 120
EDITS_PER_COMMIT = 500


@dataclass
class _Plan:
    additions: list[tuple[str, HostVector, Edit]] = field(default_factory=list)
    removals: list[Edit] = field(default_factory=list)
    cosines: list[float] = field(default_factory=list)
    previous: dict[str, list[float]] = field(default_factory=dict)


def write_back(
    ctx: Context, *, only_if_changed: bool = False, wait: bool = True
) -> WriteBackReport | None:
    """None if it is not configured, has nothing new to do, or is under way and need not `wait`."""
    config = ctx.settings.write_back
    if not config:
        return None
    rate = ctx.settings.verify_rate if config.matching == "verify" else ctx.settings.identify_rate
    with ctx.read() as tx:
        situation = key_value_store.WriteBackCacheKey(
            tx.state.revision, tx.state.paused, repr(config), rate
        )
        if (
            only_if_changed
            and (last := key_value_store.WRITE_BACK.get(tx))
            and last.situation == situation
        ):
            return None
    report, finished = WriteBackReport(), False
    try:
        with ctx.lease("write-back", LEASE_WAIT_SECONDS * wait):
            _reconcile(ctx, config, rate, report)
        finished = True
    except RefresherError as error:
        if isinstance(error, LeaseConflictError) and not wait:
            return None
        report.refused = str(error)
    except Exception as error:
        ctx.report("write_back", cause_of(error))
        raise
    with ctx.write() as tx:
        key_value_store.WRITE_BACK.set(
            tx, key_value_store.WriteBackCheckpoint(finished and situation)
        )
        if report.written or report.removed:
            tx.record("write_back", written=report.written, removed=report.removed)
    cause = report.refused and f"write-back was refused: {report.refused}"
    if ctx.report("write_back", cause) or (cause and wait):
        log.warning("%s", cause or "write-back works again")
    return report


def originals_held(ctx: Context, person_id: str) -> int:
    with ctx.read() as tx:
        keys = [person.id for person in people.by_id(tx, [clean_id(person_id)]).values()]
        return sum(map(len, templates.of_people(tx, keys, [ORIGINAL]).values()))


def doubt_after_erasing(ctx: Context, person_id: str, originals: int) -> str | None:
    """A restored backup has forgotten the rows that were written after it was made."""
    config = ctx.settings.write_back
    if not config or config.mode != "extra_rows":
        return None
    rows = VectorTable(config, ctx.models().recogniser.size).read().get(clean_id(person_id), [])
    if len(rows) <= originals:
        return None
    return (
        f"cannot be sure that every vector of ours has left the host: {config.table} still has "
        f"{len(rows)} rows for this id, which had {originals} enrolled photos; delete them there"
    )


def _reconcile(ctx: Context, config: WriteBack, rate: float, report: WriteBackReport) -> None:
    table = VectorTable(config, ctx.models().recogniser.size)
    with ctx.read() as tx:
        plan = _plan(tx, config, table)
        report.refused = _wrong_model(plan.cosines)
        if plan.additions and not report.refused:
            report.refused = _unsafe(tx, config, rate)
    additions = [] if report.refused else plan.additions
    if additions or plan.removals:
        with ctx.write() as tx:
            key_value_store.RELOAD_OWED.set(tx, True)
    for some in batched(plan.removals, EDITS_PER_COMMIT):
        report.removed += len(table.apply(some))
    for batch in batched(additions, EDITS_PER_COMMIT):
        with ctx.write() as tx:
            known = people.by_id(tx, [person_id for person_id, _, _ in batch])
            batch = [
                each for each in batch if each[0] in known and not known[each[0]].deactivated_at
            ]
            for person_id, vector, _ in batch:
                write_back_records.enter(
                    tx, person_id, fingerprint(vector), plan.previous.get(person_id)
                )
        report.written += len(table.apply([edit for _, _, edit in batch]))

    present = {
        (owner, fingerprint(row.vector)) for owner, rows in table.read().items() for row in rows
    }
    with ctx.write() as tx:
        write_back_records.keep_only(tx, present)
        owed = key_value_store.RELOAD_OWED.get(tx)
    if owed:
        table.reload()
        with ctx.write() as tx:
            key_value_store.RELOAD_OWED.set(tx, False)


def _plan(tx: Transaction, config: WriteBack, table: VectorTable) -> _Plan:
    plan, written, host = _Plan(), write_back_records.by_person(tx), table.read()
    for ids in batched(host, KEYS_PER_QUERY):
        known = people.by_id(tx, ids)
        served = TemplateBatch.join(
            active_templates.of_people(tx, [person.id for person in known.values()])
        )
        for person_id in ids:
            person = known.get(person_id)
            ours = served.rows(served.persons == (person.id if person else 0))
            if config.mode == "extra_rows":
                _plan_extra_rows(plan, person_id, host[person_id], written[person_id], ours)
            elif not (person and person.deactivated_at):  # A leaver's row is the host's affair.
                wanted = bool(person and person.refresh_consent and not tx.state.paused)
                wanted &= len(host[person_id]) == 1
                for row in host[person_id]:
                    _plan_replacement(plan, person_id, row, written[person_id], ours, wanted, table)
    return plan


def _plan_extra_rows(
    plan: _Plan,
    person_id: str,
    rows: list[HostRow],
    written: write_back_records.Entries,
    ours: TemplateBatch,
) -> None:
    keyed = [(fingerprint(row.vector), row) for row in rows]
    own = [row for key, row in keyed if key not in written]
    added = {key: row for key, row in keyed if key in written}
    wanted: list[HostVector] = []
    if anchor := _same_photo(plan, own, ours):
        wanted = [anchor[1].like(vector) for vector in ours.vectors[ours.kinds != ORIGINAL]]
        plan.additions += [
            (person_id, vector, Edit("insert", anchor[0], vector.encoded()))
            for vector in wanted
            if fingerprint(vector) not in added
        ]
    kept = set(map(fingerprint, wanted))
    plan.removals += [Edit("delete", row) for key, row in added.items() if key not in kept]


def _plan_replacement(
    plan: _Plan,
    person_id: str,
    row: HostRow,
    written: write_back_records.Entries,
    ours: TemplateBatch,
    wanted: bool,
    table: VectorTable,
) -> None:
    current, replaced = row.vector, fingerprint(row.vector) in written
    hosts_own = current
    if replaced and isinstance(current, HostVector):
        saved = written[fingerprint(current)]
        if saved is None:  # The person was erased, and what we had saved went with them.
            blank = None if table.nullable else current.like(current.values * 0).encoded()
            plan.removals.append(Edit("update", row, blank))
            return
        hosts_own = HostVector(np.array(saved), current.form, current.number)
    anchor = _same_photo(plan, [HostRow(row.key, row.owner, hosts_own)], ours)
    real = ours.vectors[ours.kinds != AGED]
    if anchor and wanted and len(real) > 1:
        blend = anchor[1].like(unit(real.mean(0)))
        plan.previous[person_id] = anchor[1].values.tolist()
        if not np.allclose(blend.values, getattr(current, "values", 0), atol=1e-5):
            plan.additions.append((person_id, blend, Edit("update", row, blend.encoded())))
    elif replaced and isinstance(hosts_own, HostVector):
        plan.removals.append(Edit("update", row, hosts_own.encoded()))


def _same_photo(
    plan: _Plan, rows: list[HostRow], ours: TemplateBatch
) -> tuple[HostRow, HostVector] | None:
    """The host's own row for a photo that we hold. With none, the host has re-enrolled them."""
    originals = ours.only(ORIGINAL).vectors
    if not rows or not len(originals):
        return None
    cosines = [vectors.agreement([row.vector], originals) for row in rows]
    plan.cosines.append(max(cosines))
    for row, cosine in zip(rows, cosines, strict=True):
        if cosine >= SAME_PHOTO and isinstance(row.vector, HostVector):
            return row, row.vector
    return None


def _wrong_model(cosines: list[float]) -> str | None:
    if not cosines or (median := float(np.median(cosines))) >= SAME_PHOTO:
        return None
    return (
        f"the host's vectors do not come from this gallery's pack: for the same photos they agree "
        f"with ours at cosine {median:.2f}, not {SAME_PHOTO} or more"
    )


def _unsafe(tx: Transaction, config: WriteBack, target: float) -> str | None:
    """Compare the share of strangers whom the host would let in, before and after."""
    scope = calibration.CURVES_SCOPE
    sample = calibration_inputs.draw_sample(
        tx, scope, tx.state.generation, tx.state.model
    ).templates
    before, after, population = sample.only(ORIGINAL), sample, active_templates.count_people(tx)
    if config.mode == "replace":
        real, before = sample.rows(sample.kinds != AGED), before.one_each()
        starts = np.unique(real.persons, return_index=True)[1]
        after = real.one_each()._replace(vectors=unit(np.add.reduceat(real.vectors, starts)))

    def rate(gallery: TemplateBatch) -> float | None:
        # A host compares plain cosines, and knows nothing of kinds or grades.
        gallery = TemplateBatch.of_originals(gallery.vectors)._replace(persons=gallery.persons)
        if population >= MIN_PEOPLE:
            curve = calibration.fit_impostor_curve(PLAIN, sample.only(ORIGINAL), gallery)[0]
            chances = population
        else:
            curve, chances = built_in(tx.state.model).get("plain_curve", []), gallery.size
        if config.matching == "verify":  # A stranger then meets only one person's vectors.
            chances = -(-chances // max(population, 1))
        return impostor_distribution.rate_at(curve, config.threshold, chances) if curve else None

    old, new = rate(before), rate(after)
    if old is None or new is None:
        return f"the stranger rate of this pack cannot be estimated with under {MIN_PEOPLE} people"
    if new > max(target, old):
        return (
            f"at the host's threshold of {config.threshold}, the share of strangers let in would "
            f"rise from {old:.3%} to {new:.3%}, above the target of {target:.3%}; raise it"
            + ', or if the host checks badges 1:1, set matching = "verify"'
            * (config.matching != "verify")
        )
    return None
