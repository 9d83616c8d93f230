"""Commands that learn from the doors, and measure what that gains."""

from pathlib import Path

import click

from refresher.cli import common
from refresher.cli.common import command, gallery, show


@command()
@click.argument("captures", type=common.PATH, required=False)
@common.date_order
@common.encoding
def learn(captures: Path | None, as_json: bool) -> None:
    """Learn from confirmed door captures.

    The CSV file has the columns person_id, photo, taken_at and confirmed_by (badge, pin or
    operator). With no file, the new rows of the [captures] query are read.

    \b
    refresher learn captures.csv
    """
    with common.progress_bar("captures") as progress:
        report = gallery().learn(captures, progress=progress)
    summary = (
        f"Captures: {report.learned} learned, {len(report.held)} held for review, "
        f"{len(report.rejected)} rejected, {report.repeated} seen before."
    )
    trust = f"Of those learned, {report.provisional} are provisional." if report.provisional else ""
    promoted = f"Provisional templates promoted: {report.promoted}." if report.promoted else ""
    show(
        report,
        as_json,
        summary,
        trust,
        promoted,
        *common.rejection_lines(report.held + report.rejected),
    )
    common.finish(report.rejected, report.held)


@command()
@click.option("--provisional", is_flag=True, help="List the provisional captures instead.")
def held(provisional: bool, as_json: bool) -> None:
    """List the captures that wait for a decision.

    \b
    refresher held
    """
    waiting = gallery().held(provisional=provisional)
    lines = [
        f"{c.id}  {c.person_id}  {c.taken_at:%Y-%m-%d %H:%M}  {c.reason}"
        + ("" if c.score is None else f"  {c.score:.3f}")
        + (f"  rival {c.rival.person_id} {c.rival.score:.3f}" if c.rival else "")
        + ("" if c.active else "  (inactive)")
        for c in waiting
    ]
    show({"held": waiting}, as_json, *(lines or ["No captures are waiting."]))


@command()
@click.argument("capture", type=int)
def approve(capture: int, as_json: bool) -> None:
    """Trust a held or provisional capture.

    \b
    refresher approve 12
    """
    gallery().approve(capture)
    show({"approved": capture}, as_json, f"Learned capture {capture}.")


@command()
@click.argument("capture", type=int)
def reject(capture: int, as_json: bool) -> None:
    """Reject a held or provisional capture. Its photo is deleted after a week.

    \b
    refresher reject 12
    """
    gallery().reject(capture)
    show({"rejected": capture}, as_json, f"Rejected capture {capture}.")


@command()
@click.argument("capture", type=int)
def undo(capture: int, as_json: bool) -> None:
    """Take back an approval or a rejection.

    \b
    refresher undo 12
    """
    gallery().undo(capture)
    show({"held": capture}, as_json, f"Capture {capture} awaits a decision again.")


@command()
@click.argument("person_id", metavar="ID")
def forget(person_id: str, as_json: bool) -> None:
    """Undo all that was learned for a person.

    \b
    refresher forget 007
    """
    removed = gallery().forget(person_id)
    show({"person_id": person_id, "removed": removed}, as_json, f"Captures removed: {removed}.")


@command()
@click.argument("old_id", metavar="OLD")
@click.argument("new_id", metavar="NEW")
def merge(old_id: str, new_id: str, as_json: bool) -> None:
    """Carry learned photos to a replacement badge, and deactivate the old one.

    Both must be enrolled, with the same face.

    \b
    refresher merge 007 107
    """
    moved = gallery().merge(old_id, new_id)
    show({"moved": moved}, as_json, f"Learned photos moved: {moved}. {old_id} is deactivated.")


@command()
@click.argument("photos", type=common.PATH)
@click.option("--out", type=common.PATH, required=True, help="Folder for the report.")
@click.option("--method", "methods", multiple=True, help="Aging methods to try. [default: all]")
@common.date_order
@common.encoding
def evaluate(photos: Path, out: Path, methods: tuple[str, ...], as_json: bool) -> None:
    """Measure what aging and learning would gain on your own dated photos.

    The CSV file has the columns person_id, photo, and taken_on or age. Misses and strangers are
    also reported by any other column, such as a door or a group. The gallery is not touched.

    \b
    refresher evaluate photos.csv --out report
    """
    with common.progress_bar("steps") as progress:
        report = gallery().evaluate(photos, out, methods or None, progress=progress)
    lines = [*report.verdicts, *report.notes, *common.rejection_lines(report.rejected)]
    show(report, as_json, *lines, f"The full report is {out / 'report.html'}")
    common.finish(report.rejected)


COMMANDS = [learn, held, approve, reject, undo, forget, merge, evaluate]
