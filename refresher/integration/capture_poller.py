"""Read new door captures from a host table, behind a cursor that survives restarts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from refresher.batch_processing import batched
from refresher.errors import InvalidRequest, RefresherError, Refused
from refresher.integration import column_parsers
from refresher.integration.column_parsers import host_id, stamp
from refresher.integration.photo_directory import PhotoDirectory
from refresher.integration.source_query import Column, HostSelect, among, at_least
from refresher.job_context import Context
from refresher.parsing.dates import now
from refresher.parsing.enrollment_records import Capture, capture_time
from refresher.parsing.ids import shown
from refresher.recognition import template_update
from refresher.reports import LearnReport, Progress, Rejection, no_progress
from refresher.settings import FILE_NAME
from refresher.store import key_value_store, processed_capture_rows
from refresher.store.key_value_store import CaptureCursor
from refresher.store.transactions import Row

COLUMNS = ("person_id", "taken_at", "confirmed_by")
# Rows can be committed out of order, so this much before the cursor is listed again each time.
LOOK_BACK_IDS = 5000
LOOK_BACK_DAYS = 7
ROWS_PER_FETCH = 128
ORIGIN = template_update.CaptureOrigin(is_door=True)
NUMBERS = (int, float, Decimal)


def follow(ctx: Context, progress: Progress) -> LearnReport:
    config = ctx.settings.captures
    if not config:
        raise InvalidRequest(f"there is no [captures] section in {ctx.settings.home / FILE_NAME}")
    report = LearnReport()
    with ctx.lease("capture poll"), ctx.watched("captures"):
        select = HostSelect("captures", config, [*COLUMNS, "photo"], ctx.settings.home)
        if away := PhotoDirectory(
            config, select.photo_root
        ).why_away():  # Its rows must wait for it.
            raise RefresherError(away)
        position = select.column("capture_id", select.column("taken_at"))
        columns = [position, *map(select.column, COLUMNS)]
        with ctx.read() as tx:
            saved, seen = key_value_store.CAPTURE_CURSOR.get(tx), processed_capture_rows.stamps(tx)
        cursor, listed = _list(
            select, columns, saved if saved and saved.query == config.query else None
        )
        stamps = {stamp(tuple(row)): row[0] for row in listed}
        waiting = sorted({at for key, at in stamps.items() if key not in seen}, key=_in_order)
        for done, some in enumerate(batched(waiting, ROWS_PER_FETCH)):
            rows = select.rows([*columns, select.column("photo")], among(position, some), bulk=True)
            fresh = [row for row in rows if stamp(row[:-1]) not in seen]
            _add(
                report,
                template_update.learn_captures(
                    ctx, _captures(ctx, select, fresh), ORIGIN, no_progress
                ),
            )
            keys = {stamp(row[:-1]) for row in fresh}
            with ctx.write() as tx:
                processed_capture_rows.add(tx, keys)
                key_value_store.LAST_CAPTURES_AT.set(tx, now())
            seen |= keys
            progress(done * ROWS_PER_FETCH + len(some), len(waiting))

        with ctx.write() as tx:
            processed_capture_rows.remove(tx, seen - stamps.keys())
            key_value_store.LAST_CAPTURES_AT.set(tx, now())
            if moved := _moved_on(replace(cursor, query=config.query), list(stamps.values())):
                key_value_store.CAPTURE_CURSOR.set(tx, moved)
    return report


def _list(
    select: HostSelect, columns: list[Column], saved: CaptureCursor | None
) -> tuple[CaptureCursor, Sequence[Row]]:
    """The rows from the cursor on, or all of them if their ids have started again."""
    position, cursor = columns[0], saved or CaptureCursor("", 0)
    lowest = select.lowest(position) if isinstance(cursor.start, int) else None
    restarted = False
    if isinstance(lowest, NUMBERS):
        restarted = cursor.lowest is not None and lowest < cursor.lowest
        ceiling = cursor.lowest if restarted else cursor.ceiling
        cursor = replace(cursor, lowest=int(lowest), ceiling=ceiling)
    if saved and not restarted:
        listed = select.rows(columns, at_least(position, saved.start))
        if listed or lowest is None:
            return cursor, listed
    return cursor, select.rows(columns, position.is_not(None), bulk=True)


def _moved_on(cursor: CaptureCursor, listed: list[Any]) -> CaptureCursor | None:
    if (ceiling := cursor.ceiling) is not None:
        recent = [at for at in listed if isinstance(at, NUMBERS) and at < ceiling]
        if 0 < len(recent) < len(listed) and max(recent) < ceiling - LOOK_BACK_IDS:
            listed = recent
        else:
            cursor = replace(cursor, ceiling=None)
    starts = [start for at in set(listed) if (start := _look_back(at)) is not None]
    return replace(cursor, start=max(starts, key=_in_order)) if starts else None


def _in_order(position: Any) -> tuple[str, Any]:
    """A value that could not be read as the column's type arrives as text, and goes first."""
    return "" if isinstance(position, str) else "typed", position


def _look_back(newest: Any) -> int | str | None:
    """Where the next poll starts, or None for a cursor that cannot be stepped back from."""
    if isinstance(newest, NUMBERS):
        return int(newest) - LOOK_BACK_IDS
    try:
        # One door with a wrong clock must not carry the cursor into the future.
        day = min(date.fromisoformat(str(newest)[:10]), date.today())
    except ValueError:
        return None
    return (day - timedelta(days=LOOK_BACK_DAYS)).isoformat()


def _captures(
    ctx: Context, select: HostSelect, rows: Sequence[Row]
) -> Iterator[Capture | Rejection]:
    for _, person_id, taken_at, confirmed_by, photo in rows:
        try:
            moment = capture_time(taken_at, ctx.settings.date_order)
            yield Capture(
                host_id(person_id),
                column_parsers.photo(photo, select.photo_root),
                moment,
                confirmed_by,
            )
        except Refused as refusal:
            yield Rejection.of(shown(person_id), "", refusal)


def _add(total: LearnReport, part: LearnReport) -> None:
    total.learned += part.learned
    total.provisional += part.provisional
    total.promoted += part.promoted
    total.repeated += part.repeated
    total.held += part.held
    total.rejected += part.rejected
