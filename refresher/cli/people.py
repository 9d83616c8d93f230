"""Commands that add and remove people."""

import sys
from pathlib import Path

import click

from refresher.cli import common
from refresher.cli.common import command, gallery, show
from refresher.reports import EnrollReport, Person

same_person_option = click.option(
    "--same-person", is_flag=True, help="Trust the photo as this id's holder without comparing."
)


def person_line(person: Person) -> str:
    state = "" if person.active else "(inactive)"
    return "  ".join(filter(None, [person.person_id, person.name, "|".join(person.groups), state]))


def enroll_lines(report: EnrollReport) -> list[str]:
    unusable = [each for each in report.warnings if each.reason != "no_date"]
    undated = len(report.warnings) - len(unusable)
    return [
        f"Photos: {report.enrolled} enrolled, {report.unchanged} unchanged, "
        f"{report.replaced} replaced, {len(report.rejected)} rejected.",
        *common.rejection_lines(report.rejected + unusable),
        f"{undated} have no date (no_date), so only `run --years N` ages them." if undated else "",
    ]


@command()
@click.argument("roster", type=common.PATH)
@click.option("--replace", is_flag=True, help="Retire their other photos, even of another face.")
@same_person_option
@common.date_order
@common.encoding
def enroll(roster: Path, replace: bool, same_person: bool, as_json: bool) -> None:
    """Enroll people from a table or a folder.

    A CSV or Excel file has the columns person_id and photo, and may have taken_on, born_on, name,
    groups, consent and refresh_consent. A directory holds ID.jpg or ID/*.jpg.

    \b
    refresher enroll roster.csv
    """
    with common.progress_bar("people") as progress:
        report = gallery().enroll(
            roster, replace=replace, same_person=same_person, progress=progress
        )
    show(report, as_json, *enroll_lines(report))
    common.finish(report.needs_attention)


@command()
@click.argument("person_id", metavar="ID")
@click.option("--name", help="The display name.")
@click.option("--groups", metavar="A|B", help="All of the person's groups.")
@click.option("--born-on", metavar="DATE", help="The date of birth.")
@common.date_order
def update(person_id: str, as_json: bool, **details: str | None) -> None:
    """Change a person's details, and leave their photos as they are.

    An empty value clears a field. A field that the source supplies must be changed there.

    \b
    refresher update 007 --groups "lobby|store"
    """
    gallery().update_person(person_id, **details)
    show({"updated": person_id}, as_json, f"Updated {person_id}.")


@command()
@click.argument("search", default="")
@click.option("--after", metavar="ID", default="", help="The last id of the previous page.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=100, show_default=True)
def people(search: str, after: str, limit: int, as_json: bool) -> None:
    """List people, or find them by id or name, whatever the case and accents.

    \b
    refresher people zoe
    """
    found = gallery().people(search, after, limit)
    more = [f"For more, pass --after {each.person_id}" for each in found[limit - 1 :]]
    show({"people": found}, as_json, *(list(map(person_line, found)) or ["Nobody."]), *more)


@command()
@click.argument("person_id", metavar="ID")
def deactivate(person_id: str, as_json: bool) -> None:
    """Stop a person matching, but keep their photos.

    \b
    refresher deactivate 007
    """
    gallery().deactivate(person_id)
    show({"deactivated": person_id}, as_json, f"Deactivated {person_id}.")


@command()
@click.argument("person_id", metavar="ID")
def activate(person_id: str, as_json: bool) -> None:
    """Undo deactivate, or allow an erased id to be enrolled again.

    \b
    refresher activate 007
    """
    gallery().activate(person_id)
    show({"activated": person_id}, as_json, f"Activated {person_id}.")


@command()
@click.argument("person_id", metavar="ID")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def erase(person_id: str, yes: bool, as_json: bool) -> None:
    """Remove every photo and vector of a person, for good.

    \b
    refresher erase 007 --yes
    """
    if not yes:
        if not sys.stdin.isatty():
            raise click.UsageError("erasing cannot be undone; pass --yes to confirm")
        click.confirm(f"Erase {person_id}? This cannot be undone", abort=True, err=True)
    host = gallery().erase(person_id)
    show({"erased": person_id, "write_back": host}, as_json, f"Erased {person_id}.")
    common.finish(host and host.refused)


@command()
def suspended(as_json: bool) -> None:
    """List the photos that wait to be deleted.

    \b
    refresher suspended
    """
    found = gallery().suspended()
    lines = [
        f"{each.photo.id}  {each.person_id}  {each.photo.kind}  {each.photo.suspended}  "
        f"until {each.photo.kept_until:%Y-%m-%d}"
        for each in found
    ]
    show({"suspended": found}, as_json, *common.first_few(lines or ["No photo is suspended."]))


@command()
@click.argument("photo", type=int)
@click.option("--replace", is_flag=True, help="Retire their other photos, even of another face.")
@same_person_option
def restore(photo: int, replace: bool, same_person: bool, as_json: bool) -> None:
    """Enroll a suspended original again, with what was learned from it.

    With --same-person, it also accepts a photo that is excluded as a placeholder or a duplicate.

    \b
    refresher restore 12
    """
    gallery().restore(photo, replace=replace, same_person=same_person)
    show({"restored": photo}, as_json, f"Restored photo {photo}.")


@command()
@click.argument("photo", type=int)
def discard(photo: int, as_json: bool) -> None:
    """Delete a suspended photo now.

    \b
    refresher discard 12
    """
    gallery().discard(photo)
    show({"discarded": photo}, as_json, f"Deleted photo {photo}.")


COMMANDS = [enroll, update, people, deactivate, activate, erase, suspended, restore, discard]
