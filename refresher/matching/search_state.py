"""Bring everything that is derived from the templates up to date, in dependency order."""

from refresher import model_loader
from refresher.batch_processing import batched
from refresher.matching import calibration, quality_backfill, screening
from refresher.matching.index_synchroniser import LiveIndex
from refresher.matching.similarity_graph import SimilarityGraph
from refresher.matching.thresholds import ThresholdPolicy
from refresher.settings import Settings
from refresher.store import captures, journal_replay, key_value_store, template_states, templates
from refresher.store.database import Database
from refresher.store.revocation_journal import Entry
from refresher.store.template_types import BY_MATCH, ORIGINAL, PROVISIONAL
from refresher.store.transactions import KEYS_PER_QUERY, Row, Transaction
from refresher.vision.quality import QualityEstimator


def rebuild_search_state(database: Database, index: LiveIndex, settings: Settings) -> None:
    """Screen new originals, recalibrate and update the index, as far as each is outdated."""
    with database.transaction(write=False) as tx:
        is_upgrade_pending = key_value_store.UPGRADE_PENDING.get(tx)
    if is_upgrade_pending:
        _finish_upgrade(database, index, settings)
    screening.screen_originals(database, index, settings)
    if calibration.update_calibration(database):
        index.update()


def replay_journal(tx: Transaction, entries: list[Entry]) -> None:
    """Apply `entries` to a restored database, and recalibrate without what they withdraw."""
    journal_replay.replay_entries(tx, entries)
    if new_calibration := calibration.compute_if_outdated(tx):
        new_calibration.save(tx)


def _finish_upgrade(database: Database, index: LiveIndex, settings: Settings) -> None:
    """Apply the current rules to an earlier release's templates. This resumes if interrupted."""
    quality_backfill.grade_older_templates(
        database,
        lambda: QualityEstimator(model_loader.compiler_for(settings.engine, settings.cache)),
    )
    screening.screen_originals(database, index, settings)
    calibration.update_calibration(database)
    with database.transaction(write=False) as tx:
        person_keys = templates.list_owners_of_unassessed(tx)
    for chunk in batched(person_keys, KEYS_PER_QUERY):
        with database.transaction(write=True) as tx:
            policy = ThresholdPolicy(tx.state, settings)
            rows_by_person = templates.of_people(tx, chunk).values()
            weak_keys = [key for rows in rows_by_person for key in _find_weak(policy, rows)]
            template_states.demote_templates(tx, weak_keys, PROVISIONAL, journal=False)
            captures.reopen_for_review(tx, weak_keys)
            templates.mark_assessed(tx, chunk, BY_MATCH)
    with database.transaction(write=True) as tx:
        key_value_store.UPGRADE_PENDING.clear(tx)


def _find_weak(policy: ThresholdPolicy, rows: list[Row]) -> list[int]:
    """Return the keys of one person's unassessed learned templates that have not earned trust.

    A template has earned it if strong matches connect it to an original or an approved capture.
    """
    graph = SimilarityGraph(
        policy.space, policy.get_trust_threshold(), {row.id: row for row in rows}
    )
    eligible = [row for row in rows if not row.unfit]
    roots = [row.id for row in eligible if row.kind == ORIGINAL or row.basis]
    unassessed = [row.id for row in eligible if row.id not in roots]
    trusted = graph.find_connected(roots, unassessed)
    return [key for key in unassessed if key not in trusted]
