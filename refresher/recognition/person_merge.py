"""Move a person's learned templates from one id to the id of their replacement badge."""

from refresher.errors import InvalidRequest, Refused
from refresher.job_context import Context
from refresher.matching.similarity_graph import SimilarityGraph
from refresher.matching.thresholds import ThresholdPolicy
from refresher.recognition import template_update
from refresher.store import people, revocation_journal, template_states, templates
from refresher.store.people import OPERATOR
from refresher.store.template_types import LEARNED, ORIGINAL
from refresher.store.transactions import Row


def merge_people(ctx: Context, old_id: str, new_id: str) -> int:
    """Move the learned templates, deactivate `old_id`, and return how many were moved."""
    with ctx.write() as tx:
        old, new = people.one(tx, old_id), people.one(tx, new_id)
        if old.id == new.id:
            raise InvalidRequest("the old and the new id are the same")
        stored = templates.of_people(tx, [old.id, new.id])
        old_trusted = list(filter(templates.is_usable, stored[old.id]))
        new_trusted = list(filter(templates.is_usable, stored[new.id]))
        template_update.check_may_learn(new, new_trusted)
        if not old_trusted:
            raise Refused("no_photo", f"{old.person_id} has no usable photo to compare")

        same_face = _find_same_face(ctx.scoring(tx), old_trusted, new_trusted)
        new_digests = {row.digest for row in stored[new.id]}
        moved = [row for row in same_face if row.kind == LEARNED and row.digest not in new_digests]
        for row in moved:
            template_states.move_templates(tx, [row.id], new.id)
            template_update.thin_templates(tx, new.id, row.id)
        if not old.deactivated_at:  # Otherwise `identify` could not choose between them.
            people.deactivate(tx, [old], OPERATOR)
            tx.journal(revocation_journal.DEACTIVATE, tx.alias(old.person_id))
        tx.record("merge", old.person_id, given=len(moved))
        tx.record("merge", new.person_id, received=len(moved))
    return len(moved)


def _find_same_face(policy: ThresholdPolicy, old_rows: list[Row], new_rows: list[Row]) -> list[Row]:
    """Return the `old_rows` that strong matches connect to an original in `new_rows`.

    Raises:
        Refused: There are none, or they are not connected to an original in `old_rows`, as when
            the new id's holder is an impostor whom an operator approved for the old id.
    """
    rows, old_keys = {row.id: row for row in (*old_rows, *new_rows)}, {row.id for row in old_rows}
    new_originals = [row.id for row in new_rows if row.kind == ORIGINAL]
    strong = SimilarityGraph(policy.space, policy.get_strong_match_threshold(), rows)
    same_face = strong.find_connected(new_originals, old_keys)
    weak = SimilarityGraph(policy.space, policy.same_person(), rows)
    if not any(rows[key].kind == ORIGINAL for key in weak.find_connected(same_face, old_keys)):
        raise Refused(
            "different_face",
            "the two ids do not clearly show the same person; if they do, add the new id's photo "
            "to the old id with `enroll --same-person`, and merge again",
        )
    return [row for row in old_rows if row.id in same_face]
