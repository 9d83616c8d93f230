"""An operator's switch on whether a person matches."""

from refresher.errors import Refused
from refresher.job_context import Context
from refresher.parsing.ids import clean_id
from refresher.store import key_value_store, people, personal_data, revocation_journal
from refresher.store.people import OPERATOR


def deactivate(ctx: Context, person_id: str) -> None:
    with ctx.write() as tx:
        people.deactivate(tx, [person := people.one(tx, person_id)], OPERATOR)
        tx.journal(revocation_journal.DEACTIVATE, tx.alias(person.person_id))


def activate(ctx: Context, person_id: str, *, enrolled_only: bool) -> None:
    person_id = clean_id(person_id)
    with ctx.write() as tx:
        if enrolled_only and personal_data.kept_out(tx, [person_id]):
            raise Refused("erased", "this person has been erased, and has no photos to match")
        if personal_data.let_in(tx, [person_id]):
            tx.record("allow", tx.alias(person_id))
            key_value_store.forget_syncs(tx)
        else:
            person = people.one(tx, person_id)
            if person.left_at and ctx.settings.source:  # The next poll would shut them out again.
                raise Refused(
                    "inactive", "the source has this person as inactive or gone; change it there"
                )
            people.activate(tx, [person])
            tx.journal(revocation_journal.ACTIVATE, tx.alias(person_id))
