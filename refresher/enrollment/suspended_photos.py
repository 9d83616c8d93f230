"""Restore or delete a suspended photo before its retention period ends."""

from refresher.enrollment import enrollment
from refresher.enrollment.photo_analysis import EnrollmentMode, EnrollmentRequest, PendingPhoto
from refresher.errors import InvalidRequest, NotFound, Refused
from refresher.job_context import Context
from refresher.parsing.enrollment_records import Entry
from refresher.reports import EnrollReport
from refresher.store import suspensions, templates
from refresher.store.people import OPERATOR
from refresher.store.template_types import ORIGINAL
from refresher.store.transactions import as_key


def restore_photo(ctx: Context, photo_id: int, mode: EnrollmentMode) -> None:
    """Enroll a suspended or excluded original again, under the same rules as a new photo."""
    with ctx.write() as tx:
        rows = templates.get_rows(tx, [as_key(photo_id)])
        if not rows or templates.is_usable(row := rows[0]):
            raise NotFound(f"photo {photo_id} is not suspended")
        if row.kind != ORIGINAL:
            raise InvalidRequest(
                f"photo {photo_id} is {row.kind}, not enrolled; it comes back with its original, "
                "with consent, or when a decision is undone"
            )
        if row.unfit not in enrollment.CONFIRMABLE_EXCLUSIONS:
            raise Refused(row.unfit, "this photo would match nobody; enroll a new one")
        if row.unfit and mode is not EnrollmentMode.SAME_PERSON:
            raise Refused(row.unfit, "this photo is excluded; pass --same-person if it is correct")
        photo, report = PendingPhoto(Entry(row.person_id, b""), row.digest, None), EnrollReport()
        request = EnrollmentRequest(row.person_id, [], mode, photos=[photo])
        enrollment.store_requests(ctx, tx, [request], OPERATOR, report)
        for rejection in report.rejected:
            raise Refused(rejection.reason, rejection.detail)
        tx.record("restore", row.person_id, photo=photo_id)


def discard_photo(ctx: Context, photo_id: int) -> None:
    with ctx.write() as tx:
        suspensions.delete(tx, [suspensions.one(tx, photo_id)])
    ctx.index.delete_files()
