"""Erase a person: their rows at once, then every trace in files."""

from refresher.job_context import Context
from refresher.store import people, personal_data


def erase(ctx: Context, person_id: str) -> None:
    try:
        with ctx.write() as tx:
            personal_data.erase(tx, people.one(tx, person_id), keep_out=True)
    finally:
        finish(ctx)  # Even if the person is already gone: an earlier erase may have been cut short.


def finish(ctx: Context) -> None:
    """Clear the files, if any erasure has yet to reach them."""
    with ctx.read() as tx:
        erased, waiting = tx.state.erased, personal_data.awaits_scrubbing(tx)
    if waiting:
        ctx.index.delete_files()
        ctx.database.scrub()
        with ctx.write() as tx:
            personal_data.mark_scrubbed(tx, erased)
