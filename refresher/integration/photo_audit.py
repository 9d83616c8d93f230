"""Detect photos that the source has replaced with others of the same byte length.

Uncompressed formats such as BMP have a fixed size, so comparing sizes cannot detect their
replacement. Each call reads a bounded slice of the photos, continuing where the last one ended.
"""

from collections import Counter
from typing import Any

from refresher.batch_processing import attempt
from refresher.integration.column_parsers import LONGEST_PATH, host_id
from refresher.integration.source import Rows, Source, SourcePersonSummary
from refresher.job_context import Context
from refresher.store import key_value_store, sync_state

MAX_BYTES_PER_AUDIT = 32_000_000
MAX_PEOPLE_PER_AUDIT = 900


def audit_next_photos(ctx: Context, source: Source, rows: Rows) -> None:
    """Have the sync read again whoever in the next slice of `rows` has different photo bytes."""
    byte_counts = Counter[Any]()
    key_index, size_index = rows.names.index("person_id"), rows.names.index("photo_size")
    for row in rows.values:
        if (row[size_index] or 0) > LONGEST_PATH:  # A file is compared by its modification time.
            byte_counts[row[key_index]] += row[size_index]
    if not byte_counts:
        return
    with ctx.read() as tx:
        start = (key_value_store.PHOTO_AUDIT_CURSOR.get(tx) or 0) % len(byte_counts)

    selected, byte_total = [], 0
    for key in sorted(byte_counts, key=str)[start : start + MAX_PEOPLE_PER_AUDIT]:
        if byte_total >= MAX_BYTES_PER_AUDIT:
            break
        selected.append(key)
        byte_total += byte_counts[key]
    valid = (SourcePersonSummary(key) for key in selected if isinstance(attempt(host_id, key), str))
    stamps = {person.person_id: person.content_stamp for person in source.fetch(valid)}

    with ctx.write() as tx:
        previous = sync_state.get_content_stamps(tx, stamps)
        if changed := [
            person_id for person_id in previous if previous[person_id] != stamps[person_id]
        ]:
            sync_state.mark_stale(tx, changed)
            key_value_store.forget_syncs(tx)
        key_value_store.PHOTO_AUDIT_CURSOR.set(tx, (start + len(selected)) % len(byte_counts))
