"""Commands that report on the gallery and look after it."""

from pathlib import Path
from typing import Any

import click

from refresher.cli import common
from refresher.cli.common import command, gallery, show
from refresher.reports import LatestRun


def _run_line(run: LatestRun | None) -> str:
    if not run or run.state == "finished":
        return ""
    progress = f", at {run.done} of {run.total}" if run.total else ""
    return f"The latest run, by {run.started_by}: {run.state}{progress}. {run.cause or ''}".strip()


@command()
@click.option("--check", is_flag=True, help="Fail if there is any problem.")
@click.option(
    "--top", type=click.IntRange(0), default=100, help="Most people to list as needing a photo."
)
def status(check: bool, top: int, as_json: bool) -> None:
    """Show the gallery's health, and who needs a new photo.

    \b
    refresher status --check
    """
    found = gallery().status(top)
    total, suspended = found.needs_photo_total, found.suspended.items()
    times = {
        "Last sync": found.last_sync_at,
        "Last run": found.last_run_at,
        "Next run": found.next_run_at,
    }
    needs = [
        f"  {need.person_id}  {need.reason}"
        + (f"  {need.photo_years} years" if need.photo_years else "")
        for need in found.needs_photo
    ]
    show(
        found,
        as_json,
        f"People: {found.people} active, {found.inactive} inactive.",
        "Templates: "
        + ", ".join(f"{count} {kind}" for kind, count in found.templates.items())
        + ".",
        f"Generation: {found.generation or 'none'}"
        + (", paused by a rollback." if found.paused else "."),
        f"Pack: {found.pack}, on {found.engine}.",
        *common.threshold_lines(found.thresholds),
        *(f"{name}: {time.astimezone():%Y-%m-%d %H:%M %Z}" for name, time in times.items() if time),
        _run_line(found.run),
        *(f"Suspended for up to a week: {count} {reason}." for reason, count in suspended),
        f"Captures held for review: {found.held_captures}." if found.held_captures else "",
        f"Provisional templates: {found.provisional_templates}."
        if found.provisional_templates
        else "",
        *common.first_few(
            [f"Same face: {a} and {b} ({score})" for a, b, score in found.duplicates]
        ),
        f"Need a new photo, most urgent first ({total}):" if total else "",
        *common.first_few(needs, total, f"--json --top {total}"),
        *(f"PROBLEM: {problem}" for problem in found.problems),
    )
    if check and found.problems:
        raise click.ClickException("; ".join(found.problems))


@command("dismiss-home")
@click.argument("name")
def dismiss_home(name: str, as_json: bool) -> None:
    """After a restore, stop waiting for a home that no longer exists to replay its journal.

    NAME is as the `restore` problem gives it. Repeat that home's revocations manually.

    \b
    refresher dismiss-home gate2:/var/lib/refresher
    """
    gallery().dismiss_home(name)
    show({"dismissed": name}, as_json, f"Dismissed {name}.")


@command()
@click.option("--person", metavar="ID", help="Only this person's events.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, show_default=True)
@click.option("--action", help="Only events of this kind, such as erase.")
@click.option("--since", metavar="TIME", help="A date, a time, or such as 7d.")
@click.option("--until", metavar="TIME")
@click.option("--before", type=int, metavar="N", help="The last event id of the previous page.")
@click.option("--no-looks", is_flag=True, help="Leave out who looked at a person or a photo.")
def history(person: str | None, limit: int, no_looks: bool, as_json: bool, **filters: Any) -> None:
    """Show the generations, and who did what, newest first.

    \b
    refresher history --person 007
    """
    opened = gallery()
    generations, events = (
        opened.generations(),
        opened.history(person, limit, looks=not no_looks, **filters),
    )
    show(
        {"generations": generations, "events": events},
        as_json,
        *(
            f"Generation {g.id}  {g.published_at.astimezone():%Y-%m-%d %H:%M}  {g.aged} aged  "
            f"years={g.years}  {g.method}{'  (serving)' if g.serving else ''}"
            for g in ([] if person or any(filters.values()) else generations)
        ),
        *(
            f"{e.at.astimezone():%Y-%m-%d %H:%M:%S}  {e.actor}  {e.action}  {e.person_id or '-'}  "
            + " ".join(f"{name}={value}" for name, value in e.detail.items())
            for e in events
        ),
        *(f"{events.total} in all. For more, pass --before {e.id}" for e in events[limit - 1 :]),
    )


@command()
@click.option(
    "--out",
    type=common.PATH,
    default="refresher-export",
    show_default=True,
    help="A new or empty folder.",
)
@click.option("--person", metavar="ID", help="Everything held about this person instead.")
def export(out: Path, person: str | None, as_json: bool) -> None:
    """Write out the aged photos, the vectors and a FAISS index.

    \b
    refresher export --out export
    """
    result = gallery().export(out, person)
    show(result, as_json, f"Wrote {result['templates']} templates to {out}")


@command()
@click.argument("new_pack", metavar="PACK")
def repack(new_pack: str, as_json: bool) -> None:
    """Embed everyone again with another pack, then switch to it.

    \b
    refresher repack buffalo_l
    """
    with common.progress_bar("photos") as progress:
        embedded = gallery().repack(new_pack, progress)
    show(
        {"pack": new_pack, "embedded": embedded},
        as_json,
        f"Embedded {embedded} photos; now using {new_pack}.",
    )


@command(reports=False)
def migrate() -> None:
    """Upgrade the gallery's tables after upgrading refresher.

    \b
    refresher migrate
    """
    gallery().migrate()
    click.echo("The gallery's tables are up to date.")


@command("create")
@click.argument("name")
@click.option(
    "--role", type=click.Choice(["door", "operator", "helpdesk", "monitor"]), required=True
)
@click.option("--group", metavar="G", help="The only group that a door's token can match.")
def create_token(name: str, role: str, group: str | None, as_json: bool) -> None:
    """Make a token and print it. It is never shown again.

    \b
    refresher token create front-door --role door
    """
    secret = gallery().create_token(name, role, group)
    show({"name": name, "role": role, "token": secret}, as_json, secret)


@command("revoke")
@click.argument("name")
def revoke_token(name: str, as_json: bool) -> None:
    """Stop a token working, at once.

    \b
    refresher token revoke front-door
    """
    gallery().revoke_token(name)
    show({"revoked": name}, as_json, f"Revoked {name}.")


@command("list")
def list_tokens(as_json: bool) -> None:
    """List the tokens' names and roles.

    \b
    refresher token list
    """
    tokens = gallery().tokens()
    lines = [
        f"{each.name}  {each.role}  {each.group or ''}{'  revoked' if each.revoked_at else ''}"
        for each in tokens
    ]
    show({"tokens": tokens}, as_json, *(lines or ["There are no tokens."]))


token = click.Group("token", [create_token, revoke_token, list_tokens], help="Manage HTTP tokens.")

COMMANDS = [status, dismiss_home, history, export, repack, migrate, token]
